// What the user's earlier jobs of the same work needed.

import { join } from "node:path";
import type { RequestFields } from "../../request/fields.js";
import { namesIn, stateDirectory } from "../../system/files.js";
import type { Env } from "../../units/env.js";
import { readEndedIndex } from "../follow/ended-index.js";
import { refresh } from "../follow/poll.js";
import { type JobRecord, requestOfPart } from "../record/format.js";
import type { Outcome } from "../record/journal/types.js";
import { wholeTag } from "../record/store.js";
import { SubmissionState } from "../record/submission.js";
import { SAMPLES_KEPT, type Sample } from "../sizing/rule.js";
import { samplesOf, workKey } from "../sizing/samples.js";

/** Of the records that are known to have ended, only this many of the newest are opened. */
const MOST_RECORDS = 1000;

export type WorkIdentity = Pick<JobRecord, "command" | "script" | "requests">;

/** By `workKey`. A request with a name goes by that, and one without by the command. */
export async function earlierRuns(
  work: WorkIdentity,
  env: Env,
  signal: AbortSignal | undefined,
): Promise<Record<string, Sample[]>> {
  const keys = new Set(work.requests.map(workKey));
  const commandOf = ({ script, command }: WorkIdentity): string => JSON.stringify([script, command]);
  const isSame = (other: WorkIdentity, request: RequestFields): boolean =>
    keys.has(workKey(request)) && (request.name !== undefined || commandOf(other) === commandOf(work));
  const earlier = recentSubmissions(env)
    .filter(({ record }) => record.requests.some((request) => isSame(record, request)))
    .slice(0, SAMPLES_KEPT);
  // Nobody may have looked at them since they ended.
  await refresh(earlier, signal);

  const outcomes = new Map<string, Outcome[]>([...keys].map((key) => [key, []]));
  for (const submission of earlier) {
    const { record } = submission;
    const lists = record.parts.map((_, part) => {
      const request = requestOfPart(record, part);
      return isSame(record, request) ? outcomes.get(workKey(request)) : undefined;
    });
    for (const item of submission.items) {
      const askedMemoryBytes = submission.shapeOf(item).memoryBytesPerNode ?? undefined;
      lists[item.part]?.push({ ...item.outcome, askedMemoryBytes });
    }
  }
  const samples = [...outcomes].map(([key, list]) => [key, samplesOf(list)] as const);
  return Object.fromEntries(samples.filter(([, list]) => list.length > 0));
}

/** Newest first. One that cannot be read has nothing to teach. */
function recentSubmissions(env: Env): SubmissionState[] {
  const state = stateDirectory(env);
  const ended = [...readEndedIndex(state).values()].sort((a, b) => b.submittedAt - a.submittedAt);
  const old = new Set(ended.slice(MOST_RECORDS).map(({ tag }) => tag));
  const tags = namesIn(join(state, "jobs")).filter((tag) => wholeTag(tag) === tag && !old.has(tag));
  const submissions = tags.flatMap((tag) => {
    try {
      return new SubmissionState(state, tag, env);
    } catch {
      return [];
    }
  });
  return submissions.sort((a, b) => b.record.submittedAt - a.record.submittedAt);
}
