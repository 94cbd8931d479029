import type { NodeState, PartitionState } from "../schedulers/kit/inventory.js";
import { gpuCount, hardwareOf } from "./kinds.js";
import type { Match } from "./models.js";

/** What one job can have of each of several like nodes. */
export interface Offer {
  count: number;
  /** How many of them take jobs now. */
  up: number;
  cpus: number;
  /** `Infinity` where the scheduler does not tell. */
  memoryBytes: number;
  /** Of every model. */
  gpus: number;
  seconds: number;
  /** One of them. */
  node: NodeState;
  /** The cards that the request's `gpuType` means. */
  match?: Match;
}

export function offersOf({ nodes, maxCpusPerNode, maxMemoryBytesPerNode }: PartitionState): Offer[] {
  const offers = new Map<string, Offer>();
  for (const node of nodes) {
    const { slot, features, cpusPerCore, timeLimitSeconds, barred } = node;
    const key = `${hardwareOf(node)} ${[slot?.cpus, slot?.memoryBytes, slot?.gpus, cpusPerCore, timeLimitSeconds, barred, features]}`;
    const offer = offers.get(key) ?? {
      count: 0,
      up: 0,
      cpus: Math.min((slot ?? node).cpus, maxCpusPerNode ?? Infinity),
      memoryBytes: Math.min((slot ?? node).memoryBytes ?? Infinity, maxMemoryBytesPerNode ?? Infinity),
      gpus: slot?.gpus ?? gpuCount(node.gpus ?? []),
      seconds: timeLimitSeconds ?? Infinity,
      node,
    };
    offers.set(key, offer);
    offer.count++;
    offer.up += Number(node.up);
  }
  return [...offers].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, offer]) => offer);
}

/** Not Math.max(...), which overflows the stack on a cluster whose nodes all differ. */
export function most(offers: readonly Offer[], of: (offer: Offer) => number): number {
  return offers.reduce((best, offer) => Math.max(best, of(offer)), -Infinity);
}

export function least(offers: readonly Offer[], of: (offer: Offer) => number): number {
  return -most(offers, (offer) => -of(offer));
}
