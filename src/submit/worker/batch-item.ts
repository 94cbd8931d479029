// What a scheduler's job really runs. It restores the caller's variables, starts the command, and
// leaves a trace, so that the job's end is known without the scheduler's help.

import { basename, dirname, join } from "node:path";
import { AllotError } from "../../errors.js";
import { openHost } from "../../host/host.js";
import { type Detection, detect } from "../../job/job.js";
import { type FullShape, fullShapeOf } from "../../request/shape.js";
import type { BatchControl, Control } from "../../schedulers/kit/control.js";
import { CONTROLS } from "../../schedulers/tables/control.js";
import { tailOf, tolerate } from "../../system/files.js";
import { logOfNode } from "../../system/meter/log.js";
import { oomKills } from "../../system/meter/oom.js";
import { totalUsage } from "../../system/meter/total.js";
import { signalCommand } from "../../system/reaper.js";
import { self } from "../../system/self.js";
import { sleep } from "../../system/timers.js";
import type { Env } from "../../units/env.js";
import { MiB } from "../../units/memory.js";
import { mayRunAgain } from "../attempts/policy.js";
import { attemptLine, outputOfAttempts } from "../attempts/standing.js";
import { afterWarning, warningName } from "../attempts/warning.js";
import { readFiles } from "../follow/round.js";
import {
  isOwnArray,
  itemsOf,
  type JobRecord,
  type Part,
  readRecord,
  requestOfPart,
} from "../record/format.js";
import { filledCommand, itemCommand, storedScript } from "../record/item-command.js";
import {
  type AttemptPlace,
  ID_FILE,
  readJson,
  type Trace,
  unstartedEnd,
  writeTrace,
} from "../record/journal.js";
import { freshOutputPath, outputPath } from "../record/output-path.js";
import { failureOf, meterLogOf } from "../record/reaped.js";
import { gateOf, SubmissionState } from "../record/submission.js";
import { ENVIRONMENT_FILE, jobVariables } from "../record/variables.js";
import { storedEntries } from "../sweep/read.js";
import {
  arrayVariablesOf,
  attemptOf,
  type BatchAttempt,
  guardAttempt,
  isCancelled,
  isGivenUp,
  outwaitLastAttempt,
} from "./batch-attempt.js";
import { copyJobLog } from "./copy-job-log.js";
import { hearSignals } from "./hear-signals.js";
import { ItemMeter } from "./item-meter.js";
import { errorsPath, type ItemLaunch, NotStartedError, type RunningItem, runItem } from "./run-item.js";
import { BatchWarning } from "./warning/batch-warning.js";
import { stopFileOf } from "./warning/warning.js";

/** How far from the end of a job's errors the scheduler's messages are looked for. */
const MESSAGES_BYTES = MiB;

/** One of a scheduler's jobs, as an item of a submission. */
interface BatchItem {
  record: JobRecord;
  control: BatchControl;
  spool: string;
  part: number;
  item: number;
  place: ReturnType<BatchControl["locate"]>;
  attempt: BatchAttempt;
  /** What every trace of this run says of where it is. */
  where: AttemptPlace;
}

/** `run` is what follows `allot` on the command line, with its placeholders. Returns the status for the scheduler. */
export async function runBatchItem(spool: string, part: number, run: string[], given: Env): Promise<number> {
  const own = locateItem(spool, part, given);
  const { record, control, item } = own;
  // Node would open its debugger on USR1, and die of another signal. A warning that comes this early is given by the timer.
  const warning = warningName(requestOfPart(record, part));
  if (warning && !/TERM|INT/.test(warning)) process.on(`SIG${warning}`, () => {});
  await outwaitLastAttempt(record, item);
  if (isGivenUp(record, spool)) return 1;
  const failed = control.waitsFor === "end" && failedBefore(record, spool, given);
  if (failed || isCancelled(record, item)) {
    const reason = failed ? `${failed} did not succeed` : undefined;
    leaveTrace(own, unstartedEnd(item, { state: "cancelled", reason }));
    return 1;
  }
  const launch = await launchOf(own, run, given);
  const before = oomKills();
  const endCopy = control.launchesWriteToLog ? copyJobLog(launch.output) : undefined;
  const supervised = await superviseItem(own, launch, given);
  endCopy?.();
  const end = withOutOfMemory(supervised, own, launch, before.kills, given);
  leaveTrace(own, end);
  launch.meter.removeLogs();
  const status = end.exitCode ?? 1;
  // Jobs that wait for this one go by its status, whatever the command made of being stopped.
  const cutShort = status === 0 && (end.state || end.stopped);
  return cutShort || control.reserved?.includes(status) ? 1 : status;
}

