// With `--learn`, each item that ends adds what it needed, and resizes those that still wait.

import { existsSync } from "node:fs";
import type { Detection } from "../../../job/job.js";
import { FINISHERS } from "../../../schedulers/tables/finish.js";
import { isWorthResizing, resizeWaiting } from "../../backends/attempts/items/resize.js";
import { itemsOf, type Part, partOfItem, requestPlaceOf } from "../../record/format.js";
import { attemptEndedBy } from "../../record/journal/ended-attempt.js";
import { tracePath } from "../../record/journal/traces.js";
import type { Trace } from "../../record/journal/types.js";
import { openAt } from "../../record/submission.js";
import { readRecentSamples, writeRecentSamples } from "../../sizing/learned-file.js";
import type { Learned } from "../../sizing/rule.js";
import { ceilingOf, learnedFor, sampleOf } from "../../sizing/samples.js";
import type { BatchJob, Whole } from "./job.js";

/** The job waits for its scheduler no longer than this. */
const RESIZE_MS = 10_000;

function requestOf({ record }: Whole, item: number): number {
  return requestPlaceOf(record, partOfItem(record, item));
}

/** For each node, where the job may have been resized since its record was written. */
export function resizedMemory(
  { record, item }: BatchJob,
  whole: Whole,
  { job }: Detection,
): number | undefined {
  const mayBeResized =
    record.steering?.learn && FINISHERS[record.scheduler]?.resize && !record.resends?.earlier[item];
  return mayBeResized
    ? Math.min(job.memoryBytes, ceilingOf(whole.record, requestOf(whole, item)))
    : undefined;
}

/** Gives what is learned with it. */
export function addSample(whole: Whole, end: Trace): Learned | undefined {
  const request = requestOf(whole, end.item);
  const sample = sampleOf(attemptEndedBy(end));
  const samples = [...readRecentSamples(whole.spool, request), ...(sample ? [sample] : [])];
  writeRecentSamples(whole.spool, request, samples);
  return learnedFor(whole.record, request, samples);
}

export async function learnFrom(own: BatchJob, whole: Whole, end: Trace): Promise<void> {
  const { record, control, spool, given } = own;
  const finisher = FINISHERS[record.scheduler];
  if (!record.steering?.learn || !finisher?.resize || finisher.atServer) return;
  const resizing = { whole, request: requestOf(whole, end.item), learned: addSample(whole, end) };
  // Elements start in order.
  const waits = (part: Part): boolean => !existsSync(tracePath(spool, itemsOf(part).at(-1) ?? 0));
  if (!isWorthResizing(resizing) || !record.parts.some(waits)) return;
  const signal = AbortSignal.timeout(RESIZE_MS);
  // The item's own end must not depend on it.
  await resizeWaiting(resizing, openAt(spool, given), { control, finisher, signal }).catch(() => {});
}
