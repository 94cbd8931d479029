import { startTimer } from "../../../system/timers.js";
import { nextAttempt } from "../../attempts/policy.js";
import type { JobRecord } from "../../record/format.js";
import { attemptEndedBy, type EndedAttempt, type Trace } from "../../record/journal.js";
import type { Item } from "../../record/submission.js";

/** The attempts that a dispatcher's items have had, and the items that are in their pause before the next. */
export class LocalAttempts {
  private readonly ended = new Map<number, EndedAttempt[]>();
  private readonly pauses = new Map<Item, () => void>();

  /** `onDue` is given an item whose pause is over. */
  constructor(
    private readonly record: JobRecord,
    private readonly onDue: (item: Item) => void,
  ) {}

  get paused(): Item[] {
    return [...this.pauses.keys()];
  }

  earlierOf(item: number): EndedAttempt[] {
    return this.ended.get(item) ?? [];
  }

  /** A trace of an item's current attempt, as it is written. */
  numbered(trace: Trace): Trace {
    const { length } = this.earlierOf(trace.item);
    return { ...trace, attempt: length > 0 ? length + 1 : undefined, earlier: undefined };
  }

  /** From an earlier dispatcher's last trace of an item. */
  recall({ item, earlier }: Trace): void {
    if (earlier) this.ended.set(item, earlier);
  }

  /** Starts the pause before its next attempt, if it is to have one. */
  follow(item: Item, end: Trace): void {
    const attempts = [...this.earlierOf(item.number), attemptEndedBy(end)];
    const next = end.startedAt && nextAttempt(this.record.finishing ?? {}, attempts);
    if (!next) return void this.ended.delete(item.number);
    this.ended.set(item.number, attempts);
    const cancelTimer = startTimer(next.notBefore - Date.now(), () => this.endPause(item));
    this.pauses.set(item, cancelTimer);
  }

  endPause(item: Item): void {
    this.pauses.get(item)?.();
    if (this.pauses.delete(item)) this.onDue(item);
  }
}
