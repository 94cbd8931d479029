// Whether the scheduler's own command has cancelled the items that are due to run again. They have ended, so it cannot say so itself.

import type { Report } from "../../../schedulers/kit/control.js";
import type { Outcome } from "../../record/journal/types.js";
import type { Item } from "../../record/submission.js";
import type { Sendings } from "./sendings.js";

export interface OutsideCancel {
  items: number[];
  reason?: string;
}

/** `items` are those that are due, and `reportOf` gives the scheduler's word on an item of the newest sending. */
export function outsideCancel(
  sendings: Sendings,
  items: number[],
  reportOf: (item: Item) => Report | undefined,
): OutsideCancel | undefined {
  const { whole, newest } = sendings;
  const followUp = cancelledFollowUp(sendings);
  if (followUp) return { items, reason: `its follow-up job, ${followUp}, was cancelled` };
  const jobs = newest.submission.items.filter(({ number }) => !whole.journal.cancelOf(number));
  if (wasCancelledWhole(jobs)) return { items, reason: "all that was left of the sweep was cancelled" };
  // The cancel came as its attempt was ending for another reason.
  const late = items.filter((number) => {
    const own = newest.items.get(number);
    const report = own && reportOf(own);
    return report?.state === "cancelled" && !report.vague;
  });
  return late.length > 0 ? { items: late } : undefined;
}

/** Its id. Between two attempts it is all that there is to cancel. */
export function cancelledFollowUp(sendings: Sendings): string | undefined {
  const followUp = sendings.followUpOf(sendings.newest);
  const { state, certainty } = followUp?.items[0]?.outcome ?? {};
  return state === "cancelled" && certainty === "sure" ? followUp?.idOf() : undefined;
}

/** None of these jobs outlived the last that was cancelled. That may have been meant for it alone, but a cancel must win. */
export function wasCancelledWhole(items: readonly Item[]): boolean {
  const isCancelled = ({ outcome }: Item): boolean => outcome.state === "cancelled";
  const lastEnd = (some: readonly Item[]): number =>
    some.reduce((last, { outcome }) => Math.max(last, endOf(outcome)), 0);
  const cancelledAt = lastEnd(items.filter(isCancelled));
  // Items start in order, so if the last was removed as it waited, none came after.
  if (cancelledAt === 0) return items.slice(-1).some(isCancelled);
  return lastEnd(items.filter((item) => !isCancelled(item))) <= cancelledAt;
}

export function endOf({ startedAt, endedAt, seconds = 0 }: Outcome): number {
  // A scheduler counts whole seconds.
  return startedAt === undefined ? 0 : (endedAt ?? startedAt + (seconds + 1) * 1000);
}
