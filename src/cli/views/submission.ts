// How submitted jobs are shown.

import { relative } from "node:path";
import { hasEnded, STATES } from "../../schedulers/kit/control.js";
import type { JobStatus } from "../../submit/follow/status.js";
import type { Item } from "../../submit/record/submission.js";
import { showMemory } from "../../units/memory.js";
import { shellLine } from "../../units/shell.js";
import { formatTime } from "../../units/time.js";
import { count } from "../../units/words.js";
import { table } from "../output.js";

const MOST_FAILURES = 50;

export function hasFailed({ outcome }: Item): boolean {
  return hasEnded(outcome.state) && outcome.state !== "completed";
}

/** "failed with status 3", "pending: Resources", "running: 3 completed, 8 running, 189 pending". */
export function stateText({ state, exitCode, reason, counts }: JobStatus): string {
  const detail = [counts && state !== "pending" && countsText(counts), reason].filter(Boolean).join("; ");
  const status = state === "failed" && exitCode !== null && !counts ? ` with status ${exitCode}` : "";
  return `${state}${status}${detail && `: ${detail}`}`;
}

export function countsText(counts: NonNullable<JobStatus["counts"]>): string {
  const order = [...STATES.slice(2), "running", "pending"] as const;
  return order.flatMap((state) => (counts[state] ? `${counts[state]} ${state}` : [])).join(", ");
}

/** What it used, beside what it asked for. */
function usageRows({ asked, used, state, counts }: JobStatus): [string, string][] {
  const { timeSeconds: time, cpuSeconds: cpu, memoryBytes: memory } = used;
  if (time === null) return [];
  const share = (part: number, whole: number): string => `(${Math.round((100 * part) / whole)}%)`;
  const against = (amount: number, limit: number | null, show: (value: number) => string): string =>
    limit ? `${show(amount)} of ${show(limit)} ${share(amount, limit)}` : show(amount);
  const most = counts ? "at most " : "";
  const rows: [string, string][] = [["Time", most + against(time, asked.timeSeconds, duration)]];
  if (!hasEnded(state)) return rows;
  const busy = cpu === null || counts || time < 1 ? undefined : cpu / time;
  const cores =
    busy === undefined
      ? ""
      : `, or ${Number(busy.toFixed(1))} of ${count(asked.cpus, "CPU")} ${share(busy, asked.cpus)}`;
  rows.push(["CPU", cpu === null ? UNMEASURED : most + duration(cpu) + cores]);
  rows.push(["Memory", memory === null ? UNMEASURED : most + against(memory, asked.memoryBytes, showMemory)]);
  return rows;
}

const UNMEASURED = "not measured";

/** One line for the end of a wait. */
export function summary(status: JobStatus): string {
  const used = usageRows(status).filter(([, text]) => text !== UNMEASURED);
  const usage = used
    .map(([what, text]) => `${what === "CPU" ? what : what.toLowerCase()} ${text}`)
    .join("; ");
  return `${status.id} ${stateText(status)}${usage && `\n  ${usage}`}`;
}

export function details(status: JobStatus): string {
  const rows: [string, string | null][] = [
    ["Job", status.id],
    ["Name", status.name],
    ["State", stateText(status)],
    ["Command", shellLine(status.command)],
    ["Submitted", moment(status.submittedAt)],
    ["Started", status.startedAt && moment(status.startedAt) + (status.host ? ` on ${status.host}` : "")],
    ["Ended", status.endedAt && moment(status.endedAt)],
    ["Output", status.output && nearby(status.output)],
    ...usageRows(status),
  ];
  const failed = failures(status);
  return table(rows.flatMap(([key, value]) => (value ? [[key, value]] : []))) + (failed && `\n${failed}`);
}

/** The items of a sweep that did not complete. */
export function failures({ id, items = [] }: JobStatus): string {
  const failed = items.filter(({ state }) => hasEnded(state) && state !== "completed");
  if (failed.length === 0) return "";
  const rows = failed
    .slice(0, MOST_FAILURES)
    .map((item) => [
      item.id,
      cut(stateText(item), 60),
      item.startedAt && item.output ? nearby(item.output) : "",
      cut(shellLine(item.command), 100),
    ]);
  const more = failed.length - rows.length;
  return (
    table([["ITEM", "STATE", "OUTPUT", "COMMAND"], ...rows]) +
    (more > 0 ? `and ${more} more; allot status --json ${id} lists them all\n` : "")
  );
}

export function overview(statuses: readonly JobStatus[]): string {
  const rows = statuses.map((status) => [
    status.id,
    cut(stateText(status), 60),
    moment(status.submittedAt).slice(5, -3),
    status.used.timeSeconds === null || status.counts ? "" : duration(status.used.timeSeconds),
    cut(status.name ?? shellLine(status.command), 50),
  ]);
  return table([["JOB", "STATE", "SUBMITTED", "TIME", "NAME"], ...rows]);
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

function duration(seconds: number): string {
  return seconds < 10 ? `${Number(seconds.toFixed(1))}s` : formatTime(Math.round(seconds));
}

/** In the local time zone. */
function moment(iso: string): string {
  const time = new Date(iso);
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000)
    .toISOString()
    .slice(0, 19)
    .replace("T", " ");
}

function cut(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most - 3)}...` : text;
}
