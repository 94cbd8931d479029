import { hasEnded, type JobState } from "../schedulers/controlling.js";
import type { Scheduler } from "../units/scheduler.js";
import { type Entry, storedEntries } from "./items.js";
import { freshOutputPath, outputPath } from "./output.js";
import { fill } from "./template.js";
import { type Item, itemsIn, type Selection, type Tracked } from "./tracked.js";

/**
 * Where a submitted job stands. What is not known is `null`.
 *
 * @example
 * const { state, exitCode, used }: JobStatus = await attach("slurm:81").status();
 */
export interface JobStatus {
  id: string;
  scheduler: Scheduler;
  state: JobState;
  /** The command's own status, 128+N for a signal. For a sweep, 0 or that of its first failure. */
  exitCode: number | null;
  /** Why it waits, or why it ended as it did, in the scheduler's words where there are any. */
  reason: string | null;
  name: string | null;
  command: string[];
  /** The file with its output; `null` for a whole sweep. */
  output: string | null;
  host: string | null;
  /** In ISO 8601. */
  submittedAt: string;
  startedAt: string | null;
  endedAt: string | null;
  /** Memory is for one node. */
  asked: { timeSeconds: number | null; cpus: number; memoryBytes: number | null };
  /** For a sweep, the most that any one item used. */
  used: { timeSeconds: number | null; cpuSeconds: number | null; memoryBytes: number | null };
  /** Set if the scheduler could not be asked, so that `state` is only the last one known. */
  warning: string | null;
  /** For a sweep: how many items are in each state. */
  counts?: Partial<Record<JobState, number>>;
  /** For a sweep: every item, in order. */
  items?: JobStatus[];
}

/** `which` chooses the items to describe one by one, since a large sweep's take much memory. */
export function statusOf(selection: Selection, which: (item: Item) => boolean = () => true): JobStatus {
  const { job, item: number } = selection;
  const items = itemsIn(selection);
  const entryOf = entriesOf(job);
  const first = items[0] as Item;
  if (number !== null || job.record.kind === "job") return itemStatus(job, first, entryOf);

  const counts = countsOf(items);
  const failure = items.find(({ now }) => hasEnded(now.state) && now.state !== "completed");
  const bad = Object.keys(counts).filter((state) => state !== "completed");
  const over = items.every(({ now }) => hasEnded(now.state));
  const ended = bad.length > 1 ? "failed" : (failure?.now.state ?? "completed");
  const state = over ? ended : counts.pending === items.length ? "pending" : "running";
  const most = (of: (item: Item) => number | null | undefined, sign = 1): number | null =>
    items.reduce<number | null>((best, item) => {
      const value = of(item) ?? null;
      return value !== null && (best === null || value * sign > best * sign) ? value : best;
    }, null);
  return {
    ...itemStatus(job, first, () => undefined),
    id: job.idOf(),
    state,
    exitCode: over ? (failure ? (failure.now.exitCode ?? null) : 0) : null,
    reason: state === "pending" ? (first.now.reason ?? null) : null,
    output: null,
    host: null,
    startedAt: iso(most(({ now }) => now.startedAt, -1)),
    endedAt: over ? iso(most(({ now }) => now.endedAt)) : null,
    asked: {
      timeSeconds: most((item) => job.layoutOf(item).timeSeconds),
      cpus: most((item) => job.layoutOf(item).nodes * job.layoutOf(item).cpusPerNode) ?? 1,
      memoryBytes: most((item) => job.layoutOf(item).memoryBytesPerNode),
    },
    used: {
      timeSeconds: most(({ now }) => now.seconds),
      cpuSeconds: most(({ now }) => now.cpuSeconds),
      memoryBytes: most(({ now }) => now.memoryBytes),
    },
    counts,
    items: items.filter(which).map((item) => itemStatus(job, item, entryOf)),
  };
}

export function countsOf(items: readonly Item[]): Partial<Record<JobState, number>> {
  const counts: Partial<Record<JobState, number>> = {};
  for (const { now } of items) counts[now.state] = (counts[now.state] ?? 0) + 1;
  return counts;
}

export function outputOf(job: Tracked, { number, now }: Item): string {
  const { record, ownId, control } = job;
  if (now.output) return now.output;
  if (now.state !== "pending" || control?.output) return outputPath(record, ownId, number);
  // It may have started since the last look, so a file that is newer than the submission is its own.
  return freshOutputPath(record, ownId, number, record.submittedAt);
}

function itemStatus(job: Tracked, item: Item, entryOf: (item: number) => Entry | undefined): JobStatus {
  const { record, problem } = job;
  const { now } = item;
  const layout = job.layoutOf(item);
  const entry = entryOf(item.number);
  const running =
    now.state === "running" && now.startedAt ? Math.max(0, Date.now() - now.startedAt) / 1000 : undefined;
  return {
    id: job.idOf(item.number),
    scheduler: record.scheduler,
    state: now.state,
    exitCode: now.exitCode ?? null,
    reason: now.reason ?? null,
    name: record.requests[record.parts[item.part]?.request ?? 0]?.name ?? null,
    command: [
      ...(record.script ? [record.script] : []),
      ...(entry ? fill(record.command, entry) : record.command),
    ],
    output: outputOf(job, item),
    host: now.host ?? null,
    submittedAt: new Date(record.submittedAt).toISOString(),
    startedAt: iso(now.startedAt),
    endedAt: iso(now.endedAt),
    asked: {
      timeSeconds: layout.timeSeconds,
      cpus: layout.nodes * layout.cpusPerNode,
      memoryBytes: layout.memoryBytesPerNode,
    },
    used: {
      timeSeconds: running ?? now.seconds ?? null,
      cpuSeconds: now.cpuSeconds ?? null,
      memoryBytes: now.memoryBytes ?? null,
    },
    warning: problem && now.certainty !== "sure" ? problem.message : null,
  };
}

/** A damaged copy of the items costs only their commands. */
function entriesOf({ record, spool }: Tracked): (item: number) => Entry | undefined {
  let stored: ((item: number) => Entry) | undefined;
  return (item) => {
    try {
      if (record.kind === "sweep") stored ??= storedEntries(spool);
      return stored?.(item);
    } catch {
      return undefined;
    }
  };
}

function iso(time: number | null | undefined): string | null {
  return (time && new Date(time).toJSON()) || null;
}

/** What `allot wait` exits with. */
export function exitStatusOf({ state, exitCode, counts }: JobStatus): number {
  const fixed: Partial<Record<JobState, number>> = {
    completed: 0,
    timeout: 124,
    cancelled: 143,
    preempted: 143,
    lost: 125,
  };
  return fixed[state] ?? (counts ? 1 : exitCode || (state === "out-of-memory" ? 137 : 125));
}
