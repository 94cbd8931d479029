// The queue of a machine with no scheduler. Each submission has one dispatcher, which takes a lease for
// each item in turn. The leases' line is the queue, so no process serves more than its own submission.

import { openSync, rmSync, writeSync } from "node:fs";
import { join } from "node:path";
import { AllotError, messageOf } from "../../errors.js";
import { openHost } from "../../host/host.js";
import { detect } from "../../job/job.js";
import { type HeldLease, takeLease } from "../../lease/take.js";
import { tolerate, writeAtomically } from "../../system/files.js";
import { identify } from "../../system/process-id.js";
import type { Env } from "../../units/env.js";
import { leaseRequestOf } from "../backends/local/fit.js";
import { watch } from "../follow/poll.js";
import { requestOfPart } from "../record/format.js";
import { filledCommand, storedScript } from "../record/item-command.js";
import {
  DISPATCH_LOG,
  DISPATCHER_FILE,
  type DispatcherSign,
  RELOAD_SIGNAL,
  readJson,
  type Trace,
} from "../record/journal.js";
import { gateOf, type Item, type SubmissionState } from "../record/submission.js";
import { ENVIRONMENT_FILE } from "../record/variables.js";
import { storedEntries } from "../sweep/read.js";
import type { Entry } from "../sweep/sweep.js";
import { type Machine, startLocalItem } from "./local-item.js";
import type { RunningItem } from "./run-item.js";

const BEAT_MS = 30_000;

/** For how long a card that the driver showed idle is handed on without asking it again. */
const TRUST_DRIVER_SECONDS = 30;

export class Dispatcher {
  private readonly machine: Machine;
  private readonly entryOf: ((item: number) => Entry) | undefined;
  private readonly log: number;
  private readonly presence: ReturnType<typeof announce>;
  /** By number: the items that have not started, and those that run. */
  private readonly left: Map<number, Item>;
  private readonly running = new Map<number, RunningItem>();
  /** The item that stands in the leases' line. */
  private waiting: { item: number; stop: AbortController } | undefined;
  /** Why nothing more is to run. */
  private ending: string | undefined;
  private cancelsSeen = 0;
  private wake = (): void => {};

  /** `tellSubmitter` is called once the first item is in line, so that jobs start in the order of their submission. */
  constructor(
    private readonly submission: SubmissionState,
    private readonly ownEnv: Env,
    private tellSubmitter: (() => void) | undefined,
  ) {
    const { record, directory, items, shapes } = submission;
    const host = openHost(ownEnv);
    this.machine = {
      host,
      detection: detect(
        host,
        shapes.some(({ gpusPerNode }) => gpusPerNode > 0),
      ),
      env: { ...readJson<Record<string, string>>(join(directory, ENVIRONMENT_FILE)), ...record.variables },
      script: storedScript(record, directory),
    };
    this.entryOf = record.kind === "sweep" ? storedEntries(directory) : undefined;
    this.log = openSync(join(directory, DISPATCH_LOG), "a", 0o600);
    this.presence = announce(directory);
    this.left = new Map(items.map((item) => [item.number, item]));
  }

  /** Runs every item. */
  async run(): Promise<void> {
    const heed = (): void => this.heedNotes();
    process.on(RELOAD_SIGNAL, heed).on("SIGHUP", heed);
    process.on("SIGTERM", () => this.endAll("its dispatcher was told to end"));
    // A note from another host comes with no signal.
    const listening = setInterval(heed, 2000).unref();
    this.presence.say(undefined);
    await this.awaitEarlierJobs();
    for (const item of this.left.values()) {
      await this.awaitRoom(item);
      if (this.left.has(item.number)) await this.start(item);
      // While cards are free nothing above waits, and commands that have ended would not be heard of.
      await new Promise((resolve) => setImmediate(resolve));
    }
    this.ready();
    await Promise.all([...this.running.values()].map(({ done }) => done));
    clearInterval(listening);
    this.presence.end();
    rmSync(join(this.submission.directory, ENVIRONMENT_FILE), { force: true });
  }

  private ready(): void {
    this.tellSubmitter?.();
    this.tellSubmitter = undefined;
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
      await new Promise<void>((resolve) => {
        this.wake = resolve;
      });
    }
  }

  private async start(item: Item): Promise<void> {
    const { submission, machine } = this;
    const { record } = submission;
    this.waiting = { item: item.number, stop: new AbortController() };
    let lease: HeldLease | undefined;
    try {
      const command = filledCommand(record.command, this.entryOf?.(item.number));
      lease = await takeLease(
        leaseRequestOf(requestOfPart(record, item.part), machine.detection),
        machine.detection,
        {
          env: this.ownEnv,
          command: [submission.idOf(item.number), ...(record.script ? [record.script] : []), ...command],
          signal: this.waiting.stop.signal,
          trustDriverSeconds: TRUST_DRIVER_SECONDS,
          onQueued: () => this.ready(),
          onWait: (message) => this.presence.say(message.split("\n", 1)[0]),
        },
      );
      if (this.left.has(item.number))
        this.follow(item, startLocalItem({ submission, item, command, lease }, machine));
    } catch (error) {
      // Whoever submitted it is still listening, and can refuse it as a whole.
      if (this.tellSubmitter) throw error;
      const hint = error instanceof AllotError && error.hint ? `; ${error.hint}` : "";
      this.refuse(item, { state: "failed", exitCode: 125, reason: messageOf(error) + hint });
    } finally {
      // The command holds it from here on.
      lease?.close();
    }
  }

  private follow({ number }: Item, running: RunningItem): void {
    this.left.delete(number);
    this.running.set(number, running);
    if (running.pid) this.write(running.trace());
    void running.done.then((end) => {
      this.write(end);
      this.running.delete(number);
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
    const isCancelled = (item: number): boolean => Boolean(this.ending ?? journal.cancelOf(item));
    for (const [item, running] of this.running) if (isCancelled(item)) running.stop("cancelled");
    for (const item of this.left.values()) {
      if (isCancelled(item.number)) this.refuse(item, { state: "cancelled", reason: this.ending });
    }
    if (this.waiting && !this.left.has(this.waiting.item)) this.waiting.stop.abort();
    this.wake();
  }

  /** Ends an item that has not started. */
  private refuse({ number }: Item, end: Partial<Trace>): void {
    if (this.left.delete(number)) this.write({ item: number, at: Date.now(), endedAt: Date.now(), ...end });
  }

  /** A full disk must not end the commands that are running. */
  private write(trace: Trace): void {
    tolerate(() => writeSync(this.log, `${JSON.stringify(trace)}\n`));
  }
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

/** Keeps the file by which others know that this dispatcher lives, and what it waits for. */
function announce(directory: string): { say(waiting: string | undefined): void; end(): void } {
  const me: DispatcherSign = { ...identify(), at: 0 };
  let timer: NodeJS.Timeout | undefined;
  const write = (): void => {
    me.at = Date.now();
    tolerate(() => writeAtomically(join(directory, DISPATCHER_FILE), JSON.stringify(me)));
    timer = setTimeout(write, BEAT_MS).unref();
  };
  return {
    say(waiting) {
      if (timer && waiting === me.waiting) return;
      me.waiting = waiting;
      clearTimeout(timer);
      write();
    },
    end: () => clearTimeout(timer),
  };
}
