import { hasEnded } from "../../schedulers/kit/control.js";
import { onAbort, startTimer } from "../../system/timers.js";
import { groupBy } from "../../units/group.js";
import { backendKey, backendOf } from "../backends/table.js";
import { unendedSelections } from "../record/retries/standing.js";
import type { Selection } from "../record/submission.js";
import { refresh, untilEnded } from "./poll.js";

/** How long to wait for cancelled jobs to be gone. They go in any case. */
const PATIENCE_MS = 15_000;

/** Cancels what has not ended, with its retries, in one call for each site, and waits a little for its end. Gives those that it cancelled. */
export async function cancelSelections(
  selections: readonly Selection[],
  signal?: AbortSignal,
): Promise<Selection[]> {
  await refresh(
    selections.map(({ submission }) => submission),
    signal,
  );
  const unended = selections.map((each) => unendedSelections(each, ({ outcome }) => hasEnded(outcome.state)));
  const open = selections.filter((_, at) => unended[at]?.length);
  // A retry may be named itself, and be reached through its sweep too.
  const distinct = new Map(
    unended.flat().map((each) => [`${each.submission.record.tag} ${each.item}`, each]),
  );
  const errors: unknown[] = [];
  for (const group of groupBy(distinct.values(), ({ submission }) => backendKey(submission)).values()) {
    // One site's silence must not keep another's jobs running.
    await backendOf((group[0] as Selection).submission)
      .cancel(group, signal)
      .catch((error) => errors.push(error));
  }
  if (errors.length > 0) throw errors[0];

  const patience = new AbortController();
  const cancelTimer = startTimer(PATIENCE_MS, () => patience.abort());
  const stopListening = onAbort(signal, () => patience.abort());
  await Promise.allSettled(open.map((selection) => untilEnded(selection, patience.signal)));
  cancelTimer();
  stopListening();
  signal?.throwIfAborted();
  return open;
}
