import type { Host } from "../../../host/types.js";
import type { Detection } from "../../../job/job.js";
import type { HeldLease } from "../../../lease/take.js";
import type { Device } from "../../../node/gpu.js";
import { hasMark, readNodeLog } from "../../../system/meter/log.js";
import { identify, processLives, procFile, statOf } from "../../../system/process-id.js";
import { listPids } from "../../../system/process-table.js";
import { hasReaper } from "../../../system/reaper.js";
import { self } from "../../../system/self.js";
import { startTimer } from "../../../system/timers.js";
import { type Env, withVariables } from "../../../units/env.js";
import { attemptLine } from "../../attempts/standing.js";
import { afterWarning, leadOf, warningName } from "../../attempts/warning.js";
import { localRunOptions } from "../../backends/local/fit.js";
import { requestOfPart } from "../../record/format.js";
import { itemCommand, runWords, type StoredScript } from "../../record/item-command.js";
import type { EndedAttempt, Trace } from "../../record/journal.js";
import { meterLogOf } from "../../record/reaped.js";
import type { Item, SubmissionState } from "../../record/submission.js";
import { ItemMeter } from "../item-meter.js";
import { planLoneTask } from "../lone-task.js";
import { adoptItem, type ItemLaunch, type ItemWatch, type RunningItem, runItem } from "../run-item.js";
import { AttemptWarning, stopFileOf } from "../warning/warning.js";

/** An item that has its lease. */
export interface GrantedItem {
  submission: SubmissionState;
  item: Item;
  command: string[];
  output: string;
  /** Its attempts so far. */
  earlier: readonly EndedAttempt[];
  lease: HeldLease;
}

/** What a dispatcher finds out once, for all of its items. */
export interface Machine {
  host: Host;
  detection: Detection;
  /** The dispatcher's own variables. */
  ownEnv: Env;
  /** The job's variables. */
  env: Env;
  script: StoredScript | undefined;
}

export interface LocalItem extends RunningItem {
  meter: ItemMeter;
}

/** `onTrace` is given a trace that has changed while the item runs. */
export async function startLocalItem(
  granted: GrantedItem,
  machine: Machine,
  onTrace: (trace: Trace) => void,
): Promise<LocalItem> {
  const { submission, item, lease, output, earlier } = granted;
  const watch = watchOf(submission, item, earlier.length + 1, machine, lease.devices);
  const running = await runItem({
    ...watch,
    ...startOf(granted, machine),
    output,
    resumes: earlier.length > 0,
    heading: attemptLine(earlier),
    inherit: lease.share(),
  });
  return withWarning(running, watch, item, onTrace);
}

/**
 * One that an earlier dispatcher started, or `undefined` if that died just before the start.
 * Its cards are not known here, so they are no longer metered.
 */
export function adoptLocalItem(
  submission: SubmissionState,
  item: Item,
  started: Trace,
  machine: Machine,
  onTrace: (trace: Trace) => void,
): LocalItem | undefined {
  const watch = watchOf(submission, item, started.attempt ?? 1, machine, []);
  const pid = started.pid ?? findStarted(watch.meter);
  // With no reaper to leave word, it may have run and ended.
  if (pid === undefined && hasReaper()) return undefined;
  const trace = pid && !started.pid ? { ...started, pid, start: identify(pid).start } : started;
  if (trace !== started) onTrace(trace);
  return withWarning(adoptItem(watch, submission.spool, trace), watch, item, onTrace);
}

/** The first process of an item whose dispatcher died before it could write the pid. */
function findStarted({ mark, log }: ItemMeter): number | undefined {
  // In this order: a reaper has the mark until it has written to the log.
  const marked = listPids().filter((pid) => hasMark(procFile(pid, "environ", "utf8"), mark));
  return readNodeLog(log).reaper ?? marked.map((pid) => statOf(pid)?.session).find(Boolean);
}

function watchOf(
  submission: SubmissionState,
  item: Item,
  attempt: number,
  { detection, ownEnv }: Machine,
  devices: readonly Device[],
): ItemWatch {
  const { record, ownId, spool } = submission;
  const meter = new ItemMeter(meterLogOf(spool, item.number), {
    here: detection.job.host,
    others: [],
    devices,
    env: ownEnv,
  });
  return {
    record,
    spool,
    id: ownId,
    item: item.number,
    attempt,
    meter,
    apart: true,
    seconds: submission.shapeOf(item).timeSeconds,
  };
}

function withWarning(
  running: RunningItem,
  watch: ItemWatch,
  item: Item,
  onTrace: (trace: Trace) => void,
): LocalItem {
  const { record, seconds, meter } = watch;
  const request = requestOfPart(record, item.part);
  const lead = seconds ? leadOf(record, request, seconds) : undefined;
  if (!seconds || lead === undefined) return { ...running, meter };
  const { pid, started } = running;
  const name = warningName(request);
  const warning = new AttemptWarning(stopFileOf(watch));
  warning.prepare();
  let { warned } = started;
  const cancelTimer = startTimer((started.startedAt ?? 0) + (seconds - lead) * 1000 - Date.now(), () => {
    if (!processLives({ ...identify(), pid, start: started.start ?? "" })) return;
    if (!warned) onTrace({ ...started, warned: true, at: Date.now() });
    warned = true;
    // Again after a dispatcher that may have died before it could. No process gets it twice.
    warning.give(name, pid);
  });
  const done = running.done.then((end) => {
    cancelTimer();
    warning.remove();
    return warned ? afterWarning(end, record, name) : end;
  });
  return { ...running, done, meter };
}

function startOf(
  { submission, item, command, lease }: GrantedItem,
  machine: Machine,
): Pick<ItemLaunch, "words" | "env" | "warnings"> {
  const { detection, script, env: given } = machine;
  const { record } = submission;
  const env = withVariables(given, lease.variables);
  const options = localRunOptions(record, item.part, detection, lease.devices);
  const planned = script ? { cpus: options.cpus, threads: options.threads } : { ...options, command };
  // A profile's lines may change what a command's plan is made from.
  const task =
    script || record.setup.length === 0 ? planLoneTask(machine, planned, env, lease.devices) : undefined;
  if (task) {
    const warnings = [...lease.warnings, ...task.warnings];
    return { words: itemCommand(record, script, [], command), env: task.env, warnings };
  }
  const { front, frontEnv } = self();
  return {
    words: itemCommand(record, script, [front, ...runWords(options)], command),
    env: { ...env, ...frontEnv },
    warnings: lease.warnings,
  };
}
