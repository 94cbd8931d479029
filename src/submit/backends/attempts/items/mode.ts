// Each job is one attempt of one item. Those that are due go together, once all of the last sending have ended.

import { hasEnded, type Report } from "../../../../schedulers/kit/control.js";
import { addNote } from "../../../record/journal/notes.js";
import { type Item, isSure, unendedItems, unsureItems } from "../../../record/submission.js";
import { reportsFor, viewOf } from "../../scheduler/view.js";
import { isHeldByEarlierJobs } from "../earlier-jobs.js";
import { outsideCancel } from "../outside-cancel.js";
import type { Sender, SendingMode } from "../sender.js";
import { type Sendings, sendingsOf } from "../sendings.js";
import { firstJobs } from "./jobs.js";
import { dueItems, readSendings } from "./read-files.js";
import { resend } from "./resend.js";
import { resizeFromOutside } from "./resize.js";

export const itemMode: SendingMode = {
  first: firstJobs,
  read: readSendings,
  open: (sendings) => [
    ...new Set(
      unsureItems(sendings.whole).flatMap(({ number }) => sendings.lastWith(number)?.submission ?? []),
    ),
  ],
  async sendDue(sendings, sender) {
    if (sendings.newest.submission.items.every(isSure)) await sendNext(sendings, sender);
    else await resizeFromOutside(sendings, sender);
  },
  async cancel({ submission: whole, item }, { inner, signal }, note) {
    // First, so that whoever is sending the next attempt either sees this or is seen from here.
    note();
    const { submission } = sendingsOf(whole).newest;
    const current = { submission, item };
    if (unendedItems(current).some(({ part }) => submission.targetOf(part)))
      await inner.cancel([current], signal);
  },
  cancelLate,
};

async function sendNext(sendings: Sendings, sender: Sender): Promise<void> {
  const { whole, newest } = sendings;
  const due = dueItems(sendings);
  if (due.length === 0) return;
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
  // An attempt's own word of its end comes before the scheduler has ended all of its processes.
  const isStillListed = newest.submission.items
    .map(reportOf)
    .some((report) => report && !report.guess && !hasEnded(report.state));
  if (sendings.followUpMayBeCancelled || isStillListed || due.some(({ next }) => Date.now() < next.notBefore))
    return;
  if (isHeldByEarlierJobs(sendings)) return;
  // From here on, what it does not send is over, and is not asked about again.
  whole.save();
  await resend(sendings, due, sender);
}

async function cancelLate({ whole, newest }: Sendings, { inner, signal }: Sender): Promise<void> {
  const { submission } = newest;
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
