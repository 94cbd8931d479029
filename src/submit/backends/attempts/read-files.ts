import { rmSync } from "node:fs";
import { join } from "node:path";
import { hasEnded } from "../../../schedulers/kit/control.js";
import { tolerate } from "../../../system/files.js";
import { MiB } from "../../../units/memory.js";
import { type NextAttempt, nextAttempt } from "../../attempts/policy.js";
import { asLastAttempt, attemptsUpTo, betweenAttempts, outputOfAttempts } from "../../attempts/standing.js";
import type { EndedAttempt } from "../../record/journal.js";
import type { ItemState } from "../../record/outcome.js";
import { type Item, isSure, type SubmissionState, unsureItems } from "../../record/submission.js";
import { CALLER_FILE } from "../../record/variables.js";
import type { Backend } from "../backend.js";
import { cancelledFollowUp } from "./outside-cancel.js";
import { type Sending, type Sendings, sendingsOf } from "./sendings.js";

/** An item of the newest sending that is to run again. */
export interface DueItem {
  item: Item;
  attempts: EndedAttempt[];
  next: NextAttempt;
}

export function readSendings(whole: SubmissionState, inner: Backend): void {
  const sendings = sendingsOf(whole);
  sendings.look();
  const open = unsureItems(whole);
  for (const { submission } of new Set(open.map(({ number }) => sendings.lastWith(number)))) {
    submission.journal.readNotes();
    inner.readFiles(submission);
  }
  const isOver = sendings.newest.submission.items.every(isSure);
  const waitsFor = isOver ? sendings.obstacle?.message : "the sweep's other items must end first";
  const cancelled = cancelledFollowUp(sendings);
  const lastChance =
    cancelled && `this is its last attempt, since its follow-up job, ${cancelled}, was cancelled`;
  for (const item of open) {
    const state = standingOf(sendings, item, waitsFor, lastChance);
    // The next sending is a matter of a round or two.
    whole.settle(item, isOver && state.certainty === "open" ? { ...state, certainty: "due" } : state);
  }
  if (whole.items.every(isSure)) tolerate(() => rmSync(join(whole.directory, CALLER_FILE), { force: true }));
}

export function dueItems(sendings: Sendings): DueItem[] {
  const { whole, newest } = sendings;
  return unsureItems(whole).flatMap((item) => dueItem(whole, newest, item) ?? []);
}

function standingOf(
  sendings: Sendings,
  item: Item,
  waitsFor: string | undefined,
  lastChance: string | undefined,
): ItemState {
  const { record, journal } = sendings.whole;
  const sending = sendings.lastWith(item.number);
  const current = currentAttempt(sending, item.number);
  item.shape = sending.submission.shapeOf(sending.items.get(item.number) as Item);
  if (!hasEnded(current.state)) return lastChance ? { ...current, reason: lastChance } : current;
  if (current.certainty !== "sure") {
    // Its end may yet turn out to be one that is continued.
    const state = current.startedAt === undefined ? "pending" : "running";
    return { ...current, state, exitCode: undefined, endedAt: undefined };
  }
  const due = dueItem(sendings.whole, sending, item);
  const cancel = journal.cancelOf(item.number);
  if (!due || (!cancel && sending !== sendings.newest)) return asLastAttempt(record.finishing ?? {}, current);
  if (!cancel) return betweenAttempts(due.attempts, due.next, waitsFor);
  const { reason } = cancel.cancelled ?? {};
  return { state: "cancelled", reason, output: current.output, earlier: due.attempts, certainty: "sure" };
}

/** Its outcome in one sending, with the attempts of those before. */
function currentAttempt({ submission, items }: Sending, number: number): ItemState {
  const own = items.get(number) as Item;
  const askedMemoryBytes = submission.shapeOf(own).memoryBytesPerNode ?? undefined;
  const jobId = submission.journal.ids.get(own.part);
  const requeued = (own.outcome.earlier ?? []).map((each) => ({ ...each, askedMemoryBytes, jobId }));
  const earlier = [...(submission.record.resends?.earlier[number] ?? []), ...requeued];
  const output = own.outcome.output ?? outputOfAttempts(earlier);
  return { ...own.outcome, askedMemoryBytes, jobId, output, earlier };
}

function dueItem(whole: SubmissionState, sending: Sending, item: Item): DueItem | undefined {
  const own = sending.items.get(item.number);
  if (!own || !isSure(own)) return undefined;
  const current = currentAttempt(sending, item.number);
  const wasSent = current.jobId !== undefined || current.startedAt !== undefined;
  // What a later sending could not send has had no attempt. For the first, the user was told.
  if (!wasSent && sending.number === 1) return undefined;
  const attempts = wasSent ? attemptsUpTo(current) : (current.earlier ?? []);
  const next = nextAttempt(whole.record.finishing ?? {}, attempts);
  const isRefused = (next?.memoryBytes ?? 0) > whole.journal.refusedMemoryBytes - MiB;
  return next && !isRefused ? { item, attempts, next } : undefined;
}
