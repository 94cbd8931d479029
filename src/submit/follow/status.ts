import type { RequestFields } from "../../request/fields.js";
import { mergeRequest } from "../../request/given.js";
import { hasEnded, type JobState } from "../../schedulers/kit/control.js";
import { maxOf } from "../../units/numbers.js";
import type { Scheduler } from "../../units/scheduler.js";
import type { GpuUsage } from "../../units/usage.js";
import { whyTrialStopped } from "../attempts/trial.js";
import { backendOf } from "../backends/table.js";
import { strandedResults } from "../freeze/working-copy.js";
import { type CodeVersion, requestOfPart, requestPlaceOf, runChoicesOf } from "../record/format.js";
import { filledCommand } from "../record/item-command.js";
import { freshOutputPath, outputPath } from "../record/output-path.js";
import { retriesOf } from "../record/retries/links.js";
import {
  type ItemRun,
  lastRunOf,
  type StandingItem,
  standingItems,
  withRetries,
} from "../record/retries/standing.js";
import { readSpec } from "../record/spec.js";
import type { Item, Selection, SubmissionState } from "../record/submission.js";
import { readLearned } from "../sizing/learned-file.js";
import { storedEntries } from "../sweep/read.js";
import type { Entry } from "../sweep/sweep.js";
import { secondsLeft } from "../sweep/time-left.js";
import { adviceFor } from "./advice.js";
import {
  type Asked,
  type AttemptStatus,
  askedOf,
  attemptsOf,
  hasRunAgain,
  isoTime,
  type Used,
  usedBy,
} from "./attempts.js";
import { linesFromFiles, needsExplaining, recordedLines } from "./last-lines.js";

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
  /** While it waits: the scheduler's estimate, or with none the latest that time limits allow. For a sweep, its next item's. */
  expectedStartAt: string | null;
  startedAt: string | null;
  endedAt: string | null;
  /** The last attempt's. Memory is for one node; CPUs and GPUs are for the whole job. */
  asked: Asked;
  /** In all of its attempts. For a sweep, the most that any one item used. */
  used: Used;
  /** Each run so far, the last one too. A whole sweep has none; its items do. */
  attempts: AttemptStatus[];
  /** It was warned of its time limit, so even if it completed it may not have finished. For a sweep: an item that completed was. */
  warned: boolean;
  /** The end of its errors or output, if it failed. For a sweep, those of its first failure. */
  lastLines: string[] | null;
  /** The first of several tasks to fail. */
  failedRank: number | null;
  /** What to change in its request. A sweep has it for all of its items together. */
  advice: string[];
  /** Its git tree at submission; `null` outside one. */
  code: CodeVersion | null;
  /** Set if the scheduler could not be asked, so that `state` is only the last one known. */
  warning: string | null;
  /** The ids of the later `--retry-failed` sweeps that ran it, or some of its items, again. All else here includes their work. */
  retriedBy: string[];
  /** With `--learn`: the amount for each node that it last chose, and from what; `null` while that is the request's own. */
  learned?: { memoryBytes: number; runs: number; largestBytes: number } | null;
  /** For a sweep: when it will end at its pace so far, if that can be told. */
  expectedEndAt?: string | null;
  /** For a sweep: how many items are in each state. */
  counts?: Partial<Record<JobState, number>>;
  /** For a sweep: every item, in order. */
  items?: JobStatus[];
}

/** Of failures that recorded no last lines, however many a sweep has. */
const MOST_FILES_READ = 200;

/** `which` chooses the items to describe one by one, since a large sweep's take much memory. */
export function statusOf(
  selection: Selection,
  which: (item: StandingItem) => boolean = () => true,
): JobStatus {
  const { submission } = selection;
  const items = standingItems(selection);
  const status = recordedStatus(selection, items, which);
  status.advice.unshift(
    ...withRetries(selection).flatMap((each) => strandedResults(each.submission, each.item)),
  );
  const failures = items.filter(({ outcome }) => needsExplaining(outcome));
  const unexplained = failures.filter(({ outcome }) => !recordedLines(outcome)).slice(0, MOST_FILES_READ);
  const listed = new Map(unexplained.length > 0 ? status.items?.map((item) => [item.id, item]) : []);
  for (const failure of unexplained) {
    const own = listed.get(submission.idOf(failure.number));
    const told = [...(own ? [own] : []), ...(failure === failures[0] ? [status] : [])];
    const run = lastRunOf(submission, failure);
    const lines = told.length > 0 ? linesFromFiles(run.submission, run.item) : null;
    for (const each of told) each.lastLines = lines;
  }
  return status;
}

