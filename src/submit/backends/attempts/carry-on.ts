// After each round of asking: sends what is due. Any process may do it, and one that is killed leaves it to the next.

import { AllotError, messageOf } from "../../../errors.js";
import { hasEnded } from "../../../schedulers/kit/control.js";
import type { Finisher } from "../../../schedulers/kit/finish.js";
import { addNote } from "../../record/journal/notes.js";
import { GRACE_MS, isSure, type SubmissionState, unsureItems } from "../../record/submission.js";
import { sendFollowUp } from "./follow-up.js";
import type { Sender } from "./sender.js";
import { type Sendings, sendingsOf } from "./sendings.js";

/** After a refusal, the same process does not ask again for this long. */
const REFUSED_MS = 30_000;

/** `reread` brings its items up to date from the files. */
export async function carryOn(whole: SubmissionState, sender: Sender, reread: () => void): Promise<void> {
  const sendings = sendingsOf(whole);
  const before = sendings.newest;
  const { mode } = sender;
  try {
    for (const each of new Set([before.submission, ...mode.open(sendings), sendings.followUpOf(before)]))
      if (each) settleDoubts(each, sender.finisher);
    reread();
    if (Date.now() - (sendings.obstacle?.at ?? 0) > REFUSED_MS) {
      await mode.sendDue(sendings, sender);
      reread();
      if (needsFollowUp(sendings, sender)) await sendFollowUp(sendings, sender);
      sendings.obstacle = undefined;
    }
    if (whole.journal.cancelCount > 0) await mode.cancelLate(sendings, sender);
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

function needsFollowUp(sendings: Sendings, { mode }: Sender): boolean {
  const { whole, newest } = sendings;
  const { record, journal, isBeingSent } = newest.submission;
  const isSent = journal.ids.size === record.parts.length || (journal.ids.size > 0 && !isBeingSent);
  const hasJobs = mode.open(sendings).some(({ items }) => !items.every(isSure));
  const isWanted = hasJobs && !whole.journal.cancelOf("all") && !whole.items.every(isSure);
  // A job that runs as another account could not write to the record.
  return isSent && isWanted && record.spool === null && !sendings.followUpOf(newest);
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
