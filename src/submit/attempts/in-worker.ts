// The rules for items that run inside workers. Workers and followers share them, so they agree. Pure.

import type { JobState } from "../../schedulers/kit/control.js";
import { attemptEndedBy } from "../record/journal/ended-attempt.js";
import type { EndedAttempt, Trace } from "../record/journal/types.js";
import { type AttemptRules, type NextAttempt, nextAttempt } from "./policy.js";

/** An item may itself be what ends its workers, so it is not run again for nothing without end. */
const MOST_INTERRUPTIONS = 3;
/** What a worker keeps of its time, to start and again to end its last item and leave. */
const SPARE_SECONDS = { least: 10, most: 120, share: 1 / 50 };

/** How an attempt ended that left no word, because its worker did not outlast it. */
export interface Interruption {
  state: JobState;
  reason: string;
}

export function spareSeconds(itemSeconds: number): number {
  const { least, most, share } = SPARE_SECONDS;
  return Math.ceil(Math.min(most, Math.max(least, itemSeconds * share)));
}

export function leastWorkerSeconds(itemSeconds: number): number {
  return itemSeconds + 2 * spareSeconds(itemSeconds);
}

/** All of an item's attempts, up to that of this trace, which is over. One that its worker's end cut short is free. */
export function attemptsInWorkers(trace: Trace, interruption: Interruption | undefined): EndedAttempt[] {
  const earlier = trace.earlier ?? [];
  const isCutShort = trace.endedAt === undefined || trace.stopped;
  const last = { ...attemptEndedBy(trace), ...(trace.endedAt === undefined && interruption) };
  const isFree =
    isCutShort &&
    (last.state === "lost" || last.state === "preempted") &&
    earlier.filter(({ requeued }) => requeued).length < MOST_INTERRUPTIONS;
  return [...earlier, isFree ? { ...last, requeued: true } : last];
}

export function nextInWorkers(
  rules: AttemptRules,
  attempts: readonly EndedAttempt[],
): NextAttempt | undefined {
  if (attempts.at(-1)?.requeued) return { number: attempts.length + 1, notBefore: 0 };
  return nextAttempt(rules, attempts);
}
