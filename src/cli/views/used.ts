// What one job used, beside what it asked for.

import { hasEnded } from "../../schedulers/kit/control.js";
import type { JobStatus } from "../../submit/follow/status/types.js";
import { showMemory } from "../../units/memory.js";
import { formatTime } from "../../units/time.js";
import type { GpuUsage } from "../../units/usage.js";
import { count } from "../../units/words.js";

export const UNMEASURED = "not measured";

type Row = [title: string, text: string];

export function usedRows(status: JobStatus): Row[] {
  const { asked, used, state, counts } = status;
  const { timeSeconds: time, cpuSeconds: cpu, memoryBytes: memory } = used;
  if (time === null) return [];
  // The limit is for each attempt.
  const isOneRun = [status, ...(status.items ?? [])].every(({ attempts }) => attempts.length < 2);
  const rows: Row[] = [
    ["Time", qualified(against(time, isOneRun ? asked.timeSeconds : null, duration), status, false)],
  ];
  if (!hasEnded(state)) return rows;
  const busy = cpu === null || counts || time < 1 ? undefined : cpu / time;
  const cores =
    busy === undefined
      ? ""
      : `, or ${Number(busy.toFixed(1))} of ${count(asked.cpus, "CPU")} (${percent(busy / asked.cpus)})`;
  const measured = (text: string): string => qualified(text, status, used.lowerBound);
  rows.push(["CPU", cpu === null ? UNMEASURED : measured(duration(cpu) + cores)]);
  rows.push([
    "Memory",
    memory === null ? UNMEASURED : measured(against(memory, asked.memoryBytes, showMemory)),
  ]);
  return [...rows, ...cardRows(status)];
}

function cardRows(status: JobStatus): Row[] {
  const cards = status.used.gpus;
  if (cards === null) return status.asked.gpus > 0 ? [["GPUs", UNMEASURED]] : [];
  const rows = cards.map((card, at): Row => {
    const text = cardText(card);
    return [cards.length > 1 ? `GPU ${at}` : "GPU", text ? qualified(text, status, false) : UNMEASURED];
  });
  const missing = status.asked.gpus - cards.length;
  return missing > 0 ? [...rows, ["GPUs", `${missing} more ${UNMEASURED}`]] : rows;
}

function cardText({ memoryBytes, utilization }: GpuUsage): string {
  const memory = memoryBytes === null ? [] : [`${showMemory(memoryBytes)} at its peak`];
  const busy = utilization === null ? [] : [`${percent(utilization)} busy`];
  return [...memory, ...busy].join(", ");
}

/** A sweep's figures are those of the item that used most. */
function qualified(text: string, { counts }: JobStatus, lowerBound: boolean): string {
  if (lowerBound) return `at least ${text}${counts ? " in one item" : ""}`;
  return counts ? `at most ${text}` : text;
}

function against(amount: number, limit: number | null, show: (value: number) => string): string {
  return limit ? `${show(amount)} of ${show(limit)} (${percent(amount / limit)})` : show(amount);
}

export function percent(share: number): string {
  return `${Math.round(100 * share)}%`;
}

export function duration(seconds: number): string {
  return seconds < 10 ? `${Number(seconds.toFixed(1))}s` : formatTime(Math.round(seconds));
}
