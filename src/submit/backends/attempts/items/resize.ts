// With `--learn`, the items that wait in the scheduler's queue are resized as others end.

import type { BatchControl } from "../../../../schedulers/kit/control.js";
import type { Finisher } from "../../../../schedulers/kit/finish.js";
import { partOfItem, requestOfPart } from "../../../record/format.js";
import { type SubmissionState, unendedItems } from "../../../record/submission.js";
import { readLearned, writeLearned } from "../../../sizing/learned-file.js";
import type { Learned } from "../../../sizing/rule.js";
import { ceilingOf, learnedFor, samplesByRequest } from "../../../sizing/samples.js";
import { viewOf } from "../../scheduler/view.js";
import { withMemory } from "../prepared.js";
import type { Sender } from "../sender.js";
import type { Sendings } from "../sendings.js";

/** A smaller change is not worth a call to the scheduler. */
const WORTH = { growth: 1.02, shrinking: 0.9 };

/** What is learned for one of the whole submission's requests. */
export interface Resizing {
  whole: Pick<SubmissionState, "record" | "spool">;
  request: number;
  learned: Learned | undefined;
}

export function isWorthResizing({ whole, request, learned }: Resizing): boolean {
  const ceiling = ceilingOf(whole.record, request);
  const ratio = (learned?.bytes ?? ceiling) / (readLearned(whole.spool, request)?.bytes ?? ceiling);
  return ratio > WORTH.growth || ratio < WORTH.shrinking;
}

/** The first attempts of `sending` that have not started. If the scheduler refuses, they stay as they are. */
export async function resizeWaiting(
  { whole, request, learned }: Resizing,
  sending: SubmissionState,
  {
    control,
    finisher,
    signal,
  }: { control: BatchControl; finisher: Finisher; signal?: AbortSignal | undefined },
): Promise<void> {
  const { record, journal } = sending;
  const isOfRequest = (item: number): boolean =>
    whole.record.parts[partOfItem(whole.record, item)]?.request === request;
  const waiting = unendedItems({ submission: sending, item: null }).filter(
    ({ number, outcome }) => outcome.state === "pending" && !record.resends?.earlier[number],
  );
  const site = viewOf(sending, control).site(signal);
  const bytes = learned?.bytes ?? ceilingOf(whole.record, request);
  for (const [part, id] of journal.ids) {
    const first = waiting.find((item) => item.part === part);
    if (!first || !isOfRequest(first.number)) continue;
    try {
      await finisher.resize?.(id, withMemory(requestOfPart(record, part), bytes), site);
      writeLearned(whole.spool, request, learned);
    } catch {
      signal?.throwIfAborted();
    }
  }
}

/** Where a job cannot reach its scheduler, the follow-up job runs beside that all along, and does it. */
export async function resizeFromOutside({ whole, newest }: Sendings, sender: Sender): Promise<void> {
  const { resize, atServer } = sender.finisher;
  if (!whole.record.steering?.learn || !resize || !atServer) return;
  for (const [request, samples] of samplesByRequest(whole)) {
    const resizing = { whole, request, learned: learnedFor(whole.record, request, samples) };
    if (isWorthResizing(resizing)) await resizeWaiting(resizing, newest.submission, sender);
  }
}
