import type { Env } from "../host/host.js";
import type { Detection } from "../job/job.js";
import type { GpuRequest } from "../lease/for-run.js";
import { FRAMEWORK_TABLE } from "../plan/frameworks/table.js";
import { asksForGpus } from "../plan/layout.js";
import type { RunOptions } from "./types.js";

function mayLease(options: RunOptions): boolean {
  const asked =
    chooses(options) || asksForGpus(options, options.framework && FRAMEWORK_TABLE[options.framework]);
  return asked && (options.gpusPerNode ?? options.gpus) !== 0;
}

function chooses({ gpuType, gpuIds, gpuMemory }: RunOptions): boolean {
  return (gpuType ?? gpuIds ?? gpuMemory) !== undefined;
}

/** The lease that the run needs, if any. `shared` is one that a launcher's first task takes for all of them. */
export function leaseNeeded(
  options: RunOptions,
  { job, devices }: Detection,
  env: Env,
): { request: GpuRequest; shared: boolean } | undefined {
  if (!mayLease(options) || job.kind === "login") return undefined;
  const { gpuType, gpuIds, gpuMemory, tasks } = options;
  const local = job.scheduler === "local";
  const oneNode = job.hosts.length === 1 || job.kind === "task" || tasks === 1;
  const gpus =
    options.gpus ??
    (local ? options.gpusPerNode : undefined) ??
    (gpuIds || !chooses(options) ? undefined : 1);
  // A count subdivides what a job or an outer lease holds, so that two such runs get different cards.
  if (oneNode && (typeof gpus === "number" || chooses(options)))
    return { request: { gpus: gpus ?? "all", gpuType, gpuIds, gpuMemory }, shared: false };
  if (!local || (gpus === undefined && !devices?.length)) return undefined;
  // If each of a launcher's tasks waited for every card, they would wait for each other.
  const shared = job.localWorldSize > 1 && !(options.tasks !== undefined && env.ALLOT_SCOPE);
  return shared && env.ALLOT_LEASE ? undefined : { request: { gpus: "all" }, shared };
}

/** Starts the command on a shared lease's ticket, so that the launcher's other tasks know it for theirs. */
export function firstTaskMark({ job }: Detection): string {
  return `ALLOT_PORT=${job.port}`;
}
