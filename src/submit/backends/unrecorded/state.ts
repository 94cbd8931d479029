// Where an item stands of which only the scheduler knows.

import type { FullShape } from "../../../request/shape.js";
import { hasEnded, type JobEntry } from "../../../schedulers/kit/control.js";
import { mayChange, withSteps } from "../../record/accounts.js";
import type { Outcome } from "../../record/journal/types.js";
import type { ItemState } from "../../record/outcome.js";
import { type Accounting, hasCaughtUp, REMOVED } from "../scheduler/accounting.js";

interface EntryEvidence {
  queued: JobEntry | undefined;
  account: JobEntry | undefined;
  before: ItemState;
  shape: FullShape;
  accounting: Accounting;
  /** When the accounting was last asked about its end. */
  askedAt: number | undefined;
  /** It is an element of an array, and would have an entry of its own if it had started. */
  wouldShowStart: boolean;
}

export function stateOfEntries(evidence: EntryEvidence): ItemState {
  const { queued, account, shape, accounting, askedAt } = evidence;
  if (queued && !hasEnded(queued.state)) return { ...outcomeOf(queued), certainty: "open" };
  if (account && hasEnded(account.state) && (!queued || hasCaughtUp(account, queued))) {
    const { cpuSeconds, memoryBytes, lowerBound } = account;
    const outcome = { ...outcomeOf(queued ?? account), cpuSeconds, memoryBytes, lowerBound };
    return { ...withSteps(outcome, account, shape), certainty: "sure" };
  }
  if (!queued) return missing(evidence);

  const outcome = outcomeOf(queued);
  const { startedAt, endedAt = Date.now() } = queued;
  const accounts = startedAt && accounting.prospect({ endedAt, askedAt, isListed: true, isCutOff: false });
  if (accounts === "awaited" && mayChange(queued.state))
    return { state: "running", host: outcome.host, startedAt, certainty: "due" };
  return { ...outcome, certainty: accounts ? "due" : "sure" };
}

function missing({ before, account, wouldShowStart }: EntryEvidence): ItemState {
  if (hasEnded(before.state) && before.state !== "lost") return before;
  const { host, startedAt } = account ?? before;
  if (wouldShowStart && startedAt === undefined) return { ...REMOVED, certainty: "sure" };
  const reason = "it has left the queue, and no accounting tells of its end";
  return { state: "lost", reason, host, startedAt, certainty: "due" };
}

function outcomeOf({
  state,
  reason,
  exitCode,
  seconds,
  host,
  startedAt,
  endedAt,
  notLaunched,
}: JobEntry): Outcome {
  const why = notLaunched
    ? "its node could not start it; check that the directory of its output exists there, and can be written to"
    : reason;
  return { state, reason: why, exitCode, seconds, host, startedAt, endedAt };
}
