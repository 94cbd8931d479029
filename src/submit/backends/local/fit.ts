// What this machine's own queue can give, and how an item is told its share.

import { AllotError, usageError } from "../../../errors.js";
import { openHost } from "../../../host/host.js";
import { type Detection, detect } from "../../../job/job.js";
import { eligible, shareBytes } from "../../../lease/eligible.js";
import type { LeaseRequest } from "../../../lease/resolve.js";
import type { Device } from "../../../node/gpu.js";
import { cpusOfCards } from "../../../plan/card-share.js";
import type { PlanOptions } from "../../../plan/types.js";
import type { RequestFields } from "../../../request/fields.js";
import type { Resources } from "../../../request/resources.js";
import { countsTasks, fullShapeOf } from "../../../request/shape.js";
import { METER_VARIABLE } from "../../../system/meter/log.js";
import type { Env } from "../../../units/env.js";
import { showMemory } from "../../../units/memory.js";
import { count } from "../../../units/words.js";
import { type JobRecord, requestOfPart, runChoicesOf } from "../../record/format.js";
import { runOptionsOf } from "../../record/item-command.js";
import type { JobSpec } from "../../record/spec.js";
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
export function checkLocal(
  requests: readonly Resources[],
  { run: { bind }, cards }: JobSpec,
  env: Env,
): string[] {
  const detection = detectQueue(env, cards !== undefined || requests.some(({ gpuType }) => gpuType));
  const { job, devices } = detection;
  const notes = requests.flatMap((request) => {
    const { cpusPerNode, gpusPerNode, memoryBytesPerNode: memory, timeSeconds } = fullShapeOf(request);
    if (cards && gpusPerNode === 0)
      throw usageError(
        "--gpus 0 asks for no GPU, so there is none to choose or share",
        "leave out --gpu-ids and --gpu-memory",
      );
    // MIG slices show only in detail, which takes a call to the driver.
    if (gpusPerNode > 0) {
      const enough = (devices?.length ?? 0) >= gpusPerNode;
      eligible(
        { gpus: gpusPerNode, gpuType: request.gpuType, ...cards },
        enough ? detection : detectQueue(env, true),
      );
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
      memory && `with no scheduler, memory is booked among queued jobs, but not enforced${over}`,
      request.signal && !timeSeconds && "the warning signal is left out, since there is no time limit",
      bind &&
        !request.exclusive &&
        "with no scheduler, --bind may pin jobs that run side by side to the same cores; --exclusive keeps them apart",
    ];
  });
  return notes.filter((note): note is string => Boolean(note));
}

export function leaseRequestOf(
  record: JobRecord,
  part: number,
  { job }: Detection,
): LeaseRequest & { gpus: number; cpus: number } {
  const request = requestOfPart(record, part);
  const { gpusPerNode: gpus, cpusPerNode, memoryBytesPerNode } = fullShapeOf(request);
  const cpus = request.exclusive ? Math.max(cpusPerNode, job.cpus) : cpusPerNode;
  const choice = gpus > 0 && { gpuType: request.gpuType, ...record.cards };
  return { gpus, ...choice, cpus, memoryBytes: memoryBytesPerNode ?? undefined };
}

/** What `allot run` is told: the user's choices, and the counts that a scheduler would have given it. */
export function localRunOptions(
  record: JobRecord,
  part: number,
  detection: Detection,
  devices?: readonly Device[],
): PlanOptions {
  const request = requestOfPart(record, part);
  const { tasks, cpusPerTask } = fullShapeOf(request);
  const lease = leaseRequestOf(record, part, detection);
  const { cpus, gpus } = lease;
  const choices = runOptionsOf(runChoicesOf(record), request);
  const cards = {
    devices: devices ?? detection.devices?.slice(0, gpus) ?? [],
    shareBytes: shareBytes(lease),
  };
  // A budget, and not a booking: a job with every card would otherwise wait for every job that has a CPU.
  const budget = getsCardsShare(request) && !choices.bind ? cpusOfCards(detection, cards) : 0;
  return {
    cpus: Math.max(cpus, budget),
    tasks: countsTasks(request) ? tasks : undefined,
    cpusPerTask: request.cpusPerTask && cpusPerTask,
    gpus,
    ...choices,
  };
}

/** Whether its threads are sized by its cards, for want of a count of CPUs. */
export function getsCardsShare(request: RequestFields): boolean {
  const { cpus, cpusPerNode, cpusPerTask } = request;
  return fullShapeOf(request).gpusPerNode > 0 && (cpus ?? cpusPerNode ?? cpusPerTask) === undefined;
}
