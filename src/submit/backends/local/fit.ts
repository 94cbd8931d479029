// What this machine's own queue can give, and how an item is told its share.

import { AllotError } from "../../../errors.js";
import { openHost } from "../../../host/host.js";
import { type Detection, detect } from "../../../job/job.js";
import { eligible } from "../../../lease/eligible.js";
import type { LeaseRequest } from "../../../lease/resolve.js";
import type { PlanOptions } from "../../../plan/types.js";
import type { RequestFields } from "../../../request/fields.js";
import type { Resources } from "../../../request/resources.js";
import { countsTasks, fullShapeOf } from "../../../request/shape.js";
import { METER_VARIABLE } from "../../../system/meter/log.js";
import type { Env } from "../../../units/env.js";
import { showMemory } from "../../../units/memory.js";
import { count } from "../../../units/words.js";
import { type JobRecord, type RunChoices, requestOfPart, runChoicesOf } from "../../record/format.js";
import { runOptionsOf } from "../../record/item-command.js";
import { callerVariables } from "../../record/variables.js";

/** What the dispatcher detects with. Inside a scheduler's job, the queue must stay within that job. */
export function dispatcherVariables(env: Env): Env {
  const inJob = detect(openHost(env)).job.scheduler !== "local";
  if (!inJob) return callerVariables(env, "local");
  // An enclosing run ends whatever carries its mark.
  return {
    ...env,
    ALLOT_LEASE: undefined,
    ALLOT_SCOPE: undefined,
    ALLOT_RUN: undefined,
    ALLOT_STOP_FILE: undefined,
    [METER_VARIABLE]: undefined,
  };
}

/** The machine as the dispatcher will see it. */
export function detectQueue(env: Env, detail = false): Detection {
  return detect(openHost(dispatcherVariables(env)), detail);
}

/** Refuses what this machine can never give, and notes what it does not enforce. */
export function checkLocal(requests: readonly Resources[], { bind }: RunChoices, env: Env): string[] {
  const detection = detectQueue(
    env,
    requests.some(({ gpuType }) => gpuType),
  );
  const { job, devices } = detection;
  const notes = requests.flatMap((request) => {
    const { cpusPerNode, gpusPerNode, memoryBytesPerNode: memory, timeSeconds } = fullShapeOf(request);
    // MIG slices show only in detail, which takes a call to the driver.
    if (gpusPerNode > 0) {
      const enough = (devices?.length ?? 0) >= gpusPerNode;
      eligible({ gpus: gpusPerNode, gpuType: request.gpuType }, enough ? detection : detectQueue(env, true));
    }
    if (cpusPerNode > job.cpus) {
      throw new AllotError(
        "does-not-fit",
        `${count(cpusPerNode, "CPU")} can never be had: this machine gives ${job.cpus} (${job.sources.cpus})`,
        { hint: "ask for fewer" },
      );
    }
    const over =
      memory && memory > job.memoryBytes ? `, and this machine has only ${showMemory(job.memoryBytes)}` : "";
    return [
      memory && `with no scheduler, memory is neither set aside nor enforced${over}`,
      request.signal && !timeSeconds && "the warning signal is left out, since there is no time limit",
      bind &&
        !request.exclusive &&
        "with no scheduler, --bind may pin jobs that run side by side to the same cores; --exclusive keeps them apart",
    ];
  });
  return notes.filter((note): note is string => Boolean(note));
}

export function leaseRequestOf(
  request: RequestFields,
  { job }: Detection,
): LeaseRequest & { gpus: number; cpus: number } {
  const { gpusPerNode, cpusPerNode } = fullShapeOf(request);
  const cpus = request.exclusive ? Math.max(cpusPerNode, job.cpus) : cpusPerNode;
  return { gpus: gpusPerNode, gpuType: gpusPerNode > 0 ? request.gpuType : undefined, cpus };
}

/** What `allot run` is told: the user's choices, and the counts that a scheduler would have given it. */
export function localRunOptions(record: JobRecord, part: number, detection: Detection): PlanOptions {
  const request = requestOfPart(record, part);
  const { tasks, cpusPerTask } = fullShapeOf(request);
  const { cpus, gpus } = leaseRequestOf(request, detection);
  return {
    cpus,
    tasks: countsTasks(request) ? tasks : undefined,
    cpusPerTask: request.cpusPerTask && cpusPerTask,
    gpus,
    ...runOptionsOf(runChoicesOf(record), request),
  };
}
