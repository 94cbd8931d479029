// What a later process needs in order to send more for a submission, as its submitter would.

import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import { AllotError } from "../../../errors.js";
import { extrasFor } from "../../../request/extras.js";
import type { RequestFields } from "../../../request/fields.js";
import { loadProfile } from "../../../request/profile.js";
import { Resources, withoutExtras } from "../../../request/resources.js";
import { randomName } from "../../../system/files.js";
import { identify } from "../../../system/process-id.js";
import type { Scheduler } from "../../../units/scheduler.js";
import type { JobRecord } from "../../record/format.js";
import { storedScript } from "../../record/item-command.js";
import { readJson } from "../../record/journal.js";
import { readSpec, SPEC_FILE } from "../../record/spec.js";
import type { SubmissionState } from "../../record/submission.js";
import { CALLER_FILE, type StoredCaller } from "../../record/variables.js";
import type { PreparedSubmission } from "../backend.js";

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