/** As `statusOf`, for one of many: it opens no output file. It leaves retries out, unless `items` has them. */
export function listedStatusOf(
  submission: SubmissionState,
  which: (item: Item) => boolean,
  items: readonly StandingItem[] = submission.items,
): JobStatus {
  return recordedStatus({ submission, item: null }, items, which);
}

function recordedStatus(
  { submission, item: number }: Selection,
  items: readonly StandingItem[],
  which: (item: StandingItem) => boolean,
): JobStatus {
  const entryOf = entriesOf(submission);
  if (submission.record.kind === "job" || number !== null) {
    const status = itemStatus(submission, items[0] as Item, entryOf);
    // That one item of a sweep used little says nothing of what the others need.
    const advisable = submission.record.kind === "job" || status.state !== "completed";
    return {
      ...status,
      ...learnedOf(submission, items),
      advice: advisable ? adviceOf(submission, items) : [],
    };
  }
  return {
    ...sweepStatus(submission, items),
    ...learnedOf(submission, items),
    advice: adviceOf(submission, items),
    items: items.filter(which).map((item) => itemStatus(submission, item, entryOf)),
  };
}

/** Of items whose requests differ, that for the first. */
function learnedOf({ record, spool }: SubmissionState, [first]: readonly Item[]): Pick<JobStatus, "learned"> {
  if (!record.steering?.learn) return {};
  const learned = readLearned(spool, requestPlaceOf(record, first?.part ?? 0));
  if (!learned) return { learned: null };
  return { learned: { memoryBytes: learned.bytes, runs: learned.runs, largestBytes: learned.largestBytes } };
}

function sweepStatus(submission: SubmissionState, items: readonly StandingItem[]): JobStatus {
  const first = items[0] as Item;
  const explained = items.find(({ outcome }) => needsExplaining(outcome))?.outcome;
  const counts = stateCounts(items);
  const failure = items.find(({ outcome }) => hasEnded(outcome.state) && outcome.state !== "completed");
  const bad = Object.keys(counts).filter((state) => state !== "completed");
  const over = items.every(({ outcome }) => hasEnded(outcome.state));
  const ended = bad.length > 1 ? "failed" : (failure?.outcome.state ?? "completed");
  const state = over ? ended : counts.pending === items.length ? "pending" : "running";
  const most = (of: (item: StandingItem) => number | null | undefined, sign = 1): number | null =>
    items.reduce<number | null>((best, item) => {
      const value = of(item) ?? null;
      return value !== null && (best === null || value * sign > best * sign) ? value : best;
    }, null);
  const retries = retriesOf(submission).filter((retry) =>
    items.some(({ runs }) => runs?.some((run) => run.submission === retry)),
  );
  const now = Date.now();
  const left = over
    ? null
    : secondsLeft(
        items.map(({ outcome }) => outcome),
        now,
      );
  return {
    ...itemStatus(submission, submission.items[0] as Item, () => undefined),
    id: submission.idOf(),
    state,
    exitCode: over ? (failure ? (failure.outcome.exitCode ?? null) : 0) : null,
    reason: state === "pending" ? (first.outcome.reason ?? null) : (whyTrialStopped(items) ?? null),
    output: null,
    host: null,
    expectedStartAt: isoTime(most(expectedStartOf, -1)),
    startedAt: isoTime(most(firstStartOf, -1)),
    endedAt: over ? isoTime(most(({ outcome }) => outcome.endedAt)) : null,
    asked: {
      timeSeconds: most((item) => submission.shapeOf(item).timeSeconds),
      cpus: most((item) => askedOf(submission.shapeOf(item)).cpus) ?? 1,
      memoryBytes: most((item) => submission.shapeOf(item).memoryBytesPerNode),
      gpus: most((item) => askedOf(submission.shapeOf(item)).gpus) ?? 0,
    },
    used: {
      timeSeconds: most((item) =>
        hasRunAgain(item) ? usedBy(submission, item).timeSeconds : item.outcome.seconds,
      ),
      cpuSeconds: most((item) => usedBy(submission, item).cpuSeconds),
      memoryBytes: most((item) => usedBy(submission, item).memoryBytes),
      lowerBound: items.some((item) => usedBy(submission, item).lowerBound),
      gpus: busiestCards(items),
    },
    attempts: [],
    warned: items.some(({ outcome }) => outcome.state === "completed" && outcome.warned),
    lastLines: explained ? recordedLines(explained) : null,
    failedRank: explained?.failedRank ?? null,
    warning: items.map((item) => warningOf(lastRunOf(submission, item))).find(Boolean) ?? null,
    retriedBy: retries.map((retry) => retry.idOf()),
    expectedEndAt: isoTime(left === null ? null : now + left * 1000),
    counts,
  };
}

