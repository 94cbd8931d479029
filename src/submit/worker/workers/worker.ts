// A scheduler's job that runs a sweep's items one after another, for as long as it has work and time.

import { existsSync, writeSync } from "node:fs";
import { messageOf } from "../../../errors.js";
import { openHost } from "../../../host/host.js";
import { detect } from "../../../job/job.js";
import { fullShapeOf } from "../../../request/shape.js";
import { tolerate } from "../../../system/files.js";
import { identify } from "../../../system/process-id.js";
import { signalCommand } from "../../../system/reaper.js";
import { sleep } from "../../../system/timers.js";
import type { Env } from "../../../units/env.js";
import { attemptsInWorkers, nextInWorkers, spareSeconds } from "../../attempts/in-worker.js";
import { rulesOf } from "../../attempts/policy.js";
import { Claims } from "../../backends/workers/claims.js";
import { workerName } from "../../backends/workers/workers.js";
import { requestOfPart } from "../../record/format.js";
import { storedScript } from "../../record/item-command.js";
import { tracePath, unstartedEnd, writeTrace } from "../../record/journal/traces.js";
import type { Trace } from "../../record/journal/types.js";
import { storedEntries } from "../../sweep/read.js";
import { attemptOf } from "../batch/attempt.js";
import { type BatchJob, beat, failedBefore, itemVariables, locateJob, wholeOf } from "../batch/job.js";
import { addSample } from "../batch/learn.js";
import { hearSignals } from "../hear-signals.js";
import { Reapers } from "../run-item.js";
import { WorkerItem, type WorkerPlace } from "./item.js";
import { Rounds } from "./rounds.js";
import { type NoTurn, type TakenTurn, Turns } from "./turns.js";

const IDLE_POLL_MS = 250;
/** It gives up its place rather than wait longer than this for a trial's other items. */
const TRIAL_WAIT_MS = 60_000;
/** It counts as new for its first item, and until it has used this share of its time. */
const NEW_SHARE = 0.1;
/** One of the first workers makes way for a smaller one if it has this many times too much, and each has this many items left. */
const OVERSIZED = { times: 2, itemsLeft: 10 };

/** Returns the status for the scheduler. */
export async function runWorker(spool: string, part: number, given: Env): Promise<number> {
  const own = locateJob(spool, part, given);
  const failed = failedBefore(own);
  if (failed) {
    writeTrace(spool, unstartedEnd(own.item, { state: "cancelled", reason: `${failed} did not succeed` }));
    return 1;
  }
  const whole = await wholeOf(own);
  const host = openHost(given);
  const reapers = new Reapers();
  const worker = new Worker({
    own,
    whole,
    host,
    reapers,
    claims: new Claims(whole.spool),
    detection: detect(host),
    env: itemVariables(own),
    script: storedScript(whole.record, whole.spool),
    entryOf: storedEntries(whole.spool),
    memoryBytes: fullShapeOf(requestOfPart(own.record, part)).memoryBytesPerNode ?? undefined,
  });
  return worker.run().finally(() => reapers.retire());
}

class Worker {
  private readonly turns: Turns;
  private readonly rounds: Rounds;
  private readonly started: Trace;
  /** Its scheduler has requeued it. Its items have been given to others, and it has been replaced. */
  private readonly isRequeued: boolean;
  private readonly itemSeconds: number | null;
  /** By when its last item must have ended. */
  private readonly deadline: number;
  private longestMs: number | undefined;
  private current: WorkerItem | undefined;
  private isStopped = false;
  private isOversized = false;

  constructor(private readonly place: WorkerPlace) {
    const { own, whole, claims, detection, memoryBytes } = place;
    const name = workerName(own.record.tag, own.item);
    this.turns = new Turns(whole, claims, { name, memoryBytes });
    this.rounds = new Rounds(whole, claims, { name, memoryBytes }, own.given);
    this.isRequeued = existsSync(tracePath(own.spool, own.item));
    this.started = startTrace(own);
    this.itemSeconds = fullShapeOf(requestOfPart(whole.record, 0)).timeSeconds;
    const asked = (whole.record.steering?.workers?.seconds ?? 0) - process.uptime();
    const left = Math.min(asked, detection.job.timeLeftSeconds ?? Infinity);
    this.deadline = Date.now() + (left - spareSeconds(this.itemSeconds ?? 0)) * 1000;
  }

