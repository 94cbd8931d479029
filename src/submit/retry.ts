import { AllotError, unsupported } from "../errors.js";
import type { RequestFields } from "../request/fields.js";
import { changeRequest, type GivenRequest } from "../request/given.js";
import { loadProfile } from "../request/profile.js";
import { Resources, withoutExtras } from "../request/resources.js";
import { hasEnded } from "../schedulers/kit/control.js";
import { groupBy } from "../units/group.js";
import { count } from "../units/words.js";
import { AccountingSilence } from "./backends/scheduler/accounting.js";
import { backendOf } from "./backends/table.js";
import { refresh } from "./follow/poll.js";
import { requestPlaceOf, runChoicesOf } from "./record/format.js";
import { storedScript } from "./record/item-command.js";
import { nextRetryLink, retriesOf } from "./record/retries/links.js";
import { hasFailed, type ItemRun, lastRunOf, standingItems } from "./record/retries/standing.js";
import { type JobSpec, readSpec, type StoredSpec } from "./record/spec.js";
import {
  type Item,
  isOver,
  isSure,
  itemsIn,
  type Selection,
  type SubmissionState,
} from "./record/submission.js";
import { type OpenSpec, type SpecChanges, withChanges } from "./spec.js";
import { allStoredEntries } from "./sweep/read.js";

export interface RetryChanges extends SpecChanges {
  /** It goes over each item's request, such as more time for those that ran out of it. */
  request: GivenRequest;
}

/** The same submission again, for the items that have not completed in it or in a retry; `undefined` if all did. */
export async function retryOf(
  selection: Selection,
  changes: RetryChanges,
  signal?: AbortSignal,
): Promise<OpenSpec | undefined> {
  const { submission } = selection;
  if (!submission.isRecorded)
    throw unsupported(
      `allot did not submit ${submission.idOf()}, so it cannot repeat it`,
      "send its script with allot submit --file",
    );
  await refuseUnended(selection, signal);
  // Nothing is awaited from here on, so the link is that which follows the retries that were seen.
  const link = nextRetryLink(submission);
  const runs = standingItems(selection).map((item) => lastRunOf(submission, item));
  const unended = runs.filter((run) => !isKnownToHaveEnded(run));
  const failed = runs.filter((run) => hasFailed(run.item) && isKnownToHaveEnded(run));
  const [busy] = unended;
  if (failed.length === 0 && busy) throw busy.submission.problem ?? notEnded(busy.submission.idOf());
  if (failed.length === 0) return undefined;
  refuseOwnArray(submission, failed);

  // What an earlier retry changed still holds, whichever id is given.
  const having = new Set(failed.map((run) => run.submission));
  const last = retriesOf(submission).findLast((retry) => having.has(retry)) ?? submission;
  const { spec, notes } = retrySpec(specOfItems(last, failed), changes);
  // The caller's variables as they are now, on the scheduler that it was.
  const env = backendOf(last).siteEnv(last);
  const profile = loadProfile({ name: spec.profile ?? undefined, env, cwd: spec.directory });
  if (busy)
    notes.unshift(`left out: ${count(unended.length, "item")} that ${busy.submission.idOf()} may still run`);
  if (spec.sweep) {
    const how = last === submission ? "" : `, as in ${last.idOf()}`;
    notes.unshift(
      `${count(failed.length, "item")} of ${submission.idOf()} did not complete, and will run again${how}`,
    );
  }
  const frozenBy = last.record.frozen && !changes.freeze ? last : undefined;
  return { spec, profile, env, signal, notes, frozenBy, retryOf: link };
}

/** What a fresh submission with these changes would be. It no longer waits for what `old` waited for. */
export function retrySpec(old: JobSpec, changes: RetryChanges): { spec: JobSpec; notes: string[] } {
  const changed = old.requests.map((request) => changeRequest(request, changes.request, old.fileRequest));
  const { afterAny: _afterAny, ...kept } = old;
  const spec = withChanges({ ...kept, after: [], requests: changed.map(({ given }) => given) }, changes);
  return { spec, notes: [...new Set(changed.flatMap(({ notes }) => notes))] };
}

/** The first submission must have ended. Of a retry, what has failed again can go while the rest still runs. */
async function refuseUnended(selection: Selection, signal: AbortSignal | undefined): Promise<void> {
  const { submission, item } = selection;
  await refresh([submission], signal);
  if (submission.problem && !itemsIn(selection).every((each) => isToldOf(submission, each)))
    throw submission.problem;
  if (!submission.record.retryOf && !isOver(selection)) throw notEnded(submission.idOf(item));
}

