// What `--learn` learns from. Pure.

import type { RequestFields } from "../../request/fields.js";
import { fullShapeOf } from "../../request/shape.js";
import { hasEnded } from "../../schedulers/kit/control.js";
import { groupBy } from "../../units/group.js";
import type { JobRecord } from "../record/format.js";
import { requestPlaceOf } from "../record/format.js";
import type { EndedAttempt, Outcome } from "../record/journal/types.js";
import type { SubmissionState } from "../record/submission.js";
import { type Learned, learnedMemory, SAMPLES_KEPT, type Sample } from "./rule.js";

/** Within one submission, requests with the same key are the same work as far as earlier jobs go. */
export function workKey(request: RequestFields): string {
  const { nodes, cpusPerNode } = fullShapeOf(request);
  return `${nodes}x${cpusPerNode} ${request.name ?? ""}`;
}

/** The user's own request, for each node. `request` is a place in the record's. */
export function ceilingOf({ requests }: JobRecord, request: number): number {
  return fullShapeOf(requests[request] ?? {}).memoryBytesPerNode ?? 0;
}

/** The last of these items' attempts that have ended, oldest first. */
export function samplesOf(outcomes: readonly Outcome[]): Sample[] {
  const attempts = outcomes.flatMap((outcome) => [...(outcome.earlier ?? []), outcome]);
  const endOf = ({ endedAt, startedAt = 0 }: EndedAttempt): number => endedAt ?? startedAt;
  attempts.sort((a, b) => endOf(a) - endOf(b));
  return attempts.flatMap((attempt) => sampleOf(attempt) ?? []).slice(-SAMPLES_KEPT);
}

/** A submission's own, for each of its requests. */
export function samplesByRequest({ record, items }: SubmissionState): Map<number, Sample[]> {
  const groups = groupBy(items, ({ part }) => requestPlaceOf(record, part));
  return new Map(
    [...groups].map(([request, own]) => [request, samplesOf(own.map(({ outcome }) => outcome))]),
  );
}

/** Only a run that completed shows what is enough. One that was not measured shows nothing. */
export function sampleOf(attempt: EndedAttempt): Sample | undefined {
  const { state, memoryBytes = 0, askedMemoryBytes = 0, lowerBound = false } = attempt;
  // No meter sees the allocation that a run is killed for.
  const bytes = state === "out-of-memory" ? Math.max(memoryBytes, askedMemoryBytes) : memoryBytes;
  if (!hasEnded(state) || bytes === 0) return undefined;
  return { bytes, lowerBound: lowerBound || state !== "completed" };
}

/** Those of earlier jobs, and then this submission's `own`. */
export function withEarlierJobs(record: JobRecord, request: number, own: readonly Sample[]): Sample[] {
  const earlier = record.steering?.learn?.[workKey(record.requests[request] ?? {})] ?? [];
  return [...earlier, ...own].slice(-SAMPLES_KEPT);
}

/** What an item's first attempt is to ask for, if less than its request. */
export function learnedFor(record: JobRecord, request: number, own: readonly Sample[]): Learned | undefined {
  if (!record.steering?.learn) return undefined;
  return learnedMemory(withEarlierJobs(record, request, own), ceilingOf(record, request));
}
