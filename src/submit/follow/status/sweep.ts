// A sweep's status: the totals of its items.

import { hasEnded, type JobState } from "../../../schedulers/kit/control.js";
import { maxOf } from "../../../units/numbers.js";
import type { GpuUsage } from "../../../units/usage.js";
import { whyTrialStopped } from "../../attempts/trial.js";
import { retriesOf } from "../../record/retries/links.js";
import { lastRunOf, type StandingItem } from "../../record/retries/standing.js";
import type { Item, SubmissionState } from "../../record/submission.js";
import { secondsLeft } from "../../sweep/time-left.js";
import { askedOf, hasRunAgain, isoTime, usedBy } from "../attempts.js";
import { needsExplaining, recordedLines } from "../last-lines.js";
import { expectedStartOf, firstStartOf, itemStatus, warningOf } from "./item.js";
import type { JobStatus } from "./types.js";

export function sweepStatus(submission: SubmissionState, items: readonly StandingItem[]): JobStatus {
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
