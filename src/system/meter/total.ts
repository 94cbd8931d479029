// From the nodes' logs to what a job used. Pure.

import { groupBy } from "../../units/group.js";
import { MiB } from "../../units/memory.js";
import { maxOf, sum } from "../../units/numbers.js";
import type { GpuUsage, Usage } from "../../units/usage.js";
import type { NodeLog, NodeSample, ReapedEnd } from "./log.js";

/** No process of allot's own grows larger. A reaper round one cannot tell its peak from the work's. */
const ALLOT_BYTES = 96 * MiB;
/** The CPU time that samples may see of allot itself, outside any reaper. */
const ALLOT_SECONDS = 1;
/** Tasks that end within one gap between samples may have had their last spikes together, unseen. */
const TOGETHER_MS = 250;
/** A task that fails this soon before another starts is of the same launch, given the nodes' clocks. */
const SAME_LAUNCH_MS = 2000;

export interface Total extends Usage {
  /** Some work ran where no reaper saw its end. */
  unseenTasks?: boolean;
}

/** `logs` has one for each of the job's nodes, the item's own first. */
export function totalUsage(logs: readonly NodeLog[]): Total {
  const samples = logs.flatMap((log) => log.samples);
  const cards = logs.map(gpusOf);
  const busy = samples.flatMap(({ busyThreads }) => busyThreads ?? []);
  const known = {
    gpus: cards.every((ofNode) => ofNode.length > 0) ? cards.flat() : undefined,
    busyThreads: busy.length > 0 ? largest(busy) : undefined,
  };
  // A part of the truth would mislead.
  if (logs.slice(1).some(({ started, samples }) => started === 0 && samples.length === 0))
    return { unseenTasks: true };
  const unseenTasks = samples.some(({ sawRemote }) => sawRemote);
  const itemEnded = logs[0]?.ends.some(({ kind }) => kind === "item");
  const tasksEnded = logs.every(
    ({ started, ends }) => ends.filter(({ kind, nested }) => kind === "task" && !nested).length >= started,
  );
  const [cpuSeconds, memoryBytes] = [sum(logs.map(cpuOf)), largest(logs.map(peakOf))];
  return {
    ...known,
    cpuSeconds: itemEnded || memoryBytes > 0 ? Math.round(cpuSeconds * 100) / 100 : undefined,
    memoryBytes: memoryBytes || undefined,
    lowerBound: unseenTasks || !itemEnded || !tasksEnded || logs.some(missedOrphans),
    unseenTasks: unseenTasks || undefined,
  };
}

/** Reapers count exactly, but not a process that outlived its parent. Samples do. */
function cpuOf(log: NodeLog): number {
  return Math.max(reapedSeconds(log), largest(log.samples.map(({ cpuSeconds }) => cpuSeconds)));
}

function reapedSeconds({ ends }: NodeLog): number {
  return sum(ends.filter(({ nested }) => !nested).map(({ cpuSeconds }) => cpuSeconds));
}

/** Much of the work was done by such processes, and they were too brief for the samples to be close. */
function missedOrphans(log: NodeLog): boolean {
  const orphaned = reapedSeconds(log) * 1.1 + ALLOT_SECONDS;
  return log.samples.some(
    ({ cpuSeconds, missedSeconds = 0 }) => cpuSeconds > orphaned && missedSeconds > cpuSeconds / 10,
  );
}

/** The highest sample, unless a reaper knows of a higher peak than any sample saw. */
function peakOf({ ends, samples }: NodeLog): number {
  const tasks = ends.filter(({ kind }) => kind === "task");
  const heldAllot = tasks.length > 0 || samples.some(({ sawAllot }) => sawAllot);
  const ofTasks = largest(tasks.map(({ peakBytes }) => peakBytes));
  const telling = ends.filter(
    ({ kind, peakBytes }) => kind === "task" || !heldAllot || peakBytes > Math.max(ALLOT_BYTES, ofTasks),
  );
  const seen = largest(samples.map(({ peakBytes }) => peakBytes));
  const { fileBytes = 0, restBytes = 0 } = samples.at(-1) ?? {};
  const own = ({ peakBytes }: ReapedEnd): number => Math.max(0, peakBytes - fileBytes);
  const spikes = telling
    .filter(({ peakBytes }) => peakBytes > seen * 1.02)
    .map((end) => own(end) + restBytes);
  const sampled = samples.map(({ memoryBytes }) => memoryBytes);
  return largest([...sampled, ...spikes, ...lastSpikesOf(tasks, samples, own)]);
}

/** What the node held as its tasks ended, for each that was still growing then. */
function lastSpikesOf(
  tasks: readonly ReapedEnd[],
  samples: readonly NodeSample[],
  own: (end: ReapedEnd) => number,
): number[] {
  const growing = tasks.flatMap((end) => {
    const seen = samples.findLast((sample) => sample.tasks?.[end.pid])?.tasks?.[end.pid];
    const { peakBytes = 0, grewAt = 0, heldBytes = 0, nodeBytes = 0 } = seen ?? {};
    if (end.peakBytes > peakBytes * 1.02)
      return { end, nodeBytes, unseen: Math.max(0, own(end) - heldBytes) };
    return end.endedAt - grewAt < TOGETHER_MS ? { end, nodeBytes: 0, unseen: 0 } : [];
  });
  return growing.map(({ end, nodeBytes }) => {
    const together = growing.filter((other) => endedTogether(other.end, end));
    // The look that saw one at its peak may have come when another had gone.
    const peaks = sum(together.map((other) => own(other.end)));
    return Math.max(peaks, nodeBytes + sum(together.map(({ unseen }) => unseen)));
  });
}

function endedTogether(a: ReapedEnd, b: ReapedEnd): boolean {
  const overlapped = a.startedAt <= b.endedAt && b.startedAt <= a.endedAt;
  return overlapped && Math.abs(a.endedAt - b.endedAt) < TOGETHER_MS;
}

/** A node has a sampler for each launch. Each card gets the highest of what they saw. */
function gpusOf({ samples }: NodeLog): GpuUsage[] {
  const cards = samples.flatMap(({ gpus = [] }) =>
    gpus.map((gpu, at) => ({ gpu, key: `${gpu.uuid} ${at}` })),
  );
  return [...groupBy(cards, ({ key }) => key).values()].map((same) => {
    const most = (key: "memoryBytes" | "utilization"): number | null => {
      const values = same.flatMap(({ gpu }) => gpu[key] ?? []);
      return values.length > 0 ? largest(values) : null;
    };
    return {
      uuid: same[0]?.gpu.uuid ?? null,
      memoryBytes: most("memoryBytes"),
      utilization: most("utilization"),
    };
  });
}

/** The first task to fail, of those that ran beside the last one to fail. */
export function firstFailure(logs: readonly NodeLog[]): ReapedEnd | undefined {
  const failed = logs
    .flatMap(({ ends }) => ends)
    .filter(({ kind, status }) => kind === "task" && status !== 0);
  failed.sort((a, b) => a.endedAt - b.endedAt);
  return failed.find(({ endedAt }) => endedAt >= (failed.at(-1)?.startedAt ?? 0) - SAME_LAUNCH_MS);
}

function largest(values: readonly number[]): number {
  return Math.max(0, maxOf(values));
}
