// What a scheduler's accounting adds to a job's own word: steps that ran out of memory, and use that it did not see. Pure.

import type { FullShape } from "../../request/shape.js";
import type { JobState, Report } from "../../schedulers/kit/control.js";
import { MiB } from "../../units/memory.js";
import type { Usage } from "../../units/usage.js";
import type { Outcome, Trace } from "./journal/types.js";

/** The most that allot's own processes add to the memory of a step. */
const OWN_MEMORY_BYTES = 128 * MiB;

/** Whether the accounting could know more of an end. A plain success that was seen whole needs no call. */
export function needsAccount(trace: Trace | undefined, report: Report | undefined): boolean {
  if (!trace) return report?.state !== "cancelled";
  if (!isSeenWhole(trace)) return true;
  const succeeded = trace.exitCode === 0 && !trace.stopped;
  return !succeeded && !trace.state;
}

function isSeenWhole(trace: Trace): boolean {
  const hasFigures = trace.cpuSeconds !== undefined && trace.memoryBytes !== undefined;
  return hasFigures && !isPartial(trace);
}

/** A trace with no end has only what was used up to its last sign of life. */
function isPartial({ lowerBound, unseenTasks, endedAt }: Trace): boolean {
  return Boolean(lowerBound || unseenTasks) || endedAt === undefined;
}

/** Whether a step that ran out of memory overrules this end. It does not overrule what someone decided. */
export function mayChange(state: JobState): boolean {
  return state !== "cancelled" && state !== "preempted";
}

/** The job's own figures where it saw everything, and otherwise the larger of its own and the scheduler's. */
export function usageAtEnd(trace: Trace | undefined, report: Report | undefined): Usage {
  if (trace && isSeenWhole(trace)) return {};
  const cpuSeconds = largest(trace?.cpuSeconds, report?.cpuSeconds);
  const isShort = trace !== undefined && isPartial(trace);
  if (!report?.steps) {
    const hasOwn = (trace?.cpuSeconds ?? trace?.memoryBytes) !== undefined;
    // The queue has only what a running job has used so far.
    const isEarly = report?.state === "running" && (report.cpuSeconds ?? report.memoryBytes) !== undefined;
    return { cpuSeconds, lowerBound: isShort && (hasOwn || isEarly) };
  }
  // The tasks that allot started and measured have allot beside them in their step, as the batch script has.
  const needsSteps = trace?.unseenTasks || trace?.memoryBytes === undefined;
  const ofTasks = needsSteps ? report.steps.taskMemoryBytes : undefined;
  const ofAll = (report.memoryBytes ?? 0) - OWN_MEMORY_BYTES;
  const memoryBytes = largest(trace?.memoryBytes, ofTasks, ofAll > 0 ? ofAll : undefined);
  const isExact = !report.lowerBound && ofTasks !== undefined && memoryBytes === ofTasks;
  return { cpuSeconds, memoryBytes, lowerBound: !isExact && (cpuSeconds ?? memoryBytes) !== undefined };
}

/** A job's own state hides a step that ran out of memory: it may go on to fail, to hang, or to exit 0. */
export function withSteps<End extends Outcome>(end: End, report: Report | undefined, shape: FullShape): End {
  const step = report?.steps?.outOfMemory;
  const told = { ...end };
  if (step !== undefined && end.state !== "out-of-memory") {
    told.reason = `step ${step} ran out of memory`;
    if (mayChange(end.state)) told.state = "out-of-memory";
  }
  // The growth that ended it came after the last sample, and a low figure would invite asking for less.
  const missedPeak = step !== undefined || (told.state === "out-of-memory" && told.lowerBound);
  if (missedPeak && (told.memoryBytes ?? 0) < 0.9 * (shape.memoryBytesPerNode ?? Infinity))
    told.memoryBytes = undefined;
  return told;
}

function largest(...values: (number | undefined)[]): number | undefined {
  const known = values.filter((value) => value !== undefined);
  return known.length > 0 ? Math.max(...known) : undefined;
}
