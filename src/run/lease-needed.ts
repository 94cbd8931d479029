import { AllotError } from "../errors.js";
import type { Env } from "../host/host.js";
import type { Detection } from "../job/job.js";
import type { GpuRequest } from "../lease/eligible.js";
import { FRAMEWORK_TABLE } from "../plan/frameworks/table.js";
import { asksForGpus } from "../plan/layout.js";
import type { CheckedOptions } from "./types.js";

/** The lease that the run needs, if any. `shared` is one that a launcher's first task takes for all of them. */
export function leaseNeeded(
  options: CheckedOptions,
  { job, devices }: Detection,
  env: Env,
): { request: GpuRequest; shared: boolean } | undefined {
  const { gpuIds, gpuMemory, tasks, request } = options;
  const local = job.scheduler === "local";
  const asks = asksForGpus(options, options.framework && FRAMEWORK_TABLE[options.framework]);
  // A scheduler has already met a request's model, and may spell it in its own way.
  const gpuType = options.gpuType ?? (local && asks && !gpuIds ? request?.gpuType : undefined);
  const chooses = (gpuType ?? gpuIds ?? gpuMemory) !== undefined;
  if (!(asks || chooses) || (options.gpusPerNode ?? options.gpus) === 0) return undefined;
  const oneNode = job.kind !== "login" && (job.hosts.length === 1 || job.kind === "task" || tasks === 1);
  if (chooses && !oneNode) {
    throw new AllotError(
      "usage",
      "--gpu-type, --gpu-ids and --gpu-memory choose among this node's GPUs, but the tasks start on other nodes",
      { hint: "leave them out, and ask the scheduler for the model, as with allot submit --gpu-type" },
    );
  }
  const gpus = options.gpus ?? (local || chooses ? options.gpusPerNode : undefined);
  // A count subdivides what a job or an outer lease holds, so that two such runs get different cards.
  if (oneNode && (typeof gpus === "number" || chooses)) {
    const implied = gpuIds || (asks && job.localWorldSize === 1) ? "all" : 1;
    return { request: { gpus: gpus ?? implied, gpuType, gpuIds, gpuMemory }, shared: false };
  }
  if (!local || (gpus === undefined && !devices?.length)) return undefined;
  // If each of a launcher's tasks waited for every card, they would wait for each other.
  const shared = job.localWorldSize > 1 && !(options.tasks !== undefined && env.ALLOT_SCOPE);
  return shared && env.ALLOT_LEASE ? undefined : { request: { gpus: "all" }, shared };
}

/** Starts the command on a shared lease's ticket, so that the launcher's other tasks know it for theirs. */
export function firstTaskMark({ job }: Detection): string {
  return `ALLOT_PORT=${job.port}`;
}