function locateItem(spool: string, part: number, env: Env): BatchItem {
  const record = readRecord(spool);
  const control = record.scheduler === "local" ? undefined : CONTROLS[record.scheduler];
  if (control?.kind === "batch") {
    const place = control.locate(env);
    const item = itemAt(record, record.parts[part], control, place.index);
    if (item !== undefined) {
      const attempt = attemptOf(record, spool, item, Boolean(place.extra));
      const where = {
        earlier: attempt.requeued.length > 0 ? attempt.requeued : undefined,
        node: mayRunAgain(record) ? detect(openHost(env)).job.host : undefined,
        arrayVariables: arrayVariablesOf(record, item, attempt, env),
      };
      return { record, control, spool, part, item, place, attempt, where };
    }
  }
  throw new AllotError("failed", `this is not a job of the submission in ${spool}`);
}

async function launchOf(own: BatchItem, run: string[], given: Env): Promise<ItemLaunch> {
  const { control, part, item, place, attempt, where } = own;
  const saved = readJson<Record<string, string>>(join(own.spool, ENVIRONMENT_FILE));
  if (!saved && control.variablesBy === "file")
    throw new AllotError("failed", `${join(own.spool, ENVIRONMENT_FILE)} cannot be read`);
  // What every attempt shares is the whole submission's.
  const { resends } = own.record;
  const spool = resends?.spool ?? own.spool;
  const record = resends ? readRecord(spool) : own.record;
  const { front, frontEnv } = self();
  // The batch script may have chosen a leaner way to start Node.
  const node = given.ALLOT_NODE && frontEnv.ALLOT_NODE ? { ALLOT_NODE: given.ALLOT_NODE } : frontEnv;
  const split = run.indexOf("--") + 1;
  const command = filledCommand(
    run.slice(split),
    record.kind === "sweep" ? storedEntries(spool)(item) : undefined,
  );
  const id = resends?.id || (part === 0 && place.id) || (await firstId(spool)) || record.tag;
  const shape = fullShapeOf(requestOfPart(own.record, part));
  const detection = detect(openHost(given));
  const earlier = place.extra ? outputPath(record, id, item) : outputOfAttempts(attempt.earlier);
  return {
    record,
    spool,
    id,
    item,
    attempt: attempt.earlier.length + 1,
    heading: place.extra ? undefined : attemptLine(attempt.earlier),
    extraRank: place.extra ? detection.job.rank : undefined,
    words: itemCommand(record, storedScript(record, spool), [front, ...run.slice(0, split)], command),
    env: {
      ...jobVariables(given, saved ?? {}, control),
      ...node,
      ...record.variables,
      ...where.arrayVariables,
    },
    output: earlier ?? freshOutputPath(record, id, item),
    resumes: earlier !== undefined,
    meter: meterOf(own, shape, detection, given),
    apart: false,
    seconds: control.laxTime ? shape.timeSeconds : null,
    schedulerSeconds: detection.allocation.endTime ? null : shape.timeSeconds,
  };
}

