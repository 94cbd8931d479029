// How submitted jobs are shown.

import { relative } from "node:path";
import { stripVTControlCharacters } from "node:util";
import type { AllotError } from "../../errors.js";
import { hasEnded, STATES } from "../../schedulers/kit/control.js";
import { hasRunAgain } from "../../submit/follow/attempts.js";
import type { JobStatus } from "../../submit/follow/status/types.js";
import type { StandingItem } from "../../submit/record/retries/standing.js";
import { learnedText } from "../../submit/sizing/learned-file.js";
import { groupBy } from "../../units/group.js";
import { showMemory } from "../../units/memory.js";
import { sum } from "../../units/numbers.js";
import { shellLine } from "../../units/shell.js";
import { formatMoment, formatTime } from "../../units/time.js";
import { count } from "../../units/words.js";
import { table } from "../output.js";
import { failureGroups, MOST_GROUPS, numbersText } from "./failures.js";
import { duration, UNMEASURED, usedRows } from "./used.js";

const MOST_FAILURES = 50;
/** Under a table of groups, which says more. */
const MOST_GROUPED_FAILURES = 10;
const BAR_WIDTH = 20;
const MOST_WARNED = 5;
const LONGEST_LINE = 300;

const WARNED = "warned of its time limit, and may not have finished";
const SOME_WARNED = "some were warned of their time limit, and may not have finished";

/** The items of a sweep that its text tells of: those that failed, may not have finished, or ran more than once. */
export function isInDoubt(item: StandingItem): boolean {
  const { outcome } = item;
  if (hasRunAgain(item)) return true;
  return hasEnded(outcome.state) && (outcome.state !== "completed" || Boolean(outcome.warned));
}

/** "failed with status 3", "pending: Resources", "running: 3 completed, 8 running, 189 pending". */
export function stateText({
  state,
  exitCode,
  reason,
  counts,
  warned,
}: Pick<JobStatus, "state" | "exitCode" | "reason" | "counts" | "warned">): string {
  const doubt = warned && (counts || state === "completed") && (counts ? SOME_WARNED : WARNED);
  const detail = [counts && state !== "pending" && countsText(counts), reason, doubt]
    .filter(Boolean)
    .join("; ");
  const status = state === "failed" && exitCode !== null && !counts ? ` with status ${exitCode}` : "";
  return `${state}${status}${detail && `: ${detail}`}`;
}

export function countsText(counts: NonNullable<JobStatus["counts"]>): string {
  const order = [...STATES.slice(2), "running", "pending"] as const;
  return order.flatMap((state) => (counts[state] ? `${counts[state]} ${state}` : [])).join(", ");
}

/** For the end of a wait. */
export function summary(status: JobStatus): string {
  const used = usedRows(status).filter(([, text]) => text !== UNMEASURED);
  const usage = used.map(([what, text]) => `${/^[CG]PU/.test(what) ? what : what.toLowerCase()} ${text}`);
  const warned = warnedItems(status);
  const lines = [
    `${status.id} ${stateText(status)}`,
    attemptsText(status),
    status.retriedBy.length > 0 && `retried ${retriesText(status)}`,
    usage.filter((text) => !text.startsWith("GPU")).join("; "),
    ...usage.filter((text) => text.startsWith("GPU")),
    status.learned && `learned: ${learnedRow(status)}`,
    warned && `warned: ${warned}`,
    ...status.advice.map((line) => `advice: ${line}`),
  ];
  return lines.filter(Boolean).join("\n  ");
}

export function details(status: JobStatus): string {
  const rows: [string, string | null][] = [
    ["Job", status.id],
    ["Name", status.name],
    ["State", stateText(status)],
    ["Warned", warnedItems(status)],
    ["Attempts", status.items ? attemptsText(status) : null],
    ["Retried", retriesText(status)],
    ["Left", leftText(status.expectedEndAt)],
    ["Command", shellLine(status.command)],
    ["Code", status.code && codeText(status.code)],
    ["Submitted", formatMoment(status.submittedAt)],
    [
      status.scheduler === "local" ? "Starts by" : "Expected",
      status.expectedStartAt && formatMoment(status.expectedStartAt),
    ],
    [
      "Started",
      status.startedAt && formatMoment(status.startedAt) + (status.host ? ` on ${status.host}` : ""),
    ],
    ["Ended", status.endedAt && formatMoment(status.endedAt)],
    ["Output", status.output && nearby(status.output)],
    ...usedRows(status),
    ["Learned", learnedRow(status)],
  ];
  const explained = explanation(status);
  const sections = [
    table(rows.flatMap(([key, value]) => (value ? [[key, value]] : []))),
    attemptTable(status),
    failures(status),
    explained && `${explained}\n`,
    table(status.advice.map((line, at) => [at === 0 ? "Advice" : "", line])),
  ];
  return sections.filter(Boolean).join("\n");
}

