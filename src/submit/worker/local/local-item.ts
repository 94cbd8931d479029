import type { Device } from "../../../node/gpu.js";
import { launcherIn } from "../../../plan/launcher-detect.js";
import { hasMark, readNodeLog } from "../../../system/meter/log.js";
import { identify, processLives, processPlace, procFile, statOf } from "../../../system/process-id.js";
import { listPids } from "../../../system/process-table.js";
import { hasReaper } from "../../../system/reaper.js";
import { self } from "../../../system/self.js";
import { sleep } from "../../../system/timers.js";
import { withVariables } from "../../../units/env.js";
import { attemptLine } from "../../attempts/standing.js";
import { localRunOptions } from "../../backends/local/fit.js";
import { requestOfPart } from "../../record/format.js";
import { itemCommand, runWords } from "../../record/item-command.js";
import type { EndedAttempt, Trace } from "../../record/journal/types.js";
import { meterLogOf } from "../../record/reaped.js";
import type { Item, SubmissionState } from "../../record/submission.js";
import { ItemMeter } from "../item-meter.js";
import { type LoneTask, planLoneTask } from "../lone-task.js";
import { adoptItem, type ItemLaunch, type ItemWatch, type RunningItem, runItem } from "../run-item.js";
import { withTimedWarning } from "../warning/timed-warning.js";
import type { Machine } from "./machine.js";
import type { Slot } from "./slots.js";

const OFFER_POLL_MS = 20;

/** The plan that a slot's items share. */
const usualTasks = new WeakMap<Slot, LoneTask>();

/** An item that has its slot. */
export interface GrantedItem {
  submission: SubmissionState;
  item: Item;
  command: string[];
  output: string;
  /** Its attempts so far. */
  earlier: readonly EndedAttempt[];
  slot: Slot;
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
  const { submission, item, slot, output, earlier } = granted;
  const { lease, reaper } = slot;
  const watch = watchOf(submission, item, earlier.length + 1, machine, lease.devices);
  const running = await runItem({
    ...watch,
    ...startOf(granted, machine),
    output,
    resumes: earlier.length > 0,
    heading: attemptLine(earlier),
    inherit: lease.share(),
    reaper,
  });
  return withWarning(running, watch, item, onTrace);
}

/**
 * One that an earlier dispatcher started, or `undefined` if that died just before the start.
 * Its cards are not known here, so they are no longer metered.
 */
export async function adoptLocalItem(
  submission: SubmissionState,
  item: Item,
  started: Trace,
  machine: Machine,
  onTrace: (trace: Trace) => void,
): Promise<LocalItem | undefined> {
  const watch = watchOf(submission, item, started.attempt ?? 1, machine, []);
  if (await wasNeverTaken(watch.meter)) {
    watch.meter.removeLogs();
    return undefined;
  }
  const pid = started.pid ?? findStarted(watch.meter);
  // With no reaper to leave word, it may have run and ended.
  if (pid === undefined && hasReaper()) return undefined;
  const trace = pid && !started.pid ? { ...started, pid, start: identify(pid).start } : started;
  if (trace !== started) onTrace(trace);
  return withWarning(adoptItem(watch, submission.spool, trace), watch, item, onTrace);
}

/** A reusable reaper whose dispatcher has died takes the order that it was sent, if any, and otherwise ends. */
async function wasNeverTaken({ log }: ItemMeter): Promise<boolean> {
  const { offeredTo } = readNodeLog(log);
  if (!offeredTo) return false;
  for (; ; await sleep(OFFER_POLL_MS)) {
    const lives = processLives({ ...processPlace(), ...offeredTo });
    if (readNodeLog(log).reaper) return false;
    if (!lives) return true;
  }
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
  const request = requestOfPart(watch.record, item.part);
  return { ...withTimedWarning(running, watch, request, onTrace), meter: watch.meter };
}

function startOf(granted: GrantedItem, machine: Machine): Pick<ItemLaunch, "words" | "env" | "warnings"> {
  const { submission, item, command, slot } = granted;
  const { record } = submission;
  const { detection, script } = machine;
  const { lease } = slot;
  // Only a launcher makes a plan depend on its command.
  const isUsual = script !== undefined || launcherIn(command) === undefined;
  const task = (isUsual && usualTasks.get(slot)) || loneTaskOf(granted, machine);
  if (task) {
    if (isUsual) usualTasks.set(slot, task);
    const warnings = [...lease.warnings, ...task.warnings];
    return { words: itemCommand(record, script, [], command), env: task.env, warnings };
  }
  const { front, frontEnv } = self();
  const options = localRunOptions(record, item.part, detection, lease.devices);
  return {
    words: itemCommand(record, script, [front, ...runWords(options)], command),
    env: { ...withVariables(machine.env, lease.variables), ...frontEnv },
    warnings: lease.warnings,
  };
}

function loneTaskOf(
  { submission: { record }, item, command, slot: { lease } }: GrantedItem,
  machine: Machine,
): LoneTask | undefined {
  const { detection, script, env } = machine;
  // A profile's lines may change what a command's plan is made from.
  if (!script && record.setup.length > 0) return undefined;
  const options = localRunOptions(record, item.part, detection, lease.devices);
  const planned = script ? { cpus: options.cpus, threads: options.threads } : { ...options, command };
  return planLoneTask(machine, planned, withVariables(env, lease.variables), lease.devices);
}
