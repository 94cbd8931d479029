import type { Cpu } from "../node/cpus.js";
import { groupBy } from "../units/group.js";

export interface Want {
  cpus: number;
  /** Where its GPU is. */
  numaNode: number | null;
}

/** Disjoint CPUs for each task: on one NUMA node where they fit, and in whole cores first. */
export function bindTasks(available: readonly Cpu[], wants: readonly Want[]): number[][] {
  const nodes = groupBy(available, ({ numaNode }) => numaNode);
  const quotas = spreadOverNodes(new Map([...nodes].map(([node, cpus]) => [node, cpus.length])), wants);
  const bound = wants.map((): number[] => []);
  for (const [node, cpus] of nodes) {
    const cores = [...groupBy(cpus, ({ core }) => core).values()].map((threads) =>
      threads.map(({ id }) => id),
    );
    const left = quotas.map((quota) => quota.get(node) ?? 0);
    const take = (task: number, core: number[]): void => {
      const ids = core.splice(0, left[task]);
      bound[task]?.push(...ids);
      left[task] = (left[task] ?? 0) - ids.length;
    };
    // Everyone's whole cores go before anyone's odd thread, which would split a core that another needs.
    for (const task of left.keys()) {
      for (const core of cores) if (core.length > 0 && core.length <= (left[task] ?? 0)) take(task, core);
    }
    for (const task of left.keys()) {
      while (left[task])
        take(
          task,
          cores.reduce((emptiest, core) => (core.length > emptiest.length ? core : emptiest)),
        );
    }
  }
  return bound.map((ids) => ids.sort((a, b) => a - b));
}

/** How many CPUs each task takes from each NUMA node. Those that fit on one choose first. */
function spreadOverNodes(free: Map<number, number>, wants: readonly Want[]): Map<number, number>[] {
  const quotas = wants.map(() => new Map<number, number>());
  const room = (node: number | null): number => free.get(node ?? -1) ?? 0;
  const roomiest = (): number =>
    [...free.keys()].reduce((best, node) => (room(node) > room(best) ? node : best));
  const take = (task: number, node: number, most: number): number => {
    const taken = Math.min(most, room(node));
    quotas[task]?.set(node, taken);
    free.set(node, room(node) - taken);
    return taken;
  };
  wants.forEach(({ cpus, numaNode }, task) => {
    const node = numaNode !== null && room(numaNode) >= cpus ? numaNode : roomiest();
    if (room(node) >= cpus) take(task, node, cpus);
  });
  wants.forEach(({ cpus }, task) => {
    let left = quotas[task]?.size ? 0 : cpus;
    while (left > 0 && room(roomiest()) > 0) left -= take(task, roomiest(), left);
  });
  return quotas;
}
