// The second call of a round: to the accounting, about the ends that the queue and the traces leave in doubt.

import {
  type Control,
  hasEnded,
  type Report,
  type Site,
  type Target,
} from "../../../schedulers/kit/control.js";
import { needsAccount } from "../../record/accounts.js";
import { type Item, unsureItems } from "../../record/submission.js";
import { askAccounting, hasCaughtUp, listsEndsSince, REMOVED } from "./accounting.js";
import { readSentFiles } from "./read-files.js";
import { type Reports, reportKey, reportsFor, type SchedulerView } from "./view.js";

/** The queue's answer in this round, and the jobs that it was asked about. */
interface QueueListing {
  queue: Reports;
  targets: readonly Target[];
}

interface Question {
  view: SchedulerView;
  items: Item[];
}

export async function addAccounts(
  views: SchedulerView[],
  control: Control,
  site: Site,
  listing: QueueListing,
): Promise<void> {
  const questions = views.map((view) => ({ view, items: unaccounted(view, listing.queue) }));
  const due = questions.filter(({ view, items }) => {
    const isNews = !control.hasSteps || items.some(({ number }) => !view.accountAskedAt.has(number));
    return items.length > 0 && view.accounting.mayAsk(isNews);
  });
  const accounts = await askHistory(due, control, site, listing.queue);
  for (const question of due) noteAccounts(question, accounts, listing.queue);
  if (!control.listsEndsFor) return;
  for (const question of questions) await noteRemoved(question, accounts, site, listing);
}

function unaccounted(view: SchedulerView, queue: Reports): Item[] {
  const { submission, control, accounting } = view;
  if (!control.history) return [];
  // The job's last trace may have come while the queue was being listed.
  submission.journal.readNotes();
  readSentFiles(view);
  return unsureItems(submission).filter((item) => {
    const report = view.reportOf(queue, item);
    if (!report || (report.guess && item.outcome.startedAt !== undefined)) return true;
    // A supervisor may see what is used on one node only.
    if (!control.hasSteps) return hasEnded(report.state) && submission.shapeOf(item).nodes > 1;
    const trace = submission.journal.traces.get(item.number);
    if (hasEnded(report.state)) return needsAccount(trace, report);
    // If there turns out to be no accounting, a success need not wait for the queue.
    const succeeded = report.state === "running" && trace?.exitCode === 0;
    return succeeded && accounting.calledAt === undefined && needsAccount(trace, report);
  });
}

async function askHistory(
  questions: Question[],
  control: Control,
  site: Site,
  queue: Reports,
): Promise<Reports> {
  const targets = questions.flatMap(({ view, items }) => view.targetsOf(items));
  const { history } = control;
  if (!history || targets.length === 0) return new Map();
  const since = questions.reduce(
    (least, { view }) => Math.min(least, view.submission.record.submittedAt),
    Infinity,
  );
  const isKnown = (view: SchedulerView, item: Item): boolean =>
    view.reportOf(queue, item) !== undefined ||
    view.submission.journal.traces.get(item.number)?.endedAt !== undefined;
  const forDetail =
    Boolean(control.hasSteps) &&
    questions.every(({ view, items }) => items.every((item) => isKnown(view, item)));
  const askers = questions.map(({ view }) => view.accounting);
  const past = await askAccounting(askers, { control, site, forDetail }, (limited) =>
    history(targets, since, limited),
  );
  return reportsFor(past ?? [], targets);
}

function noteAccounts({ view, items }: Question, accounts: Reports, queue: Reports): void {
  for (const item of items) {
    const listed = view.reportOf(queue, item);
    const queued = listed?.guess ? undefined : listed;
    if (queued && !hasEnded(queued.state)) continue;
    view.accountAskedAt.set(item.number, Date.now());
    const account = view.reportOf(accounts, item);
    if (!account || !hasEnded(account.state) || (queued && !hasCaughtUp(account, queued))) continue;
    view.accounts.set(reportKey(account.id, account.index), {
      ...account,
      reason: account.reason ?? queued?.reason,
    });
  }
}

/** An element that starts gets an entry of its own. So one that has none, while its array has, was cancelled as it waited. */
async function noteRemoved(
  { view, items }: Question,
  accounts: Reports,
  site: Site,
  { queue, targets }: QueueListing,
): Promise<void> {
  const { journal, record } = view.submission;
  const missing = items.filter(
    (item) =>
      view.indexOf(item) !== undefined &&
      !journal.traces.has(item.number) &&
      !view.reportOf(queue, item) &&
      !view.reportOf(view.accounts, item),
  );
  if (missing.length === 0) return;
  const idsIn = (reports: readonly Report[]): Set<string> => new Set(reports.map(({ id }) => id));
  const isOwn = ({ tag }: Report): boolean => tag?.includes(record.tag) ?? true;
  const asked = new Set(targets.map(({ id }) => id));
  const queued = idsIn([...queue.values()].filter(isOwn));
  const reused = idsIn([...queue.values()].filter((report) => !isOwn(report)));
  const accounted = idsIn([...accounts.values()]);
  let queueIsWhole: boolean | undefined;
  for (const item of missing) {
    const id = journal.ids.get(item.part);
    if (id === undefined || !asked.has(id) || reused.has(id)) continue;
    const account = view.reportOf(accounts, item);
    // The accounting may still have it among the waiting elements.
    let removed = accounted.has(id) && (!account || (account.state === "pending" && queued.has(id)));
    if (!removed && queued.has(id)) {
      queueIsWhole ??= await listsEndsSince(record.submittedAt, view.control, site);
      removed = queueIsWhole;
    }
    const index = view.indexOf(item);
    if (removed) view.accounts.set(reportKey(id, index), { id, index, ...REMOVED });
  }
}
