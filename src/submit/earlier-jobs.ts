import { AllotError, unsupported } from "../errors.js";
import { hasEnded } from "../schedulers/kit/control.js";
import { mayRunAgain } from "./attempts/policy.js";
import type { Backend } from "./backends/backend.js";
import { refresh } from "./follow/poll.js";
import { selectJobs } from "./follow/unrecorded.js";
import { type EarlierJob, isOver, itemsIn } from "./record/submission.js";
import type { OpenSpec } from "./spec.js";

/** The jobs to wait for, less those that have already ended as they must. */
export async function earlierJobs({ spec, env, signal }: OpenSpec, backend: Backend): Promise<EarlierJob[]> {
  const selections = await selectJobs([...spec.after, ...(spec.afterAny ?? [])], env, signal);
  if (selections.length > 0)
    await refresh(
      selections.map(({ submission }) => submission),
      signal,
    );
  const jobs = selections.map((selection, at) => ({
    ...selection,
    any: at >= spec.after.length || undefined,
    runsAgain: mayRunAgain(selection.submission.record) || undefined,
  }));
  return jobs.filter((job) => {
    const { submission, item, any } = job;
    if (!any) refuseFailed(job);
    if (isOver(job)) return false;
    const isInSight = submission.isRecorded || submission.record.scheduler === spec.scheduler;
    if (isInSight && backend.canWaitFor(job)) return true;
    const id = submission.idOf(item);
    throw unsupported(
      `${spec.scheduler} cannot wait for ${id}`,
      `write allot wait ${id}${any ? ";" : " &&"} allot submit ...`,
    );
  });
}

function refuseFailed(job: EarlierJob): void {
  const failed = itemsIn(job).find(({ outcome }) => hasEnded(outcome.state) && outcome.state !== "completed");
  if (!failed) return;
  throw new AllotError(
    "failed",
    `${job.submission.idOf(failed.number)} has ended as ${failed.outcome.state}, so this job would never start`,
    { hint: "submit that job again first, or leave out --after" },
  );
}
