import { AllotError } from "../errors.js";
import { type Env, openHost } from "../host/host.js";
import { type Detection, detect } from "../job/job.js";
import { eligible } from "../lease/eligible.js";
import { plan } from "../plan/plan.js";
import type { PlanOptions } from "../plan/types.js";
import { extrasFor } from "../request/extras.js";
import { Resources } from "../request/resources.js";
import { fullShapeOf } from "../request/shape.js";
import type { OwnOptions } from "../schedulers/kit/control.js";
import { controlOf } from "../schedulers/tables/control.js";
import { showMemory } from "../units/memory.js";
import type { Scheduler } from "../units/scheduler.js";
import { count } from "../units/words.js";
import { threadsOf } from "./record/item-command.js";
import { callerVariables } from "./record/variables.js";

/**
 * Plans the job now, so that what `allot run` would refuse is refused before the wait. Where a framework
 * makes more tasks than the request names, the scheduler is asked for them: each needs a CPU.
 */
export function completed(
  request: Resources,
  { framework, threads }: Pick<PlanOptions, "framework" | "threads">,
  command: readonly string[],
): Resources {
  const mode = threadsOf({ threads: threads ?? null }, request) as PlanOptions["threads"];
  const [node] = plan({ request, framework, threads: mode, command, env: {} }).nodes;
  const shape = fullShapeOf(request);
  if (!node || request.tasks || request.tasksPerNode || node.tasks === shape.tasksPerNode) return request;
  const { cpus, gpus, ...rest } = request.toJSON();
  return new Resources({
    ...rest,
    nodes: shape.nodes,
    tasksPerNode: node.tasks,
    cpusPerNode: request.cpusPerNode ?? cpus,
    gpusPerNode: request.gpusPerNode ?? gpus,
  });
}

export function ownOptionsOf({ extraArgs }: Resources, scheduler: Scheduler): OwnOptions {
  return controlOf(scheduler)?.ownOptions(extrasFor(extraArgs, scheduler)) ?? { drop: [] };
}

/** The request less those of its own options that allot carries out itself. */
export function withoutOwn(request: Resources, scheduler: Scheduler): Resources {
  const { drop } = ownOptionsOf(request, scheduler);
  const kept = (options: object): object =>
    Object.fromEntries(Object.entries(options).filter(([key]) => !drop.includes(key)));
  const { extraArgs } = request;
  if (!extraArgs) return request;
  return new Resources({
    ...request.toJSON(),
    extraArgs: { ...kept(extraArgs), [scheduler]: { ...kept(Object(extraArgs[scheduler])) } },
  });
}

/** What the dispatcher detects with. Inside a scheduler's job, the queue must stay within that job. */
export function dispatcherVariables(env: Env): Env {
  const inJob = detect(openHost(env)).job.scheduler !== "local";
  if (!inJob) return callerVariables(env, "local");
  // An enclosing run ends whatever carries its mark.
  return { ...env, ALLOT_LEASE: undefined, ALLOT_SCOPE: undefined, ALLOT_RUN: undefined };
}

/** Refuses what this machine can never give, and notes what it does not enforce. */
export function checkLocal(requests: readonly Resources[], env: Env): string[] {
  const host = openHost(dispatcherVariables(env));
  const detection: Detection = detect(
    host,
    requests.some(({ gpuType }) => gpuType),
  );
  const notes = requests.flatMap((request) => {
    const { cpusPerNode, gpusPerNode, memoryBytesPerNode: memory, timeSeconds } = fullShapeOf(request);
    // MIG slices show only in detail, which takes a call to the driver.
    if (gpusPerNode > 0) {
      const enough = (detection.devices?.length ?? 0) >= gpusPerNode;
      eligible({ gpus: gpusPerNode, gpuType: request.gpuType }, enough ? detection : detect(host, true));
    }
    if (cpusPerNode > detection.job.cpus) {
      throw new AllotError(
        "does-not-fit",
        `${count(cpusPerNode, "CPU")} can never be had: this machine gives ${detection.job.cpus} (${detection.job.sources.cpus})`,
        { hint: "ask for fewer" },
      );
    }
    const over =
      memory && memory > detection.job.memoryBytes
        ? `, and this machine has only ${showMemory(detection.job.memoryBytes)}`
        : "";
    return [
      memory && `with no scheduler, memory is neither set aside nor enforced${over}`,
      request.signal && !timeSeconds && "the warning signal is left out, since there is no time limit",
    ];
  });
  return notes.filter((note): note is string => Boolean(note));
}
