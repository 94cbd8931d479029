import { AllotError } from "../errors.js";
import type { Host } from "../host/types.js";
import type { Detection } from "../job/job.js";
import { topology } from "../node/cpus.js";
import type { Device } from "../node/gpu.js";
import type { Ranks } from "../schedulers/kit/detect.js";
import { parseWhole, shareOf, sum } from "../units/numbers.js";
import { count } from "../units/words.js";
import { bindTasks } from "./bind.js";
import type { NodeLayout, TaskLayout } from "./task-layout.js";

/** Where one task sits, and what it gets. */
export interface Placement extends Ranks {
  host: string;
  nodeRank: number;
  nodes: number;
  cpus: number;
  cpuIds: number[] | null;
  /** Its GPUs, as places in the node's list. */
  gpuPlaces: number[];
  /** The node's list; `null` on another node. */
  devices: readonly Device[] | null;
  /** The launcher shows it only its own cards, so it cannot pick one by its local rank. */
  isolated: boolean;
}

/** Every task's seat. `devices` are those of the node at `here`. */
export function placementsOf(layout: TaskLayout, here: number, devices: readonly Device[]): Placement[] {
  const worldSize = sum(layout.nodes.map(({ tasks }) => tasks));
  let rank = 0;
  return layout.nodes.flatMap((node, nodeRank) =>
    Array.from({ length: node.tasks }, (_, localRank) => ({
      rank: rank++,
      localRank,
      worldSize,
      localWorldSize: node.tasks,
      host: node.host,
      nodeRank,
      nodes: layout.nodes.length,
      cpus: cpusOf(node, localRank, layout.cpusPerTask),
      cpuIds: null,
      gpuPlaces: gpuPlaces(node.gpus, node.tasks, localRank),
      devices: nodeRank === here ? devices.slice(0, node.gpus) : null,
      isolated: false,
    })),
  );
}

export function cpusOf(
  { cpus, tasks }: Pick<NodeLayout, "cpus" | "tasks">,
  localRank: number,
  cpusPerTask: number | null,
): number {
  const share = Math.max(1, shareOf(cpus, tasks, localRank));
  return Math.min(share, cpusPerTask ?? share);
}

/** Neighbouring cards go together. With fewer cards than tasks, neighbouring tasks share one. */
function gpuPlaces(gpus: number, tasks: number, localRank: number): number[] {
  if (gpus < tasks) return gpus === 0 ? [] : [Math.floor((localRank * gpus) / tasks)];
  const first = localRank * Math.floor(gpus / tasks) + Math.min(localRank, gpus % tasks);
  return Array.from({ length: shareOf(gpus, tasks, localRank) }, (_, offset) => first + offset);
}

/** The seat of a task that is already started. `divided`: `devices` are its own, and not all of the node's. */
export function startedPlacement(
  host: Host,
  detection: Detection,
  cpus: number,
  devices: readonly Device[],
  divided: boolean,
): Placement {
  const { job, allocation, launches } = detection;
  const { rank, localRank, worldSize, localWorldSize } = job;
  // The scheduler counts the step's cards on this node, so a task that sees fewer has been bound to its own.
  const bound = launches.length === 0 && (detection.devices?.length ?? 0) < (allocation.gpus?.value ?? 0);
  const isolated = localWorldSize > 1 && (bound || divided);
  const byScheduler = launches.length === 0 ? allocation.task?.nodeRank : undefined;
  return {
    rank,
    localRank,
    worldSize,
    localWorldSize,
    host: job.host,
    nodeRank: byScheduler ?? parseWhole(host.env("GROUP_RANK") ?? "") ?? Math.floor(rank / localWorldSize),
    nodes: Math.ceil(worldSize / localWorldSize),
    cpus,
    cpuIds: null,
    gpuPlaces: isolated ? [...devices.keys()] : gpuPlaces(devices.length, localWorldSize, localRank),
    devices,
    isolated,
  };
}

/** Pins this node's seats. `seats` are all of them, or just one that a launcher started. */
export function bindPlacements(
  host: Host,
  detection: Detection,
  placements: readonly Placement[],
  warnings: string[],
): void {
  const { ids } = detection.cpu;
  const [first] = placements;
  if (!first) return;
  // Each started task works out the whole node's division, and takes its part. One that is bound already stays within that.
  const peers = placements.length < first.localWorldSize && ids.length >= first.cpus * first.localWorldSize;
  const even = { cpus: Math.floor(ids.length / first.localWorldSize), numaNode: null };
  const wants = peers
    ? Array.from({ length: first.localWorldSize }, () => even)
    : placements.map(({ cpus, devices, gpuPlaces: [place = -1] }) => ({
        cpus,
        numaNode: devices?.[place]?.card?.numaNode ?? null,
      }));
  const needed = sum(wants.map(({ cpus }) => cpus));
  if (needed > ids.length) {
    throw new AllotError(
      "does-not-fit",
      `--bind cannot give ${count(wants.length, "task")} disjoint cores out of ${count(ids.length, "CPU")}`,
      {
        hint: "leave out --bind or --oversubscribe",
      },
    );
  }
  if (detection.job.cpus * (peers ? first.localWorldSize : 1) < ids.length) {
    warnings.push(
      `the job's limit (${detection.job.sources.cpus}) names no CPUs, so --bind may pick ones that others use`,
    );
  }
  const bound = bindTasks(topology(host, ids).cpus, wants);
  placements.forEach((placement, index) => {
    placement.cpuIds = bound[peers ? placement.localRank : index]?.slice(0, placement.cpus) ?? null;
  });
}
