import { CONTROLS } from "../../schedulers/tables/control.js";
import type { Scheduler } from "../../units/scheduler.js";
import type { SubmissionState } from "../record/submission.js";
import type { Backend } from "./backend.js";
import { batchBackend } from "./batch.js";
import { localBackend } from "./local/backend.js";
import { podBackend } from "./pods.js";
import { followUnrecorded } from "./unrecorded/follow.js";

const backends = new Map<Scheduler, Backend>();

export function backendFor(scheduler: Scheduler): Backend {
  const backend = backends.get(scheduler) ?? makeBackend(scheduler);
  backends.set(scheduler, backend);
  return backend;
}

export function backendOf({ record, isRecorded }: SubmissionState): Backend {
  const backend = backendFor(record.scheduler);
  return isRecorded ? backend : { ...backend, ...followUnrecorded };
}

function makeBackend(scheduler: Scheduler): Backend {
  if (scheduler === "local") return localBackend;
  const control = CONTROLS[scheduler];
  return control.kind === "batch" ? batchBackend(scheduler, control) : podBackend(scheduler, control);
}
