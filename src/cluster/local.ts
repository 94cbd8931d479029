import { getJob } from "../job/job.js";
import { getNode } from "../node/node.js";
import {
  type GpuState,
  type Inventory,
  type InventoryOptions,
  NO_LIMITS,
  type NodeState,
} from "../schedulers/kit/inventory.js";

/** This machine as a cluster of one node. No scheduler keeps its books, so what is free is unknown. */
export function localInventory({ env }: InventoryOptions): Inventory {
  const { host, cpus, memoryBytes, gpus, cards, warnings } = getNode({ env });
  const job = getJob({ env });
  const models = new Map<string, GpuState>();
  for (const { vendor, model: card, slices } of cards) {
    for (const model of slices.length > 0
      ? slices.map(({ profile }) => `mig-${profile ?? "slice"}`)
      : [card]) {
      const key = `${vendor} ${model}`;
      models.set(key, { vendor, model, count: (models.get(key)?.count ?? 0) + 1, free: null });
    }
  }
  const node: NodeState = {
    cpus,
    cpusPerCore: 1,
    memoryBytes,
    gpus: gpus === null ? null : [...models.values()],
    freeCpus: null,
    freeMemoryBytes: null,
    up: true,
    features: [],
    // A container or a mask may hold this process, and all that it starts, to less than is installed.
    slot: { cpus: job.cpus, memoryBytes: job.memoryBytes, gpus: job.gpus ?? 0 },
  };
  const partitions = [{ ...NO_LIMITS, name: null, default: true, up: true, nodes: [node] }];
  return { name: host, version: null, partitions, notes: warnings };
}
