import { hasEnded, type JobState } from "../../schedulers/kit/control.js";
import type { Scheduler } from "../../units/scheduler.js";
import { backendOf } from "../backends/table.js";
import { requestOfPart } from "../record/format.js";
import { filledCommand } from "../record/item-command.js";
import { freshOutputPath, outputPath } from "../record/output-path.js";
import { type Item, itemsIn, type Selection, type SubmissionState } from "../record/submission.js";
import { storedEntries } from "../sweep/read.js";
import type { Entry } from "../sweep/sweep.js";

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
  const { submission, item: number } = selection;
  const items = itemsIn(selection);
  const entryOf = entriesOf(submission);
  const first = items[0] as Item;
  if (number !== null || submission.record.kind === "job") return itemStatus(submission, first, entryOf);

  const counts = stateCounts(items);
  const failure = items.find(({ outcome }) => hasEnded(outcome.state) && outcome.state !== "completed");
  const bad = Object.keys(counts).filter((state) => state !== "completed");
  const over = items.every(({ outcome }) => hasEnded(outcome.state));
  const ended = bad.length > 1 ? "failed" : (failure?.outcome.state ?? "completed");
  const state = over ? ended : counts.pending === items.length ? "pending" : "running";
  const most = (of: (item: Item) => number | null | undefined, sign = 1): number | null =>
    items.reduce<number | null>((best, item) => {
      const value = of(item) ?? null;
      return value !== null && (best === null || value * sign > best * sign) ? value : best;
    }, null);
  return {
    ...itemStatus(submission, first, () => undefined),
    id: submission.idOf(),
    state,
    exitCode: over ? (failure ? (failure.outcome.exitCode ?? null) : 0) : null,
    reason: state === "pending" ? (first.outcome.reason ?? null) : null,
    output: null,
    host: null,
    startedAt: iso(most(({ outcome }) => outcome.startedAt, -1)),
    endedAt: over ? iso(most(({ outcome }) => outcome.endedAt)) : null,
    asked: {
      timeSeconds: most((item) => submission.shapeOf(item).timeSeconds),
      cpus: most((item) => submission.shapeOf(item).nodes * submission.shapeOf(item).cpusPerNode) ?? 1,
      memoryBytes: most((item) => submission.shapeOf(item).memoryBytesPerNode),
    },
    used: {
      timeSeconds: most(({ outcome }) => outcome.seconds),
      cpuSeconds: most(({ outcome }) => outcome.cpuSeconds),
      memoryBytes: most(({ outcome }) => outcome.memoryBytes),
    },
    counts,
    items: items.filter(which).map((item) => itemStatus(submission, item, entryOf)),
  };
}

export function stateCounts(items: readonly Item[]): Partial<Record<JobState, number>> {
  const counts: Partial<Record<JobState, number>> = {};
  for (const { outcome } of items) counts[outcome.state] = (counts[outcome.state] ?? 0) + 1;
  return counts;
}

export function outputOf(submission: SubmissionState, { number, outcome }: Item): string {
  const { record, ownId } = submission;
  if (outcome.output) return outcome.output;
  if (outcome.state !== "pending" || !backendOf(submission).sharesFiles)
    return outputPath(record, ownId, number);
  // It may have started since the last look, so a file that is newer than the submission is its own.
  return freshOutputPath(record, ownId, number, record.submittedAt);
}

function itemStatus(
  submission: SubmissionState,
  item: Item,
  entryOf: (item: number) => Entry | undefined,
): JobStatus {
  const { record, problem } = submission;
  const { outcome } = item;
  const shape = submission.shapeOf(item);
  const entry = entryOf(item.number);
  const running =
    outcome.state === "running" && outcome.startedAt
      ? Math.max(0, Date.now() - outcome.startedAt) / 1000
      : undefined;
  return {
    id: submission.idOf(item.number),
    scheduler: record.scheduler,
    state: outcome.state,
    exitCode: outcome.exitCode ?? null,
    reason: outcome.reason ?? null,
    name: requestOfPart(record, item.part).name ?? null,
    command: [...(record.script ? [record.script] : []), ...filledCommand(record.command, entry)],
    output: outputOf(submission, item),
    host: outcome.host ?? null,
    submittedAt: new Date(record.submittedAt).toISOString(),
    startedAt: iso(outcome.startedAt),
    endedAt: iso(outcome.endedAt),
    asked: {
      timeSeconds: shape.timeSeconds,
      cpus: shape.nodes * shape.cpusPerNode,
      memoryBytes: shape.memoryBytesPerNode,
    },
    used: {
      timeSeconds: running ?? outcome.seconds ?? null,
      cpuSeconds: outcome.cpuSeconds ?? null,
      memoryBytes: outcome.memoryBytes ?? null,
    },
    warning: problem && outcome.certainty !== "sure" ? problem.message : null,
  };
}

/** A damaged copy of the items costs only their commands. */
function entriesOf({ record, spool }: SubmissionState): (item: number) => Entry | undefined {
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
