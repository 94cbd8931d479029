// Each job is a worker, which runs items one after another. More are sent whenever work waits and there is room.

import { tolerate } from "../../../system/files.js";
import { itemCount } from "../../record/format.js";
import { addNote } from "../../record/journal/notes.js";
import { isSure, type Selection, unendedItems } from "../../record/submission.js";
import { learnedFor } from "../../sizing/samples.js";
import { isHeldByEarlierJobs } from "../attempts/earlier-jobs.js";
import { cancelledFollowUp, endOf, wasCancelledWhole } from "../attempts/outside-cancel.js";
import type { Sender, SendingMode } from "../attempts/sender.js";
import { type Sendings, sendingsOf } from "../attempts/sendings.js";
import { Claims } from "./claims.js";
import { readWorkers } from "./read-files.js";
import { sendWorkers, workerJobs } from "./send.js";
import { endText, type Worker, wasRequeued, workersOf } from "./workers.js";

/** After this many sendings in a row that have started no item, no more are made. */
const MOST_IDLE_SENDINGS = 3;
/** A cancel of all the workers may take this long to show in each. */
const CANCEL_SPREAD_MS = 10_000;

export const workerMode: SendingMode = {
  first(record, _finisher, learns) {
    const { trial, workers } = record.steering ?? {};
    const items = trial ?? itemCount(record);
    const learned = learns ? learnedFor(record, 0, []) : undefined;
    const count = Math.min(workers?.count ?? 1, items);
    return workerJobs(record, Array(count).fill(learned?.bytes), undefined);
  },
  read: readWorkers,
  open: (sendings) =>
    sendings.all.map(({ submission }) => submission).filter(({ items }) => !items.every(isSure)),
  sendDue,
  async cancel({ submission: whole, item }, sender, note) {
    // Before the note, or an item that shows as cancelled could still start. The workers end a single item themselves.
    const mark = (): void => new Claims(whole.spool).mark(`cancel-${item ?? "all"}`);
    if (item === null) tolerate(mark);
    else mark();
    note();
    if (item === null) await cancelAll(sendingsOf(whole), sender);
  },
  async cancelLate(sendings, sender) {
    if (sendings.whole.journal.cancelOf("all")) await cancelAll(sendings, sender);
  },
};

async function sendDue(sendings: Sendings, sender: Sender): Promise<void> {
  const { whole } = sendings;
  const { record, journal, directory } = whole;
  if (journal.cancelOf("all") || journal.halted) return;
  const { workers, verdict, running, unclaimed, due } = readWorkers(sendings, sender.inner);
  const claims = new Claims(whole.spool);
  if (record.steering?.trial && verdict === "passed") claims.mark("trial-passed");
  for (const turn of due) claims.offer(turn);

  const live = workers.filter(({ isOver }) => !isOver);
  const waiting = unclaimed + due.length;
  // One that was requeued would only leave again.
  await dropQueued(waiting === 0 ? workers : workers.filter(wasRequeued), sender);
  if (waiting === 0) return;
  const cancel = outsideCancel(sendings, workers);
  if (cancel === "may be") return;
  if (cancel) return addNote(directory, { cancelled: cancel });
  const room = (record.steering?.workers?.count ?? 1) - live.length;
  const wanted = Math.min(room, waiting - Math.max(0, live.length - running));
  if (wanted <= 0 || isHeldByEarlierJobs(sendings)) return;
  const reason = live.length === 0 && whyHopeless(sendings, workers);
  if (reason) return addNote(directory, { halted: { part: 0, reason, unanswered: false } });
  // From here on, a worker's end is not asked about again.
  whole.save();
  await sendWorkers(sendings, wanted, due, sender);
}

/** To cancel one worker with the scheduler's own command only replaces it. To cancel all that are left ends the sweep. */
function outsideCancel(
  sendings: Sendings,
  workers: readonly Worker[],
): { reason: string } | "may be" | undefined {
  const followUp = cancelledFollowUp(sendings);
  const isAllOver = workers.every(({ isOver }) => isOver);
  if (followUp) return isAllOver ? { reason: `its follow-up job, ${followUp}, was cancelled` } : "may be";
  const theirs = workers.filter(({ sending, job }) => !sending.journal.cancelOf(job.number));
  // One that was told to stop cannot know by whom, so its scheduler's word is awaited. To requeue it is such a word.
  const isUnexplained = ({ sending, job }: Worker): boolean =>
    !isSure(job) && !wasRequeued({ job }) && Boolean(sending.journal.traces.get(job.number)?.stopped);
  if (sendings.followUpMayBeCancelled || theirs.some(isUnexplained)) return "may be";
  const cancelled = theirs.filter(({ job }) => job.outcome.state === "cancelled");
  if (cancelled.length === 0) return undefined;
  if (!isAllOver)
    return cancelled.some(({ job }) => Date.now() - endOf(job.outcome) < CANCEL_SPREAD_MS)
      ? "may be"
      : undefined;
  if (!wasCancelledWhole(theirs.map(({ job }) => job))) return undefined;
  return { reason: cancelled.at(-1)?.job.outcome.reason ?? "its workers were cancelled" };
}

function whyHopeless({ whole, all }: Sendings, workers: readonly Worker[]): string | undefined {
  // Its user was told that the submission failed, and may have made another since.
  const neverArrived = workers.every(
    ({ sending, job }) => sending.journal.ids.size === 0 && job.outcome.startedAt === undefined,
  );
  if (neverArrived && workers[0]) return workers[0].job.outcome.reason ?? "its workers were never sent";
  const since = all.at(-MOST_IDLE_SENDINGS)?.submission.record.submittedAt;
  const attempts = whole.items.flatMap(({ outcome }) => [outcome, ...(outcome.earlier ?? [])]);
  if (since === undefined || attempts.some(({ startedAt = 0 }) => startedAt >= since)) return undefined;
  return `its workers start no item; the last ${endText(workers.at(-1) as Worker)}`;
}

/** Those that have not started have nothing left to do. If they cannot be cancelled, they run for a moment. */
async function dropQueued(workers: readonly Worker[], { inner, signal }: Sender): Promise<void> {
  const queued = workers.filter(({ sending, job }) => {
    return (
      job.outcome.state === "pending" && sending.targetOf(job.part) && !sending.journal.cancelOf(job.number)
    );
  });
  const selections = queued.map(({ sending, job }): Selection => ({ submission: sending, item: job.number }));
  if (selections.length > 0) await inner.cancel(selections, signal).catch(() => signal?.throwIfAborted());
}

async function cancelAll(sendings: Sendings, { inner, signal }: Sender): Promise<void> {
  const open = new Set(
    workersOf(sendings).flatMap((each) => (each.isOver && !wasRequeued(each) ? [] : each.sending)),
  );
  const selections = [...open]
    .map((submission): Selection => ({ submission, item: null }))
    .filter((each) => !each.submission.journal.cancelOf("all"))
    .filter((each) => unendedItems(each).some(({ part }) => each.submission.targetOf(part)));
  if (selections.length > 0) await inner.cancel(selections, signal);
}