  async run(): Promise<number> {
    const stopHearing = hearSignals((name) => this.hear(name), { apart: true });
    let end: Pick<Trace, "exitCode" | "reason"> = { exitCode: 0 };
    let stopBeat = (): void => {};
    try {
      writeTrace(this.place.own.spool, this.started);
      // Where a limit is a KILL, only its last sign of life tells that from a cancel.
      stopBeat = beat(() => this.leaveTrace({}), this.place.whole.record.steering?.workers?.seconds ?? null);
      if (!this.isRequeued && !this.hasTime()) end = { exitCode: 1, reason: "it had no time for an item" };
      else if (!this.isRequeued) await this.work();
    } catch (error) {
      end = { exitCode: 1, reason: messageOf(error) };
      tolerate(() => writeSync(2, `allot: ${end.reason}\n`));
    }
    stopBeat();
    this.leaveTrace({ ...end, endedAt: Date.now() });
    // For its replacement. One that was told to stop has no time for that, and may have been cancelled.
    if (!this.isStopped) await this.rounds.atLeaving();
    stopHearing();
    return this.isStopped ? 1 : (end.exitCode ?? 0);
  }

  private async work(): Promise<void> {
    let idleSince: number | undefined;
    while (!this.isStopped && !this.isOversized && this.hasTime()) {
      const turn = this.turns.take(this.isNew);
      if (typeof turn === "object") {
        idleSince = undefined;
        await this.runTurn(turn);
      } else {
        // It may have ended the trial's last item.
        if (turn === "trial" && idleSince === undefined) await this.rounds.now();
        idleSince ??= Date.now();
        if (!isWorthWaiting(turn, idleSince)) return;
        await sleep(IDLE_POLL_MS);
      }
      if (!this.isStopped) await this.rounds.ifDue();
    }
  }

  /** Items with no limit of their own are taken to be as long as its longest so far. */
  private hasTime(): boolean {
    return Date.now() + (this.itemSeconds ? this.itemSeconds * 1000 : (this.longestMs ?? 0)) <= this.deadline;
  }

  private get isNew(): boolean {
    const { startedAt = 0 } = this.started;
    return this.longestMs === undefined || Date.now() - startedAt < NEW_SHARE * (this.deadline - startedAt);
  }

  private async runTurn(turn: TakenTurn): Promise<void> {
    const { whole, claims, own, memoryBytes = 0 } = this.place;
    const { steering } = whole.record;
    const began = Date.now();
    const seconds = Math.max(1, Math.ceil((this.deadline - began) / 1000));
    const item = new WorkerItem(this.place, turn, { seconds, isNew: this.isNew });
    this.current = item;
    const end = await item.run();
    this.current = undefined;
    this.longestMs = Math.max(this.longestMs ?? 0, Date.now() - began);
    if (!end) return;
    const next = nextInWorkers(rulesOf(whole.record, 0), attemptsInWorkers(end, undefined));
    if (next) {
      const { notBefore, memoryBytes: needed } = next;
      const needsNewWorker = item.wasShortOfTime || undefined;
      claims.offer({
        item: turn.item,
        claim: turn.claim + 1,
        notBefore,
        memoryBytes: needed,
        needsNewWorker,
      });
    }
    // Later workers were sized from more runs than any one sees.
    if (!steering?.learn || own.record.resends?.id) return;
    const learned = addSample(whole, end)?.bytes ?? Infinity;
    const hasMuchLeft = this.turns.unclaimed >= OVERSIZED.itemsLeft * (steering.workers?.count ?? 1);
    this.isOversized = hasMuchLeft && memoryBytes >= OVERSIZED.times * learned;
  }

  private hear(name: string): (reachedAll: boolean) => void {
    if (name === "TERM" || name === "INT") {
      this.isStopped = true;
      this.current?.hearStop();
      this.leaveTrace({});
    }
    return (reachedAll) => {
      const pid = this.current?.pid;
      if (pid && !reachedAll) signalCommand(pid, `SIG${name}` as NodeJS.Signals);
    };
  }

  private leaveTrace(news: Partial<Trace>): void {
    Object.assign(this.started, news, { at: Date.now(), stopped: this.isStopped || undefined });
    // The scheduler still knows how it went.
    tolerate(() => writeTrace(this.place.own.spool, this.started));
  }
}

function startTrace({ record, spool, item, place }: BatchJob): Trace {
  const { requeued } = attemptOf(record, spool, item, false);
  const earlier = requeued.length > 0 ? requeued : undefined;
  return { item, at: Date.now(), startedAt: Date.now(), host: identify().host, id: place.id, earlier };
}

function isWorthWaiting(why: NoTurn, since: number): boolean {
  return why === "pause" || (why === "trial" && Date.now() - since < TRIAL_WAIT_MS);
}