/** The most that any item's first card did, then any item's second, and so on. */
function busiestCards(items: readonly Item[]): GpuUsage[] | null {
  const lists = items.map(({ outcome }) => outcome.gpus ?? []).filter((cards) => cards.length > 0);
  if (lists.length === 0) return null;
  const most = (at: number, key: "memoryBytes" | "utilization"): number | null => {
    const known = lists.flatMap((cards) => cards[at]?.[key] ?? []);
    return known.length > 0 ? maxOf(known) : null;
  };
  return Array.from({ length: maxOf(lists.map((cards) => cards.length)) }, (_, at) => ({
    uuid: null,
    memoryBytes: most(at, "memoryBytes"),
    utilization: most(at, "utilization"),
  }));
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
  item: StandingItem,
  entryOf: (item: number) => Entry | undefined,
): JobStatus {
  const last = lastRunOf(submission, item);
  const { record } = last.submission;
  const { outcome } = item;
  const entry = entryOf(item.number);
  return {
    id: submission.idOf(item.number),
    scheduler: record.scheduler,
    state: outcome.state,
    exitCode: outcome.exitCode ?? null,
    reason: outcome.reason ?? null,
    name: requestOfPart(record, last.item.part).name ?? null,
    command: [...(record.script ? [record.script] : []), ...filledCommand(record.command, entry)],
    output: submission.isRecorded ? outputOf(last.submission, last.item) : (outcome.output ?? null),
    host: outcome.host ?? null,
    submittedAt: new Date(submission.record.submittedAt).toISOString(),
    expectedStartAt: isoTime(expectedStartOf(item)),
    startedAt: isoTime(firstStartOf(item)),
    endedAt: isoTime(outcome.endedAt),
    asked: askedOf(submission.shapeOf(item)),
    used: usedBy(submission, item),
    attempts: attemptsOf(submission, item),
    warned: outcome.warned ?? false,
    lastLines: recordedLines(outcome),
    failedRank: needsExplaining(outcome) ? (outcome.failedRank ?? null) : null,
    advice: [],
    code: record.code ?? null,
    warning: warningOf(last),
    retriedBy: item.runs?.slice(1).map((run) => run.submission.idOf()) ?? [],
  };
}

function warningOf({ submission: { problem }, item }: ItemRun): string | null {
  return problem && item.outcome.certainty !== "sure" ? problem.message : null;
}

function expectedStartOf({ outcome }: Item): number | undefined {
  return outcome.state === "pending" ? outcome.expectedStartAt : undefined;
}

function firstStartOf({ outcome, runs }: StandingItem): number | undefined {
  if (runs) return runs.map(({ item }) => firstStartOf(item)).find(Boolean);
  return outcome.earlier?.find(({ startedAt }) => startedAt)?.startedAt ?? outcome.startedAt;
}

/** None until all have ended, nor for items whose requests differ, since no one flag would serve them. */
function adviceOf(submission: SubmissionState, items: readonly StandingItem[]): string[] {
  const { record } = submission;
  const first = items[0] as Item;
  const shape = submission.shapeOf(first);
  // Each sending has shapes of its own.
  const isSameShape = (item: Item): boolean =>
    JSON.stringify(submission.shapeOf(item)) === JSON.stringify(shape);
  if (!items.every((item) => hasEnded(item.outcome.state) && isSameShape(item))) return [];
  return adviceFor({
    request: typedRequest(lastRunOf(submission, first)),
    shape,
    run: runChoicesOf(record),
    isScript: record.script !== null,
    isLocal: record.scheduler === "local",
    outcomes: items.map(({ outcome }) => outcome),
  });
}

/** The record's own request may be spelt otherwise, where a framework chose the tasks. */
function typedRequest({ submission: { record, directory }, item: { number, part } }: ItemRun): RequestFields {
  const spec = readSpec(directory);
  const given = spec?.requests[number - 1] ?? spec?.requests[0];
  try {
    if (spec && given) return mergeRequest(given, spec.fileRequest, spec.defaults).request.toJSON();
  } catch {
    // A damaged spec is passed over, as a missing one is.
  }
  return requestOfPart(record, part);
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
