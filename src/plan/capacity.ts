import { AllotError } from "../errors.js";
import { variable } from "../host/host.js";
import type { Host } from "../host/types.js";
import type { Detection } from "../job/job.js";
import { jobNodes, type NodeShare } from "../job/nodes.js";
import { FIRST_PORT } from "../job/port.js";
import { LAUNCHING } from "../schedulers/tables/launch.js";
import { parsePositive } from "../units/numbers.js";
import { count } from "../units/words.js";
import type { PlanOptions } from "./types.js";

/** What there is to divide. */
export interface Capacity {
  nodes: NodeShare[];
  /** This node's place in `nodes`, or -1. */
  here: number;
  /**
   * Who starts the tasks. `here`: this process. `scheduler`: it goes through the scheduler's launcher.
   * `each-node`: this same command is running on every node. `started`: this process is one of them.
   */
  start: "here" | "scheduler" | "each-node" | "started";
  /** The scheduler's launcher starts each task itself. */
  bySteps?: boolean;
  /** The tasks that the job itself asked for: on each node, or in all. */
  asked?: number[] | number | undefined;
  cpusPerTask?: number | undefined;
  /** A request that leaves its CPUs open gets as many as its tasks need. */
  openCpus?: boolean;
  /** The CPUs that go with this many cards, where nothing else says. */
  cpusFor?: ((gpus: number) => number) | undefined;
  /** The GPUs are this job's alone, so they are handed out unasked. */
  ownsGpus: boolean;
  headHost?: string;
  port: number;
}

/** `perNode`: the command is torchrun or its like. */
export function liveCapacity(
  host: Host,
  detection: Detection,
  options: PlanOptions,
  perNode: boolean,
): Capacity {
  const { job, allocation } = detection;
  const base = { ownsGpus: job.scheduler !== "local", port: job.port };
  const share = { host: job.host, cpus: job.cpus, gpus: job.gpus ?? 0 };
  if (job.kind === "local") return { ...base, nodes: [share], here: 0, start: "here" };
  if (job.kind === "batch" && allocation.operator && countsForOnePod(options))
    return { ...base, nodes: [share], here: 0, start: "here" };
  if (job.kind === "task") {
    const start = withinTask(detection, options, perNode);
    if (start !== "each-node") return { ...base, nodes: [share], here: 0, start };
    const nodes = Array.from({ length: job.worldSize }, (_, rank) => ({
      ...share,
      host:
        rank === job.rank
          ? job.host
          : (job.hosts.length === job.worldSize && job.hosts[rank]) || `rank ${rank}'s node`,
    }));
    return { ...base, nodes, here: job.rank, start, headHost: job.headHost };
  }

  const nodes = jobNodes(host, detection);
  const bySteps = LAUNCHING[job.scheduler].step !== undefined;
  // A scheduler that counts only CPUs carries the request's tasks in these. In any other they could only be stale.
  const carried = (name: string): number | undefined =>
    bySteps ? undefined : variable(host, name, parsePositive);
  return {
    ...base,
    nodes,
    here: job.kind === "login" ? -1 : job.hosts.indexOf(job.host),
    bySteps,
    start: allocation.onEachNode ? "each-node" : "scheduler",
    asked: carried("ALLOT_TASKS") ?? allocation.tasksPerNode,
    cpusPerTask: carried("ALLOT_CPUS_PER_TASK") ?? allocation.cpusPerTask,
  };
}

/** An operator runs the command in every pod. With no framework to join them, `--tasks 1` must not leave a pod out. */
function countsForOnePod({ framework, tasks, cpus, gpus }: PlanOptions): boolean {
  return !framework && [tasks, cpus, gpus].some((amount) => typeof amount === "number");
}

/** Whether allot started this task, with no launcher in between. */
export function isAllotsTask({ own, launches }: Detection): boolean {
  return own !== undefined && launches.length === 0;
}

/** A task that is already started is only set up, unless the options plainly ask to divide it. */
function withinTask(detection: Detection, options: PlanOptions, perNode: boolean): Capacity["start"] {
  const { job, allocation } = detection;
  const { tasks, tasksPerNode } = options;
  const byAllot = isAllotsTask(detection);
  const counted = tasks !== undefined || tasksPerNode !== undefined;
  const shell = byAllot || allocation.interactive;
  if (job.worldSize === 1) return counted || perNode || shell ? "here" : "started";
  if (perNode && job.localWorldSize > 1) {
    throw new AllotError(
      "does-not-fit",
      `this command starts a node's workers itself, but ${job.localWorldSize} tasks on this node would each run it`,
      {
        hint: "start one task on each node, or let allot run start it from the batch script",
      },
    );
  }
  if (perNode) return "each-node";
  if (byAllot && counted) return "here";
  const asIs =
    (tasks === undefined || typeof tasks === "string" || tasks === job.worldSize) &&
    (tasksPerNode ?? job.localWorldSize) === job.localWorldSize;
  if (asIs) return "started";
  if (job.localWorldSize === 1 && (typeof tasks !== "number" || tasks % job.worldSize === 0))
    return "each-node";
  throw new AllotError(
    "does-not-fit",
    `the launcher has already started ${count(job.worldSize, "task")}, ${job.localWorldSize} on this node, which the task count contradicts`,
    {
      hint: "leave out --tasks and --tasks-per-node here, or give the count to the launcher",
    },
  );
}

/** A job that does not exist yet, with made-up host names. `options` already hold the request's counts. */
export function requestCapacity(
  options: PlanOptions,
  asked: number | undefined,
  nodeCount: number,
): Capacity {
  const cpus = options.cpusPerNode ?? options.cpus;
  const gpus = options.gpusPerNode ?? options.gpus ?? 0;
  if (gpus === "all" || (options.tasks === "cpu" && !cpus)) {
    throw new AllotError(
      "usage",
      `a request has no ${gpus === "all" ? "GPUs" : "CPUs"} until it says how many`,
      {
        hint: `write --${gpus === "all" ? "gpus" : "cpus"}-per-node N`,
      },
    );
  }
  const nodes = Array.from({ length: nodeCount }, (_, index) => ({
    host: `node${index}`,
    cpus: cpus ?? options.cpusPerTask ?? 1,
    gpus,
  }));
  return { nodes, here: -1, start: "scheduler", asked, openCpus: !cpus, ownsGpus: true, port: FIRST_PORT };
}
