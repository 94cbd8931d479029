import type { RequestFields } from "../request/fields.js";
import { fullShapeOf } from "../request/shape.js";
import type { FeatureTest, PartitionState } from "../schedulers/kit/inventory.js";
import { formatMemory, showMemory } from "../units/memory.js";
import { sum } from "../units/numbers.js";
import { formatTime } from "../units/time.js";
import { count } from "../units/words.js";
import { modelFinder, modelsIn } from "./models.js";
import { most, type Offer } from "./offers.js";

export interface PartitionCheck {
  /** Why it can never run; none if it can. */
  reasons: string[];
  /** The nodes that can take it. */
  offers: Offer[];
}

/** Whether a request can ever run in a partition. Nodes that are down count, since they may come back. */
export function checkPartition(
  request: RequestFields,
  pool: PartitionState,
  all: readonly Offer[],
  wanted?: FeatureTest,
): PartitionCheck {
  const { nodes, cpusPerNode, gpusPerNode, memoryBytesPerNode, timeSeconds } = fullShapeOf(request);
  const [memory, seconds] = [memoryBytesPerNode ?? 0, timeSeconds ?? 0];
  const reasons: string[] = [];
  const limit = pool.timeLimitSeconds ?? Infinity;
  if (seconds > limit) reasons.push(`time ${formatTime(seconds)} is over its limit of ${formatTime(limit)}`);
  if (nodes > (pool.maxNodes ?? Infinity))
    reasons.push(`it allows a job at most ${count(pool.maxNodes ?? 0, "node")}`);
  if (nodes < (pool.minNodes ?? 0)) reasons.push(`it takes only jobs of ${pool.minNodes} nodes or more`);
  const no = (reason: string): PartitionCheck => ({ reasons: [...reasons, reason], offers: [] });

  if (all.length === 0) return no("it has no nodes");
  const open = all.filter(({ node }) => !node.barred);
  if (open.length === 0) return no(`its nodes have ${all[0]?.node.barred}`);
  const featured = open.filter(({ node }) => wanted?.(node.features) ?? true);
  if (featured.length === 0) return no(`no node meets the constraint ${request.constraint}`);

  const checks = (
    typed: string,
  ): [has: (offer: Offer) => number, need: number, say: (best: number) => string][] => [
    [
      ({ gpus, match }) => Math.min(gpus, match?.count ?? Infinity),
      gpusPerNode,
      (best) =>
        best === 0
          ? "it has no GPUs"
          : `${count(gpusPerNode, `${typed}GPU`)} per node is more than its ${best}`,
    ],
    [
      ({ cpus }) => cpus,
      cpusPerNode,
      (best) => `${count(cpusPerNode, "CPU")} per node is more than its ${best}`,
    ],
    [
      (offer) => Math.min(offer.memoryBytes, offer.cpus * (pool.maxMemoryBytesPerCpu ?? Infinity)),
      memory,
      (best) => {
        const show = showMemory(best) === showMemory(memory) ? formatMemory : showMemory;
        return `${show(memory)} of memory per node is more than its ${show(best)}`;
      },
    ],
    [
      (offer) => offer.seconds,
      seconds > limit ? 0 : seconds,
      (best) => `those nodes allow only ${formatTime(best)}`,
    ],
  ];
  const attempt = (offers: Offer[]): PartitionCheck => {
    const list = checks(offers[0]?.match ? `${offers[0].match.name} ` : "");
    const short = list.flatMap(([has, need, say]) =>
      most(offers, has) < need ? say(most(offers, has)) : [],
    );
    if (short.length > 0) return { reasons: [...reasons, ...short], offers: [] };
    const able = offers.filter((offer) => list.every(([has, need]) => has(offer) >= need));
    const total = sum(able.map((offer) => offer.count));
    if (total >= nodes) return { reasons, offers: able };
    if (total === 0) return no("no one node has all that is asked for");
    return no(
      total === pool.nodes.length
        ? `it has only ${count(total, "node")}`
        : `only ${total} of its ${pool.nodes.length} nodes can give that, not ${nodes}`,
    );
  };

  if (gpusPerNode > 0 && featured.every(({ node }) => node.gpus === null))
    return no("its GPUs cannot be counted");
  if (!request.gpuType || gpusPerNode === 0) return attempt(featured);
  const tries = byModel(featured, request.gpuType).map(attempt);
  return (
    tries.find((each) => each.offers.length > 0) ??
    tries[0] ??
    no(`no ${request.gpuType} GPU: ${modelsIn(featured.map(({ node }) => node))}`)
  );
}

/** Why a request is outside what a partition allows one job over all of its nodes. */
export function checkTotals(request: RequestFields, { wholeJob }: PartitionState): string[] {
  if (!wholeJob) return [];
  const { nodes, cpusPerNode, gpusPerNode, memoryBytesPerNode } = fullShapeOf(request);
  const amounts = [
    ["cpus", cpusPerNode, (amount: number) => count(amount, "CPU")],
    ["gpus", gpusPerNode, (amount: number) => count(amount, "GPU")],
    ["memoryBytes", memoryBytesPerNode, (amount: number) => `${showMemory(amount)} of memory`],
  ] as const;
  return amounts.flatMap(([key, perNode, show]) => {
    const [least, most] = [wholeJob.least[key] ?? 0, wholeJob.most[key] ?? Infinity];
    if (perNode === null) return [];
    if (perNode * nodes > most) return `it allows a job at most ${show(most)}`;
    return perNode * nodes < least ? `it takes only jobs of ${show(least)} or more` : [];
  });
}

/** A job gets one model, as its scheduler spells it. The very name wins; else the shortest that holds it comes first. */
function byModel(offers: readonly Offer[], typed: string): Offer[][] {
  const find = modelFinder(typed);
  const groups = new Map<string, Offer[]>();
  for (const offer of offers) {
    for (const match of find(offer.node)) {
      const group = groups.get(match.name) ?? [];
      groups.set(match.name, group);
      group.push({ ...offer, match });
    }
  }
  const exact = groups.get(typed);
  // A slice such as a100_1g.5gb is not what someone who asks for an a100 means.
  const slice = (name: string): boolean => /\dg\.\d+gb/i.test(name);
  const loose = [...groups].filter(([name]) => slice(typed) || !slice(name));
  return exact
    ? [exact]
    : loose.sort(([a], [b]) => a.length - b.length || (a < b ? -1 : 1)).map(([, group]) => group);
}
