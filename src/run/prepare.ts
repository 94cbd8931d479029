import { join, resolve } from "node:path";
import { AllotError, messageOf } from "../errors.js";
import { makeDirectories } from "../host/directories.js";
import { type Env, type Host, openHost } from "../host/host.js";
import { type Detection, detect } from "../job/job.js";
import type { RunLease } from "../lease/for-run.js";
import { type Draft, draftForJob } from "../plan/draft.js";
import { complete } from "../plan/plan.js";
import type { Plan } from "../plan/types.js";
import { sum } from "../units/numbers.js";
import { withVariables } from "../units/shell.js";
import { checkProgram } from "./command.js";
import { firstTaskMark, leaseNeeded } from "./gpus.js";
import { followOrders, ORDERS, type TaskOrders } from "./orders.js";
import { claimPort } from "./port.js";
import type { CheckedOptions, RunOptions, Start, Watch } from "./types.js";

/** A run that has been checked and planned, but holds nothing yet. */
export interface Intent {
  host: Host;
  found: Detection;
  env: Env;
  options: RunOptions;
  draft: Draft;
  /** With the cards that it might be leased. */
  plan: Plan;
  need: ReturnType<typeof leaseNeeded>;
  /** Another allot planned it, and has already said what there is to say. */
  ordered: boolean;
}

/** Plans a run, so that whatever cannot work is refused before any wait. */
export async function intend(
  command: readonly string[],
  given: CheckedOptions,
  callerEnv: Env,
  orders?: TaskOrders,
): Promise<Intent> {
  const env = withVariables(callerEnv, { [ORDERS]: null });
  let host = openHost(env);
  const options = { ...given, outputDir: orders?.outputDir ?? (given.outputDir && resolve(given.outputDir)) };
  let found = detect(host);
  if (orders) {
    checkProgram(command, env);
    const { draft, cpus } = followOrders(orders, host, found, command, env);
    return {
      host,
      found,
      env,
      options,
      draft,
      plan: complete(draft, undefined, cpus),
      need: undefined,
      ordered: true,
    };
  }
  const need = leaseNeeded(options, found, env);
  if (need) {
    // Only a lease needs each card's memory and slices, which take a subprocess to learn.
    host = openHost(env);
    found = detect(host, true);
  }
  const candidates = need && (await import("../lease/for-run.js")).eligible(need.request, found);
  const devices = need?.shared
    ? undefined
    : candidates?.slice(0, need?.request.gpus === "all" ? undefined : need?.request.gpus);
  const draft = draftForJob(
    host,
    found,
    { ...options, command, ...(devices && { gpus: devices.length, gpusPerNode: undefined }) },
    env,
  );
  const plan = complete(draft, devices);
  // salloc's shell may not see what the compute nodes do.
  if (found.job.kind !== "login") checkProgram(command, env);
  return {
    host,
    found,
    env,
    options,
    draft,
    plan,
    need: goesElsewhere(draft, plan) ? undefined : need,
    ordered: false,
  };
}

/** Whether the tasks are started through the scheduler's launcher. */
export function goesElsewhere({ start }: Draft, { launcher }: Plan): boolean {
  return start === "scheduler" && (launcher?.perNode ?? true);
}

/** A run that holds its GPUs and its port. */
export interface Ready extends Intent {
  lease: RunLease | undefined;
  release(): void;
}

/** `pid` is the process that will live as long as the tasks. */
export async function acquire(intent: Intent, watch: Watch, pid: number): Promise<Ready> {
  const { found, options, need, ordered } = intent;
  let { env, draft, plan } = intent;
  const warn = (warnings: readonly (string | undefined)[]): void => {
    for (const warning of warnings) if (warning) watch.say(`warning: ${warning}`);
  };
  warn(ordered ? intent.host.warnings : plan.warnings);
  if (options.outputDir) makeDirectory(options.outputDir);

  const leases =
    need || (found.devices?.length && !draft.layout.handsOutGpus)
      ? await import("../lease/for-run.js")
      : undefined;
  if (!need && !ordered) warn([leases?.heldByOthers(found, env)]);
  const { wait, timeoutSeconds } = options;
  const command = [...(need?.shared ? [firstTaskMark(found)] : []), ...(draft.options.command ?? [])];
  const follows = need?.shared && found.job.localRank > 0;
  if (follows) await (await import("./first-task.js")).awaitFirstTask(found, env, options, watch.signal);
  const request = follows ? undefined : need?.request;
  const lease =
    request &&
    (await leases?.leaseForRun(request, found, {
      env,
      command,
      wait,
      timeoutSeconds,
      signal: watch.signal,
      onWait: watch.say,
    }));
  try {
    warn(lease?.warnings ?? []);
    env = withVariables(env, lease?.variables ?? {});
    // Only the head can look at its own ports, and only where it tells the others.
    const decides =
      (draft.start === "here" || draft.start === "scheduler") && draft.here === 0 && !draft.portChosen;
    const claim =
      decides && (plan.worldSize > 1 || plan.framework)
        ? await claimPort(plan.port, pid, plan.framework !== null)
        : undefined;
    if (claim) draft = { ...draft, layout: { ...draft.layout, port: claim.port } };
    if (lease || plan.port !== draft.layout.port)
      plan = complete(draft, need?.shared ? undefined : lease?.devices);
    const release = (): void => {
      lease?.close();
      claim?.release();
    };
    return { ...intent, env, draft, plan, lease, release };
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
export function localCount({ draft, plan }: Intent): number {
  if (!plan.launcher) return sum(plan.tasks.map(({ gpuIds }) => (gpuIds === null ? 0 : 1)));
  return (plan.launcher.perNode ? draft.here >= 0 : draft.start !== "each-node" || draft.here === 0) ? 1 : 0;
}

/** The processes that start on this node. */
export async function localStarts(ready: Ready, watch: Watch): Promise<Start[]> {
  const { host, found, env, options, draft, plan } = ready;
  const { launcher, worldSize } = plan;
  const output = (rank: number): Pick<Start, "file" | "prefix"> => ({
    file: options.outputDir && join(options.outputDir, `rank-${rank}.log`),
    // As srun --label writes it, so that output looks the same from one node or many.
    prefix: options.prefix ? `${`${rank}`.padStart(`${worldSize - 1}`.length)}: ` : undefined,
  });
  if (localCount(ready) === 0) return [];
  if (!launcher) {
    const command = draft.options.command ?? [];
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
  const command = launcherCommand(draft, plan, launcher, host, env, (text) => watch.say(`warning: ${text}`));
  // An srun that the command starts would not inherit the job's CPUs per task, from Slurm 22.05 to 23.11.
  const perTask = found.job.scheduler === "slurm" && draft.layout.cpusPerTask;
  const variables = {
    ...(perTask && !env.SRUN_CPUS_PER_TASK && { SRUN_CPUS_PER_TASK: `${perTask}` }),
    ...launcher.env,
  };
  const rank = launcher.perNode ? Math.max(0, draft.here) : 0;
  return [{ command, env: withVariables(env, variables), rank, label: command[0] ?? "", ...output(rank) }];
}
