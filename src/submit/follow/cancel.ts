import { onAbort, startTimer } from "../../system/timers.js";
import { groupBy } from "../../units/group.js";
import { backendKey, backendOf } from "../backends/table.js";
import { isOver, type Selection } from "../record/submission.js";
import { refresh, untilEnded } from "./poll.js";

/** How long to wait for cancelled jobs to be gone. They go in any case. */
const PATIENCE_MS = 15_000;

/** Cancels what has not ended, in one call for each site, and waits a little for its end. Gives those that it cancelled. */
export async function cancelSelections(
  selections: readonly Selection[],
  signal?: AbortSignal,
): Promise<Selection[]> {
  await refresh(
    selections.map(({ submission }) => submission),
    signal,
  );
  const open = selections.filter((selection) => !isOver(selection));
  for (const group of groupBy(open, ({ submission }) => backendKey(submission)).values()) {
    await backendOf((group[0] as Selection).submission).cancel(group, signal);
  }

  const patience = new AbortController();
  const cancelTimer = startTimer(PATIENCE_MS, () => patience.abort());
  const stopListening = onAbort(signal, () => patience.abort());
  await Promise.allSettled(open.map((selection) => untilEnded(selection, patience.signal)));
  cancelTimer();
  stopListening();
  signal?.throwIfAborted();
  return open;
}
