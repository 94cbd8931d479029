import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { vendorOf } from "../../node/vendors.js";
import type { Env } from "../../units/env.js";
import { groupBy } from "../../units/group.js";
import { MiB } from "../../units/memory.js";
import { sum } from "../../units/numbers.js";
import { runClient, tryClient } from "../kit/client.js";
import {
  type Inventory,
  type InventoryOptions,
  NO_LIMITS,
  type NodeState,
  once,
  type PartitionState,
} from "../kit/inventory.js";
import { gridengineControl } from "./control.js";
import { type Instance, jobsIn, parseAmount, parseInstances, valueIn } from "./inventory-qstat.js";

interface Complex {
  name: string;
  /** `YES` is for each slot, `JOB` once for the job and `HOST` once on each host. */
  consumable: string;
  /** What a job takes that does not ask. */
  usual: string;
}

/**
 * Each queue is a partition, and its slots on a host are that node's CPUs. Grid Engine lists only what is
 * left of a consumable, and its capacity would take a call for each host; so what jobs hold is added back.
 */
export async function gridEngineInventory({
  env: own,
  signal,
  profile,
}: InventoryOptions): Promise<Inventory> {
  const options = {
    env: { ...own, SGE_LONG_QNAMES: "-1", SGE_SINGLE_LINE: "1" },
    signal,
    unreachable: gridengineControl.unreachable,
  };
  const [definitions, help] = await Promise.all([
    runClient("qconf", ["-sc"], options),
    tryClient("qconf", ["-help"], options),
  ]);
  const complexes = parseComplexes(definitions.stdout);
  const { gpuComplex, memoryComplex, gpuTypeComplex } = profile.gridengine;
  const [gpu, memory, model] = [gpuComplex, memoryComplex, gpuTypeComplex].map((name) =>
    complexes.get(name ?? ""),
  );
  const wanted = [
    "slots",
    "h_rt",
    "mem_total",
    "mem_free",
    ...[gpu, memory, model].flatMap((each) => each?.name ?? []),
  ];
  const listing = await runClient(
    "qstat",
    ["-f", "-r", "-s", "rs", "-u", "*", "-F", [...new Set(wanted)].join(",")],
    options,
  );

  const instances = parseInstances(listing.stdout);
  const byHost = groupBy(instances, ({ host }) => host);
  const vendor = once(vendorOf);
  const pools = new Map<string, PartitionState>();
  for (const instance of instances) {
    const onHost = byHost.get(instance.host) ?? [];
    const [slots, limit] = [valueIn(instance, "slots"), valueIn(instance, memory?.name)];
    const freeSlots = Math.max(0, parseAmount(slots?.text) ?? instance.slots - instance.taken);
    const hostSlots = slots?.from === "hc" ? freeSlots + sum(onHost.map(({ taken }) => taken)) : Infinity;
    const bytes = stockOf(memory, instance, onHost) ?? {
      total: amountIn(instance, "mem_total"),
      free: amountIn(instance, "mem_free"),
    };
    // A plain number that no job uses up tells how many there are, but not how many are free.
    const cards = stockOf(gpu, instance, onHost) ?? { total: amountIn(instance, gpu?.name) ?? 0, free: null };
    const type = valueIn(instance, model?.name)?.text ?? null;
    const node: NodeState = {
      cpus: Math.min(instance.slots, hostSlots),
      cpusPerCore: 1,
      memoryBytes: wholeMiB(bytes.total),
      gpus:
        cards.total > 0
          ? [{ vendor: vendor(type ?? ""), model: type, count: cards.total, free: cards.free }]
          : [],
      freeCpus: freeSlots,
      freeMemoryBytes: wholeMiB(bytes.free),
      up: !/[^aP]/.test(instance.states),
      features: [],
      timeLimitSeconds: amountIn(instance, "h_rt"),
    };
    const perSlot = profile.gridengine.memoryPerSlot && limit?.from.endsWith("f");
    addTo(pools, instance.queue, node, perSlot ? parseAmount(limit?.text) : null);
  }
  const notes = gpu
    ? []
    : [
        `there is no complex ${gpuComplex}; if GPUs have another, name it as gridengine.gpu_complex in a profile`,
      ];
  return {
    name: clusterName(own),
    version: /\d\S*/.exec(help.stdout.split("\n", 1)[0] ?? "")?.[0] ?? null,
    partitions: [...pools.values()],
    notes,
  };
}

/** A partition's limit is the most that any of its hosts allows. */
function addTo(
  pools: Map<string, PartitionState>,
  name: string,
  node: NodeState,
  perSlot: number | null,
): void {
  const pool = pools.get(name) ?? { ...NO_LIMITS, name, default: true, up: false, nodes: [] };
  const most = (old: number | null, fresh: number | null): number | null =>
    pool.nodes.length === 0 ? fresh : old === null || fresh === null ? null : Math.max(old, fresh);
  pool.timeLimitSeconds = most(pool.timeLimitSeconds, node.timeLimitSeconds ?? null);
  pool.maxMemoryBytesPerCpu = most(pool.maxMemoryBytesPerCpu, perSlot);
  pool.up ||= node.up;
  pool.nodes.push(node);
  pools.set(name, pool);
}

function amountIn(instance: Instance, name: string | undefined): number | null {
  return parseAmount(valueIn(instance, name)?.text);
}

/** A consumable's capacity and what is left of it; `undefined` if the complex is not one here. */
function stockOf(
  complex: Complex | undefined,
  instance: Instance,
  onHost: readonly Instance[],
): { total: number; free: number } | undefined {
  const value = valueIn(instance, complex?.name);
  const free = value?.from.endsWith("c") ? parseAmount(value.text) : null;
  if (!complex || free === null) return undefined;
  let total = free;
  for (const each of value?.from === "qc" ? [instance] : onHost) {
    for (const { slots, master, asked = complex.usual } of jobsIn(each, complex.name)) {
      const times = complex.consumable === "JOB" ? Number(master) : complex.consumable === "HOST" ? 1 : slots;
      total += (parseAmount(asked) ?? 0) * times;
    }
  }
  // A slot may hold a third of a card, and the thirds do not add up exactly.
  return { total: Math.round(total), free: Math.max(0, Math.round(free)) };
}

/** qstat prints three decimals, which is exact to about a MiB. */
function wholeMiB(bytes: number | null): number | null {
  return bytes && Math.round(bytes / MiB) * MiB;
}

/** By name and by shortcut. */
function parseComplexes(text: string): Map<string, Complex> {
  const complexes = new Map<string, Complex>();
  for (const line of text.split("\n")) {
    const [name = "#", shortcut = "", , , , consumable = "", usual] = line.trim().split(/\s+/);
    if (name.startsWith("#") || usual === undefined) continue;
    for (const key of [shortcut, name]) complexes.set(key, { name, consumable, usual });
  }
  return complexes;
}

function clusterName(env: Env): string {
  const cell = env.SGE_CELL || "default";
  const path = env.SGE_ROOT && join(env.SGE_ROOT, cell, "common/cluster_name");
  return env.SGE_CLUSTER_NAME || (path && existsSync(path) && readFileSync(path, "utf8").trim()) || cell;
}
