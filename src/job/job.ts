import { openHost, variable } from "../host/host.js";
import type { Host } from "../host/types.js";
import { cgroupLimits } from "../node/cgroup-limits.js";
import { type Bound, hostname, installedMemory } from "../node/cpus.js";
import type { Device, Survey } from "../node/gpu.js";
import { surveyFirst } from "../node/vendors.js";
import type { Allocation, Ranks } from "../schedulers/kit/detect.js";
import { detectAllocation } from "../schedulers/tables/detect.js";
import type { Env } from "../units/env.js";
import type { Scheduler } from "../units/scheduler.js";
import { type CpuLimits, cpuLimits } from "./cpu-limits.js";
import { timeLeft } from "./end-time.js";
import { gpuLimits, withUnmanagedGpus } from "./gpu-limits.js";
import { detectLaunches, type Launch } from "./launchers.js";
import { agreedPort } from "./port.js";
import { type OwnTask, parsePort, readOwnTask } from "./task-variables.js";
import type { Job, Limit } from "./types.js";

/**
 * What this process may use: the tightest of the scheduler's share, affinity, cgroups and GPU masks.
 *
 * @example
 * const workers = Array.from({ length: getJob().cpus }, () => new Worker("./work.js"));
 */
export function getJob(options: { env?: Env } = {}): Job {
  return detectWithTime(openHost(options.env)).job;
}

/** As `detect`, but it also asks a scheduler that tells the time left in no other way. */
export function detectWithTime(host: Host): Detection {
  const found = detect(host);
  const endTime = found.allocation.askEndTime?.();
  return endTime
    ? { ...found, job: { ...found.job, timeLeftSeconds: timeLeft(host, { ...found.allocation, endTime }) } }
    : found;
}

/** The job, and what planning and leasing need to know beside it. */
export interface Detection {
  job: Job;
  allocation: Allocation;
  /** The GPUs that this process may use; `null` if they cannot be counted. */
  devices: Device[] | null;
  /** As in `GpuLimits`. */
  unnamedAmong?: Device[] | undefined;
  survey: Survey | undefined;
  cpu: CpuLimits;
  installedMemory: number;
  /** The task of an outer allot that this process is, or is inside. */
  own: OwnTask | undefined;
  /** Launchers that no outer allot has accounted for, outermost first. */
  launches: Launch[];
  /** With `signatures`, what a task needs in order to tell that its variables still hold. */
  scope: string;
  signatures: string[];
}

/** With `detail`, the vendor's tool is asked for each card's memory and MIG slices. */
export function detect(host: Host, detail = false): Detection {
  const machine = hostname(host);
  const { scheduler, allocation: told } = detectAllocation(host, machine);
  const survey = surveyFirst(host, detail);
  const allocation = withUnmanagedGpus(told, survey);
  const { task } = allocation;
  const name = allocation.host ?? machine;
  const scope = [scheduler, allocation.id, allocation.arrayIndex, task?.step, task?.rank, name]
    .join(":")
    .replace(/\s/g, "");
  const own = readOwnTask(host, scope);
  const found = detectLaunches(host, allocation);
  const launches = found.filter(({ signature }) => !own?.signatures.includes(signature));

  const cgroup = cgroupLimits(host);
  const cpu = cpuLimits(host, cgroup.cpus, allocation, own, launches);
  const installed = installedMemory(host);
  const { devices, bounds: gpuBounds, unnamedAmong } = gpuLimits(host, survey, allocation.gpus);
  const cpus = tightest("cpus", cpu.bounds);
  const memory = tightest("memoryBytes", [...(allocation.memory ?? []), installed, ...cgroup.memory]);
  const gpus = tightest("gpus", gpuBounds, devices !== null);

  const job: Job = {
    ...placeInJob(host, scheduler, allocation, name, own, launches),
    // Rounding a quota up would get the job throttled.
    cpus: Math.max(1, Math.floor(cpus.winner?.value ?? 1)),
    memoryBytes: memory.winner?.value ?? installed.value,
    gpus: devices?.length ?? null,
    gpuVendor: devices?.length === 0 ? null : (survey?.vendor ?? null),
    gpuIds: devices?.map(({ id }) => id) ?? [],
    gpuUuids: devices?.map(({ slice, card }) => slice?.uuid ?? card?.uuid ?? null) ?? [],
    timeLeftSeconds: timeLeft(host, allocation),
    sources: {
      cpus: cpus.winner?.source ?? "",
      memoryBytes: memory.winner?.source ?? "",
      gpus: gpus.winner?.source ?? survey?.uncounted ?? "",
    },
    limits: [...cpus.limits, ...memory.limits, ...gpus.limits],
    warnings: host.warnings,
  };
  const signatures = found.map(({ signature }) => signature);
  return {
    job,
    allocation,
    devices,
    unnamedAmong,
    survey,
    cpu,
    installedMemory: installed.value,
    own,
    launches,
    scope,
    signatures,
  };
}

type Place = Pick<
  Job,
  | "scheduler"
  | "kind"
  | "id"
  | "name"
  | "arrayIndex"
  | "host"
  | "hosts"
  | "headHost"
  | "port"
  | "scratchDir"
  | keyof Ranks
>;

/** Which job this is, and which of its processes. */
function placeInJob(
  host: Host,
  scheduler: Scheduler,
  allocation: Allocation,
  name: string,
  own: OwnTask | undefined,
  launches: readonly Launch[],
): Place {
  const { task } = allocation;
  const hosts = allocation.hosts ?? [name];
  const launched = launches.at(-1) ?? own ?? task;
  // A script that runs on each node has a rank of its own.
  const ofScript = allocation.onEachNode
    ? { rank: hosts.indexOf(name), worldSize: hosts.length }
    : { rank: 0, worldSize: 1 };
  const ranks: Ranks = launched ?? { ...ofScript, localRank: 0, localWorldSize: 1 };
  const torch = launches.at(-1)?.launcher === "torchrun";
  const outside = scheduler === "local" ? "local" : "batch";
  return {
    scheduler,
    kind: launched ? "task" : allocation.login ? "login" : outside,
    id: allocation.id ?? null,
    name: allocation.name ?? null,
    arrayIndex: allocation.arrayIndex ?? null,
    host: name,
    hosts,
    headHost: (torch && host.env("MASTER_ADDR")) || (own?.headHost ?? task?.headHost ?? hosts[0] ?? name),
    port:
      (torch ? variable(host, "MASTER_PORT", parsePort) : undefined) ??
      own?.port ??
      allocation.operator?.port ??
      agreedPort(host, allocation.id, allocation.arrayIndex, launched),
    scratchDir:
      allocation.scratchDir ||
      host.env("TMPDIR") ||
      (process.platform === "win32" && host.env("TEMP")) ||
      "/tmp",
    rank: ranks.rank,
    localRank: ranks.localRank,
    worldSize: ranks.worldSize,
    localWorldSize: ranks.localWorldSize,
  };
}

/** Of equal limits the first wins, so they are listed from the most telling. */
function tightest(
  resource: Limit["resource"],
  bounds: readonly Bound[],
  decided = true,
): { limits: Limit[]; winner: Bound | undefined } {
  let winner: Bound | undefined;
  for (const bound of decided ? bounds : []) if (!winner || bound.value < winner.value) winner = bound;
  const limits = bounds.map((bound) => ({
    resource,
    value: bound.value,
    source: bound.source,
    won: bound === winner,
  }));
  return { limits, winner };
}
