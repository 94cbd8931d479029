import { type Env, type Host, openHost } from "../host/host.js";
import { type Detection, detect } from "../job/job.js";
import type { Device } from "../node/gpu.js";
import { resolveRequest } from "../request/resources.js";
import { count } from "../units/words.js";
import { cardEach, type Draft, draftForJob, draftForRequest } from "./draft.js";
import type { LauncherPart } from "./frameworks/framework.js";
import { checkOptions } from "./options.js";
import { bindSeats, type Seat, seatsOf, startedSeat } from "./seats.js";
import { type Starter, startsPerNode } from "./starter.js";
import { launcherOf, type Setting, taskOf } from "./task.js";
import type { Plan, PlanOptions } from "./types.js";

/**
 * Divides the job into tasks, each with its CPUs, threads, GPUs and variables. It starts nothing and leases nothing.
 *
 * @example
 * for (const task of plan({ tasks: "gpu" }).tasks) console.log(task.rank, task.cpus, task.gpuIds);
 */
export function plan(options: PlanOptions = {}): Plan {
  checkOptions(options);
  const env = options.env ?? process.env;
  if (options.request) return complete(draftForRequest(resolveRequest(options.request), options, env));
  const host = openHost(env);
  return planJob(host, detect(host), options, env);
}

/** As `plan`, for a job that is already detected. `devices` are GPUs that the caller holds, to hand out in place of the job's. */
export function planJob(
  host: Host,
  found: Detection,
  options: PlanOptions,
  env: Env,
  devices?: readonly Device[],
): Plan {
  return complete(
    draftForJob(
      host,
      found,
      devices ? { ...options, gpus: devices.length, gpusPerNode: undefined } : options,
      env,
    ),
    devices,
  );
}

/** `ownCpus` overrides the share of a task that is already started. */
export function complete(draft: Draft, held?: readonly Device[], ownCpus?: number): Plan {
  const { layout, options, framework, starter, inherited, live, here } = draft;
  const devices = held ?? live?.found.devices ?? [];
  const warnings = [...(live?.host.warnings ?? []), ...draft.warnings];
  const started = live && draft.start === "started";
  const seats = started ? [ownSeat(draft, live, devices, warnings, ownCpus)] : seatsOf(layout, here, devices);
  const local = seats.filter((seat) => seat.devices !== null);
  if (options.bind && live) bindSeats(live.host, live.found, local, warnings);

  const setting: Setting = { layout, options, framework, inherited, found: live?.found, warnings: new Map() };
  const seat = local[0] ?? seats[0];
  const worldSize = seat?.worldSize ?? 0;
  const site = seat && !started ? { layout, worldSize, seat, options, starter } : undefined;
  const ownWorkers = starter && seat && countFor(starter, seat, options);
  const part = site && (starter?.kind === "srun" ? ownWorkers : (framework?.launcher?.(site) ?? ownWorkers));
  if (part && options.bind) warnings.push("--bind has no effect where the command starts its own workers");
  const tasks = seats.map((one) => taskOf(one, setting, !part?.perNode));
  const budget = seats.reduce(
    (least, { cpus, nodeRank }) =>
      part?.perNode && nodeRank !== seat?.nodeRank ? least : Math.min(least, cpus),
    Infinity,
  );
  const launcher = part && seat ? launcherOf(part, seat, budget, setting) : null;
  return {
    framework: options.framework ?? null,
    worldSize,
    headHost: layout.headHost,
    port: layout.port,
    nodes: layout.nodes.map(({ host, tasks: amount, cpus, gpus }) => ({ host, tasks: amount, cpus, gpus })),
    tasks,
    launcher,
    warnings: [...warnings, ...setting.warnings.values()],
  };
}

/** With no framework, a launcher that was given no count is told the plan's, and nothing else. */
function countFor({ kind, workers, each }: Starter, seat: Seat, options: PlanOptions): LauncherPart {
  const open = workers === undefined && each === undefined;
  if (kind === "torchrun" && open && seat.localWorldSize > 1)
    return { perNode: true, args: [], variables: { PET_NPROC_PER_NODE: `${seat.localWorldSize}` } };
  // In a job, mpirun and srun find the job's own count themselves.
  const counted = options.tasksPerNode !== undefined || (options.tasks ?? 1) !== 1;
  const args = open && counted && (kind === "mpirun" || kind === "srun") ? ["-n", `${seat.worldSize}`] : [];
  return { perNode: startsPerNode(kind), args };
}

function ownSeat(
  { layout, options, framework }: Draft,
  { host, found }: NonNullable<Draft["live"]>,
  devices: readonly Device[],
  warnings: string[],
  ownCpus: number | undefined,
): Seat {
  const { cpus = 1, gpus = 0 } = layout.nodes[0] ?? {};
  // An outer allot has divided the cards already, unless the framework has them all stay visible.
  const byOuter = found.own !== undefined && found.launches.length === 0;
  const divided =
    devices !== found.devices || (byOuter && !(framework?.showsAllGpus && gpus >= found.job.localWorldSize));
  const share = ownCpus ?? Math.min(cpus, layout.cpusPerTask ?? cpus);
  const seat = startedSeat(host, found, share, devices.slice(0, gpus), divided && gpus > 0);
  const [cards, tasks] = [seat.devices?.length ?? 0, seat.localWorldSize];
  if (framework?.needsCardEach && !options.oversubscribe && !seat.isolated && cards > 0 && cards < tasks) {
    throw cardEach(options, `${tasks} tasks share ${count(cards, "GPU")} on ${seat.host}`);
  }
  if (framework?.showsAllGpus && seat.isolated && cards > 0 && seat.rank === 0) {
    warnings.push(
      "each task is shown only its own GPUs, so each numbers them from 0; NCCL is faster when a node's tasks see them all",
    );
  }
  return seat;
}
