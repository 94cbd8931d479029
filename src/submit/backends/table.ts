import { CONTROLS } from "../../schedulers/tables/control.js";
import { FINISHERS } from "../../schedulers/tables/finish.js";
import type { Scheduler } from "../../units/scheduler.js";
import { mayRunAgain } from "../attempts/policy.js";
import type { JobRecord } from "../record/format.js";
import { type SubmissionState, siteKey } from "../record/submission.js";
import { attemptsBackend } from "./attempts/backend.js";
import type { Backend } from "./backend.js";
import { batchBackend } from "./batch.js";
import { localBackend } from "./local/backend.js";
import { podBackend } from "./pods/backend.js";
import { followUnrecorded } from "./unrecorded/follow.js";

const backends = new Map<Scheduler, Backend>();

export function backendFor(scheduler: Scheduler): Backend {
  const backend = backends.get(scheduler) ?? makeBackend(scheduler);
  backends.set(scheduler, backend);
  return backend;
}

export function backendOfRecord(record: JobRecord): Backend {
  const { scheduler } = record;
  const backend = backendFor(scheduler);
  const [control, finisher] = scheduler === "local" ? [] : [CONTROLS[scheduler], FINISHERS[scheduler]];
  const hasAttempts = mayRunAgain(record) && control?.kind === "batch" && finisher;
  return hasAttempts ? attemptsBackend(backend, control, finisher) : backend;
}

export function backendOf({ record, isRecorded }: SubmissionState): Backend {
  const backend = backendOfRecord(record);
  return isRecorded ? backend : { ...backend, ...followUnrecorded };
}

/** The same for submissions that one call of one backend can serve. */
export function backendKey(submission: SubmissionState): string {
  return `${mayRunAgain(submission.record)} ${siteKey(submission)}`;
}

function makeBackend(scheduler: Scheduler): Backend {
  if (scheduler === "local") return localBackend;
  const control = CONTROLS[scheduler];
  return control.kind === "batch" ? batchBackend(scheduler, control) : podBackend(scheduler, control);
}