function learnedRow({ learned }: JobStatus): string {
  if (learned === undefined) return "";
  return learned ? learnedText({ ...learned, bytes: learned.memoryBytes }) : "nothing less than your request";
}

/** "commit 3f2a9c1b7d04 with edits, frozen". */
function codeText({ commit, edited, frozen }: NonNullable<JobStatus["code"]>): string {
  const edits = edited === null ? ", edits unknown" : edited ? " with edits" : "";
  const version = commit === null ? "no commit yet" : `commit ${commit.slice(0, 12)}${edits}`;
  return `${version}${frozen ? ", frozen" : " at submission"}`;
}

function attemptTable({ attempts, state }: JobStatus): string {
  if (attempts.length < 2 && !(attempts.length === 1 && state !== attempts[0]?.state)) return "";
  const hasIds = attempts.some(({ jobId }) => jobId !== null);
  const grew = new Set(attempts.map(({ asked }) => asked.memoryBytes)).size > 1;
  const rows = attempts.map((attempt, at) => [
    `${at + 1}`,
    ...(hasIds ? [attempt.jobId ?? ""] : []),
    attempt.startedAt ? formatMoment(attempt.startedAt).slice(5) : "",
    attempt.host ?? "",
    attempt.used.timeSeconds === null ? "" : duration(attempt.used.timeSeconds),
    ...(grew ? [showMemory(attempt.asked.memoryBytes ?? 0)] : []),
    cut(stateText({ ...attempt, warned: false }), 100),
  ]);
  return table([
    ["ATTEMPT", ...(hasIds ? ["JOB"] : []), "STARTED", "HOST", "TIME", ...(grew ? ["MEMORY"] : []), "STATE"],
    ...rows,
  ]);
}

/** "3 attempts: 2 timeout, 1 completed", or "2 items ran more than once". */
function attemptsText({ attempts, items }: JobStatus): string {
  const repeated = items?.filter((item) => item.attempts.length > 1).length;
  if (repeated) return `${count(repeated, "item")} ran more than once`;
  if (attempts.length < 2) return "";
  const states = [...groupBy(attempts, ({ state }) => state)].map(
    ([state, { length }]) => `${length} ${state}`,
  );
  return `${attempts.length} attempts: ${states.join(", ")}`;
}

/** "by slurm:82, slurm:83; 3 of 4 items mended". */
function retriesText({ retriedBy, items }: JobStatus): string {
  if (retriedBy.length === 0) return "";
  const retried = items?.filter((item) => item.retriedBy.length > 0);
  const mended = retried?.filter(({ state }) => state === "completed").length;
  return `by ${retriedBy.join(", ")}${retried ? `; ${mended} of ${count(retried.length, "item")} mended` : ""}`;
}

/** No more exactly than it is known. */
export function leftText(end: string | number | null | undefined): string {
  if (!end) return "";
  const seconds = Math.max(1, (new Date(end).getTime() - Date.now()) / 1000);
  const step = [3600, 600, 60, 10].find((each) => seconds >= 6 * each) ?? 1;
  return `about ${formatTime(Math.round(seconds / step) * step)}`;
}

/** "12/40 ended (11 completed, 1 failed, 8 running, 20 pending), about 3m left". */
export function progressText(counts: NonNullable<JobStatus["counts"]>, left: string): string {
  const { ended, total } = endedOf(counts);
  return `${ended}/${total} ended (${countsText(counts)})${left && `, ${left} left`}`;
}

function endedOf(counts: NonNullable<JobStatus["counts"]>): { ended: number; total: number } {
  const total = sum(Object.values(counts));
  return { ended: total - (counts.pending ?? 0) - (counts.running ?? 0), total };
}

/** A line for each job. On a terminal a sweep has a bar, and one alone its failures so far. */
export function progress(statuses: readonly JobStatus[], onTerminal: boolean): string {
  const rows = statuses.map((status) => {
    const { id, counts, state, reason, used, asked } = status;
    if (!counts) {
      const limit =
        asked.timeSeconds && status.attempts.length < 2 ? ` of at most ${duration(asked.timeSeconds)}` : "";
      const time =
        state === "running" && used.timeSeconds !== null ? `, for ${duration(used.timeSeconds)}${limit}` : "";
      return [id, stateText(status) + time];
    }
    const { ended, total } = endedOf(counts);
    const bar = `[${"#".repeat(Math.floor((BAR_WIDTH * ended) / total)).padEnd(BAR_WIDTH, ".")}] `;
    const text = progressText(counts, leftText(status.expectedEndAt));
    return [id, `${onTerminal ? bar : ""}${text}${reason ? `: ${reason}` : ""}`];
  });
  const [only, other] = statuses;
  const grouped = only && !other ? groupTable(failedItems(only)) : "";
  return table(rows) + (grouped && `\n${grouped}`);
}

