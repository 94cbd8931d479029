import { AllotError } from "../errors.js";
import { checkOptions, narrowedBy, PLAN_OPTIONS } from "../plan/options.js";
import { LAUNCHING } from "../schedulers/tables/launch.js";
import type { OptionKeys } from "../units/options.js";
import { count } from "../units/words.js";
import {
  goesElsewhere,
  holdResources,
  localStarts,
  type PlannedRun,
  planRun,
  type ReadyRun,
} from "./prepare.js";
import { withinLimit, withoutKeystrokes } from "./time-limit.js";
import type { CheckedOptions, RunOptions, RunResult, Supervision } from "./types.js";

const RUN_OPTIONS: OptionKeys<RunOptions> = {
  ...PLAN_OPTIONS,
  gpuType: true,
  gpuIds: true,
  gpuMemory: true,
  wait: true,
  timeoutSeconds: true,
  timeSeconds: true,
  prefix: true,
  outputDir: true,
  graceSeconds: true,
  startTimeoutSeconds: true,
  signal: true,
  onMessage: true,
};

/**
 * Plans the job, leases its GPUs where that is needed, starts the tasks and waits for them.
 * They share this process's output. A task that fails is a result, not an error.
 *
 * @example
 * const { exitCode } = await run(["python", "train.py"], { gpus: 2, framework: "torch" });
 */
export async function run(command: readonly string[], options: RunOptions = {}): Promise<RunResult> {
  const checked = await checkRun(command, options);
  const supervision = supervisionOf(checked, () => () => {});
  return executeRun(await planRun(command, checked, options.env ?? process.env), supervision);
}

export async function checkRun(command: readonly string[], options: RunOptions): Promise<CheckedOptions> {
  if (
    !Array.isArray(command) ||
    command.length === 0 ||
    command.some((word) => typeof word !== "string" || word.includes("\0"))
  ) {
    throw new AllotError("usage", "run needs a command, as a list of words", {
      hint: 'write run(["python", "train.py"])',
    });
  }
  checkOptions(options, RUN_OPTIONS);
  for (const name of ["graceSeconds", "startTimeoutSeconds"] as const) {
    if (!((options[name] ?? 0) >= 0))
      throw new AllotError("usage", `${name} cannot be ${options[name]}`, {
        hint: "give a number of seconds",
      });
  }
  const { timeSeconds = 1 } = options;
  if (!(Number.isFinite(timeSeconds) && timeSeconds > 0))
    throw new AllotError("usage", `the time limit cannot be ${timeSeconds}`, {
      hint: "give more than 0 seconds",
    });
  if (!options.request) return { ...options, request: undefined };
  const { resolveRequest } = await import("../request/resources.js");
  const request = resolveRequest(options.request);
  return { ...narrowedBy(request, options), request };
}

export function supervisionOf(options: RunOptions, onSignal: Supervision["onSignal"]): Supervision {
  const { graceSeconds = 10, startTimeoutSeconds = 300, signal, onMessage = () => {} } = options;
  return { graceSeconds, startTimeoutSeconds, signal, say: onMessage, onSignal };
}

/** Holds what the run needs for as long as its tasks live. */
export async function executeRun(planned: PlannedRun, supervision: Supervision): Promise<RunResult> {
  const ready = await holdResources(planned, supervision, process.pid);
  const { timeSeconds } = ready.options;
  try {
    if (timeSeconds === undefined) return await runTasks(ready, supervision);
    return await withinLimit(timeSeconds, supervision, (limited) => runTasks(ready, limited));
  } finally {
    ready.release();
  }
}

async function runTasks(ready: ReadyRun, supervision: Supervision): Promise<RunResult> {
  await announce(ready, supervision);
  if (!goesElsewhere(ready.pending, ready.plan)) return await runHere(ready, supervision);
  const { pending, options, env, detection } = ready;
  const { step } = LAUNCHING[detection.job.scheduler];
  if (step) return await (await import("./remote/step.js")).runAsStep(step, ready, supervision);
  return await (await import("./remote/node-agent.js")).runByAgents(pending, options, env, supervision);
}

/** Says how many tasks start where the user did not give the number, and waits for a pod's peers. */
export async function announce(
  { pending, plan, options, instructed, detection, host }: ReadyRun,
  supervision: Supervision,
): Promise<void> {
  const { nodes, worldSize, launcher } = plan;
  const unasked = worldSize > 1 && options.tasks === undefined && pending.ownLauncher?.workers === undefined;
  if (
    !instructed &&
    pending.start !== "started" &&
    (unasked || nodes.length > 1 || goesElsewhere(pending, plan))
  ) {
    const where = nodes.length > 1 ? count(nodes.length, "node") : nodes[0]?.host;
    const ownLauncher = pending.options.command?.[pending.ownLauncher?.at ?? 0];
    const perNode = launcher?.perNode && nodes.length > 1 ? " on each node" : "";
    const supplied = !pending.ownLauncher && pending.framework?.suppliesLauncher;
    const what = launcher && !supplied ? `${ownLauncher}${perNode}, for ` : "";
    supervision.say(`starting ${what}${count(worldSize, "task")} on ${where}`);
  }
  // A made-up machine's peers have no addresses, and an operator's need none but the head's, which frameworks wait for.
  if (
    detection.allocation.onEachNode &&
    !detection.allocation.operator &&
    nodes.length > 1 &&
    !host.sysroot &&
    detection.job.kind === "batch"
  ) {
    await (await import("./remote/start-timeout.js")).awaitPeers(
      nodes.map((node) => node.host),
      supervision,
    );
  }
}

async function runHere(ready: ReadyRun, supervision: Supervision): Promise<RunResult> {
  const starts = await localStarts(ready, supervision);
  const [first] = starts;
  if (!first) {
    supervision.say(`the plan has no task for ${ready.detection.job.host}`);
    return { exitCode: 0, failedRank: null };
  }
  const { superviseTasks } = await import("./supervise.js");
  const inherit = ready.lease?.share() ?? [];
  const alone =
    starts.length === 1 &&
    !first.prefix &&
    !first.file &&
    !(ready.instructed && ready.pending.start === "each-node");
  const isLimitedAlone = alone && ready.options.timeSeconds !== undefined;
  return superviseTasks(starts, isLimitedAlone ? withoutKeystrokes(supervision) : supervision, {
    inherit,
    inForeground: alone,
  });
}
