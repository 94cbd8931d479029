import { openHost } from "../host/host.js";
import type { Host } from "../host/types.js";
import { type Detection, detect } from "../job/job.js";
import type { Device } from "../node/gpu.js";
import { resolveRequest } from "../request/resources.js";
import type { Env } from "../units/env.js";
import { count } from "../units/words.js";
import type { LauncherPart } from "./frameworks/framework.js";
import { FRAMEWORK_TABLE } from "./frameworks/table.js";
import type { OwnLauncher } from "./launcher-detect.js";
import { asksForGpus } from "./layout.js";
import { checkOptions } from "./options.js";
import { cardEach, type PendingPlan, pendingForJob, pendingForRequest } from "./pending-plan.js";
import { bindPlacements, type Placement, placementsOf, startedPlacement } from "./placement.js";
import { launcherOf, type TaskContext, taskOf } from "./task.js";
import type { Plan, PlanOptions } from "./types.js";

/**
 * Divides the job into tasks, each with its CPUs, threads, GPUs and variables. It starts nothing and leases nothing.
 *
 * @example
 * for (const task of plan({ tasks: "gpu" }).tasks) console.log(task.rank, task.cpus, task.gpuIds);
 */
export function plan(options: PlanOptions = {}): Plan {
  checkOptions(options);
  const env = options.env ?? process.env;
  if (options.request) return finishPlan(pendingForRequest(resolveRequest(options.request), options, env));
  const host = openHost(env);
  const detection = detect(host);
  const takesGpus = asksForGpus(options, options.framework && FRAMEWORK_TABLE[options.framework]);
  const unchecked =
    detection.job.kind === "local" && takesGpus && (options.gpus ?? options.gpusPerNode) !== 0;
  // As `run` does: no scheduler has checked these cards, and only the driver knows one that cannot compute.
  return planJob(host, unchecked ? detect(host, true) : detection, options, env);
}

/** As `plan`, for a job that is already detected. `devices` are GPUs that the caller holds, to hand out in place of the job's. */
export function planJob(
  host: Host,
  detection: Detection,
  options: PlanOptions,
  env: Env,
  devices?: readonly Device[],
): Plan {
  return finishPlan(
    pendingForJob(
      host,
      detection,
      devices ? { ...options, gpus: devices.length, gpusPerNode: undefined } : options,
      env,
      devices && { devices },
    ),
    devices,
  );
}

/** `ownCpus` overrides the share of a task that is already started. */
export function finishPlan(pending: PendingPlan, held?: readonly Device[], ownCpus?: number): Plan {
  const { layout, options, framework, ownLauncher, inherited, live, here } = pending;
  const devices = held ?? live?.detection.devices ?? [];
  const warnings = [...(live?.host.warnings ?? []), ...pending.warnings];
  const started = live && pending.start === "started";
  const placements = started
    ? [ownPlacement(pending, live, devices, warnings, ownCpus)]
    : placementsOf(layout, here, devices);
  const local = placements.filter((placement) => placement.devices !== null);
  if (options.bind && live) bindPlacements(live.host, live.detection, local, warnings);

  const taskContext: TaskContext = {
    layout,
    options,
    framework,
    inherited,
    detection: live?.detection,
    warnings: new Map(),
  };
  const placement = local[0] ?? placements[0];
  const worldSize = placement?.worldSize ?? 0;
  const context = placement && !started ? { layout, worldSize, placement, options, ownLauncher } : undefined;
  const ownWorkers = ownLauncher && placement && countFor(ownLauncher, placement, options);
  const part =
    context && (ownLauncher?.servesFrameworks ? ownWorkers : (framework?.launcher?.(context) ?? ownWorkers));
  if (part && options.bind) warnings.push("--bind has no effect where the command starts its own workers");
  const tasks = placements.map((one) => taskOf(one, taskContext, !part?.perNode));
  const budget = placements.reduce(
    (least, { cpus, nodeRank }) =>
      part?.perNode && nodeRank !== placement?.nodeRank ? least : Math.min(least, cpus),
    Infinity,
  );
  const launcher = part && placement ? launcherOf(part, placement, budget, taskContext) : null;
  return {
    framework: options.framework ?? null,
    worldSize,
    headHost: layout.headHost,
    port: layout.port,
    nodes: layout.nodes.map(({ host, tasks: amount, cpus, gpus }) => ({ host, tasks: amount, cpus, gpus })),
    tasks,
    launcher,
    warnings: [...warnings, ...taskContext.warnings.values()],
  };
}

/** With no framework, a launcher that was given no count is told the plan's, and nothing else. */
function countFor(
  { name, takesCount, perNode = false, workers, each }: OwnLauncher,
  placement: Placement,
  options: PlanOptions,
): LauncherPart {
  const open = workers === undefined && each === undefined;
  if (name === "torchrun" && open && placement.localWorldSize > 1)
    return { perNode: true, args: [], variables: { PET_NPROC_PER_NODE: `${placement.localWorldSize}` } };
  // In a job, mpirun and srun find the job's own count themselves.
  const counted = options.tasksPerNode !== undefined || (options.tasks ?? 1) !== 1;
  const args = open && counted && takesCount ? ["-n", `${placement.worldSize}`] : [];
  return { perNode, args };
}

function ownPlacement(
  { layout, options, framework }: PendingPlan,
  { host, detection }: NonNullable<PendingPlan["live"]>,
  devices: readonly Device[],
  warnings: string[],
  ownCpus: number | undefined,
): Placement {
  const { cpus = 1, gpus = 0 } = layout.nodes[0] ?? {};
  // An outer allot has divided the cards already, unless the framework has them all stay visible.
  const byOuter = detection.own !== undefined && detection.launches.length === 0;
  const divided =
    devices !== detection.devices ||
    (byOuter && !(framework?.showsAllGpus && gpus >= detection.job.localWorldSize));
  const share = ownCpus ?? Math.min(cpus, layout.cpusPerTask ?? cpus);
  const placement = startedPlacement(host, detection, share, devices.slice(0, gpus), divided && gpus > 0);
  const [cards, tasks] = [placement.devices?.length ?? 0, placement.localWorldSize];
  if (
    framework?.needsCardEach &&
    !options.oversubscribe &&
    !placement.isolated &&
    cards > 0 &&
    cards < tasks
  ) {
    throw cardEach(options, `${tasks} tasks share ${count(cards, "GPU")} on ${placement.host}`);
  }
  if (framework?.showsAllGpus && placement.isolated && cards > 0 && placement.rank === 0) {
    warnings.push(
      "each task is shown only its own GPUs, so each numbers them from 0; NCCL is faster when a node's tasks see them all",
    );
  }
  return placement;
}
