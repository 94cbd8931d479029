// One item's turn in a worker.

import type { Host } from "../../../host/types.js";
import type { Detection } from "../../../job/job.js";
import { fullShapeOf } from "../../../request/shape.js";
import { tolerate } from "../../../system/files.js";
import { oomKills } from "../../../system/meter/oom.js";
import { totalUsage } from "../../../system/meter/total.js";
import { self } from "../../../system/self.js";
import { sleep } from "../../../system/timers.js";
import { startWatchdog } from "../../../system/watchdog.js";
import type { Env } from "../../../units/env.js";
import { attemptLine, outputOfAttempts } from "../../attempts/standing.js";
import type { Claims } from "../../backends/workers/claims.js";
import { requestOfPart, runChoicesOf } from "../../record/format.js";
import {
  filledCommand,
  itemCommand,
  runOptionsOf,
  runWords,
  type StoredScript,
} from "../../record/item-command.js";
import { unstartedEnd, writeTrace } from "../../record/journal/traces.js";
import type { Trace } from "../../record/journal/types.js";
import { freshOutputPath } from "../../record/output-path.js";
import type { Entry } from "../../sweep/sweep.js";
import { type BatchJob, beat, meterOf, type Whole } from "../batch/job.js";
import { withOutOfMemory } from "../batch/out-of-memory.js";
import { type LoneTask, planLoneTask } from "../lone-task.js";
import { type ItemLaunch, NotStartedError, type Reapers, type RunningItem, runItem } from "../run-item.js";
import { withTimedWarning } from "../warning/timed-warning.js";
import { stopFileOf } from "../warning/warning.js";
import type { TakenTurn } from "./turns.js";

/** How often a running item's worker looks whether it has been cancelled, or given to another. */
const LOOK_MS = 1000;
/** The signal that ended a command may be this far behind on its way to the worker. A short success waits for a share of its time. */
const LATE_SIGNAL = { ms: 20, share: 0.005 };

/** What a worker finds out once, for all of its items. */
export interface WorkerPlace {
  own: BatchJob;
  whole: Whole;
  claims: Claims;
  reapers: Reapers;
  host: Host;
  detection: Detection;
  env: Env;
  script: StoredScript | undefined;
  entryOf(item: number): Entry;
  /** For each node. */
  memoryBytes: number | undefined;
}

/** For an item with no limit of its own. */
export interface TimeLeft {
  seconds: number;
  /** No other worker would have much more. */
  isNew: boolean;
}

export class WorkerItem {
  private running: RunningItem | undefined;
  private readonly heard: Pick<Trace, "stopped" | "warned"> = {};
  /** It was ended with its worker's time, and a new worker would have had more. */
  wasShortOfTime = false;
  private leaveSign = (): void => {};

  constructor(
    private readonly place: WorkerPlace,
    private readonly turn: TakenTurn,
    private readonly timeLeft: TimeLeft,
  ) {}

  get pid(): number | undefined {
    return this.running?.pid;
  }

  /** Its worker has been told to end. */
  hearStop(): void {
    this.heard.stopped = true;
    this.leaveSign();
  }

  /** Gives its end, or `undefined` if another worker has the item by now. It throws if the end cannot be written. */
  async run(): Promise<Trace | undefined> {
    const { claims, own } = this.place;
    const { item } = this.turn;
    // After the claim, so that whoever cancels it either sees that or is seen from here.
    if (claims.look().isCancelled(item)) return this.write(unstartedEnd(item, { state: "cancelled" }));
    const launch = launchOf(this.place, this.turn, this.timeLeft);
    // Its count of attempts must be on file, or on a disk that fills it would be lost.
    if (this.turn.earlier.length > 0)
      this.write({ item, at: Date.now(), startedAt: Date.now(), output: launch.output });
    const killsBefore = oomKills().kills;
    const end = this.withWorkerLimit(await this.supervise(launch));
    const written = this.write(withOutOfMemory(end, own, launch, killsBefore));
    if (written) launch.meter.removeLogs();
    return written;
  }

