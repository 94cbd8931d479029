import { join, resolve } from "node:path";
import { AllotError, messageOf } from "../errors.js";
import { openHost } from "../host/host.js";
import type { Host } from "../host/types.js";
import { type Detection, detect } from "../job/job.js";
import type { HeldLease } from "../lease/take.js";
import { type PendingPlan, pendingForJob } from "../plan/pending-plan.js";
import { finishPlan } from "../plan/plan.js";
import type { Plan } from "../plan/types.js";
import { LAUNCHING } from "../schedulers/tables/launch.js";
import { makeDirectories } from "../system/files.js";
import { checkProgram } from "../system/programs.js";
import { type Env, withVariables } from "../units/env.js";
import { parseMemory } from "../units/memory.js";
import { sum } from "../units/numbers.js";
import { headAddress } from "./head-address.js";
import { followInstructions, INSTRUCTIONS_VARIABLE, type TaskInstructions } from "./instructions.js";
import { firstTaskMark, type LeaseNeed, leaseNeeded, withAllChoices } from "./lease-needed.js";
import { metered } from "./metering.js";
import { claimPort } from "./port.js";
import type { CheckedOptions, RunOptions, Supervision, TaskStart } from "./types.js";

/** A run that has been checked and planned, but holds nothing yet. */
export interface PlannedRun {
  host: Host;
  detection: Detection;
  env: Env;
  options: RunOptions;
  pending: PendingPlan;
  /** With the cards that it might be leased. */
  plan: Plan;
  need: LeaseNeed | undefined;
  /** Another allot planned it, and has already said what there is to say. */
  instructed: boolean;
}

/** Plans a run, so that whatever cannot work is refused before any wait. */
export async function planRun(
  command: readonly string[],
  given: CheckedOptions,
  callerEnv: Env,
  instructions?: TaskInstructions,
): Promise<PlannedRun> {
  const env = withVariables(callerEnv, { [INSTRUCTIONS_VARIABLE]: null });
  let host = openHost(env);
  const options = {
    ...given,
    outputDir: instructions?.outputDir ?? (given.outputDir && resolve(given.outputDir)),
  };
  let detection = detect(host);
  if (instructions) {
    checkProgram(command, env);
    const { pending, cpus } = followInstructions(instructions, host, detection, command, env);
    return {
      host,
      detection,
      env,
      options,
      pending,
      plan: finishPlan(pending, undefined, cpus),
      need: undefined,
      instructed: true,
    };
  }
  const need = leaseNeeded(options, detection, env);
  if (need) {
    // Only a lease needs each card's memory and slices, which take a subprocess to learn.
    host = openHost(env);
    detection = detect(host, true);
  }
  const candidates =
    need && (await import("../lease/take.js")).eligible(need.request, withAllChoices(detection));
  const devices = need?.shared
    ? undefined
    : candidates?.slice(0, need?.request.gpus === "all" ? undefined : need?.request.gpus);
  const pending = pendingForJob(
    host,
    detection,
    { ...options, command, ...(devices && { gpus: devices.length, gpusPerNode: undefined }) },
    env,
    devices && {
      devices,
      shareBytes: options.gpuMemory === undefined ? null : parseMemory(String(options.gpuMemory)),
    },
  );
  const plan = finishPlan(pending, devices);
  // salloc's shell may not see what the compute nodes do.
  if (detection.job.kind !== "login") checkProgram(command, env);
  return {
    host,
    detection,
    env,
    options,
    pending,
    plan,
    need: goesElsewhere(pending, plan) ? undefined : need,
    instructed: false,
  };
}

/** Whether the tasks are started through the scheduler's launcher. */
export function goesElsewhere({ start }: PendingPlan, { launcher }: Plan): boolean {
  return start === "scheduler" && (launcher?.perNode ?? true);
}

/** A run that holds its GPUs and its port. */
export interface ReadyRun extends PlannedRun {
  lease: HeldLease | undefined;
  release(): void;
}

/** `pid` is the process that will live as long as the tasks. */
export async function holdResources(
  planned: PlannedRun,
  supervision: Supervision,
  pid: number,
): Promise<ReadyRun> {
  const { options, need, instructed } = planned;
  let { pending, plan } = planned;
  sayWarnings(supervision, instructed ? planned.host.warnings : plan.warnings);
  if (options.outputDir) makeDirectory(options.outputDir);
  const lease = await leaseFor(planned, supervision);
  try {
    sayWarnings(supervision, lease?.warnings ?? []);
    if (lease?.passed)
      supervision.say(`starting ahead of ${lease.passed} in line, who cannot start before this time limit`);
    const headHost = await headAddress(pending);
    if (headHost) pending = { ...pending, layout: { ...pending.layout, headHost } };
    const claim = choosesPort(planned) ? await claimPort(plan.port, pid, plan.framework !== null) : undefined;
    if (claim) pending = { ...pending, layout: { ...pending.layout, port: claim.port } };
    if (lease || headHost || plan.port !== pending.layout.port)
      plan = finishPlan(pending, need?.shared ? undefined : lease?.devices);
    const release = (): void => {
      lease?.close();
      claim?.release();
    };
    return {
      ...planned,
      env: withVariables(planned.env, lease?.variables ?? {}),
      pending,
      plan,
      lease,
      release,
    };
  } catch (error) {
    lease?.close();
    throw error;
  }
}

