// The queue of a machine with no scheduler. Each submission has one dispatcher, which takes a lease for
// each item in turn. The leases' line is the queue, so no process serves more than its own submission.

import { rmSync, writeSync } from "node:fs";
import { join } from "node:path";
import { AllotError, isShortage, messageOf } from "../../../errors.js";
import { openHost } from "../../../host/host.js";
import { detect } from "../../../job/job.js";
import { takeLease } from "../../../lease/take.js";
import { tolerate } from "../../../system/files.js";
import { identify } from "../../../system/process-id.js";
import type { Env } from "../../../units/env.js";
import { outputOfAttempts } from "../../attempts/standing.js";
import { leaseRequestOf } from "../../backends/local/fit.js";
import { watch } from "../../follow/poll.js";
import { requestOfPart } from "../../record/format.js";
import { filledCommand, storedScript } from "../../record/item-command.js";
import {
  DISPATCH_LOG,
  type DispatcherSign,
  RELOAD_SIGNAL,
  readJson,
  type Trace,
  unstartedEnd,
} from "../../record/journal.js";
import { freshOutputPath } from "../../record/output-path.js";
import { meterLogOf } from "../../record/reaped.js";
import { gateOf, type Item, KILL_AFTER_MS, type SubmissionState } from "../../record/submission.js";
import { ENVIRONMENT_FILE } from "../../record/variables.js";
import { storedEntries } from "../../sweep/read.js";
import type { Entry } from "../../sweep/sweep.js";
import { NotStartedError } from "../run-item.js";
import { LocalAttempts } from "./attempts.js";
import { adoptLocalItem, type LocalItem, type Machine, startLocalItem } from "./local-item.js";
import { Presence } from "./presence.js";
import { TraceLog } from "./trace-log.js";

/** For how long a card that the driver showed idle is handed on without asking it again. */
const TRUST_DRIVER_SECONDS = 30;

/** An item's time starts a moment after its grant, and a reaper that takes over is a second late. */
const START_SECONDS = 3;

/** The pauses before an item is tried again, while the machine is short of something. */
const SHORTAGE_MS = { least: 250, most: 10_000 };

export class Dispatcher {
  private readonly machine: Machine;
  private readonly entryOf: ((item: number) => Entry) | undefined;
  private readonly log: TraceLog;
  private readonly presence: Presence;
  /** By number: the items that have not started, and those that run. */
  private readonly left: Map<number, Item>;
  private readonly running = new Map<number, LocalItem>();
  private readonly attempts: LocalAttempts;
  /** The item that stands in the leases' line. */
  private waiting: { item: number; stop: AbortController } | undefined;
  /** Why nothing more is to run. */
  private ending: string | undefined;
  private cancelsSeen = 0;
  private wake = (): void => {};

  /** `tellSubmitter` is called once the first item is in line, so that jobs start in the order of their submission. */
  constructor(
    private readonly submission: SubmissionState,
    ownEnv: Env,
    private tellSubmitter: (() => void) | undefined,
    /** How many dispatchers of this submission have died. */
    private readonly restarts: number,
  ) {
    const { record, directory, items, shapes } = submission;
    const host = openHost(ownEnv);
    this.machine = {
      host,
      ownEnv,
      detection: detect(
        host,
        shapes.some(({ gpusPerNode }) => gpusPerNode > 0),
      ),
      env: { ...readJson<Record<string, string>>(join(directory, ENVIRONMENT_FILE)), ...record.variables },
      script: storedScript(record, directory),
    };
    this.entryOf = record.kind === "sweep" ? storedEntries(directory) : undefined;
    this.log = new TraceLog(join(directory, DISPATCH_LOG), (behind) => this.presence.allowRestart(!behind));
    this.presence = new Presence(directory, ownEnv, {
      restarts,
      inJob: this.machine.detection.job.scheduler !== "local",
    });
    this.attempts = new LocalAttempts(record, (item) => {
      this.left.set(item.number, item);
      this.wake();
    });
    this.left = new Map(items.map((item) => [item.number, item]));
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
    const heed = (): void => this.heedNotes();
    process.on(RELOAD_SIGNAL, heed).on("SIGHUP", heed);
    process.on("SIGTERM", () => this.endAll("its dispatcher was told to end"));
    // A note from another host comes with no signal.
    const listening = setInterval(heed, 2000).unref();
    if (this.restarts > 0) this.takeOver();
    await this.awaitEarlierJobs();
    do {
      // An item that is due again joins the end.
      for (const item of this.left.values()) {
        await this.awaitRoom(item);
        await this.startWhenPossible(item);
        // While cards are free nothing above waits, and commands that have ended would not be heard of.
        await new Promise((resolve) => setImmediate(resolve));
      }
      this.ready();
      this.presence.say(undefined);
      if (this.isBusy) await this.untilWoken();
    } while (this.isBusy || this.left.size > 0);
    clearInterval(listening);
  }

