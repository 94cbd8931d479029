import type { GpuVendor } from "../node/gpu.js";
import type { GpuState, NodeState } from "../schedulers/kit/inventory.js";
import { sum } from "../units/numbers.js";

/**
 * Nodes with the same hardware. What the scheduler does not tell is `null`.
 *
 * @example
 * const { count, cpus, gpus }: NodeKind = (await getCluster()).partitions[0].nodeKinds[0];
 */
export interface NodeKind {
  /** How many such nodes there are, up or not. */
  count: number;
  /** How many of them take no new jobs. */
  down: number;
  /** What jobs can have of each node. */
  cpus: number;
  memoryBytes: number | null;
  gpus: number | null;
  /** `count` is for each node, and `free` for all of them. */
  gpuModels: { vendor: GpuVendor | null; model: string | null; count: number; free: number | null }[];
  /** Over all of them that are up; `nodes` are those that no job uses. */
  free: { nodes: number | null; cpus: number | null; memoryBytes: number | null; gpus: number | null };
}

/** The most GPUs first, then CPUs, then memory. */
export function kindsOf(nodes: readonly NodeState[]): NodeKind[] {
  const kinds = new Map<string, NodeKind>();
  for (const node of nodes) {
    const key = hardwareOf(node);
    const kind = kinds.get(key) ?? emptyKind(node);
    kinds.set(key, kind);
    kind.count++;
    if (!node.up) {
      kind.down++;
      continue;
    }
    const { free } = kind;
    free.nodes = plus(free.nodes, node.freeCpus === null ? null : Number(node.freeCpus >= node.cpus));
    free.cpus = plus(free.cpus, node.freeCpus);
    free.memoryBytes = plus(free.memoryBytes, node.freeMemoryBytes);
    inOrder(node.gpus).forEach((gpu, index) => {
      const model = kind.gpuModels[index];
      if (model) model.free = plus(model.free, gpu.free);
      free.gpus = plus(free.gpus, gpu.free);
    });
  }
  return [...kinds]
    .sort(
      ([x, a], [y, b]) =>
        (b.gpus ?? 0) - (a.gpus ?? 0) ||
        b.cpus - a.cpus ||
        (b.memoryBytes ?? 0) - (a.memoryBytes ?? 0) ||
        (x < y ? -1 : 1),
    )
    .map(([, kind]) => kind);
}

/** Equal for nodes of one kind. */
export function hardwareOf({ cpus, memoryBytes, gpus }: NodeState): string {
  let key = `${cpus} ${memoryBytes}${gpus ? "" : " ?"}`;
  for (const { vendor, model, count } of inOrder(gpus)) key += `\t${vendor} ${model} ${count}`;
  return key;
}

export function gpuCount(gpus: readonly GpuState[]): number {
  return sum(gpus.map(({ count }) => count));
}

function emptyKind({ cpus, memoryBytes, gpus }: NodeState): NodeKind {
  return {
    count: 0,
    down: 0,
    cpus,
    memoryBytes,
    gpus: gpus && gpuCount(gpus),
    gpuModels: inOrder(gpus).map((gpu) => ({ ...gpu, free: 0 })),
    free: { nodes: 0, cpus: 0, memoryBytes: 0, gpus: gpus && 0 },
  };
}

function inOrder(gpus: NodeState["gpus"]): readonly GpuState[] {
  if (!gpus || gpus.length < 2) return gpus ?? [];
  return gpus.toSorted((a, b) => (`${a.model} ${a.vendor}` < `${b.model} ${b.vendor}` ? -1 : 1));
}

function plus(a: number | null, b: number | null): number | null {
  return a === null || b === null ? null : a + b;
}
