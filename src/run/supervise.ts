import { ProcessTree } from "../system/process-tree.js";
import { describeExit } from "../system/spawn.js";
import { onAbort } from "../system/timers.js";
import { count } from "../units/words.js";
import { startInForeground, startRelayed } from "./start-tasks.js";
import type { RunResult, Supervision, TaskStart } from "./types.js";

/** For processes that only stand for tasks elsewhere. */
export interface Remote {
  /** Sends a signal to the tasks themselves. False if there are none yet, and it is for their launcher. */
  deliver(signal: NodeJS.Signals): boolean;
  /** The tasks' result, where the process's own status does not tell it. */
  resultOf(index: number, status: number): RunResult;
  /** Whether the tasks have ended, for a process that may never notice. It is asked now and then. */
  isOver?(index: number): boolean;
  /** Sees whole lines of stderr, and returns those to pass on. */
  filter?(lines: string): string;
}

interface SuperviseOptions {
  /** Descriptors for every task to inherit. */
  inherit?: readonly number[];
  remote?: Remote;
  /** One task, which shares our terminal, process group and descriptors, as if it had replaced this process. */
  inForeground?: boolean;
}

/** Other nodes keep the same grace, and need a moment more to report. */
const REPORT_MS = 3000;
const OVER_POLL_MS = 2000;
const ENDING_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"];

/**
 * Runs processes side by side. The first to fail ends the rest, and none is left behind.
 * It throws, once they have ended, if not all could start or their output could not be written.
 */
export async function superviseTasks(
  starts: readonly TaskStart[],
  supervision: Supervision,
  options: SuperviseOptions,
): Promise<RunResult> {
  const { remote, inForeground, inherit = [] } = options;
  supervision.signal?.throwIfAborted();
  const tree = new ProcessTree(true);
  // Aborted with the first reason for which allot itself cannot go on.
  const failure = new AbortController();
  const start = inForeground ? startInForeground : startRelayed;
  const { children, finish } = start(tree, starts, {
    inherit,
    filter: remote?.filter,
    onFailure: (error) => failure.abort(error),
  });
  const running = new Set(children);

  /** The tasks were all told to end from outside. They are saving their work, and a second signal could cut that short. */
  let told = false;
  let ending: Promise<void> | undefined;
  const end = (): Promise<void> => {
    const rootsTold = told || (running.size > 0 && !ending && remote?.deliver("SIGTERM"));
    ending ??= tree.end(supervision.graceSeconds * 1000 + (remote ? REPORT_MS : 0), { rootsTold });
    return ending;
  };
  const unsubscribe = supervision.onSignal((signal) => {
    told ||= ENDING_SIGNALS.includes(signal);
    if (remote?.deliver(signal)) return;
    // A warning is for the task itself: it would kill helpers that have no handler for it.
    if (inForeground || signal.startsWith("SIGUSR")) for (const child of running) child.signal(signal);
    else tree.signalGroups(signal === "SIGTSTP" ? "SIGSTOP" : signal);
  });
  const stopListening = onAbort(supervision.signal, end);
  onAbort(failure.signal, end);

  let result: RunResult = { exitCode: 0, failedRank: null };
  await Promise.all(
    children.map(async (child, index) => {
      const watch =
        remote?.isOver && setInterval(() => remote.isOver?.(index) && child.signal("SIGKILL"), OVER_POLL_MS);
      const exit = await child.ended;
      clearInterval(watch);
      running.delete(child);
      const { rank = null, label = "" } = starts[index] ?? {};
      const own = remote?.resultOf(index, exit.status) ?? { exitCode: exit.status, failedRank: rank };
      if (own.exitCode === 0 || result.exitCode !== 0) return;
      result = own;
      if (!ending && !told && (starts.length > 1 || remote)) {
        supervision.say(
          remote
            ? remoteFailure(own, label, running.size)
            : `${label} ${describeExit(exit)}${stopping(running.size, "task")}`,
        );
      }
      if (!inForeground) void end();
    }),
  );
  // A command that had replaced this process could leave things in the background, and so may a lone task.
  await (inForeground ? ending : end());
  unsubscribe();
  stopListening();
  await finish();
  supervision.signal?.throwIfAborted();
  failure.signal.throwIfAborted();
  return result;
}

function remoteFailure({ exitCode, failedRank }: RunResult, label: string, others: number): string {
  return `${failedRank === null ? label : `task ${failedRank}`} failed with status ${exitCode}${stopping(others, "node")}`;
}

function stopping(others: number, noun: string): string {
  return others > 0 ? `; stopping the other ${count(others, noun)}` : "";
}