  private get isBusy(): boolean {
    return this.running.size > 0 || this.attempts.paused.length > 0;
  }

  private untilWoken(): Promise<void> {
    return new Promise((resolve) => {
      this.wake = resolve;
    });
  }

  private write(trace: Trace): void {
    this.log.write(this.attempts.numbered(trace));
  }

  private ready(): void {
    this.tellSubmitter?.();
    this.tellSubmitter = undefined;
  }

  /** Goes on from what an earlier dispatcher wrote, so that nothing runs twice. */
  private takeOver(): void {
    const { submission, machine } = this;
    this.ready();
    submission.journal.readLog();
    for (const item of submission.items) {
      const trace = submission.journal.traces.get(item.number);
      if (trace) this.attempts.recall(trace);
      if (trace?.endedAt !== undefined) {
        this.left.delete(item.number);
        this.attempts.follow(item, trace);
      } else if (trace?.startedAt) {
        const running = adoptLocalItem(submission, item, trace, machine, (next) => this.write(next));
        if (running) this.follow(item, running);
        else this.write(waitsAgain(item.number));
      }
    }
    submission.journal.traces.clear();
    this.heedNotes();
  }

  private async awaitEarlierJobs(): Promise<void> {
    const { after } = this.submission.record;
    if (after.length === 0) return;
    this.presence.say(`waiting for ${after.map(({ id }) => id).join(", ")}`);
    this.ready();
    const failed = await passGate(this.submission, () => this.left.size === 0);
    if (failed) this.endAll(`${failed} did not succeed`);
    else this.heedNotes();
  }

  private async awaitRoom({ number }: Item): Promise<void> {
    const { maxRunning } = this.submission.record;
    while (this.left.has(number) && this.running.size >= (maxRunning ?? Infinity)) {
      this.presence.say(`at most ${maxRunning} run at once`);
      await this.untilWoken();
    }
  }

  /** A shortage passes, so it fails no item. */
  private async startWhenPossible(item: Item): Promise<void> {
    const { record, ownId } = this.submission;
    const output =
      outputOfAttempts(this.attempts.earlierOf(item.number)) ?? freshOutputPath(record, ownId, item.number);
    for (
      let pause = SHORTAGE_MS.least;
      this.left.has(item.number);
      pause = Math.min(SHORTAGE_MS.most, pause * 2)
    ) {
      try {
        await this.start(item, output);
      } catch (error) {
        // Whoever submitted it is still listening, and can refuse it as a whole.
        if (this.tellSubmitter && !(error instanceof NotStartedError)) throw error;
        if (isShortage(error)) await this.pause(pause, `waiting to try again: ${messageOf(error)}`);
        else this.refuse(item, failedStart(error));
      }
    }
  }