async function leaseFor(
  { detection, env, options, pending, need, instructed }: PlannedRun,
  supervision: Supervision,
): Promise<HeldLease | undefined> {
  const { signal, say } = supervision;
  if (!need) {
    if (instructed || !detection.devices?.length || pending.layout.handsOutGpus) return undefined;
    const warning = (await import("../lease/take.js")).heldByOthers(detection, env);
    sayWarnings(supervision, warning ? [warning] : []);
    return undefined;
  }
  if (need.shared && detection.job.localRank > 0) {
    await (await import("./shared-lease.js")).awaitFirstTask(detection, env, options, signal);
    return undefined;
  }
  const { wait, timeoutSeconds, timeSeconds: seconds } = options;
  // A launcher's other tasks use a shared lease too, and this one's limit does not end them.
  const limit = seconds && !need.shared ? { seconds, graceSeconds: supervision.graceSeconds } : undefined;
  const command = [...(need.shared ? [firstTaskMark(detection)] : []), ...(pending.options.command ?? [])];
  const { takeLease } = await import("../lease/take.js");
  return takeLease(need.request, withAllChoices(detection), {
    env,
    command,
    wait,
    timeoutSeconds,
    limit,
    signal,
    onWait: say,
  });
}

/** Only the head can look at its own ports, and only where it tells the others. */
function choosesPort({ pending: { start, here, portChosen }, plan }: PlannedRun): boolean {
  const isHead = (start === "here" || start === "scheduler") && here === 0;
  return isHead && !portChosen && (plan.worldSize > 1 || plan.framework !== null);
}

function sayWarnings({ say }: Supervision, warnings: readonly string[]): void {
  for (const warning of warnings) say(`warning: ${warning}`);
}

function makeDirectory(directory: string): void {
  try {
    makeDirectories(directory);
  } catch (cause) {
    throw new AllotError("failed", `cannot make the output directory: ${messageOf(cause)}`, { cause });
  }
}

/** How many processes start on this node. */
export function localCount({ pending, plan }: PlannedRun): number {
  if (!plan.launcher) return sum(plan.tasks.map(({ gpuIds }) => (gpuIds === null ? 0 : 1)));
  return (plan.launcher.perNode ? pending.here >= 0 : pending.start !== "each-node" || pending.here === 0)
    ? 1
    : 0;
}

/** The processes that start on this node. `pid` is the process that starts them, or becomes the only one. */
export async function localStarts(
  ready: ReadyRun,
  supervision: Supervision,
  pid = process.pid,
): Promise<TaskStart[]> {
  const starts = await plannedStarts(ready, supervision);
  return metered(starts, ready, pid);
}

async function plannedStarts(ready: ReadyRun, supervision: Supervision): Promise<TaskStart[]> {
  const { detection, env, options, pending, plan } = ready;
  const { launcher, worldSize } = plan;
  const output = (rank: number): Pick<TaskStart, "file" | "prefix"> => ({
    file: options.outputDir && join(options.outputDir, `rank-${rank}.log`),
    // As srun --label writes it, so that output looks the same from one node or many.
    prefix: options.prefix ? `${`${rank}`.padStart(`${worldSize - 1}`.length)}: ` : undefined,
  });
  if (localCount(ready) === 0) return [];
  if (!launcher) {
    const command = pending.options.command ?? [];
    const tasks = plan.tasks.filter(({ gpuIds }) => gpuIds !== null);
    return tasks.map(({ rank, cpuIds, env: variables }) => {
      const pin = cpuIds ? ["taskset", "-c", cpuIds.join(",")] : [];
      if (cpuIds) checkProgram(pin, env);
      return {
        command: [...pin, ...command],
        env: withVariables(env, variables),
        rank,
        label: `task ${rank}`,
        ...output(rank),
      };
    });
  }
  const { launcherCommand } = await import("./launcher-command.js");
  const command = launcherCommand(ready, launcher, (text) => supervision.say(`warning: ${text}`));
  const { cpusPerTask } = pending.layout;
  const forSteps = cpusPerTask && LAUNCHING[detection.job.scheduler].step?.variablesFor(cpusPerTask, env);
  const variables = { ...(forSteps || {}), ...launcher.env };
  const rank = launcher.perNode ? Math.max(0, pending.here) : 0;
  return [{ command, env: withVariables(env, variables), rank, label: command[0] ?? "", ...output(rank) }];
}
