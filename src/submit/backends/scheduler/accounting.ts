// An accounting may be absent, a moment behind, or silent. None of these may hold up a job's end for long.

import { AllotError } from "../../../errors.js";
import { isNoAnswer, isRefusal } from "../../../schedulers/kit/client.js";
import type { Control, Report, Site } from "../../../schedulers/kit/control.js";
import type { Evidence } from "../../record/outcome.js";

/** The time limit of a call about ends that are known already. */
const DETAIL_SECONDS = 8;
/** How long after a job's end its entry is waited for. */
const LAG_MS = 15_000;
/** The pauses before the same question is put again: after an answer, and after none. */
const PAUSE_MS = { answered: 1500, silent: 60_000 } as const;
/** An end that is older than this is kept as it is known, even while the accounting is silent. */
const PATIENCE_MS = 86_400_000;

export class AccountingSilence extends AllotError {
  constructor(cause: AllotError) {
    super("scheduler", `the accounting is silent: ${cause.message}`, {
      hint: "figures may be missing, and a step that ran out of memory unseen; allot status asks again",
      cause,
    });
  }
}

/** How one job's end stands with the accounting, which has given no final entry for it. */
interface OpenEnd {
  endedAt: number;
  /** When it was last asked about this end. */
  askedAt: number | undefined;
  /** The queue still has the job. */
  isListed: boolean;
  /** The queue is silent, so the accounting is not asked either. */
  isCutOff: boolean;
}

/** What one submission has learnt of its site's accounting. */
export class Accounting {
  exists = true;
  /** Set from a call that got no answer until one gets an answer. */
  silence: AccountingSilence | undefined;
  calledAt: number | undefined;

  /** `isNews`: the question is not the same as last time. */
  mayAsk(isNews: boolean): boolean {
    const since = Date.now() - (this.calledAt ?? -Infinity);
    if (this.silence) return since >= PAUSE_MS.silent;
    return this.exists && (isNews || since >= PAUSE_MS.answered);
  }

  prospect({ endedAt, askedAt, isListed, isCutOff }: OpenEnd): Evidence["accounts"] {
    if (!this.exists) return undefined;
    if (this.silence || isCutOff) return Date.now() - endedAt < PATIENCE_MS ? "late" : undefined;
    // The node's clock may be ahead of this one.
    if (askedAt === undefined || Math.abs(askedAt - endedAt) < LAG_MS) return "awaited";
    return isListed ? "late" : undefined;
  }
}

/** One call on behalf of several submissions. It gives `undefined` if there is no answer, and notes why in each. */
export async function askAccounting<Answer>(
  askers: readonly Accounting[],
  { control, site, forDetail }: { control: Control; site: Site; forDetail: boolean },
  call: (site: Site) => Promise<Answer>,
): Promise<Answer | undefined> {
  const note = (found: Partial<Accounting>): void => {
    for (const asker of askers) Object.assign(asker, { silence: undefined, calledAt: Date.now() }, found);
  };
  try {
    const answer = await call(forDetail ? { ...site, mostSeconds: DETAIL_SECONDS } : site);
    note({});
    return answer;
  } catch (error) {
    site.signal?.throwIfAborted();
    if (isNoAnswer(error)) note({ silence: new AccountingSilence(error) });
    else note({ exists: mayAnswerLater(control, error) });
    return undefined;
  }
}

/** Some refuse until their first entry is there. One with steps is a database, which does not. */
function mayAnswerLater(control: Control, error: unknown): boolean {
  return isRefusal(error) && !control.hasSteps && !/disabled|not configured/i.test(error.message);
}

/** Whether an entry has caught up with the end that the queue shows. It may still be that of a run before a requeue. */
export function hasCaughtUp(account: Report, queued: Report): boolean {
  return !account.steps || (account.state === queued.state && !account.steps.unfinished);
}

/** Whether all that has ended since `time` is still in the queue, so that what is missing there never started. */
export async function listsEndsSince(time: number, control: Control, site: Site): Promise<boolean> {
  const seconds = await control.listsEndsFor?.(site).catch(() => void site.signal?.throwIfAborted());
  return seconds !== undefined && Date.now() - time < seconds * 1000;
}

export const REMOVED = {
  state: "cancelled",
  reason: "it was taken out of the queue before it started",
} as const;
