import { join } from "node:path";
import { processLives } from "../../../system/process-id.js";
import { DISPATCHER_FILE, type DispatcherSign, readJson, type Trace } from "../../record/journal.js";
import { byStatus, factsOf, type ItemState } from "../../record/outcome.js";
import { reapedEnd } from "../../record/reaped.js";
import { type Item, SILENCE_MS, type SubmissionState, unsureItems } from "../../record/submission.js";

export function readLocalFiles(submission: SubmissionState): void {
  const { journal, directory } = submission;
  // Before the log: a dispatcher that is dead now has written all that it ever will.
  const dispatcher = readJson<DispatcherSign>(join(directory, DISPATCHER_FILE));
  const seen = dispatcher ? dispatcherLives(dispatcher) : submission.isBeingSent;
  const lives = seen ?? Date.now() - (dispatcher?.at ?? 0) < SILENCE_MS;
  journal.readLog();
  const queued: ItemState = { state: "pending", reason: dispatcher?.waiting, certainty: "open" };
  for (const item of unsureItems(submission)) {
    const trace = journal.traces.get(item.number);
    if (trace?.endedAt !== undefined) submission.settle(item, ended(trace));
    else if (!lives) submission.settle(item, abandoned(submission, item, dispatcher, seen === false));
    else
      submission.settle(
        item,
        trace?.startedAt ? { ...factsOf(trace), state: "running", certainty: "open" } : queued,
      );
  }
}

function ended(trace: Trace): ItemState {
  const { state, reason } = byStatus(trace);
  return { ...factsOf(trace), state: trace.state ?? state, reason, certainty: "sure" };
}

/** It, or the standby that is taking its place. `undefined` where that cannot be seen from here. */
export function dispatcherLives(sign: DispatcherSign): boolean | undefined {
  const lives = processLives(sign);
  return lives === false && sign.standby ? processLives({ ...sign, ...sign.standby }) : lives;
}

/** An item whose dispatcher has gone. `sure`: it was seen to be dead, and is not only silent. */
function abandoned(
  { journal, spool }: SubmissionState,
  { number }: Item,
  dispatcher: DispatcherSign | undefined,
  sure: boolean,
): ItemState {
  const [trace, cancel] = [journal.traces.get(number), journal.cancelOf(number)];
  const facts = factsOf(trace);
  if (dispatcher && trace?.pid && processLives({ ...dispatcher, pid: trace.pid, start: trace.start ?? "" })) {
    return { ...facts, state: "running", reason: "its dispatcher has died", certainty: "open" };
  }
  const end = trace && reapedEnd(spool, trace);
  if (end && !(cancel && cancel.at <= end.at)) return ended(end);
  if (cancel)
    return {
      ...factsOf(end ?? trace),
      state: "cancelled",
      reason: cancel.cancelled?.reason,
      certainty: "sure",
    };
  const reason = `its dispatcher was killed, or the machine was restarted, ${trace?.startedAt ? "while it ran" : "before it started"}`;
  return { ...facts, state: "lost", reason, certainty: sure ? "sure" : "due" };
}