/** The items of a sweep that exited 0 after their warning. */
function warnedItems({ items = [] }: JobStatus): string {
  const ids = items.filter(({ state, warned }) => state === "completed" && warned).map(({ id }) => id);
  const more = ids.length - MOST_WARNED;
  return ids.slice(0, MOST_WARNED).join(" ") + (more > 0 ? ` and ${more} more` : "");
}

/** The last lines of a failed job, or of a sweep's first failure, under a heading. Empty if there is nothing to say. */
export function explanation(status: JobStatus): string {
  const { id, lastLines, failedRank } = status.items?.find((item) => item.lastLines) ?? status;
  const rank = failedRank === null ? "" : `rank ${failedRank} failed first`;
  if (lastLines === null) return status.items ? "" : rank && `${id}: ${rank}`;
  // `table` blanks control characters, but would leave the rest of a colour's code as text.
  const rows = lastLines.map((line) => ["", cut(stripVTControlCharacters(line), LONGEST_LINE)]);
  return `Last lines of ${id}${rank && `, where ${rank}`}:\n${table(rows).trimEnd()}`;
}

function failedItems({ items = [] }: JobStatus): JobStatus[] {
  return items.filter(({ state }) => hasEnded(state) && state !== "completed");
}

function groupTable(failed: readonly JobStatus[]): string {
  const groups = failureGroups(failed);
  if (!groups.some(({ lastLine }) => lastLine)) return "";
  const rows = groups
    .slice(0, MOST_GROUPS)
    .map(({ items, lastLine, varies }) => [
      `${items.length}`,
      stateText({ ...(items[0] as JobStatus), reason: null }),
      numbersText(items),
      cut(lastLine, 120) + (varies ? " (and the like)" : ""),
    ]);
  const more = sum(groups.slice(MOST_GROUPS).map(({ items }) => items.length));
  return (
    table([["COUNT", "STATE", "ITEMS", "LAST LINE"], ...rows]) +
    (more > 0 ? `and ${more} with other last lines\n` : "")
  );
}

/** The items of a sweep that did not complete: one by one, and if there are several, grouped by their last line. */
export function failures(status: JobStatus): string {
  const { id } = status;
  const failed = failedItems(status);
  if (failed.length === 0) return "";
  const grouped = failed.length > 1 ? groupTable(failed) : "";
  const rows = failed
    .slice(0, grouped ? MOST_GROUPED_FAILURES : MOST_FAILURES)
    .map((item) => [
      item.id,
      cut(stateText(item), 60),
      item.startedAt && item.output ? nearby(item.output) : "",
      cutCommand(shellLine(item.command), 100),
    ]);
  const more = failed.length - rows.length;
  return (
    table([["ITEM", "STATE", "OUTPUT", "COMMAND"], ...rows]) +
    (more > 0 ? `and ${more} more; allot status --json ${id} lists them all\n` : "") +
    (grouped && `\n${grouped}`)
  );
}

export function overview(statuses: readonly JobStatus[]): string {
  const rows = statuses.map((status) => [
    status.id,
    cut(stateText(status), 60),
    formatMoment(status.submittedAt).slice(5, -3),
    status.used.timeSeconds === null || status.counts ? "" : duration(status.used.timeSeconds),
    cutCommand(status.name ?? shellLine(status.command), 50),
  ]);
  return table([["JOB", "STATE", "SUBMITTED", "TIME", "NAME"], ...rows]);
}

/** What a reader of these jobs must know: records that cannot be read, and schedulers that did not answer. */
export function listingWarnings(
  statuses: readonly JobStatus[],
  unreadable: readonly { error: AllotError }[] = [],
): string[] {
  const silences = new Set(statuses.flatMap(({ warning }) => warning ?? []));
  return [
    ...unreadable.map(({ error }) => `${error.message}\n  ${error.hint}`),
    ...[...silences].map((warning) => `${warning}\n  what is shown is the last state known`),
  ];
}

/** Relative, where that is shorter. */
export function nearby(path: string): string {
  try {
    const short = relative("", path);
    return short.startsWith("..") ? path : short;
  } catch {
    return path;
  }
}

export function cut(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most - 3)}...` : text;
}

/** The directories of absolute paths go first, since what tells two commands apart comes after them. */
export function cutCommand(line: string, most: number): string {
  return line.length > most ? cut(line.replace(/(?<=^| )\/\S*\/(?=[^\s/])/g, ""), most) : line;
}
