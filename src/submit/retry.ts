import { AllotError, unsupported } from "../errors.js";
import type { RequestFields } from "../request/fields.js";
import { changeRequest, type GivenRequest } from "../request/given.js";
import { loadProfile } from "../request/profile.js";
import { Resources, withoutExtras } from "../request/resources.js";
import { count } from "../units/words.js";
import { AccountingSilence } from "./backends/scheduler/accounting.js";
import { backendOf } from "./backends/table.js";
import { refresh } from "./follow/poll.js";
import { runChoicesOf } from "./record/format.js";
import { storedScript } from "./record/item-command.js";
import { type JobSpec, readSpec, type StoredSpec } from "./record/spec.js";
import { type Item, isOver, itemsIn, type Selection, type SubmissionState } from "./record/submission.js";
import { type OpenSpec, type SpecChanges, withChanges } from "./spec.js";
import { storedEntries } from "./sweep/read.js";

export interface RetryChanges extends SpecChanges {
  /** It goes over each item's request, such as more time for those that ran out of it. */
  request: GivenRequest;
}

/** The same submission again, for the items that did not complete; `undefined` if all did. */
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
  const failed = await failedItems(selection, signal);
  if (failed.length === 0) return undefined;
  const old = specOfItems(submission, failed);
  const { spec, notes } = retrySpec(old, changes);
  // The caller's variables as they are now, on the scheduler that it was.
  const env = backendOf(submission).siteEnv(submission);
  const profile = loadProfile({ name: spec.profile ?? undefined, env, cwd: spec.directory });
  if (spec.sweep)
    notes.unshift(
      `${count(failed.length, "item")} of ${submission.idOf()} did not complete, and will run again`,
    );
  const frozenBy = submission.record.frozen && !changes.freeze ? submission : undefined;
  return { spec, profile, env, signal, notes, frozenBy };
}

/** What a fresh submission with these changes would be. It no longer waits for what `old` waited for. */
export function retrySpec(old: JobSpec, changes: RetryChanges): { spec: JobSpec; notes: string[] } {
  const changed = old.requests.map((request) => changeRequest(request, changes.request, old.fileRequest));
  const { afterAny: _afterAny, ...kept } = old;
  const spec = withChanges({ ...kept, after: [], requests: changed.map(({ given }) => given) }, changes);
  return { spec, notes: [...new Set(changed.flatMap(({ notes }) => notes))] };
}

async function failedItems(selection: Selection, signal: AbortSignal | undefined): Promise<Item[]> {
  const { submission, item } = selection;
  await refresh([submission], signal);
  // With only the accounting silent, the queue has still told of every end.
  const endsAreKnown =
    submission.problem instanceof AccountingSilence &&
    itemsIn(selection).every(({ outcome }) => outcome.state !== "lost");
  if (submission.problem && !endsAreKnown) throw submission.problem;
  if (!isOver(selection)) {
    throw new AllotError(
      "failed",
      `${submission.idOf(item)} has not ended, so its failures are not all known`,
      {
        hint: `wait for it with allot wait ${submission.idOf(item)}, or cancel it`,
      },
    );
  }
  const failed = itemsIn(selection).filter(({ outcome }) => outcome.state !== "completed");
  if (failed.length === 0 || submission.record.kind !== "array") return failed;
  const indices = failed.slice(0, 50).map(({ number }) => number);
  throw unsupported(
    `${submission.idOf()} is a script's own array, not a sweep`,
    `submit it again with these indices: ${indices.join()}`,
  );
}

/** The spec that a submission of just these items would have had. */
function specOfItems(submission: SubmissionState, items: readonly Item[]): JobSpec {
  const { record, directory, spool } = submission;
  const stored = readSpec(directory) ?? specFromRecord(submission);
  const text = storedScript(record, spool)?.text ?? "";
  const script = record.script === null ? null : { name: record.script, text };
  if (record.kind !== "sweep") return { ...stored, script, sweep: null };
  const entryOf = storedEntries(spool);
  const { requests } = stored;
  // Items are numbered anew, so a name without the id would put one's output over another's.
  const overwrites = record.output !== null && !/\{(id|job)\}|\/$|^\/dev\//.test(record.output);
  return {
    ...stored,
    script,
    sweep: {
      name: submission.idOf(),
      columns: record.columns,
      entries: items.map(({ number }) => entryOf(number)),
    },
    requests: requests.length > 1 ? items.flatMap(({ number }) => requests[number - 1] ?? []) : requests,
    output: overwrites ? (record.output?.replace(/(\.[^./]*)?$/, "-{id}$1") ?? null) : stored.output,
  };
}

/** For a record with no spec. What allot added to its requests cannot be told from what the user asked. */
function specFromRecord(submission: SubmissionState): StoredSpec {
  const { record, items } = submission;
  const { command, scheduler, profile, cwd, output, variables, cleanEnv, maxRunning } = record;
  const requests = record.requests.map(
    (fields): GivenRequest => ({ fields: inItsDirectory(submission, new Resources(fields)) }),
  );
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
        ? items.flatMap(({ part }) => requests[record.parts[part]?.request ?? 0] ?? [])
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