/** With only the accounting silent, the queue has still told of every end. */
function isToldOf({ problem }: SubmissionState, item: Item): boolean {
  return !problem || isSure(item) || (problem instanceof AccountingSilence && item.outcome.state !== "lost");
}

function isKnownToHaveEnded({ submission, item }: ItemRun): boolean {
  return hasEnded(item.outcome.state) && isToldOf(submission, item);
}

function notEnded(id: string): AllotError {
  return new AllotError("failed", `${id} has not ended, so its failures are not all known`, {
    hint: `wait for it with allot wait ${id}, or cancel it`,
  });
}

function refuseOwnArray(submission: SubmissionState, failed: readonly ItemRun[]): void {
  if (submission.record.kind !== "array") return;
  const indices = failed.slice(0, 50).map(({ item }) => item.number);
  throw unsupported(
    `${submission.idOf()} is a script's own array, not a sweep`,
    `submit it again with these indices: ${indices.join()}`,
  );
}

/** The spec of `submission`, for just these items. Each has the request that it last ran with. */
function specOfItems(submission: SubmissionState, runs: readonly ItemRun[]): JobSpec {
  const { record, spool } = submission;
  const stored = storedSpec(submission);
  const text = storedScript(record, spool)?.text ?? "";
  const script = record.script === null ? null : { name: record.script, text };
  if (record.kind !== "sweep") return { ...stored, script, sweep: null };

  const entries = allStoredEntries(spool);
  const only = runs.map(({ item }) => item.number);
  const requests = entries.map((_, at) => requestOfItem(stored, at + 1));
  for (const [own, group] of groupBy(runs, (run) => run.submission)) {
    const spec = storedSpec(own);
    for (const { item } of group) requests[item.number - 1] = requestOfItem(spec, item.number);
  }
  const areAlike = new Set(only.map((number) => JSON.stringify(requests[number - 1]))).size === 1;
  return {
    ...stored,
    script,
    sweep: { name: submission.idOf(), columns: record.columns, entries, only },
    requests: areAlike ? only.slice(0, 1).flatMap((number) => requests[number - 1] ?? []) : requests,
    // A job that sees the files sets its failed run's output aside as it starts. One that does not needs another name.
    output: backendOf(submission).sharesFiles ? stored.output : withIdInName(record.output),
  };
}

function requestOfItem({ requests }: StoredSpec, item: number): GivenRequest {
  return requests[item - 1] ?? (requests[0] as GivenRequest);
}

function withIdInName(output: string | null): string | null {
  if (output === null || /\{(id|job)\}|\/$|^\/dev\//.test(output)) return output;
  return output.replace(/(\.[^./{}]*)?$/, "-{id}$1");
}

function storedSpec(submission: SubmissionState): StoredSpec {
  return readSpec(submission.directory) ?? specFromRecord(submission);
}

/**
 * For a record whose spec is missing or damaged. What allot added to its requests, such as a task count that a
 * framework chose, cannot be told from what the user asked.
 */
function specFromRecord(submission: SubmissionState): StoredSpec {
  const { record, items } = submission;
  const { command, scheduler, profile, cwd, output, variables, cleanEnv, maxRunning } = record;
  const requests = record.requests.map(
    (fields): GivenRequest => ({ fields: inItsDirectory(submission, new Resources(fields)) }),
  );
  const parts = new Map(items.map(({ number, part }) => [number, part]));
  const requestAt = (place: number): GivenRequest =>
    requests[requestPlaceOf(record, parts.get(place + 1) ?? 0)] as GivenRequest;
  return {
    command,
    scheduler,
    profile,
    output,
    variables,
    cleanEnv,
    maxRunning,
    requests:
      requests.length > 1
        ? Array.from({ length: items.at(-1)?.number ?? 0 }, (_, place) => requestAt(place))
        : requests,
    fileRequest: {},
    defaults: {},
    run: runChoicesOf(record),
    directory: cwd,
    after: [],
    ...(record.frozen && { freeze: true }),
  };
}

/** Less an option that moves the job, since the record's directory has been moved already. */
function inItsDirectory(submission: SubmissionState, request: Resources): RequestFields {
  const { scheduler } = submission.record;
  const backend = backendOf(submission);
  const { cwd, drop } = backend.ownOptions(request);
  const moves = drop.filter(
    (key) => backend.ownOptions(withoutExtras(request, scheduler, [key])).cwd !== cwd,
  );
  return withoutExtras(request, scheduler, moves).toJSON();
}
