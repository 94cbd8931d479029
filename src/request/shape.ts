import { parseMemory } from "../units/memory.js";
import { parseTime } from "../units/time.js";
import type { RequestFields } from "./fields.js";

/**
 * A request resolved into numbers. What it leaves to the site's default is `null`.
 *
 * @example
 * const shape: Shape = render({ nodes: 2, tasksPerNode: 4 }, { to: "slurm" }).shape; // tasks: 8
 */
export interface Shape {
  nodes: number;
  /** In the whole job. */
  tasks: number;
  cpusPerTask: number;
  gpusPerNode: number;
  memoryBytesPerNode: number | null;
  timeSeconds: number | null;
  partition: string | null;
}

/** A shape, and what its fullest node holds. */
export interface FullShape extends Shape {
  tasksPerNode: number;
  /** At least `tasksPerNode` times `cpusPerTask`. */
  cpusPerNode: number;
}

export function shapeOf(request: RequestFields): Shape {
  const { tasksPerNode: _tasks, cpusPerNode: _cpus, ...shape } = fullShapeOf(request);
  return shape;
}

/** Unless the request says otherwise: one node, one task on each, one CPU for each, and no GPU. */
export function fullShapeOf(request: RequestFields): FullShape {
  const { memory, memoryPerCpu, time } = request;
  const nodes =
    request.nodes ??
    (request.tasks && request.tasksPerNode ? Math.ceil(request.tasks / request.tasksPerNode) : 1);
  const tasks = request.tasks ?? nodes * (request.tasksPerNode ?? 1);
  const tasksPerNode = Math.ceil(tasks / nodes);
  const share = Math.max(1, Math.floor((request.cpusPerNode ?? 1) / tasksPerNode));
  const cpusPerTask = request.cpusPerTask ?? request.cpus ?? share;
  const cpusPerNode = request.cpusPerNode ?? tasksPerNode * cpusPerTask;
  const fromCpus = memoryPerCpu ? parseMemory(memoryPerCpu) * cpusPerNode : null;
  return {
    nodes,
    tasks,
    cpusPerTask,
    gpusPerNode: request.gpusPerNode ?? request.gpus ?? 0,
    memoryBytesPerNode: memory ? parseMemory(memory) : fromCpus,
    timeSeconds: time ? Math.ceil(parseTime(time)) : null,
    partition: request.partition ?? null,
    tasksPerNode,
    cpusPerNode,
  };
}

/** A count that the user did not give is not written into a job, so that a framework can still choose it. */
export function countsTasks({ tasks, tasksPerNode }: RequestFields): boolean {
  return tasks !== undefined || tasksPerNode !== undefined;
}