  private async supervise(launch: ItemLaunch): Promise<Trace> {
    // Not every scheduler finds what a killed worker leaves behind.
    const watchdog = startWatchdog({ mark: stopFileOf(launch), roots: [] }, undefined);
    const stops = [() => watchdog.dismiss()];
    try {
      const request = requestOfPart(launch.record, 0);
      const running = withTimedWarning(await runItem(launch), launch, request, () => {
        this.heard.warned = true;
        this.leaveSign();
      });
      this.running = running;
      this.leaveSign = () =>
        tolerate(() =>
          this.write({
            ...running.started,
            ...totalUsage(launch.meter.read()),
            ...this.heard,
            at: Date.now(),
          }),
        );
      const timer = setInterval(() => tolerate(() => this.stopIfUnwanted(running)), LOOK_MS);
      stops.push(beat(this.leaveSign, null), () => clearInterval(timer));
      const end = await running.done;
      await outwaitLateSignal(end);
      if (!this.heard.stopped || (end.state && end.state !== "failed")) return end;
      return { ...end, stopped: true, state: undefined, reason: "its worker was told to stop" };
    } catch (error) {
      if (!(error instanceof NotStartedError)) throw error;
      return unstartedEnd(launch.item, { state: "failed", exitCode: error.exitCode, reason: error.message });
    } finally {
      for (const stop of stops) stop();
      this.running = undefined;
      this.leaveSign = () => {};
    }
  }

  private withWorkerLimit(end: Trace): Trace {
    const { timeSeconds } = fullShapeOf(requestOfPart(this.place.whole.record, 0));
    if (end.state !== "timeout" || timeSeconds) return end;
    if (this.timeLeft.isNew) return { ...end, reason: "it needs a longer --worker-time" };
    this.wasShortOfTime = true;
    return { ...end, stopped: true, state: undefined, reason: "its worker's time ran out" };
  }

  private stopIfUnwanted(running: RunningItem): void {
    const offers = this.place.claims.look();
    if (offers.has(this.nextTurn) || this.place.claims.isTaken(this.nextTurn))
      running.stop("lost", { graceMs: 0 });
    // With the whole sweep, the scheduler's own signal is on its way.
    else if (offers.has(`cancel-${this.turn.item}`)) running.stop("cancelled");
  }

  private get nextTurn(): { item: number; claim: number } {
    return { item: this.turn.item, claim: this.turn.claim + 1 };
  }

  private write(trace: Trace): Trace | undefined {
    const { whole, own, claims, memoryBytes: askedMemoryBytes } = this.place;
    const { claim, earlier } = this.turn;
    if (claims.isTaken(this.nextTurn)) return undefined;
    const placed = {
      ...trace,
      claim,
      jobId: own.place.id,
      askedMemoryBytes,
      ...(earlier.length > 0 && { earlier }),
    };
    writeTrace(whole.spool, placed);
    return placed;
  }
}

async function outwaitLateSignal({ exitCode, startedAt = 0, endedAt = 0 }: Trace): Promise<void> {
  const { ms, share } = LATE_SIGNAL;
  await sleep(exitCode === 0 ? Math.min(ms, (endedAt - startedAt) * share) : ms);
}

function launchOf(place: WorkerPlace, { item, earlier }: TakenTurn, timeLeft: TimeLeft): ItemLaunch {
  const { own, whole, detection } = place;
  const { record, spool, id } = whole;
  const shape = fullShapeOf(requestOfPart(record, 0));
  const output = outputOfAttempts(earlier);
  return {
    ...whole,
    reaper: place.reapers.next(),
    ...startOf(place, filledCommand(record.command, place.entryOf(item))),
    item,
    attempt: earlier.length + 1,
    heading: attemptLine(earlier),
    output: output ?? freshOutputPath(record, id, item),
    resumes: output !== undefined,
    meter: meterOf(own, { spool, item }, shape, detection),
    apart: true,
    seconds: shape.timeSeconds ?? timeLeft.seconds,
  };
}

function startOf(place: WorkerPlace, command: string[]): Pick<ItemLaunch, "words" | "env" | "warnings"> {
  const { whole, script, env } = place;
  const { record } = whole;
  const options = runOptionsOf(runChoicesOf(record), requestOfPart(record, 0));
  // A profile's lines may change what a command's plan is made from.
  const task = script || record.setup.length > 0 ? undefined : plannedHere(place, { ...options, command });
  if (task) return { ...task, words: command };
  return { words: itemCommand(record, script, [self().front, ...runWords(options)], command), env };
}

function plannedHere(place: WorkerPlace, options: Parameters<typeof planLoneTask>[1]): LoneTask | undefined {
  try {
    return planLoneTask(place, options, place.env);
  } catch {
    // `allot run` says why in the item's own output.
    return undefined;
  }
}
