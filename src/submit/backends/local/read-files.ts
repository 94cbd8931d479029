import { join } from "node:path";
import { processLives } from "../../../system/process-id.js";
import {
  DISPATCHER_FILE,
  type DispatcherSign,
  type Note,
  readJson,
  type Trace,
} from "../../record/journal.js";
import { byStatus, factsOf, type ItemState } from "../../record/outcome.js";
import { SILENCE_MS, type SubmissionState, unsureItems } from "../../record/submission.js";

export function readLocalFiles(submission: SubmissionState): void {
  const { journal, directory } = submission;
  // Before the log: a dispatcher that is dead now has written all that it ever will.
  const dispatcher = readJson<DispatcherSign>(join(directory, DISPATCHER_FILE));
  const seen = dispatcher ? processLives(dispatcher) : submission.isBeingSent;
  const lives = seen ?? Date.now() - (dispatcher?.at ?? 0) < SILENCE_MS;
  journal.readLog();
  const queued: ItemState = { state: "pending", reason: dispatcher?.waiting, certainty: "open" };
  for (const item of unsureItems(submission)) {
    const trace = journal.traces.get(item.number);
    if (trace?.endedAt !== undefined) submission.settle(item, ended(trace));
    else if (!lives)
      submission.settle(item, abandoned(trace, dispatcher, journal.cancelOf(item.number), seen === false));
    else submission.settle(item, trace ? { ...factsOf(trace), state: "running", certainty: "open" } : queued);
  }
}

function ended(trace: Trace): ItemState {
  const { state, reason } = byStatus(trace);
  return { ...factsOf(trace), state: trace.state ?? state, reason, certainty: "sure" };
}

/** An item whose dispatcher has gone. `sure`: it was seen to be dead, and is not only silent. */
function abandoned(
  trace: Trace | undefined,
  dispatcher: DispatcherSign | undefined,
  cancel: Note | undefined,
  sure: boolean,
): ItemState {
  const facts = factsOf(trace);
  if (dispatcher && trace?.pid && processLives({ ...dispatcher, pid: trace.pid, start: trace.start ?? "" })) {
    return { ...facts, state: "running", reason: "its dispatcher has died", certainty: "open" };
  }
  if (cancel) return { ...facts, state: "cancelled", reason: cancel.cancelled?.reason, certainty: "sure" };
  const reason = "its dispatcher was killed, or the machine was restarted";
  return { ...facts, state: "lost", reason, certainty: sure ? "sure" : "due" };
}
