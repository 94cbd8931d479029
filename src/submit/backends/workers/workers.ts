// A sweep's workers, in all of its sendings, as a follower sees them.

import { hasEnded } from "../../../schedulers/kit/control.js";
import { type Item, isSure, type SubmissionState } from "../../record/submission.js";
import type { Sendings } from "../attempts/sendings.js";

export interface Worker {
  /** As its claims have it. */
  name: string;
  sending: SubmissionState;
  /** It is one item of its sending. */
  job: Item;
  /** It will start nothing more, and nothing of it runs. */
  isOver: boolean;
}

export function workerName(sendingTag: string, number: number): string {
  return `${sendingTag}_${number}`;
}

export function workersOf(sendings: Sendings): Worker[] {
  return sendings.all.flatMap(({ submission: sending }) =>
    sending.items.map((job) => ({
      name: workerName(sending.record.tag, job.number),
      sending,
      job,
      // One that its scheduler has requeued leaves as soon as it starts again.
      isOver:
        isSure(job) || sending.journal.traces.get(job.number)?.endedAt !== undefined || wasRequeued({ job }),
    })),
  );
}

export function wasRequeued({ job }: Pick<Worker, "job">): boolean {
  return Boolean(job.outcome.earlier?.length);
}

/** "lost", "failed: allot did not start in the job: ...". */
export function endText({ job: { outcome } }: Worker): string {
  if (outcome.earlier?.length && !hasEnded(outcome.state)) return "was requeued";
  const state = hasEnded(outcome.state) ? `ended as ${outcome.state}` : "has left";
  return outcome.reason ? `${state}: ${outcome.reason.slice(0, 300)}` : state;
}
