import { join, resolve } from "node:path";
import { AllotError, messageOf } from "../errors.js";
import { type Env, type Host, openHost } from "../host/host.js";
import { type Detection, detect } from "../job/job.js";
import type { HeldLease } from "../lease/take.js";
import { type PendingPlan, pendingForJob } from "../plan/pending-plan.js";
import { finishPlan } from "../plan/plan.js";
import type { Plan } from "../plan/types.js";
import { makeDirectories } from "../system/files.js";
import { checkProgram } from "../system/spawn.js";
import { sum } from "../units/numbers.js";
import { withVariables } from "../units/shell.js";
import { followInstructions, INSTRUCTIONS_VARIABLE, type TaskInstructions } from "./instructions.js";
import { firstTaskMark, leaseNeeded } from "./lease-needed.js";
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
  need: ReturnType<typeof leaseNeeded>;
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
  const candidates = need && (await import("../lease/take.js")).eligible(need.request, detection);
  const devices = need?.shared
    ? undefined
    : candidates?.slice(0, need?.request.gpus === "all" ? undefined : need?.request.gpus);
  const pending = pendingForJob(
    host,
    detection,
    { ...options, command, ...(devices && { gpus: devices.length, gpusPerNode: undefined }) },
    env,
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
  const { detection, options, need, instructed } = planned;
  let { env, pending, plan } = planned;
  const warn = (warnings: readonly (string | undefined)[]): void => {
    for (const warning of warnings) if (warning) supervision.say(`warning: ${warning}`);
  };
  warn(instructed ? planned.host.warnings : plan.warnings);
  if (options.outputDir) makeDirectory(options.outputDir);

  const leases =
    need || (detection.devices?.length && !pending.layout.handsOutGpus)
      ? await import("../lease/take.js")
      : undefined;
  if (!need && !instructed) warn([leases?.heldByOthers(detection, env)]);
  const { wait, timeoutSeconds } = options;
  const command = [...(need?.shared ? [firstTaskMark(detection)] : []), ...(pending.options.command ?? [])];
  const follows = need?.shared && detection.job.localRank > 0;
  if (follows)
    await (await import("./shared-lease.js")).awaitFirstTask(detection, env, options, supervision.signal);
  const request = follows ? undefined : need?.request;
  const lease =
    request &&
    (await leases?.takeLease(request, detection, {
      env,
      command,
      wait,
      timeoutSeconds,
      signal: supervision.signal,
      onWait: supervision.say,
    }));
  try {
    warn(lease?.warnings ?? []);
    env = withVariables(env, lease?.variables ?? {});
    // Only the head can look at its own ports, and only where it tells the others.
    const decides =
      (pending.start === "here" || pending.start === "scheduler") &&
      pending.here === 0 &&
      !pending.portChosen;
    const claim =
      decides && (plan.worldSize > 1 || plan.framework)
        ? await claimPort(plan.port, pid, plan.framework !== null)
        : undefined;
    if (claim) pending = { ...pending, layout: { ...pending.layout, port: claim.port } };
    if (lease || plan.port !== pending.layout.port)
      plan = finishPlan(pending, need?.shared ? undefined : lease?.devices);
    const release = (): void => {
      lease?.close();
      claim?.release();
    };
    return { ...planned, env, pending, plan, lease, release };
  } catch (error) {
    lease?.close();
    throw error;
  }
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

/** The processes that start on this node. */
export async function localStarts(ready: ReadyRun, supervision: Supervision): Promise<TaskStart[]> {
  const { host, detection, env, options, pending, plan } = ready;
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
  const command = launcherCommand(pending, plan, launcher, host, env, (text) =>
    supervision.say(`warning: ${text}`),
  );
  // An srun that the command starts would not inherit the job's CPUs per task, from Slurm 22.05 to 23.11.
  const perTask = detection.job.scheduler === "slurm" && pending.layout.cpusPerTask;
  const variables = {
    ...(perTask && !env.SRUN_CPUS_PER_TASK && { SRUN_CPUS_PER_TASK: `${perTask}` }),
    ...launcher.env,
  };
  const rank = launcher.perNode ? Math.max(0, pending.here) : 0;
  return [{ command, env: withVariables(env, variables), rank, label: command[0] ?? "", ...output(rank) }];
}
