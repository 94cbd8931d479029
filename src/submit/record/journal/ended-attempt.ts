import type { EndedAttempt, Outcome, Trace } from "./types.js";

export function endedAttempt(outcome: Outcome & { certainty?: unknown }): EndedAttempt {
  const { earlier: _earlier, lastLines: _lines, certainty: _certainty, ...attempt } = outcome;
  return attempt;
}

/** As far as its own last trace tells. */
export function attemptEndedBy(trace: Trace): EndedAttempt {
  const {
    item: _item,
    attempt: _attempt,
    claim: _claim,
    id: _id,
    pid: _pid,
    start: _start,
    at,
    stopped,
    ...facts
  } = trace;
  const byStatus = trace.exitCode === 0 ? "completed" : "failed";
  const state = trace.state ?? (stopped ? "preempted" : trace.endedAt === undefined ? "lost" : byStatus);
  const seconds = trace.startedAt && ((trace.endedAt ?? at) - trace.startedAt) / 1000;
  return endedAttempt({ ...facts, state, seconds });
}
