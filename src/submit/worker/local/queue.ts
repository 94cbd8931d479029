import { tolerate } from "../../../system/files.js";
import { unstartedEnd } from "../../record/journal/traces.js";
import type { Trace } from "../../record/journal/types.js";
import type { Item, SubmissionState } from "../../record/submission.js";
import { LocalAttempts } from "./attempts.js";
import { adoptLocalItem, type LocalItem } from "./local-item.js";
import type { Machine } from "./machine.js";
import { Sizes } from "./steering/sizes.js";
import { LocalTrial } from "./steering/trial.js";
import type { TraceLog } from "./trace-log.js";

/** Where each of a dispatcher's items stands. It writes down every change, and carries out cancellations. */
export class ItemQueue {
  /** By number: the items that have not started. One that is due again joins the end. */
  readonly left: Map<number, Item>;
  readonly attempts: LocalAttempts;
  readonly trial: LocalTrial;
  readonly sizes: Sizes;
  private readonly running = new Map<number, LocalItem>();
  /** Why nothing more is to run. */
  private ending: string | undefined;
  private cancelsSeen = 0;
  private wake = (): void => {};

  /** `onChange` is called when an item has ended, is due again or is cancelled. */
  constructor(
    private readonly submission: SubmissionState,
    private readonly machine: Machine,
    private readonly log: TraceLog,
    private readonly onChange: () => void,
  ) {
    this.left = new Map(submission.items.map((item) => [item.number, item]));
    this.trial = new LocalTrial(submission);
    this.sizes = new Sizes(submission.record, submission.spool, machine.detection.job.memoryBytes);
    this.attempts = new LocalAttempts(submission.record, {
      onEnd: (item, attempt, runsAgain) => {
        this.sizes.learnFrom(item, attempt);
        this.trial.noteEnd(item, runsAgain ? "again" : attempt.state);
      },
      onDue: (item) => {
        this.left.set(item.number, item);
        this.changed();
      },
    });
  }

  get runningCount(): number {
    return this.running.size;
  }

  get isBusy(): boolean {
    return this.running.size > 0 || this.attempts.paused.length > 0;
  }

  /** Resolves at the next change, or after `ms`. */
  untilChanged(ms?: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = ms === undefined ? undefined : setTimeout(resolve, ms);
      this.wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  write(trace: Trace): void {
    this.log.write(this.attempts.numbered(trace));
  }

  /** Takes back the trace of a start that did not happen. */
  waitAgain({ number }: Item): void {
    this.write({ item: number, at: Date.now() });
  }

  /** Goes on from what an earlier dispatcher wrote, so that nothing runs twice. */
  async takeOver(): Promise<void> {
    const { submission, machine } = this;
    submission.journal.readLog();
    for (const item of submission.items) {
      const trace = submission.journal.traces.get(item.number);
      if (trace) this.attempts.recall(item, trace);
      if (trace?.endedAt !== undefined) {
        this.left.delete(item.number);
        this.attempts.follow(item, trace);
      } else if (trace?.startedAt) {
        const running = await adoptLocalItem(submission, item, trace, machine, (next) => this.write(next));
        if (running) this.follow(item, running);
        else this.waitAgain(item);
      }
    }
    submission.journal.traces.clear();
  }

  /** `onEnd` is called once its end is written. */
  follow(item: Item, running: LocalItem, onEnd?: () => void): void {
    const { number } = item;
    this.left.delete(number);
    this.running.set(number, running);
    void running.done.then((end) => {
      this.write(end);
      if (!this.log.isBehind) running.meter.removeLogs();
      this.running.delete(number);
      this.attempts.follow(item, end);
      if (this.isCancelled(number)) this.cancelWaiting();
      onEnd?.();
      this.changed();
    });
  }

  /** Ends an item that has not started. */
  refuse(item: Item, end: Pick<Trace, "state" | "reason" | "exitCode">): void {
    if (!this.left.delete(item.number)) return;
    const trace = unstartedEnd(item.number, end);
    this.write(trace);
    this.attempts.follow(item, trace);
  }

  endAll(reason: string): void {
    this.ending = reason;
    this.heedNotes();
  }

  heedNotes(): void {
    const { journal } = this.submission;
    tolerate(() => journal.readNotes());
    if (journal.cancelCount === this.cancelsSeen && !this.ending) return;
    this.cancelsSeen = journal.cancelCount;
    for (const [item, running] of this.running)
      if (this.isCancelled(item)) running.stop("cancelled", { reason: this.ending });
    this.cancelWaiting();
  }

  private isCancelled(item: number): boolean {
    return Boolean(this.ending ?? this.submission.journal.cancelOf(item));
  }

  private cancelWaiting(): void {
    for (const item of this.attempts.paused) if (this.isCancelled(item.number)) this.attempts.endPause(item);
    for (const item of this.left.values()) {
      if (this.isCancelled(item.number)) this.refuse(item, { state: "cancelled", reason: this.ending });
    }
    this.changed();
  }

  private changed(): void {
    this.onChange();
    this.wake();
  }
}
