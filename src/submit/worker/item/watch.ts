// Sees a started item to its end: its limits, what it leaves behind, and its figures.

import type { JobState } from "../../../schedulers/kit/control.js";
import { type NodeLog, readNodeLog } from "../../../system/meter/log.js";
import { totalUsage } from "../../../system/meter/total.js";
import type { ProcessTable } from "../../../system/process-table.js";
import { ProcessTree } from "../../../system/process-tree.js";
import { nameOfSignal } from "../../../system/signals.js";
import { sleep, startTimer } from "../../../system/timers.js";
import { formatTime } from "../../../units/time.js";
import { mayRunAgain } from "../../attempts/policy.js";
import { leaveCopy } from "../../freeze/working-copy.js";
import type { Trace } from "../../record/journal/types.js";
import { failureOf } from "../../record/reaped.js";
import { KILL_AFTER_MS } from "../../record/submission.js";
import type { ItemMeter } from "../item-meter.js";
import { watchForStall } from "../stall.js";
import { processesOfAttempt, stopFileOf } from "../warning/warning.js";
import { errorsPath } from "./files.js";
import { type ItemWatch, type RunningItem, whyNotStarted } from "./launch.js";
import type { Root } from "./root.js";

/** For what ends by itself just after the command, such as a tee that writes its last lines. */
const LINGER_MS = 1000;

const POLL_MS = 20;

export function watchItem(
  watch: ItemWatch,
  started: Trace,
  { pid, tree, reaper }: Root,
  ended: Promise<Trace>,
  words: readonly string[],
): RunningItem {
  const { record, meter, seconds, apart } = watch;
  const { startedAt = 0 } = started;
  // One that was adopted may be a reused reaper.
  meter.start(pid, reaper !== undefined || words.length === 0);
  let isOver = false;
  let stopped: { state: JobState; reason?: string } | undefined;
  const stop: RunningItem["stop"] = (state, { reason, graceMs = KILL_AFTER_MS } = {}) => {
    if (isOver) return;
    stopped ??= { state, reason };
    void tree().end(graceMs);
    reaper?.retire();
  };
  const { stallSeconds } = record.finishing ?? {};
  const output = started.output ?? "";
  const endStallWatch = stallSeconds
    ? watchForStall([output, errorsPath(watch, output)], stallSeconds, () =>
        stop("failed", { reason: `it stalled: no output for ${formatTime(stallSeconds)}` }),
      )
    : undefined;
  const cancelTimer = seconds
    ? startTimer(startedAt + seconds * 1000 - Date.now(), () => stop("timeout"))
    : undefined;
  const done = ended.then(async (end): Promise<Trace> => {
    cancelTimer?.();
    endStallWatch?.();
    const { state, reason } = stopped ?? {};
    const leftNothing = reaper?.leftNothing;
    if (state) await tree().end(KILL_AFTER_MS);
    else if (apart && !leftNothing) await endLeftovers(tree(), meter);
    // Nothing of it may be alive beside the next attempt, not even what some service started for it.
    if (mayRunAgain(record) && !(leftNothing && end.exitCode === 0))
      await endAll(processesOfAttempt(stopFileOf(watch)));
    isOver = true;
    meter.stop();
    const logs = meter.read();
    const usage = totalUsage(logs);
    const measured = { ...end, ...usage, lowerBound: end.lowerBound ?? usage.lowerBound };
    const stranded = leaveCopy(watch);
    if (end.exitCode === 0 && !state && !end.state)
      return stranded ? { ...measured, state: "failed", reason: stranded } : measured;
    const failure = failureOf(state ? [] : logs, errorsPath(watch, output));
    if (state) return { ...measured, ...failure, state, reason };
    return { ...measured, ...failure, reason: end.reason ?? reasonIn(logs, end, words) };
  });
  return { pid, started, stop, done };
}

/** A command that could not be started, or one that a signal ended. */
export function reasonIn(
  logs: readonly NodeLog[],
  { exitCode = 0 }: Trace,
  words: readonly string[],
): string | undefined {
  const { errno: number } = logs[0] ?? {};
  if (number) return whyNotStarted(words, errnoName(number));
  const ends = logs.flatMap((log) => log.ends);
  const killed = ends.length === 0 ? exitCode > 128 : ends.some(({ signal }) => signal === exitCode - 128);
  const name = killed && nameOfSignal(exitCode - 128);
  return name ? `ended by ${name}` : undefined;
}

function errnoName(number: number): string {
  return (require("node:util") as typeof import("node:util")).getSystemErrorName(-number);
}

/** As a scheduler would. What a job left in the background would keep its GPUs and CPUs from the next for good. */
async function endLeftovers(tree: ProcessTree, meter: ItemMeter): Promise<void> {
  const { command } = readNodeLog(meter.log);
  if (command) tree.adopt(command, true);
  for (const deadline = Date.now() + LINGER_MS; tree.signalGroups(0); await sleep(POLL_MS)) {
    if (Date.now() > deadline) return tree.end(KILL_AFTER_MS);
  }
}

async function endAll(processes: ProcessTable): Promise<void> {
  const tree = new ProcessTree();
  for (const pid of processes.keys()) tree.adopt(pid, false);
  if (processes.size > 0) await tree.end(KILL_AFTER_MS);
}
