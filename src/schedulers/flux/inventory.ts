import { ask, jsonFrom } from "../kit/control-steps.js";
import {
  type Inventory,
  type InventoryOptions,
  type JobTotals,
  NO_LIMITS,
  type NodeState,
  type PartitionState,
  unreadable,
} from "../kit/inventory.js";
import { fluxControl } from "./control.js";
import { parseResourceSet, type RankResources } from "./resource-set.js";

type JobSize = Partial<Record<"nnodes" | "ncores" | "ngpus", number>>;

interface Policy {
  limits?: { duration?: string | number; "job-size"?: { min?: JobSize; max?: JobSize } };
  jobspec?: { defaults?: { system?: { queue?: string } } };
}

interface Queue {
  requires?: string[];
  policy?: Policy;
}

interface Configuration {
  policy?: Policy;
  queues?: Record<string, Queue>;
}

/** Of the instance that `allot submit` would send to. Its CPUs are cores, and it does not schedule memory. */
export async function fluxInventory({ env, signal }: InventoryOptions): Promise<Inventory> {
  const here = { env, signal, settings: {}, unreachable: fluxControl.unreachable };
  const site = {
    ...here,
    env: { ...env, FLUX_KVS_NAMESPACE: undefined, ...(await fluxControl.outerSite?.(env, here)) },
  };
  const flux = (...args: string[]): Promise<string> => ask(site, "flux", args);
  const ranksIn = async (state: string): Promise<Map<number, RankResources>> => {
    const text = await flux("resource", "R", "-s", state);
    const set = parseResourceSet(text);
    if (!set) throw unreadable("flux resource R", text);
    return new Map(set.ranks.map((each) => [each.rank, each]));
  };
  const [all, free, down, configText, status, version] = await Promise.all([
    ranksIn("all"),
    ranksIn("free"),
    ranksIn("down"),
    flux("config", "get"),
    flux("queue", "status"),
    flux("version"),
  ]);
  const nodes = [...all.values()].map((whole) => nodeOf(whole, free.get(whole.rank), !down.has(whole.rank)));
  const { policy, queues = {} } = jsonFrom<Configuration>("flux config get", configText);
  const named: [string | null, Queue][] = Object.entries(queues);
  const closed = status.split("\n").filter((line) => /is (disabled|stopped)/.test(line));
  const partitions = (named.length > 0 ? named : [[null, {}] as const]).map(
    ([name, { requires = [], policy: own }]: readonly [string | null, Queue]): PartitionState => ({
      ...limitsOf(own, policy),
      name,
      default: name === null || name === policy?.jobspec?.defaults?.system?.queue,
      up: !closed.some((line) => name === null || line.startsWith(`${name}: `)),
      nodes: nodes.filter(({ features }) => requires.every((property) => features.includes(property))),
    }),
  );
  return { name: null, version: /^broker:\s*(\S+)/m.exec(version)?.[1] ?? null, partitions, notes: [] };
}

function nodeOf(
  { cores, gpuIds, properties }: RankResources,
  free: RankResources | undefined,
  up: boolean,
): NodeState {
  const cards = { vendor: null, model: null, count: gpuIds.length, free: free?.gpuIds.length ?? 0 };
  return {
    cpus: cores,
    cpusPerCore: 1,
    memoryBytes: null,
    gpus: cards.count > 0 ? [cards] : [],
    freeCpus: free?.cores ?? 0,
    freeMemoryBytes: null,
    up,
    features: properties,
  };
}

/** Each of a queue's limits replaces the instance's. A size of -1 and a duration of 0 lift one. */
function limitsOf(
  queue: Policy | undefined,
  instance: Policy | undefined,
): Omit<PartitionState, "name" | "default" | "up" | "nodes"> {
  const size = (end: "min" | "max", key: keyof JobSize): number | null => {
    const value =
      queue?.limits?.["job-size"]?.[end]?.[key] ?? instance?.limits?.["job-size"]?.[end]?.[key] ?? -1;
    return value < 0 ? null : value;
  };
  const totals = (end: "min" | "max"): JobTotals => ({
    cpus: size(end, "ncores"),
    gpus: size(end, "ngpus"),
    memoryBytes: null,
  });
  return {
    ...NO_LIMITS,
    timeLimitSeconds: durationSeconds(`${queue?.limits?.duration ?? instance?.limits?.duration}`),
    minNodes: size("min", "nnodes"),
    maxNodes: size("max", "nnodes"),
    wholeJob: { least: totals("min"), most: totals("max") },
  };
}

function durationSeconds(text: string): number | null {
  const [, amount, unit = "s"] = /^([\d.]+)([smhd])?$/.exec(text) ?? [];
  const scales: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400 };
  return Math.floor(Number(amount) * (scales[unit] ?? 1)) || null;
}
