// A submission whose items may run again, or are held back, goes to its scheduler in sendings: each has the jobs that
// are due. Every sending and every follow-up job has a record of its own, and only one process can make it.

import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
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
  private readonly records = new Map<string, { stamp: string; submission: SubmissionState }>();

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
    this.forgetRefused();
    const known = this.count;
    while (this.exists(this.nextTag)) this.count++;
    if (this.count > known) this.forgetRefused();
  }

  private forgetRefused(): void {
    for (; this.count > 1; this.count--) {
      const submission = this.current(sendingTag(this.whole.record.tag, this.count));
      if (submission !== this.opened.get(this.count)?.submission) this.opened.delete(this.count);
      if (submission) return;
    }
  }

  /** The last sending that an item was in, if any. */
  lastWith(item: number): Sending | undefined {
    for (let number = this.count; number > 0; number--)
      if (this.at(number).items.has(item)) return this.at(number);
    return undefined;
  }

  followUpOf({ number }: Sending): SubmissionState | undefined {
    return this.current(followUpTag(this.whole.record.tag, number));
  }

  at(number: number): Sending {
    const known = this.opened.get(number);
    if (known) return known;
    const { record } = this.whole;
    const tag = sendingTag(record.tag, number);
    const submission =
      number === 1 && !record.steering
        ? this.whole.keepWith(this.whole.reopened())
        : (this.records.get(tag)?.submission ?? this.open(tag));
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

  /** A record that is refused is removed at any moment, and may be made again under its tag, with fewer jobs. */
  private current(tag: string): SubmissionState | undefined {
    const stamp = this.stampOf(tag);
    const known = this.records.get(tag);
    if (known?.stamp === stamp) return known.submission;
    this.records.delete(tag);
    if (!this.exists(tag)) return undefined;
    try {
      return this.open(tag);
    } catch (error) {
      const isDamaged = this.exists(tag) && this.stampOf(tag) === stamp;
      if (isDamaged) throw error;
      return this.current(tag);
    }
  }

  private open(tag: string): SubmissionState {
    const stamp = this.stampOf(tag);
    const submission = this.whole.keepWith(new SubmissionState(this.whole.state, tag, this.whole.env));
    this.records.set(tag, { stamp, submission });
    return submission;
  }

  private stampOf(tag: string): string {
    const path = join(recordDirectory(this.whole.state, tag), "record.json");
    const file = statSync(path, { throwIfNoEntry: false });
    return file ? `${file.ino} ${file.size} ${file.mtimeMs}` : "";
  }
}

const known = new WeakMap<SubmissionState, Sendings>();

export function sendingsOf(whole: SubmissionState): Sendings {
  const sendings = known.get(whole) ?? new Sendings(whole);
  known.set(whole, sendings);
  return sendings;
}
