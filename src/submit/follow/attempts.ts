// What an item asked for and used: in each of its attempts, and in all of them together.

import type { FullShape } from "../../request/shape.js";
import { hasEnded, type JobState } from "../../schedulers/kit/control.js";
import { maxOf, sum } from "../../units/numbers.js";
import type { GpuUsage } from "../../units/usage.js";
import type { Outcome } from "../record/journal/types.js";
import type { StandingItem } from "../record/retries/standing.js";
import type { SubmissionState } from "../record/submission.js";

/** Memory is for one node; CPUs and GPUs are for the whole job. */
export interface Asked {
  timeSeconds: number | null;
  cpus: number;
  memoryBytes: number | null;
  gpus: number;
}

export interface Used {
  timeSeconds: number | null;
  cpuSeconds: number | null;
  memoryBytes: number | null;
  /** It used at least this CPU time and memory, and perhaps more. */
  lowerBound: boolean;
  /** Each card's peak memory, and its mean utilisation from 0 to 1. */
  gpus: GpuUsage[] | null;
}

/** One run of a job or an item. */
export interface AttemptStatus {
  /** The scheduler's own id for the job that it ran in; `null` on the local queue. */
  jobId: string | null;
  state: JobState;
  exitCode: number | null;
  reason: string | null;
  host: string | null;
  startedAt: string | null;
  endedAt: string | null;
  asked: Asked;
  used: Used;
}

/** Those that have ended, and the one that runs. One that waits, or was cancelled as it waited, is none yet. */
export function attemptsOf(submission: SubmissionState, item: StandingItem): AttemptStatus[] {
  if (item.runs) return item.runs.flatMap((run) => attemptsOf(run.submission, run.item));
  const { outcome } = item;
  const { state, startedAt, earlier = [] } = outcome;
  const hasRun = state !== "pending" && (state !== "cancelled" || startedAt !== undefined);
  const shape = submission.shapeOf(item);
  return [...earlier, ...(hasRun ? [outcome] : [])].map((attempt) => {
    const asked = askedOf({
      ...shape,
      memoryBytesPerNode: attempt.askedMemoryBytes ?? shape.memoryBytesPerNode,
    });
    return {
      jobId:
        submission.record.scheduler === "local"
          ? null
          : (attempt.jobId ?? submission.journal.ids.get(item.part) ?? null),
      state: attempt.state,
      exitCode: attempt.exitCode ?? null,
      reason: attempt.reason ?? null,
      host: attempt.host ?? null,
      startedAt: isoTime(attempt.startedAt),
      endedAt: isoTime(attempt.endedAt),
      asked,
      // The local queue sets no limit to reach.
      used: usedIn(attempt, submission.record.scheduler === "local" ? undefined : asked.memoryBytes),
    };
  });
}

export function hasRunAgain({ outcome, runs }: StandingItem): boolean {
  return Boolean(runs ?? outcome.earlier?.length);
}

export function askedOf(shape: FullShape): Asked {
  return {
    timeSeconds: shape.timeSeconds,
    cpus: shape.nodes * shape.cpusPerNode,
    memoryBytes: shape.memoryBytesPerNode,
    gpus: shape.nodes * shape.gpusPerNode,
  };
}

/** Times add up, and memory is the peak. The cards are those of the last attempt that has figures for any. */
export function usedBy(submission: SubmissionState, item: StandingItem): Used {
  const { outcome } = item;
  if (!hasRunAgain(item)) {
    const isLocal = submission.record.scheduler === "local";
    return usedIn(outcome, isLocal ? undefined : submission.shapeOf(item).memoryBytesPerNode);
  }
  const all = attemptsOf(submission, item).map(({ used }) => used);
  const total = (key: "timeSeconds" | "cpuSeconds" | "memoryBytes", join: typeof sum): number | null => {
    const known = all.flatMap((used) => used[key] ?? []);
    return known.length > 0 ? join(known) : null;
  };
  const [cpuSeconds, memoryBytes] = [total("cpuSeconds", sum), total("memoryBytes", maxOf)];
  const isPartial = all.some(
    (used) => used.lowerBound || used.cpuSeconds === null || used.memoryBytes === null,
  );
  return {
    timeSeconds: total("timeSeconds", sum),
    cpuSeconds,
    memoryBytes,
    lowerBound: isPartial && (cpuSeconds ?? memoryBytes) !== null,
    gpus: all.findLast(({ gpus }) => gpus)?.gpus ?? null,
  };
}

/** `memoryLimit` is `undefined` where none is enforced, and `null` where it is not known. */
function usedIn(attempt: Outcome, memoryLimit: number | null | undefined): Used {
  const { state, startedAt, endedAt, seconds, cpuSeconds, memoryBytes, lowerBound, gpus } = attempt;
  const running = state === "running" && startedAt ? Math.max(0, Date.now() - startedAt) / 1000 : undefined;
  // One that was killed outright, or lost, left only the figures of its last sign of life.
  const cutShort = hasEnded(state) && startedAt !== undefined && endedAt === undefined;
  // No meter sees the allocation that a job is killed for.
  const killedAtLimit = state === "out-of-memory" && memoryLimit !== undefined;
  return {
    timeSeconds: running ?? seconds ?? null,
    cpuSeconds: cpuSeconds ?? null,
    memoryBytes:
      killedAtLimit && memoryLimit ? Math.max(memoryLimit, memoryBytes ?? 0) : (memoryBytes ?? null),
    lowerBound: (lowerBound ?? cutShort) || killedAtLimit,
    gpus: gpus?.length ? gpus : null,
  };
}

export function isoTime(time: number | null | undefined): string | null {
  return (time && new Date(time).toJSON()) || null;
}
