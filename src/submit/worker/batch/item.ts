import { openHost } from "../../../host/host.js";
import { type Detection, detect } from "../../../job/job.js";
import { fullShapeOf } from "../../../request/shape.js";
import { tolerate } from "../../../system/files.js";
import { oomKills } from "../../../system/meter/oom.js";
import { totalUsage } from "../../../system/meter/total.js";
import { signalCommand } from "../../../system/reaper.js";
import { self } from "../../../system/self.js";
import { sleep } from "../../../system/timers.js";
import type { Env } from "../../../units/env.js";
import { mayRunAgain } from "../../attempts/policy.js";
import { attemptLine, outputOfAttempts } from "../../attempts/standing.js";
import { afterWarning, warningName } from "../../attempts/warning.js";
import { requestOfPart } from "../../record/format.js";
import { filledCommand, itemCommand, storedScript } from "../../record/item-command.js";
import { unstartedEnd, writeTrace } from "../../record/journal/traces.js";
import type { AttemptPlace, Trace } from "../../record/journal/types.js";
import { freshOutputPath, outputPath } from "../../record/output-path.js";
import { storedEntries } from "../../sweep/read.js";
import { hearSignals } from "../hear-signals.js";
import { type ItemLaunch, NotStartedError, type RunningItem, runItem } from "../run-item.js";
import { BatchWarning } from "../warning/batch-warning.js";
import { stopFileOf } from "../warning/warning.js";
import {
  arrayVariablesOf,
  attemptOf,
  type BatchAttempt,
  guardAttempt,
  isCancelled,
  isGivenUp,
  outwaitLastAttempt,
} from "./attempt.js";
import { copyJobLog } from "./copy-job-log.js";
import {
  type BatchJob,
  beat,
  failedBefore,
  itemVariables,
  locateJob,
  meterOf,
  type Whole,
  wholeOf,
} from "./job.js";
import { learnFrom, resizedMemory } from "./learn.js";
import { withOutOfMemory } from "./out-of-memory.js";

/** One of a scheduler's jobs, as an attempt of an item. */
interface BatchItem extends BatchJob {
  attempt: BatchAttempt;
  /** What every trace of this run says of where it is. */
  where: AttemptPlace;
}

/** `run` is what follows `allot` on the command line, with its placeholders. Returns the status for the scheduler. */
export async function runBatchItem(spool: string, part: number, run: string[], given: Env): Promise<number> {
  const own = asAttempt(locateJob(spool, part, given));
  const { record, control, item } = own;
  // Node would open its debugger on USR1, and die of another signal. A warning that comes this early is given by the timer.
  const warning = warningName(requestOfPart(record, part));
  if (warning && !/TERM|INT/.test(warning)) process.on(`SIG${warning}`, () => {});
  await outwaitLastAttempt(record, item);
  if (isGivenUp(record, spool)) return 1;
  const failed = failedBefore(own);
  if (failed || isCancelled(record, item)) {
    const reason = failed ? `${failed} did not succeed` : undefined;
    leaveTrace(own, unstartedEnd(item, { state: "cancelled", reason }));
    return 1;
  }
  const whole = await wholeOf(own);
  const detection = detect(openHost(given));
  own.where.node = mayRunAgain(record) ? detection.job.host : undefined;
  own.where.askedMemoryBytes = resizedMemory(own, whole, detection);
  const launch = launchOf(own, whole, run, detection);
  const before = oomKills();
  const endCopy = control.launchesWriteToLog ? copyJobLog(launch.output) : undefined;
  const supervised = await superviseItem(own, launch);
  endCopy?.();
  const end = withOutOfMemory(supervised, own, launch, before.kills);
  leaveTrace(own, end);
  launch.meter.removeLogs();
  if (!end.stopped) await learnFrom(own, whole, { ...end, ...own.where });
  const status = end.exitCode ?? 1;
  // Jobs that wait for this one go by its status, whatever the command made of being stopped.
  const cutShort = status === 0 && (end.state || end.stopped);
  return cutShort || control.reserved?.includes(status) ? 1 : status;
}

