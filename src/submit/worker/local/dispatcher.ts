// The queue of a machine with no scheduler. Each submission has one dispatcher, which takes a lease for
// each item in turn. The leases' line is the queue, so no process serves more than its own submission.

import { rmSync, writeSync } from "node:fs";
import { join } from "node:path";
import { AllotError, isShortage, messageOf } from "../../../errors.js";
import type { Env } from "../../../units/env.js";
import { outputOfAttempts } from "../../attempts/standing.js";
import { behindTrial } from "../../attempts/trial.js";
import { DISPATCH_LOG, RELOAD_SIGNAL } from "../../record/journal/dispatcher-files.js";
import type { Trace } from "../../record/journal/types.js";
import { freshOutputPath } from "../../record/output-path.js";
import type { Item, SubmissionState } from "../../record/submission.js";
import { ENVIRONMENT_FILE } from "../../record/variables.js";
import { NotStartedError } from "../run-item.js";
import { passGate } from "./gate.js";
import { type Machine, machineFor } from "./machine.js";
import { Presence } from "./presence.js";
import { ItemQueue } from "./queue.js";
import { Slots } from "./slots.js";
import { Starter } from "./starter.js";
import { TraceLog } from "./trace-log.js";

/** The pauses before an item is tried again, while the machine is short of something. */
const SHORTAGE_MS = { least: 250, most: 10_000 };

export class Dispatcher {
  private readonly machine: Machine;
  private readonly log: TraceLog;
  private readonly presence: Presence;
  private readonly slots: Slots;
  private readonly queue: ItemQueue;
  private readonly starter: Starter;

  /** `tellSubmitter` is called once the first item is in line, so that jobs start in the order of their submission. */
  constructor(
    private readonly submission: SubmissionState,
    ownEnv: Env,
    private tellSubmitter: (() => void) | undefined,
    /** How many dispatchers of this submission have died. */
    private readonly restarts: number,
  ) {
    const { directory } = submission;
    this.machine = machineFor(submission, ownEnv);
    this.log = new TraceLog(join(directory, DISPATCH_LOG), (behind) => this.presence.allowRestart(!behind));
    this.slots = new Slots(this.machine, {
      onQueued: () => this.ready(),
      onWait: (message, expected) => this.presence.say(message, expected),
    });
    this.queue = new ItemQueue(submission, this.machine, this.log, () => this.slots.reconsider());
    this.starter = new Starter(submission, this.machine, this.queue, this.slots);
    this.presence = new Presence(directory, ownEnv, {
      restarts,
      inJob: this.machine.detection.job.scheduler !== "local",
    });
  }

  /** Runs every item. */
  async run(): Promise<void> {
    try {
      await this.runAll();
    } catch (error) {
      if (this.tellSubmitter) {
        await this.presence.end();
        throw error;
      }
      // The standby starts a new dispatcher only once this one has gone.
      writeSync(2, `allot: ${messageOf(error)}\n`);
      process.exit(1);
    }
    await this.log.close();
    await this.presence.end();
    rmSync(join(this.submission.directory, ENVIRONMENT_FILE), { force: true });
  }

  private async runAll(): Promise<void> {
    const { queue } = this;
    // Until it has taken over, it does not know which items have started.
    const takenOver = this.restarts > 0 ? this.takeOver() : Promise.resolve();
    const heed = (): void => void takenOver.then(() => queue.heedNotes());
    process.on(RELOAD_SIGNAL, heed).on("SIGHUP", heed);
    process.on("SIGTERM", () => void takenOver.then(() => queue.endAll("its dispatcher was told to end")));
    // A note from another host comes with no signal.
    const listening = setInterval(heed, 2000).unref();
    await takenOver;
    await this.awaitEarlierJobs();
    await this.runTrial();
    do {
      for (const item of queue.left.values()) await this.startInTurn(item);
      this.ready();
      if (queue.isBusy) await this.rest(undefined);
    } while (queue.isBusy || queue.left.size > 0);
    this.slots.rest();
    clearInterval(listening);
  }

  private ready(): void {
    this.tellSubmitter?.();
    this.tellSubmitter = undefined;
  }

  /** Starts nothing until an item's end or a cancellation, or for `ms`. */
  private rest(reason: string | undefined, ms?: number): Promise<void> {
    this.slots.rest();
    this.presence.say(reason);
    return this.queue.untilChanged(ms);
  }

  private async takeOver(): Promise<void> {
    // The caller's listeners for signals come first.
    await Promise.resolve();
    this.ready();
    await this.queue.takeOver();
    this.queue.heedNotes();
  }

  private async awaitEarlierJobs(): Promise<void> {
    const { submission, queue } = this;
    const { after } = submission.record;
    if (after.length === 0) return;
    this.presence.say(`waiting for ${after.map(({ id }) => id).join(", ")}`);
    this.ready();
    const failed = await passGate(submission, () => queue.left.size === 0);
    if (failed) queue.endAll(`${failed} did not succeed`);
    else queue.heedNotes();
  }

  /** Until its verdict, only the trial's items start. */
  private async runTrial(): Promise<void> {
    const { left, trial } = this.queue;
    while (trial.verdict === "open") {
      const due = trial.items.filter(({ number }) => left.has(number));
      for (const item of due) await this.startInTurn(item);
      this.ready();
      if (due.length === 0) await this.rest(undefined);
    }
    if (trial.verdict === "passed") return;
    const { state, reason } = behindTrial(this.submission.record, "failed");
    for (const item of left.values()) this.queue.refuse(item, { state, reason });
  }

  private async startInTurn(item: Item): Promise<void> {
    await this.awaitRoom(item);
    await this.startWhenPossible(item);
    // While cards are free nothing above waits, and commands that have ended would not be heard of.
    await new Promise((resolve) => setImmediate(resolve));
  }

  private async awaitRoom({ number }: Item): Promise<void> {
    const { maxRunning } = this.submission.record;
    while (this.queue.left.has(number) && this.queue.runningCount >= (maxRunning ?? Infinity))
      await this.rest(`at most ${maxRunning} run at once`);
  }

  /** A shortage passes, so it fails no item. */
  private async startWhenPossible(item: Item): Promise<void> {
    const { queue } = this;
    const { record, ownId } = this.submission;
    const output =
      outputOfAttempts(queue.attempts.earlierOf(item.number)) ?? freshOutputPath(record, ownId, item.number);
    let pause = SHORTAGE_MS.least;
    while (queue.left.has(item.number)) {
      try {
        return await this.starter.start(item, output);
      } catch (error) {
        // Whoever submitted it is still listening, and can refuse it as a whole.
        if (this.tellSubmitter && !(error instanceof NotStartedError)) throw error;
        if (!isShortage(error)) return queue.refuse(item, failedStart(error));
        await this.rest(`waiting to try again: ${messageOf(error)}`, pause);
        this.presence.say(undefined);
        pause = Math.min(SHORTAGE_MS.most, pause * 2);
      }
    }
  }
}

function failedStart(error: unknown): Pick<Trace, "state" | "reason" | "exitCode"> {
  const hint = error instanceof AllotError && error.hint ? `; ${error.hint}` : "";
  return {
    state: "failed",
    exitCode: error instanceof NotStartedError ? error.exitCode : 125,
    reason: messageOf(error) + hint,
  };
}
