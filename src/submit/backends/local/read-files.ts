import { join } from "node:path";
import { readJson } from "../../../system/files.js";
import { processLives } from "../../../system/process-id.js";
import { nextAttempt, rulesOf } from "../../attempts/policy.js";
import { asLastAttempt, attemptsUpTo, betweenAttempts, outputOfAttempts } from "../../attempts/standing.js";
import { behindTrial, type TrialVerdict, trialItems, verdictOn } from "../../attempts/trial.js";
import { DISPATCHER_FILE, type DispatcherSign } from "../../record/journal/dispatcher-files.js";
import type { Trace } from "../../record/journal/types.js";
import { byStatus, factsOf, type ItemState } from "../../record/outcome.js";
import { reapedEnd } from "../../record/reaped.js";
import { type Item, SILENCE_MS, type SubmissionState, unsureItems } from "../../record/submission.js";
import { canBeReplaced, dispatcherLives } from "./succession.js";

export function readLocalFiles(submission: SubmissionState): void {
  const { record, journal, directory } = submission;
  // Before the log: a dispatcher that is dead now has written all that it ever will.
  const dispatcher = readJson<DispatcherSign>(join(directory, DISPATCHER_FILE));
  const seen = dispatcher ? dispatcherLives(dispatcher) : submission.isBeingSent;
  const lives = seen ?? Date.now() - (dispatcher?.at ?? 0) < SILENCE_MS;
  // The next round starts another, which goes on from the log.
  const isReplaced = canBeReplaced(submission, dispatcher);
  journal.readLog();
  const trial = new Set(trialItems(record, submission.items));
  let verdict: TrialVerdict | undefined;
  for (const item of unsureItems(submission)) {
    const trace = journal.traces.get(item.number);
    // The trial's items come first, and have been settled by now.
    if (!trace && !trial.has(item)) verdict ??= verdictOn(submission);
    const isHeldBack = !trace && !trial.has(item) && verdict === "open";
    const usual = isHeldBack ? behindTrial(record, "open").reason : dispatcher?.waiting;
    const waiting = isReplaced ? "its dispatcher has died, and is being replaced" : usual;
    const state = standing(submission, item, trace, waiting);
    if (trace?.askedMemoryBytes)
      item.shape = { ...submission.shapeOf(item), memoryBytesPerNode: trace.askedMemoryBytes };
    if (state.state === "pending" && lives && dispatcher?.expected?.item === item.number)
      state.expectedStartAt = dispatcher.expected.at;
    if (lives || state.certainty === "sure") submission.settle(item, state);
    else if (isReplaced) submission.settle(item, { ...state, certainty: "due" });
    else submission.settle(item, abandoned(submission, item, dispatcher, seen === false));
  }
}

/** As long as a dispatcher sees to it. `waiting` is what that waits for. */
function standing(
  { record }: SubmissionState,
  { part }: Item,
  trace: Trace | undefined,
  waiting: string | undefined,
): ItemState {
  const earlier = trace?.earlier;
  if (trace?.endedAt === undefined) {
    if (trace?.startedAt) return { ...factsOf(trace), state: "running", certainty: "open" };
    return {
      state: "pending",
      reason: waiting,
      earlier,
      output: earlier && outputOfAttempts(earlier),
      certainty: "open",
    };
  }
  const end = ended(trace);
  if (!(record.finishing || record.steering) || !trace.startedAt)
    return { ...end, output: end.output ?? outputOfAttempts(earlier ?? []) };
  const attempts = attemptsUpTo(end);
  const rules = rulesOf(record, part);
  const next = nextAttempt(rules, attempts);
  return next ? betweenAttempts(attempts, next, waiting) : asLastAttempt(rules, end);
}

function ended(trace: Trace): ItemState {
  const { state, reason } = byStatus(trace);
  return { ...factsOf(trace), state: trace.state ?? state, reason, certainty: "sure" };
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
  // Nothing will start its next attempt.
  if (trace?.endedAt !== undefined) return { ...ended(trace), certainty: sure ? "sure" : "due" };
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
