// After each round of asking: sends what is due. Any process may do it, and one that is killed leaves it to the next.

import { AllotError, messageOf } from "../../../errors.js";
import { hasEnded, type Report } from "../../../schedulers/kit/control.js";
import type { Finisher } from "../../../schedulers/kit/finish.js";
import { addNote } from "../../record/journal.js";
import {
  GRACE_MS,
  type Item,
  isSure,
  type SubmissionState,
  unendedItems,
  unsureItems,
} from "../../record/submission.js";
import { reportsFor, viewOf } from "../scheduler/view.js";
import { sendFollowUp } from "./follow-up.js";
import { outsideCancel } from "./outside-cancel.js";
import { dueItems, readSendings } from "./read-files.js";
import { resend, type Sender } from "./resend.js";
import { type Sendings, sendingsOf } from "./sendings.js";

/** After a refusal, the same process does not ask again for this long. */
const REFUSED_MS = 30_000;

export async function carryOn(whole: SubmissionState, sender: Sender): Promise<void> {
  const sendings = sendingsOf(whole);
  const before = sendings.newest;
  const reread = (): void => {
    whole.journal.readNotes();
    readSendings(whole, sender.inner);
  };
  try {
    for (const each of [before.submission, sendings.followUpOf(before)])
      if (each) settleDoubts(each, sender.finisher);
    reread();
    if (Date.now() - (sendings.obstacle?.at ?? 0) > REFUSED_MS) {
      await sendNext(sendings, sender);
      reread();
      if (needsFollowUp(sendings)) await sendFollowUp(sendings, sender);
      sendings.obstacle = undefined;
    }
    await enforceCancels(sendings, sender);
    if (sendings.newest !== before || isLeftOver(whole))
      await dropFollowUp(sendings.followUpOf(before), sender);
  } catch (error) {
    sender.signal?.throwIfAborted();
    const wasFirst = error instanceof AllotError && error.code === "busy";
    if (!wasFirst) sendings.obstacle = { message: messageOf(error), at: Date.now() };
  }
  reread();
}

/**
 * An end that stays in doubt, as that of a job that is missing, is taken as it is.
 * The time is written down, so that commands that look only once add up.
 */
function settleDoubts(submission: SubmissionState, { cancelsOutright }: Finisher): void {
  const { journal, directory } = submission;
  const missing = unsureItems(submission).filter(({ outcome }) => hasEnded(outcome.state));
  const news = missing.filter(({ number }) => {
    return (journal.missingSince.get(number) ?? 0) <= (journal.traces.get(number)?.at ?? 0);
  });
  if (news.length > 0) addNote(directory, { missing: news.map(({ number }) => number) });
  journal.readNotes();
  for (const item of missing) {
    if (Date.now() - (journal.missingSince.get(item.number) ?? Infinity) < GRACE_MS) continue;
    // Where it could as well have been cancelled, it was.
    const wasRemoved =
      journal.ids.has(item.part) && (cancelsOutright || item.outcome.startedAt === undefined);
    const state = item.outcome.state === "lost" && wasRemoved ? "cancelled" : item.outcome.state;
    submission.settleAndKeep(item, { ...item.outcome, state, certainty: "sure" });
  }
}

async function sendNext(sendings: Sendings, sender: Sender): Promise<void> {
  const { whole, newest } = sendings;
  const due = dueItems(sendings);
  if (due.length === 0 || !newest.submission.items.every(isSure)) return;
  const view = viewOf(newest.submission, sender.control);
  const targets = view.targetsOf(newest.submission.items);
  const listed = targets.length > 0 ? await sender.control.list(targets, view.site(sender.signal)) : [];
  const reports = reportsFor(listed, targets);
  const reportOf = (item: Item): Report | undefined => view.reportOf(reports, item);

  const cancelled = outsideCancel(
    sendings,
    due.map(({ item }) => item.number),
    reportOf,
  );
  if (cancelled) return addNote(whole.directory, { cancelled });
  const followUp = sendings.followUpOf(newest)?.items[0];
  const mayBeCancelled = followUp && hasEnded(followUp.outcome.state) && !isSure(followUp);
  // An attempt's own word of its end comes before the scheduler has ended all of its processes.
  const isStillListed = newest.submission.items
    .map(reportOf)
    .some((report) => report && !report.guess && !hasEnded(report.state));
  if (mayBeCancelled || isStillListed || due.some(({ next }) => Date.now() < next.notBefore)) return;
  // From here on, what it does not send is over, and is not asked about again.
  whole.save();
  await resend(sendings, due, sender);
}

function needsFollowUp(sendings: Sendings): boolean {
  const { whole, newest } = sendings;
  const { record, journal, isBeingSent } = newest.submission;
  const isSent = journal.ids.size === record.parts.length || (journal.ids.size > 0 && !isBeingSent);
  const isWanted = !whole.journal.cancelOf("all") && !newest.submission.items.every(isSure);
  // A job that runs as another account could not write to the record.
  return isSent && isWanted && record.spool === null && !sendings.followUpOf(newest);
}

/** For a cancel that came while the next attempt was being sent. */
async function enforceCancels({ whole, newest }: Sendings, { inner, signal }: Sender): Promise<void> {
  const { submission } = newest;
  if (whole.journal.cancelCount === 0) return;
  const late = unendedItems({ submission, item: null }).filter(
    ({ number, part }) =>
      whole.journal.cancelOf(number) && !submission.journal.cancelOf(number) && submission.targetOf(part),
  );
  const isAll = whole.journal.cancelOf("all") || whole.record.kind === "job";
  const selections = (isAll ? late.slice(0, 1) : late).map(({ number }) => ({
    submission,
    item: isAll ? null : number,
  }));
  if (selections.length > 0) await inner.cancel(selections, signal);
}

/** All has ended, and no job is held for it. */
function isLeftOver({ items, journal }: SubmissionState): boolean {
  return items.every(isSure) && journal.awaitedBy.size === 0;
}

/** One that has nothing left to do. If it cannot be cancelled, it runs for a moment. */
export async function dropFollowUp(
  followUp: SubmissionState | undefined,
  { inner, signal }: Sender,
): Promise<void> {
  if (followUp?.items[0]?.outcome.state !== "pending") return;
  await inner.cancel([{ submission: followUp, item: null }], signal).catch(() => signal?.throwIfAborted());
}
