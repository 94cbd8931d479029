import { AllotError, unsupported } from "../errors.js";
import { hasEnded } from "../schedulers/kit/control.js";
import { mayRunAgain } from "./attempts/policy.js";
import type { Backend } from "./backends/backend.js";
import { refresh } from "./follow/poll.js";
import { selectJobs } from "./follow/unrecorded.js";
import { hasFailed, standingItems, unendedSelections } from "./record/retries/standing.js";
import type { EarlierJob, Selection } from "./record/submission.js";
import type { OpenSpec } from "./spec.js";

/** Where a failed item has been retried while the rest still run, those are waited for one by one. */
const MOST_SINGLE_ITEMS = 100;

/** The jobs to wait for, less those that have already ended as they must. */
export async function earlierJobs({ spec, env, signal }: OpenSpec, backend: Backend): Promise<EarlierJob[]> {
  const selections = await selectJobs([...spec.after, ...(spec.afterAny ?? [])], env, signal);
  if (selections.length > 0)
    await refresh(
      selections.map(({ submission }) => submission),
      signal,
    );
  return selections.flatMap((selection, at) => {
    const any = at >= spec.after.length || undefined;
    if (!any) refuseFailed(selection);
    // Of a sweep that has been retried, it waits for each item's last run.
    const jobs = unendedSelections(selection, ({ outcome: { state } }) =>
      any ? hasEnded(state) : state === "completed",
    );
    const canWait = (job: Selection): boolean =>
      (job.submission.isRecorded || job.submission.record.scheduler === spec.scheduler) &&
      backend.canWaitFor(job);
    if (jobs.length <= MOST_SINGLE_ITEMS && jobs.every(canWait))
      return jobs.map((job) => ({ ...job, any, runsAgain: mayRunAgain(job.submission.record) || undefined }));
    const id = selection.submission.idOf(selection.item);
    throw unsupported(
      `${spec.scheduler} cannot wait for ${id}`,
      `write allot wait ${id}${any ? ";" : " &&"} allot submit ...`,
    );
  });
}

function refuseFailed(job: Selection): void {
  const failed = standingItems(job).find(hasFailed);
  if (!failed) return;
  throw new AllotError(
    "failed",
    `${job.submission.idOf(failed.number)} has ended as ${failed.outcome.state}, so this job would never start`,
    { hint: "submit that job again first, or leave out --after" },
  );
}
