import { statOf } from "../system/process-id.js";
import { onAbort, startTimer } from "../system/timers.js";
import { formatTime } from "../units/time.js";
import type { RunResult, Supervision } from "./types.js";

/** As timeout(1) and `allot wait` give. */
export const TIMEOUT_STATUS = 124;

/** Ends the tasks at the limit. Whatever they then exit with, they have not finished. */
export async function withinLimit(
  seconds: number,
  supervision: Supervision,
  start: (limited: Supervision) => Promise<RunResult>,
): Promise<RunResult> {
  const stop = new AbortController();
  const reached = new Error(`the time limit of ${formatTime(seconds)} is reached`);
  const reach = (): void => {
    if (!stop.signal.aborted) supervision.say(reached.message);
    stop.abort(reached);
  };
  const deadline = performance.now() + seconds * 1000;
  const cancelTimer = startTimer(seconds * 1000, reach);
  const stopListening = onAbort(supervision.signal, () => stop.abort(supervision.signal?.reason));
  try {
    const result = await start({ ...supervision, signal: stop.signal });
    // If this process was stopped meanwhile, the lease's limiter has ended the tasks.
    if (result.exitCode === 0 || performance.now() < deadline) return result;
    reach();
  } catch (error) {
    if (error !== reached) throw error;
  } finally {
    cancelTimer();
    stopListening();
  }
  return { exitCode: TIMEOUT_STATUS, failedRank: null };
}

/** For a task in our own process group, which has had Ctrl-C and Ctrl-\ from the terminal already. */
export function withoutKeystrokes(supervision: Supervision): Supervision {
  const isTyped = (signal: NodeJS.Signals): boolean => {
    const stat = statOf("self");
    return (
      (signal === "SIGINT" || signal === "SIGQUIT") && stat !== undefined && stat.foreground === stat.group
    );
  };
  return {
    ...supervision,
    onSignal: (listener) =>
      supervision.onSignal((signal) => {
        if (!isTyped(signal)) listener(signal);
      }),
  };
}
