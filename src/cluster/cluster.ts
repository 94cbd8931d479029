import { AllotError } from "../errors.js";
import { loadProfile } from "../request/profile.js";
import { findScheduler } from "../schedulers/find.js";
import type { Limits } from "../schedulers/kit/inventory.js";
import type { Env } from "../units/env.js";
import type { Scheduler } from "../units/scheduler.js";
import { quoted } from "../units/words.js";
import { nameOf, readInventory, titleOf } from "./inventory.js";
import { kindsOf, type NodeKind } from "./kinds.js";
import { modelFinder, modelsIn } from "./models.js";

/**
 * A cluster's partitions and nodes.
 *
 * @example
 * const { name, partitions }: Cluster = await getCluster();
 */
export interface Cluster {
  scheduler: Scheduler;
  name: string | null;
  /** The scheduler's. */
  version: string | null;
  /** By name. A node that is in several partitions is listed in each. */
  partitions: Partition[];
  notes: string[];
}

/**
 * A Slurm partition, or another scheduler's queue. Where the scheduler has none, all nodes are in one called `default`.
 * A limit that is `null` does not apply.
 *
 * @example
 * const long = partitions.filter((each: Partition) => (each.timeLimitSeconds ?? Infinity) >= 86400);
 */
export interface Partition extends Limits {
  name: string;
  /** Whether a job that names no partition can land here. */
  default: boolean;
  /** Whether it takes and starts jobs now. */
  up: boolean;
  nodeKinds: NodeKind[];
}

/**
 * Which cluster to ask, and about what.
 *
 * @example
 * const options: ClusterOptions = { to: "slurm", partition: "gpu", signal: AbortSignal.timeout(5000) };
 */
export interface ClusterOptions {
  /** By default the scheduler that this machine submits to. */
  to?: Scheduler;
  /** Only this partition, or these, with commas. */
  partition?: string;
  /** Only nodes with this model of GPU. If there are none, it throws `not-found`. */
  gpuType?: string;
  /** A profile's name or path. */
  profile?: string;
  env?: Env;
  signal?: AbortSignal;
}

/**
 * Describes the cluster that this machine submits to, or this machine where there is none.
 * It makes the same few calls to the scheduler, however many nodes there are.
 *
 * @example
 * const { partitions } = await getCluster({ gpuType: "a100" });
 * for (const { name, nodeKinds } of partitions) console.log(name, nodeKinds[0].free.gpus);
 */
export async function getCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const { to, partition, gpuType, env = process.env, signal } = options;
  const profile = loadProfile({ name: options.profile, env });
  const { scheduler, notes: others } = findScheduler({ to, profile, env });
  const {
    name,
    version,
    partitions: pools,
    notes,
  } = await readInventory(scheduler, partition, { env, signal, profile });

  const find = gpuType === undefined ? undefined : modelFinder(gpuType);
  const partitions = pools.flatMap((pool): Partition[] => {
    const { nodes, wholeJob: _, ...rest } = pool;
    const nodeKinds = kindsOf(find ? nodes.filter((node) => find(node).length > 0) : nodes);
    return find && nodeKinds.length === 0 ? [] : [{ ...rest, name: nameOf(pool), nodeKinds }];
  });
  if (gpuType !== undefined && partitions.length === 0) {
    const where = partition === undefined ? titleOf(scheduler) : `partition ${partition}`;
    throw new AllotError("not-found", `${where} has no GPU of type ${quoted(gpuType)}`, {
      hint: modelsIn(pools.flatMap(({ nodes }) => nodes)),
    });
  }
  return { scheduler, name, version, partitions, notes: [...profile.notes, ...others, ...notes] };
}
