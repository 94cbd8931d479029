// The user's jobs that allot did not submit, on a scheduler that can tell of them.

import { AllotError } from "../../errors.js";
import { hasEnded } from "../../schedulers/kit/control.js";
import { stateDirectory } from "../../system/files.js";
import type { Env } from "../../units/env.js";
import { type FoundJob, findAll, findByIds, sourceHere } from "../backends/unrecorded/find.js";
import { type JobSource, UnrecordedJob } from "../backends/unrecorded/job.js";
import { parseId, recordsOf } from "../record/store.js";
import {
  type Item,
  isOver,
  type Selection,
  type SubmissionState,
  select,
  selectionOf,
} from "../record/submission.js";
import { type JobStatus, statusOf } from "./status.js";

/** The jobs with these ids. A record comes first; the scheduler is asked once about all that have none. */
export async function selectJobs(
  typed: readonly string[],
  env: Env,
  signal?: AbortSignal,
): Promise<Selection[]> {
  const known = new Map<string, SubmissionState>();
  const sources = typed.map((id) => sourceFor(id, env));
  const recorded = typed.map((id, at) => (sources[at] ? undefined : select(id, env, known)));
  const source = sources.find((each) => each !== undefined);
  if (!source) return recorded as Selection[];
  const ids = typed.filter((_, at) => sources[at]).map((id) => parseId(id).id);
  const found = await findByIds(source, [...new Set(ids)], signal);
  return typed.map((id, at) => recorded[at] ?? selectFound(id, found, source));
}

/** The id in full, if it has no record and may be that of a job that the scheduler here knows. It starts nothing. */
export function unrecordedId(typed: string, env: Env): string | undefined {
  const source = sourceFor(typed, env);
  const { id, item } = parseId(typed);
  return source && `${source.scheduler}:${id}${item === null ? "" : `_${item}`}`;
}

/** What the user must know in order to trust the state of a whole array. */
export function caveatOf({ submission, item }: Selection): string | undefined {
  const isArray = submission instanceof UnrecordedJob && submission.record.kind === "array" && item === null;
  if (!isArray || submission.source.accounting.exists) return undefined;
  return `with no accounting, the elements of ${submission.idOf()} that have left the queue are not counted`;
}

/**
 * A status for each job or element that has no record: with `since`, all that the accounting and the queue
 * know from then on; without it, those in the queue that have not ended.
 */
export async function unrecordedStatuses(
  env: Env,
  { since, signal }: { since?: number; signal?: AbortSignal },
): Promise<JobStatus[]> {
  const isWanted = ({ outcome }: Item): boolean =>
    !hasEnded(outcome.state) || (since !== undefined && (outcome.endedAt ?? since) >= since);
  return (await unrecordedJobs(env, since, signal)).flatMap((submission) => {
    const wanted = submission.items.filter(isWanted);
    const whole = statusOf({ submission, item: null }, isWanted);
    return wanted.map(({ outcome }, at) => ({
      ...(whole.items?.[at] ?? whole),
      output: outcome.output ?? null,
    }));
  });
}

/** The jobs and whole arrays with no record that are waiting or running, oldest first. It takes one call to the queue. */
export async function unrecordedInQueue(env: Env, signal?: AbortSignal): Promise<SubmissionState[]> {
  const jobs = await unrecordedJobs(env, undefined, signal);
  return jobs.filter((submission) => !isOver({ submission, item: null }));
}

async function unrecordedJobs(
  env: Env,
  since: number | undefined,
  signal: AbortSignal | undefined,
): Promise<UnrecordedJob[]> {
  const source = sourceHere(env);
  const jobs = source ? await findAll(source, since, signal) : [];
  return jobs.sort((a, b) => a.record.submittedAt - b.record.submittedAt);
}

function sourceFor(typed: string, env: Env): JobSource | undefined {
  const parsed = parseId(typed);
  if (recordsOf(stateDirectory(env), parsed).length > 0) return undefined;
  const source = sourceHere(env);
  const fits = source && parsed.schedulers.includes(source.scheduler) && source.directory.id.test(parsed.id);
  return fits ? source : undefined;
}

function selectFound(typed: string, found: ReadonlyMap<string, FoundJob>, source: JobSource): Selection {
  const { id, item } = parseId(typed);
  const { job, element } = found.get(id) ?? {};
  if (job && (element === undefined || item === null)) return selectionOf(job, element ?? item);
  const { scheduler, accounting } = source;
  throw new AllotError(
    "not-found",
    `there is no record of a job ${typed}, and ${scheduler} knows no such job of yours`,
    {
      hint: accounting.exists
        ? "allot status lists your jobs"
        : `with no accounting, ${scheduler} forgets a job soon after its end`,
    },
  );
}
