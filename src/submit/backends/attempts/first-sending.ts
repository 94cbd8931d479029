// A steered submission is not sent as it stands, since its first jobs are only some of its items, or smaller, or workers.
// They get a record of their own, and the whole submission takes its id from them.

import { AllotError } from "../../../errors.js";
import { tolerate } from "../../../system/files.js";
import type { JobRecord } from "../../record/format.js";
import { linkId, sendingTag } from "../../record/store.js";
import { type SubmissionState, unsureItems } from "../../record/submission.js";
import { writeLearned } from "../../sizing/learned-file.js";
import { learnedFor } from "../../sizing/samples.js";
import type { PreparedSubmission } from "../backend.js";
import { removeRecord, spoolOf, writeRecord } from "../write-record.js";
import { preparedFrom } from "./prepared.js";
import { type Sender, unlessRefused, wasRefused } from "./sender.js";
import { sendingsOf } from "./sendings.js";

type FirstSender = Pick<Sender, "mode" | "finisher">;

/** As `--dry-run` shows it. */
export function plannedFirstSending(prepared: PreparedSubmission, sender: FirstSender): PreparedSubmission {
  if (!prepared.record.steering) return prepared;
  return { ...prepared, record: { ...prepared.record, ...firstRecord(prepared, sender, true) } };
}

/** Gives the whole submission. */
export async function sendFirstSending(
  prepared: PreparedSubmission,
  sender: Sender,
): Promise<SubmissionState> {
  const { record, state, after, notes, profile, env, signal } = prepared;
  if (!record.steering) return (await sender.inner.send(prepared)).reopened();
  const whole = writeRecord(prepared, []);
  linkId(state, record.scheduler, record.tag, record.tag);
  try {
    await unlessRefused(Boolean(record.steering.learn), (learns) => {
      for (const request of record.steering?.learn ? record.requests.keys() : [])
        writeLearned(whole.spool, request, learns ? learnedFor(record, request, []) : undefined);
      const first = preparedFrom(whole, firstRecord(prepared, sender, learns), signal);
      return sender.inner.send({ ...first, after, notes, profile, env });
    });
  } catch (error) {
    throw record.steering.workers ? forWorkers(error) : error;
  } finally {
    if (sendingsOf(whole).hasBegun) takeFirstId(whole);
    else removeRecord(whole);
  }
  return whole;
}

/** The time that a scheduler has refused is a worker's, not an item's. */
function forWorkers(error: unknown): unknown {
  if (!wasRefused(error) || !error.hint?.includes("--time")) return error;
  const hint = error.hint.replace("--time", "--worker-time");
  return new AllotError(error.code, error.message, { hint, cause: error.cause });
}

function firstRecord(
  prepared: PreparedSubmission,
  { mode, finisher }: FirstSender,
  learns: boolean,
): Partial<JobRecord> & Pick<JobRecord, "tag"> {
  const { record } = prepared;
  return {
    tag: sendingTag(record.tag, 1),
    after: record.after,
    resends: { id: "", spool: spoolOf(prepared), earlier: {}, avoid: [] },
    ...mode.first(record, finisher, learns),
  };
}

/** Whoever sees the id first, since the submitter may have been killed or have had no answer. */
export function takeFirstId(whole: SubmissionState): void {
  if (whole.journal.ids.has(0)) return;
  const { journal } = sendingsOf(whole).at(1).submission;
  const id = journal.ids.get(0);
  // On a full disk the next reader takes it.
  if (id !== undefined)
    tolerate(() => whole.noteSent(0, id, { cluster: journal.cluster, alias: journal.aliases.get(0) }));
}

export function readUnsent(whole: SubmissionState): void {
  const state = whole.isBeingSent
    ? ({ state: "pending", reason: "being submitted", certainty: "open" } as const)
    : ({ state: "failed", reason: "not submitted: allot submit was cut short", certainty: "sure" } as const);
  for (const item of unsureItems(whole)) whole.settle(item, state);
}
