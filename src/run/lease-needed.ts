import { usageError } from "../errors.js";
import type { Detection } from "../job/job.js";
import type { Job } from "../job/types.js";
import type { GpuRequest } from "../lease/eligible.js";
import { isAllotsTask } from "../plan/capacity.js";
import { FRAMEWORK_TABLE } from "../plan/frameworks/table.js";
import { asksForGpus } from "../plan/layout.js";
import type { Env } from "../units/env.js";
import type { CheckedOptions } from "./types.js";

export interface LeaseNeed {
  request: GpuRequest;
  /** A launcher's first task takes it for all of them. */
  shared: boolean;
}

/** The lease that the run needs, if any. */
export function leaseNeeded(options: CheckedOptions, detection: Detection, env: Env): LeaseNeed | undefined {
  const { job } = detection;
  const local = job.scheduler === "local";
  const asks = asksForGpus(options, options.framework && FRAMEWORK_TABLE[options.framework]);
  const choice = chosenCards(options, local && asks);
  if ((options.gpusPerNode ?? options.gpus) === 0) return undefined;

  const oneNode = staysHere(options, job);
  if (choice && !oneNode) {
    throw usageError(
      "--gpu-type, --gpu-ids and --gpu-memory choose among this node's GPUs, but the tasks start on other nodes",
      "leave them out, and ask the scheduler for the model, as with allot submit --gpu-type",
    );
  }
  const unnamed = oneNode ? unnamedCards(options, detection) : undefined;
  if (unnamed) return { request: { gpus: unnamed, ...choice }, shared: false };
  if (!(asks || choice)) return undefined;

  const gpus = options.gpus ?? (local || choice ? options.gpusPerNode : undefined);
  // A count subdivides what a job or an outer lease holds, so that two such runs get different cards.
  if (oneNode && (typeof gpus === "number" || choice)) {
    const implied = options.gpuIds || (asks && job.localWorldSize === 1 && !options.gpuMemory) ? "all" : 1;
    return { request: { gpus: gpus ?? implied, ...choice }, shared: false };
  }
  return local && (gpus !== undefined || detection.devices?.length)
    ? allCards(options, detection, env)
    : undefined;
}

function staysHere({ tasks }: CheckedOptions, { kind, hosts }: Job): boolean {
  return kind !== "login" && (hosts.length === 1 || kind === "task" || tasks === 1);
}

/** How many cards to lease where the scheduler has named none. Every job on the node would otherwise take the first. */
function unnamedCards(options: CheckedOptions, { unnamedAmong, job }: Detection): number | undefined {
  if (!unnamedAmong || job.localWorldSize > 1) return undefined;
  const asked = options.gpusPerNode ?? options.gpus;
  return typeof asked === "number" ? asked : (job.gpus ?? undefined);
}

/** The detection to lease from. */
export function withAllChoices(detection: Detection): Detection {
  return detection.unnamedAmong ? { ...detection, devices: detection.unnamedAmong } : detection;
}

/** What narrows the choice of cards, if anything. A scheduler has already met a request's model, in its own spelling. */
function chosenCards(
  { gpuIds, gpuMemory, gpuType: typed, request }: CheckedOptions,
  requestCounts: boolean,
): Omit<GpuRequest, "gpus"> | undefined {
  const gpuType = typed ?? (requestCounts && !gpuIds ? request?.gpuType : undefined);
  return (gpuType ?? gpuIds ?? gpuMemory) === undefined ? undefined : { gpuType, gpuIds, gpuMemory };
}

/** If each of a launcher's tasks waited for every card, they would wait for each other. */
function allCards({ tasks }: CheckedOptions, detection: Detection, env: Env): LeaseNeed | undefined {
  const dividesOwnTask = tasks !== undefined && isAllotsTask(detection);
  const shared = detection.job.localWorldSize > 1 && !dividesOwnTask;
  return shared && env.ALLOT_LEASE ? undefined : { request: { gpus: "all" }, shared };
}

/** Starts the command on a shared lease's ticket, so that the launcher's other tasks know it for theirs. */
export function firstTaskMark({ job }: Detection): string {
  return `ALLOT_PORT=${job.port}`;
}
