import { hasEnded } from "../../../../schedulers/kit/control.js";
import { type NextAttempt, nextAttempt, rulesOf } from "../../../attempts/policy.js";
import {
  asLastAttempt,
  attemptsUpTo,
  betweenAttempts,
  outputOfAttempts,
} from "../../../attempts/standing.js";
import { behindTrial, type TrialVerdict, verdictOn } from "../../../attempts/trial.js";
import type { EndedAttempt } from "../../../record/journal/types.js";
import type { ItemState } from "../../../record/outcome.js";
import { type Item, isSure, type SubmissionState, unsureItems } from "../../../record/submission.js";
import type { Backend } from "../../backend.js";
import { cancelledFollowUp } from "../outside-cancel.js";
import type { Sending, Sendings } from "../sendings.js";

/** An item that is to run again, or for the first time. */
export interface DueItem {
  item: Item;
  attempts: EndedAttempt[];
  next: NextAttempt;
}

const FIRST_ATTEMPT: NextAttempt = { number: 1, notBefore: 0 };

export function readSendings(sendings: Sendings, inner: Backend): void {
  const { whole } = sendings;
  const open = unsureItems(whole);
  for (const sending of new Set(open.map(({ number }) => sendings.lastWith(number)))) {
    sending?.submission.journal.readNotes();
    if (sending) inner.readFiles(sending.submission);
  }
  const isOver = sendings.newest.submission.items.every(isSure);
  const waitsFor = isOver ? sendings.obstacle?.message : "the sweep's other items must end first";
  const cancelled = cancelledFollowUp(sendings);
  const lastChance =
    cancelled && `this is its last attempt, since its follow-up job, ${cancelled}, was cancelled`;
  // The next sending is a matter of a round or two.
  const settle = (item: Item, state: ItemState): void =>
    whole.settle(item, isOver && state.certainty === "open" ? { ...state, certainty: "due" } : state);
  const unsent: Item[] = [];
  for (const item of open) {
    const sending = sendings.lastWith(item.number);
    if (sending && !wasLeftOut(sending, item))
      settle(item, standingOf(sendings, sending, item, waitsFor, lastChance));
    else unsent.push(item);
  }
  // After the others, among which are the trial's.
  const verdict = verdictOn(whole);
  for (const item of unsent) settle(item, heldBack(whole, item, verdict, waitsFor));
}

export function dueItems(sendings: Sendings): DueItem[] {
  const { whole, newest } = sendings;
  const mayStart = verdictOn(whole) === "passed";
  return unsureItems(whole).flatMap((item) => {
    const sending = sendings.lastWith(item.number);
    if (sending && !wasLeftOut(sending, item)) return dueItem(whole, newest, item) ?? [];
    return mayStart ? { item, attempts: [], next: FIRST_ATTEMPT } : [];
  });
}

/** A later sending stopped short of its first attempt, as under a limit on queued jobs. For the first, the user was told. */
function wasLeftOut({ number, items, submission }: Sending, item: Item): boolean {
  const own = items.get(item.number) as Item;
  const isUnsent =
    isSure(own) && !submission.journal.ids.has(own.part) && own.outcome.startedAt === undefined;
  return number > 1 && isUnsent && !submission.record.resends?.earlier[item.number];
}

/** For an item that has not been sent. */
function heldBack(
  { record, journal }: SubmissionState,
  { number }: Item,
  verdict: TrialVerdict,
  waitsFor: string | undefined,
): ItemState {
  const cancel = journal.cancelOf(number);
  if (cancel) return { state: "cancelled", reason: cancel.cancelled?.reason, certainty: "sure" };
  if (verdict !== "passed") return behindTrial(record, verdict);
  return { state: "pending", reason: `not sent yet${waitsFor ? `: ${waitsFor}` : ""}`, certainty: "open" };
}

function standingOf(
  sendings: Sendings,
  sending: Sending,
  item: Item,
  waitsFor: string | undefined,
  lastChance: string | undefined,
): ItemState {
  const { record, journal } = sendings.whole;
  const current = currentAttempt(sending, item.number);
  const shape = sending.submission.shapeOf(sending.items.get(item.number) as Item);
  item.shape = { ...shape, memoryBytesPerNode: current.askedMemoryBytes ?? null };
  if (!hasEnded(current.state)) return lastChance ? { ...current, reason: lastChance } : current;
  if (current.certainty !== "sure") {
    // Its end may yet turn out to be one that is continued.
    const state = current.startedAt === undefined ? "pending" : "running";
    return { ...current, state, exitCode: undefined, endedAt: undefined };
  }
  // It has used up none of its attempts, so its reason must not say so.
  if (sending.number === 1 && !wasSent(current)) return current;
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
  // Its trace knows better, where it may have been resized.
  const askedMemoryBytes =
    own.outcome.askedMemoryBytes ?? submission.shapeOf(own).memoryBytesPerNode ?? undefined;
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
  // What a later sending could not send has had no attempt. For the first, the user was told.
  if (!wasSent(current) && sending.number === 1) return undefined;
  const attempts = wasSent(current) ? attemptsUpTo(current) : (current.earlier ?? []);
  const next = nextAttempt(rulesOf(whole.record, item.part), attempts);
  return next && !whole.journal.isRefusedMemory(next.memoryBytes) ? { item, attempts, next } : undefined;
}

function wasSent({ jobId, startedAt }: ItemState): boolean {
  return jobId !== undefined || startedAt !== undefined;
}
