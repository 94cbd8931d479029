import { AllotError } from "../errors.js";
import { checkOptions, narrowedBy } from "../plan/options.js";
import { count } from "../units/words.js";
import { acquire, goesElsewhere, type Intent, intend, localStarts, type Ready } from "./prepare.js";
import type { CheckedOptions, RunOptions, RunResult, Watch } from "./types.js";

const OWN_OPTIONS = [
  "gpuType",
  "gpuIds",
  "gpuMemory",
  "wait",
  "timeoutSeconds",
  "prefix",
  "outputDir",
  "graceSeconds",
  "startTimeoutSeconds",
  "signal",
  "onMessage",
];

/**
 * Plans the job, leases its GPUs where that is needed, starts the tasks and waits for them.
 * They share this process's output. A task that fails is a result, not an error.
 *
 * @example
 * const { exitCode } = await run(["python", "train.py"], { gpus: 2, framework: "torch" });
 */
export async function run(command: readonly string[], options: RunOptions = {}): Promise<RunResult> {
  const checked = await checkRun(command, options);
  const watch = watchOf(checked, () => () => {});
  return carryOut(await intend(command, checked, options.env ?? process.env), watch);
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
  checkOptions(options, OWN_OPTIONS);
  for (const name of ["graceSeconds", "startTimeoutSeconds"] as const) {
    if (!((options[name] ?? 0) >= 0))
      throw new AllotError("usage", `${name} cannot be ${options[name]}`, {
        hint: "give a number of seconds",
      });
  }
  if (!options.request) return { ...options, request: undefined };
  const { resolveRequest } = await import("../request/resources.js");
  const request = resolveRequest(options.request);
  return { ...narrowedBy(request, options), request };
}

export function watchOf(options: RunOptions, onSignal: Watch["onSignal"]): Watch {
  const { graceSeconds = 10, startTimeoutSeconds = 300, signal, onMessage = () => {} } = options;
  return { graceSeconds, startTimeoutSeconds, signal, say: onMessage, onSignal };
}

/** Holds what the run needs for as long as its tasks live. */
export async function carryOut(intent: Intent, watch: Watch): Promise<RunResult> {
  const ready = await acquire(intent, watch, process.pid);
  try {
    await announce(ready, watch);
    if (!goesElsewhere(ready.draft, ready.plan)) return await runHere(ready, watch);
    const { draft, plan, options, env, found } = ready;
    if (found.job.scheduler === "slurm")
      return await (await import("./srun.js")).runBySrun(draft, plan, options, env, watch);
    return await (await import("./agents.js")).runByAgents(draft, options, env, watch);
  } finally {
    ready.release();
  }
}

/** Says how many tasks start where the user did not give the number, and waits for a pod's peers. */
export async function announce(
  { draft, plan, options, ordered, found, host }: Ready,
  watch: Watch,
): Promise<void> {
  const { nodes, worldSize, launcher } = plan;
  const unasked = worldSize > 1 && options.tasks === undefined && draft.starter?.workers === undefined;
  if (!ordered && draft.start !== "started" && (unasked || nodes.length > 1 || goesElsewhere(draft, plan))) {
    const where = nodes.length > 1 ? count(nodes.length, "node") : nodes[0]?.host;
    const starter = draft.options.command?.[draft.starter?.at ?? 0];
    const perNode = launcher?.perNode && nodes.length > 1 ? " on each node" : "";
    // Under --framework mpi or flux, a plain command is the task, and allot supplies the launcher.
    const supplied = !draft.starter && (plan.framework === "mpi" || plan.framework === "flux");
    const what = launcher && !supplied ? `${starter}${perNode}, for ` : "";
    watch.say(`starting ${what}${count(worldSize, "task")} on ${where}`);
  }
  // A made-up machine's peers have no addresses.
  if (
    found.job.scheduler === "kubernetes" &&
    nodes.length > 1 &&
    !host.sysroot &&
    found.job.kind === "batch"
  ) {
    await (await import("./start-timeout.js")).awaitPods(
      nodes.map((node) => node.host),
      watch,
    );
  }
}

async function runHere(ready: Ready, watch: Watch): Promise<RunResult> {
  const starts = await localStarts(ready, watch);
  const [first] = starts;
  if (!first) {
    watch.say(`the plan has no task for ${ready.found.job.host}`);
    return { exitCode: 0, failedRank: null };
  }
  const { supervise, superviseOne } = await import("./supervise.js");
  const inherit = ready.lease?.share() ?? [];
  const alone =
    starts.length === 1 &&
    !first.prefix &&
    !first.file &&
    !(ready.ordered && ready.draft.start === "each-node");
  return alone ? superviseOne(first, watch, inherit) : supervise(starts, watch, inherit);
}
