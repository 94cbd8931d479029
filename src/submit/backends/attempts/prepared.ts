// What a later process needs in order to send more for a submission, as its submitter would.

import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import { AllotError } from "../../../errors.js";
import { extrasFor } from "../../../request/extras.js";
import type { RequestFields } from "../../../request/fields.js";
import { loadProfile } from "../../../request/profile.js";
import { Resources, withoutExtras } from "../../../request/resources.js";
import { fullShapeOf } from "../../../request/shape.js";
import type { Finisher } from "../../../schedulers/kit/finish.js";
import { randomName, readJson } from "../../../system/files.js";
import { identify } from "../../../system/process-id.js";
import { formatMemory, MiB } from "../../../units/memory.js";
import type { Scheduler } from "../../../units/scheduler.js";
import { itemsOf, type JobRecord } from "../../record/format.js";
import { storedScript } from "../../record/item-command.js";
import { readSpec, SPEC_FILE } from "../../record/spec.js";
import type { SubmissionState } from "../../record/submission.js";
import { CALLER_FILE, type StoredCaller } from "../../record/variables.js";
import type { PreparedSubmission } from "../backend.js";

/** Every scheduler's arrays may be this large, unless its site says otherwise. */
const USUAL_ARRAY_LIMIT = 1000;

/** The whole submission's own record, with `changes`. */
export function preparedFrom(
  whole: SubmissionState,
  changes: Partial<JobRecord> & Pick<JobRecord, "tag">,
  signal: AbortSignal | undefined,
): PreparedSubmission {
  const { directory, spool, state } = whole;
  const [stored, caller] = [readSpec(directory), readJson<StoredCaller>(join(directory, CALLER_FILE))];
  if (!stored || !caller)
    throw new AllotError("failed", `${join(directory, stored ? CALLER_FILE : SPEC_FILE)} cannot be read`);
  // Two processes may both prepare it, and each makes its spool before it knows which has won.
  const ownSpool = whole.record.spool && resolve(whole.record.cwd, `.allot-${changes.tag}-${randomName()}`);
  const own = {
    submittedAt: Date.now(),
    submitter: identify(),
    after: [],
    spool: ownSpool,
    frozen: undefined,
  };
  const record: JobRecord = { ...whole.record, ...own, ...changes };
  const text = storedScript(record, spool)?.text ?? "";
  return {
    spec: {
      ...stored,
      script: record.script === null ? null : { name: record.script, text },
      // Its jobs read the items and the frozen code of the whole submission.
      sweep: null,
    },
    record,
    profile: loadProfile({ name: stored.profile ?? undefined, env: caller.env, cwd: stored.directory }),
    state,
    env: caller.env,
    signal,
    inherited: caller.inherited,
    after: [],
    standIn: ownSpool ? statSync(join(spool, "traces")) : undefined,
    storeCode() {},
    notes: [],
  };
}

/** The request with just those of its scheduler's own options that `keeps` takes. */
export function withOptions(
  fields: RequestFields,
  scheduler: Scheduler,
  keeps: (key: string) => boolean,
): RequestFields {
  const dropped = [...extrasFor(fields.extraArgs, scheduler).keys()].filter((key) => !keeps(key));
  return withoutExtras(new Resources(fields), scheduler, dropped).toJSON();
}

/** Less what holds only for a submission's first jobs. */
export function forLaterSending(
  fields: RequestFields,
  { scheduler }: JobRecord,
  finisher: Finisher,
): RequestFields {
  return withOptions(fields, scheduler, (key) => !finisher.firstOnly.test(key));
}

/** In the request's own terms. */
export function withMemory(request: RequestFields, bytesPerNode: number | undefined): RequestFields {
  const { memoryBytesPerNode, cpusPerNode } = fullShapeOf(request);
  if (bytesPerNode === undefined || bytesPerNode === memoryBytesPerNode) return request;
  if (request.memory) return { ...request, memory: formatMemory(bytesPerNode) };
  // Neither under what was learned, nor over --max-memory.
  const round = bytesPerNode < (memoryBytesPerNode ?? 0) ? Math.ceil : Math.floor;
  return { ...request, memoryPerCpu: formatMemory(round(bytesPerNode / cpusPerNode / MiB) * MiB) };
}

/** The whole submission's parts were cut to its site's limit. */
export function arrayLimitOf({ parts }: JobRecord, part: number): number {
  const own = parts[part];
  return Math.min(USUAL_ARRAY_LIMIT, own ? itemsOf(own).length : 1);
}
