// A submission whose items may run again, or are held back, goes to its scheduler in sendings: each has the jobs that
// are due. Every sending and every follow-up job has a record of its own, and only one process can make it.

import { existsSync } from "node:fs";
import { hasEnded } from "../../../schedulers/kit/control.js";
import { followUpTag, recordDirectory, sendingTag } from "../../record/store.js";
import { type Item, isSure, SubmissionState } from "../../record/submission.js";

/**
 * The items that go to the scheduler together: first all, or a trial, and then each time those that are due.
 * With `--workers`, the workers that go together.
 */
export interface Sending {
  /** From 1. */
  number: number;
  submission: SubmissionState;
  /** By number. */
  items: Map<number, Item>;
}

export class Sendings {
  /** Why the next sending or a follow-up job could not be sent, and when that was tried. */
  obstacle: { message: string; at: number } | undefined;
  private count = 1;
  private readonly opened = new Map<number, Sending>();
  private readonly followUps = new Map<number, SubmissionState>();

  constructor(readonly whole: SubmissionState) {}

  get newest(): Sending {
    return this.at(this.count);
  }

  get all(): Sending[] {
    return Array.from({ length: this.count }, (_, at) => this.at(at + 1));
  }

  /** A steered submission's record is written a moment before its first sending's. */
  get hasBegun(): boolean {
    const { steering, tag } = this.whole.record;
    return !steering || this.opened.has(1) || this.exists(sendingTag(tag, 1));
  }

  get nextTag(): string {
    return sendingTag(this.whole.record.tag, this.count + 1);
  }

  /** It has ended, and the scheduler has yet to say how. */
  get followUpMayBeCancelled(): boolean {
    const followUp = this.followUpOf(this.newest)?.items[0];
    return followUp !== undefined && hasEnded(followUp.outcome.state) && !isSure(followUp);
  }

  /** Finds those that other processes have made, and forgets one that its scheduler refused. */
  look(): void {
    const { tag } = this.whole.record;
    while (this.count > 1 && !this.exists(sendingTag(tag, this.count))) this.opened.delete(this.count--);
    while (this.exists(sendingTag(tag, this.count + 1))) this.count++;
  }

  /** The last sending that an item was in, if any. */
  lastWith(item: number): Sending | undefined {
    for (let number = this.count; number > 0; number--)
      if (this.at(number).items.has(item)) return this.at(number);
    return undefined;
  }

  followUpOf({ number }: Sending): SubmissionState | undefined {
    const { state, record, env } = this.whole;
    const tag = followUpTag(record.tag, number);
    if (!this.exists(tag)) return void this.followUps.delete(number);
    const known = this.followUps.get(number) ?? this.whole.keepWith(new SubmissionState(state, tag, env));
    this.followUps.set(number, known);
    return known;
  }

  at(number: number): Sending {
    const known = this.opened.get(number);
    if (known) return known;
    const { state, record, env } = this.whole;
    const submission = this.whole.keepWith(
      number === 1 && !record.steering
        ? this.whole.reopened()
        : new SubmissionState(state, sendingTag(record.tag, number), env),
    );
    const sending = {
      number,
      submission,
      items: new Map(submission.items.map((item) => [item.number, item])),
    };
    this.opened.set(number, sending);
    return sending;
  }

  exists(tag: string): boolean {
    return existsSync(recordDirectory(this.whole.state, tag));
  }
}

const known = new WeakMap<SubmissionState, Sendings>();

export function sendingsOf(whole: SubmissionState): Sendings {
  const sendings = known.get(whole) ?? new Sendings(whole);
  known.set(whole, sendings);
  return sendings;
}