function meterOf(
  { spool, item, place }: BatchItem,
  { nodes, gpusPerNode }: FullShape,
  { job, devices }: Detection,
  env: Env,
): ItemMeter {
  const named = job.hosts.filter((host) => host !== job.host);
  // Nodes that the job does not name leave no log, and its figures are then unknown.
  const others = named.length < nodes - 1 && job.worldSize > 1 ? [...named, "unnamed"] : named;
  // A copy on a further node measures nothing for the trace, and must keep out of the first node's logs.
  const log = meterLogOf(spool, item);
  const meter = new ItemMeter(place.extra ? logOfNode(log, `copy-${job.rank}`) : log, {
    here: job.host,
    others: place.extra ? [] : others,
    // Where nothing hides them, a job that asked for none sees others' cards.
    devices: gpusPerNode > 0 ? (devices ?? []) : [],
    env,
  });
  meter.clearLogs();
  return meter;
}

/** A script may go on past a command that the kernel killed, and even exit 0. It has not completed. */
function withOutOfMemory(
  end: Trace,
  { control }: BatchItem,
  launch: ItemLaunch,
  killsBefore: number,
  env: Env,
): Trace {
  if (end.state || end.stopped) return end;
  const { cgroup, kills } = oomKills();
  const killed = kills > killsBefore;
  const errors = errorsPath(launch, launch.output);
  if (
    (killed && control.isJobCgroup?.(cgroup, env)) ||
    control.ranOutOfMemory?.(tailOf(errors, MESSAGES_BYTES), env)
  ) {
    const reason =
      end.exitCode === 0
        ? "one of its processes was killed for its memory, and the rest went on"
        : end.reason;
    return { ...failureOf([], errors), ...end, state: "out-of-memory", reason };
  }
  // Other jobs may share the cgroup, so only the scheduler can tell whose process it was.
  return killed ? { ...end, unseenTasks: true } : end;
}

/** Passes the scheduler's signals on, gives the warning, and keeps the trace fresh. Gives the last one. */
async function superviseItem(own: BatchItem, launch: ItemLaunch, given: Env): Promise<Trace> {
  const request = requestOfPart(own.record, own.part);
  const heard: Pick<Trace, "warned" | "stopped"> = {};
  let running: RunningItem | undefined;
  const leave = (): void => {
    if (running)
      leaveTrace(own, { ...running.started, ...totalUsage(launch.meter.read()), ...heard, at: Date.now() });
  };
  const warning = new BatchWarning(launch, request, given, () => {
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

function itemAt(
  record: JobRecord,
  part: Part | undefined,
  control: Control,
  index: number | undefined,
): number | undefined {
  if (!part) return undefined;
  if (isOwnArray(record)) return index;
  return itemsOf(part)[part.array ? Number(index) - control.firstIndex : 0];
}

/** For a scheduler that only waits for an end. Whatever has not left a success by now has not had one. */
function failedBefore(record: JobRecord, spool: string, env: Env): string | undefined {
  if (record.after.length === 0) return undefined;
  const submission = new SubmissionState(dirname(dirname(spool)), basename(spool), env);
  // Where any end will do, the scheduler has seen it. That of a job that was stopped is in no file.
  const mustSucceed = submission.after.filter(({ any }) => !any);
  for (const { submission: earlier } of mustSucceed) readFiles(earlier);
  const { failed, waiting } = gateOf(submission, mustSucceed);
  return failed ?? waiting;
}

/** A job can start before the command that submitted it has had its answer. */
async function firstId(spool: string): Promise<string | undefined> {
  for (let tries = 0; tries < 50; tries++) {
    const id = readJson<{ id: string }>(join(spool, ID_FILE))?.id;
    if (id) return id;
    await sleep(100);
  }
  return undefined;
}

/** Now, then ever more rarely, and again just before the time limit: a job that is killed leaves only these. */
function beat(write: () => void, limitSeconds: number | null): () => void {
  const began = Date.now();
  let timer: NodeJS.Timeout;
  const next = (): void => {
    write();
    const age = Date.now() - began;
    const left = (limitSeconds ?? Infinity) * 1000 - age;
    const usual = Math.min(300_000, Math.max(2000, age / 2));
    timer = setTimeout(next, left > 0 ? Math.min(usual, Math.max(1000, left / 2)) : usual);
  };
  next();
  return () => clearTimeout(timer);
}