function asAttempt(job: BatchJob): BatchItem {
  const { record, spool, item, place, given } = job;
  const attempt = attemptOf(record, spool, item, Boolean(place.extra));
  const where = {
    earlier: attempt.requeued.length > 0 ? attempt.requeued : undefined,
    arrayVariables: arrayVariablesOf(record, item, attempt, given),
  };
  return { ...job, attempt, where };
}

function launchOf(own: BatchItem, whole: Whole, run: string[], detection: Detection): ItemLaunch {
  const { control, part, item, place, attempt, where } = own;
  const { record, spool, id } = whole;
  const split = run.indexOf("--") + 1;
  const command = filledCommand(
    run.slice(split),
    record.kind === "sweep" ? storedEntries(spool)(item) : undefined,
  );
  const shape = fullShapeOf(requestOfPart(own.record, part));
  const earlier = place.extra ? outputPath(record, id, item) : outputOfAttempts(attempt.earlier);
  return {
    ...whole,
    item,
    attempt: attempt.earlier.length + 1,
    heading: place.extra ? undefined : attemptLine(attempt.earlier),
    extraRank: place.extra ? detection.job.rank : undefined,
    words: itemCommand(record, storedScript(record, spool), [self().front, ...run.slice(0, split)], command),
    env: { ...itemVariables(own), ...where.arrayVariables },
    output: earlier ?? freshOutputPath(record, id, item),
    resumes: earlier !== undefined,
    meter: meterOf(own, own, shape, detection),
    apart: false,
    seconds: control.laxTime ? shape.timeSeconds : null,
    schedulerSeconds: detection.allocation.endTime ? null : shape.timeSeconds,
  };
}

/** Passes the scheduler's signals on, gives the warning, and keeps the trace fresh. Gives the last one. */
async function superviseItem(own: BatchItem, launch: ItemLaunch): Promise<Trace> {
  const request = requestOfPart(own.record, own.part);
  const heard: Pick<Trace, "warned" | "stopped"> = {};
  let running: RunningItem | undefined;
  const leave = (): void => {
    if (running)
      leaveTrace(own, { ...running.started, ...totalUsage(launch.meter.read()), ...heard, at: Date.now() });
  };
  const warning = new BatchWarning(launch, request, own.given, () => {
    heard.warned = true;
    leave();
  });
  const stopHearing = hearSignals((name) => {
    if (warning.isWarning(name)) return warning.hear();
    if (name === "TERM" || name === "INT") heard.stopped = true;
    leave();
    return (reachedAll) => {
      if (running && !reachedAll) signalCommand(running.pid, `SIG${name}` as NodeJS.Signals);
    };
  });
  const stops = [
    stopHearing,
    () => warning.end(),
    guardAttempt(own.record, own.spool, stopFileOf(launch), () => running?.stop("lost", { graceMs: 0 })),
  ];
  try {
    running = await runItem(launch);
    const { pid, done } = running;
    void warning.start(pid);
    stops.push(beat(leave, fullShapeOf(request).timeSeconds));
    const end = await done;
    // The signal that ended the command may be a moment behind on its way here.
    await sleep(20);
    // A cancel wins over a stall, and only the scheduler knows whether it was one.
    if (heard.stopped && end.state === "failed") end.state = undefined;
    return heard.warned ? afterWarning({ ...end, ...heard }, own.record, warning.name) : { ...end, ...heard };
  } catch (error) {
    if (!(error instanceof NotStartedError)) throw error;
    return unstartedEnd(own.item, { state: "failed", exitCode: error.exitCode, reason: error.message });
  } finally {
    for (const stop of stops) stop();
    running = undefined;
  }
}

function leaveTrace({ spool, place, where }: BatchItem, trace: Trace): void {
  // A full home directory must not end the work. The scheduler still knows how it went.
  if (!place.extra) tolerate(() => writeTrace(spool, { ...trace, ...where, id: place.id }));
}