  private async start(item: Item, output: string): Promise<void> {
    const { submission, machine } = this;
    const { record } = submission;
    const { number } = item;
    this.waiting = { item: number, stop: new AbortController() };
    const command = filledCommand(record.command, this.entryOf?.(number));
    const request = leaseRequestOf(record, item.part, machine.detection);
    const { timeSeconds } = submission.shapeOf(item);
    const limit = timeSeconds
      ? { seconds: timeSeconds, graceSeconds: KILL_AFTER_MS / 1000 + START_SECONDS }
      : undefined;
    // A frozen job's time starts once its code is in place, and how long that takes is not known.
    const limitsLater = Boolean(record.code?.frozen);
    let expected: DispatcherSign["expected"];
    const lease = await takeLease(request, machine.detection, {
      env: machine.ownEnv,
      command: [submission.idOf(number), ...(record.script ? [record.script] : []), ...command],
      name: requestOfPart(record, item.part).name,
      limit: limitsLater ? undefined : limit,
      signal: this.waiting.stop.signal,
      trustDriverSeconds: TRUST_DRIVER_SECONDS,
      onQueued: () => this.ready(),
      onForecast: (at) => {
        expected = at === undefined ? undefined : { item: number, at };
      },
      onWait: (message) => this.presence.say(message.split("\n", 1)[0], expected),
    });
    try {
      if (!this.left.has(number)) return;
      const earlier = this.attempts.earlierOf(number);
      // A dispatcher that takes over must not take the last attempt's end for this one's.
      if (earlier.length > 0) rmSync(meterLogOf(submission.spool, number), { force: true });
      // Before the start: a dispatcher that takes over must never find a started item waiting.
      this.write({ item: number, at: Date.now(), startedAt: Date.now(), host: identify().host, output });
      const running = await startLocalItem(
        { submission, item, command, output, earlier, lease },
        machine,
        (next) => this.write(next),
      );
      this.write(running.started);
      this.follow(item, running);
      // Without it the item keeps its limit all the same, and others do not count on that.
      if (limit && limitsLater) await lease.limitFromNow(limit).catch(() => {});
    } catch (error) {
      this.write(waitsAgain(number));
      throw error;
    } finally {
      // The command holds it from here on.
      lease.close();
    }
  }

  /** An item's end or a cancellation cuts it short. */
  private async pause(ms: number, reason: string): Promise<void> {
    this.presence.say(reason);
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
    this.presence.say(undefined);
  }

  private follow(item: Item, running: LocalItem): void {
    const { number } = item;
    this.left.delete(number);
    this.running.set(number, running);
    void running.done.then((end) => {
      this.write(end);
      if (!this.log.isBehind) running.meter.removeLogs();
      this.running.delete(number);
      this.attempts.follow(item, end);
      if (this.isCancelled(number)) this.cancelWaiting();
      this.wake();
    });
  }

  private endAll(reason: string): void {
    this.ending = reason;
    this.heedNotes();
  }

  private heedNotes(): void {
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
    if (this.waiting && !this.left.has(this.waiting.item)) this.waiting.stop.abort();
    this.wake();
  }

  /** Ends an item that has not started. */
  private refuse({ number }: Item, end: Pick<Trace, "state" | "reason" | "exitCode">): void {
    if (this.left.delete(number)) this.write(unstartedEnd(number, end));
  }
}

/** Takes back the trace of a start that did not happen. */
function waitsAgain(item: number): Trace {
  return { item, at: Date.now() };
}

function failedStart(error: unknown): Pick<Trace, "state" | "reason" | "exitCode"> {
  const hint = error instanceof AllotError && error.hint ? `; ${error.hint}` : "";
  return {
    state: "failed",
    exitCode: error instanceof NotStartedError ? error.exitCode : 125,
    reason: messageOf(error) + hint,
  };
}

/** Waits for the jobs that must come first, and gives the one that failed. */
async function passGate(submission: SubmissionState, isMoot: () => boolean): Promise<string | undefined> {
  const over = new AbortController();
  const decided = (): boolean => {
    const { failed, waiting } = gateOf(submission);
    return isMoot() || failed !== undefined || waiting === undefined;
  };
  // If none can be followed, as when its client has gone, none is known to have succeeded.
  await Promise.any(submission.after.map((each) => watch(each.submission, over.signal, decided))).catch(
    () => {},
  );
  over.abort();
  const { failed, waiting } = gateOf(submission);
  return isMoot() ? undefined : (failed ?? waiting);
}
