import { startTimer } from "../../../system/timers.js";
import { nextAttempt, rulesOf } from "../../attempts/policy.js";
import type { JobRecord } from "../../record/format.js";
import { attemptEndedBy } from "../../record/journal/ended-attempt.js";
import type { EndedAttempt, Trace } from "../../record/journal/types.js";
import type { Item } from "../../record/submission.js";

interface AttemptListener {
  onEnd(item: Item, attempt: EndedAttempt, runsAgain: boolean): void;
  /** Its pause is over. */
  onDue(item: Item): void;
}

/** The attempts that a dispatcher's items have had, and the items that are in their pause before the next. */
export class LocalAttempts {
  private readonly ended = new Map<number, EndedAttempt[]>();
  private readonly asked = new Map<number, number>();
  private readonly pauses = new Map<Item, () => void>();

  constructor(
    private readonly record: JobRecord,
    private readonly listener: AttemptListener,
  ) {}

  get paused(): Item[] {
    return [...this.pauses.keys()];
  }

  earlierOf(item: number): EndedAttempt[] {
    return this.ended.get(item) ?? [];
  }

  /** The memory that an item's current attempt has booked, where that is not simply its request. */
  setAsked(item: number, bytes: number | undefined): void {
    if (bytes !== undefined) this.asked.set(item, bytes);
  }

  /** A trace of an item's current attempt, as it is written. */
  numbered(trace: Trace): Trace {
    const { length } = this.earlierOf(trace.item);
    const askedMemoryBytes = trace.startedAt && this.asked.get(trace.item);
    return { ...trace, attempt: length > 0 ? length + 1 : undefined, earlier: undefined, askedMemoryBytes };
  }

  /** From an earlier dispatcher's last trace of an item. */
  recall(item: Item, { earlier, askedMemoryBytes }: Trace): void {
    this.setAsked(item.number, askedMemoryBytes);
    if (earlier) this.ended.set(item.number, earlier);
    for (const attempt of earlier ?? []) this.listener.onEnd(item, attempt, true);
  }

  /** Starts the pause before its next attempt, if it is to have one. */
  follow(item: Item, end: Trace): void {
    const last = attemptEndedBy(this.numbered(end));
    const attempts = [...this.earlierOf(item.number), last];
    const next = end.startedAt && nextAttempt(rulesOf(this.record, item.part), attempts);
    this.asked.delete(item.number);
    this.listener.onEnd(item, last, Boolean(next));
    if (!next) return void this.ended.delete(item.number);
    this.ended.set(item.number, attempts);
    const cancelTimer = startTimer(next.notBefore - Date.now(), () => this.endPause(item));
    this.pauses.set(item, cancelTimer);
  }

  endPause(item: Item): void {
    this.pauses.get(item)?.();
    if (this.pauses.delete(item)) this.listener.onDue(item);
  }
}
