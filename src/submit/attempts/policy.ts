// Whether an item runs again. It is pure, so whoever looks at the same attempts comes to the same answer.

import { formatMemory, MiB } from "../../units/memory.js";
import type { Finishing, JobRecord } from "../record/format.js";
import { requestPlaceOf } from "../record/format.js";
import type { EndedAttempt } from "../record/journal/types.js";
import { memoryAfterShortage, type Sample } from "../sizing/rule.js";
import { ceilingOf, withEarlierJobs } from "../sizing/samples.js";

/** The pause before the first retry. Each further one is twice as long, up to the most. */
const PAUSE_MS = { first: 1000, most: 240_000 };
/** A shell's statuses for a command that is not found, or cannot be run. */
const NO_COMMAND = [126, 127];
/** Memory that is shared out among CPUs is rounded, and may stay just under the most. */
export const ROUNDING = 1.02;

/** The flag that pays for one more attempt. */
type Budget = "resume" | "retries" | "maxMemory";

export interface NextAttempt {
  number: number;
  /** Milliseconds since 1970. */
  notBefore: number;
  /** For each node, if it is to have more than the last. */
  memoryBytes?: number;
}

export interface AttemptRules extends Finishing {
  /** With `--learn`: the user's own request for each node, and what the work has needed. */
  learning?: { ceilingBytes: number; samples: readonly Sample[] } | undefined;
}

/** Whether allot itself may start further attempts, or holds items back for later. */
export function mayRunAgain({ finishing = {}, steering }: JobRecord): boolean {
  return Boolean(finishing.retries || finishing.resume || finishing.maxMemoryBytes || steering);
}

/** For the items of one part. The submission's `own` samples bear on how much an item gets, not on whether it runs. */
export function rulesOf(record: JobRecord, part: number, own: readonly Sample[] = []): AttemptRules {
  if (!record.steering?.learn) return record.finishing ?? {};
  const request = requestPlaceOf(record, part);
  const samples = withEarlierJobs(record, request, own);
  return { ...record.finishing, learning: { ceilingBytes: ceilingOf(record, request), samples } };
}

/** `attempts` are all that an item has had. */
export function nextAttempt(
  finishing: AttemptRules,
  attempts: readonly EndedAttempt[],
): NextAttempt | undefined {
  const last = attempts.at(-1);
  const number = attempts.length + 1;
  const asked = last?.askedMemoryBytes ?? Infinity;
  const { ceilingBytes = 0, samples = [] } = finishing.learning ?? {};
  if (last?.state === "out-of-memory" && ceilingBytes > ROUNDING * asked)
    return { number, notBefore: 0, memoryBytes: memoryAfterShortage(asked, samples, ceilingBytes) };
  const budget = last && budgetFor(finishing, last);
  if (!budget) return undefined;
  if (budget === "maxMemory") {
    const memoryBytes = Math.floor(Math.min(2 * asked, finishing.maxMemoryBytes ?? 0) / MiB) * MiB;
    return memoryBytes > ROUNDING * asked ? { number, notBefore: 0, memoryBytes } : undefined;
  }
  // What the scheduler requeued by itself costs nothing.
  const spent = attempts.filter((each) => !each.requeued && budgetFor(finishing, each) === budget).length;
  if (spent > (finishing[budget] ?? 0)) return undefined;
  if (last.state !== "failed") return { number, notBefore: 0 };
  const failures = attempts.filter(({ state }) => state === "failed").length;
  const pause = Math.min(PAUSE_MS.most, PAUSE_MS.first * 2 ** (failures - 1));
  return { number, notBefore: (last.endedAt ?? 0) + pause };
}

/** For a last attempt that one of the flags was meant for. */
export function whyNotAgain(finishing: Finishing, last: EndedAttempt): string | undefined {
  const budget = budgetFor(finishing, last);
  if (budget === "maxMemory") return `it can have no more than ${formatMemory(last.askedMemoryBytes ?? 0)}`;
  if (budget) return `--${budget} ${finishing[budget]} is used up`;
  return finishing.retries && last.state === "failed"
    ? "a command that cannot start is not retried"
    : undefined;
}

export function budgetFor(
  finishing: Finishing,
  { state, exitCode = 0, startedAt, endedAt }: EndedAttempt,
): Budget | undefined {
  const resume = finishing.resume ? "resume" : undefined;
  const retries = finishing.retries ? "retries" : undefined;
  switch (state) {
    case "timeout":
      return resume;
    case "preempted":
    case "lost":
      return resume ?? retries;
    case "failed":
      // With no word of its end, its supervisor was killed, which is no fault of the job's.
      if (startedAt !== undefined && endedAt === undefined) return resume ?? retries;
      return NO_COMMAND.includes(exitCode) ? undefined : retries;
    case "out-of-memory":
      return finishing.maxMemoryBytes ? "maxMemory" : undefined;
    default:
      return undefined;
  }
}
