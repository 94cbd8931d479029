// Adds up what jobs asked for and what they used. Pure.

import { hasEnded } from "../../schedulers/kit/control.js";
import { groupBy } from "../../units/group.js";
import { GiB } from "../../units/memory.js";
import { sum } from "../../units/numbers.js";
import { shellLine } from "../../units/shell.js";
import type { JobStatus } from "./status/types.js";

export const HOURS = ["cpuHours", "memoryGibHours", "gpuHours"] as const;
export type HoursKey = (typeof HOURS)[number];

/** Of the jobs whose use is known in full; `null` if there is none. `leftOut` counts the others that asked for it. */
export interface Hours {
  asked: number | null;
  used: number | null;
  leftOut: number;
}

/** Each item of a sweep counts as a job. */
export interface Totals extends Record<HoursKey, Hours> {
  jobs: number;
}

export interface UsageReport {
  /** By name, or else command; the worst waste first. */
  groups: ({ name: string } & Totals)[];
  total: Totals;
}

/** What an idle hour of each counts for in the order, roughly as sites bill them. */
const WEIGHTS: Record<HoursKey, number> = { cpuHours: 1, memoryGibHours: 0.25, gpuHours: 16 };

/** How much of a resource a job held, and how much of that it used; `null` where that is not known in full. */
const AMOUNTS: Record<HoursKey, (job: JobStatus) => { asked: number; used: number | null }> = {
  cpuHours({ asked, used: { cpuSeconds, timeSeconds, lowerBound } }) {
    const known = cpuSeconds !== null && timeSeconds && !lowerBound;
    return { asked: asked.cpus, used: known ? cpuSeconds / timeSeconds : null };
  },
  memoryGibHours({ asked, used: { memoryBytes, lowerBound } }) {
    const known = memoryBytes !== null && !lowerBound;
    return { asked: (asked.memoryBytes ?? 0) / GiB, used: known ? memoryBytes / GiB : null };
  },
  gpuHours({ asked, used: { gpus } }) {
    const shares = (gpus ?? []).flatMap(({ utilization }) => utilization ?? []);
    return { asked: asked.gpus, used: shares.length === asked.gpus ? sum(shares) : null };
  },
};

/** Of the jobs and items that ran, and ended at `since` or later. Sweeps must come with their items. */
export function usageReport(statuses: readonly JobStatus[], since: number): UsageReport {
  const named = statuses.flatMap((status) => {
    const jobs = (status.items ?? [status]).filter((job) => ranUntil(job) >= since);
    // A sweep's own command has the placeholders, so its items stay together.
    const command = shellLine(status.command);
    return jobs.map((job) => ({ job, name: status.name ?? command }));
  });
  const groups = [...groupBy(named, ({ name }) => name)].map(([name, members]) => ({
    name,
    ...totalsOf(members.map(({ job }) => job)),
  }));
  groups.sort((a, b) => wasteOf(b) - wasteOf(a));
  return { groups, total: totalsOf(named.map(({ job }) => job)) };
}

/** `-Infinity` for one that has not ended, or never started. */
function ranUntil({ state, submittedAt, startedAt, endedAt, used }: JobStatus): number {
  if (!hasEnded(state) || (startedAt === null && !used.timeSeconds)) return -Infinity;
  if (endedAt !== null) return Date.parse(endedAt);
  return Date.parse(startedAt ?? submittedAt) + (used.timeSeconds ?? 0) * 1000;
}

function totalsOf(jobs: readonly JobStatus[]): Totals {
  return {
    jobs: jobs.length,
    cpuHours: hoursOf(jobs, "cpuHours"),
    memoryGibHours: hoursOf(jobs, "memoryGibHours"),
    gpuHours: hoursOf(jobs, "gpuHours"),
  };
}

function hoursOf(jobs: readonly JobStatus[], key: HoursKey): Hours {
  const total: Hours = { asked: null, used: null, leftOut: 0 };
  for (const job of jobs) {
    const { asked, used } = AMOUNTS[key](job);
    if (asked === 0) continue;
    if (used === null || job.used.timeSeconds === null) {
      total.leftOut++;
      continue;
    }
    const hours = job.used.timeSeconds / 3600;
    total.asked = (total.asked ?? 0) + asked * hours;
    total.used = (total.used ?? 0) + used * hours;
  }
  return total;
}

function wasteOf(totals: Totals): number {
  const idle = ({ asked, used }: Hours): number => Math.max(0, (asked ?? 0) - (used ?? 0));
  return sum(HOURS.map((key) => idle(totals[key]) * WEIGHTS[key]));
}
