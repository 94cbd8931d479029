// Not run against LSF. docs/tested.md says what was checked, and against what.

import { vendorOf } from "../../node/vendors.js";
import { sameHost } from "../../units/host-list.js";
import { MiB } from "../../units/memory.js";
import { parseWhole } from "../../units/numbers.js";
import { isRefusal } from "../kit/client.js";
import { ask, sizeBytes } from "../kit/control-steps.js";
import {
  type Inventory,
  type InventoryOptions,
  NO_LIMITS,
  type NodeState,
  type PartitionState,
} from "../kit/inventory.js";
import { lsfControl, recordsIn } from "./control.js";

/** `closed_Full`, `closed_Excl` and `closed_Busy` are hosts at work. */
const UP = /^(ok|closed_(Full|Excl|Busy|cu_excl))$/i;

export async function lsfInventory({ env, signal }: InventoryOptions): Promise<Inventory> {
  const site = { env, signal, settings: {}, unreachable: lsfControl.unreachable };
  // Refused at a site with no host groups, or no GPUs.
  const orNone = (error: unknown): string => {
    if (isRefusal(error)) return "";
    throw error;
  };
  const [identity, slots, hardware, cards, queues, groupText] = await Promise.all([
    ask(site, "lsid", []),
    ask(site, "bhosts", ["-X", "-o", "host_name status max njobs ngpus ngpus_alloc", "-json"]),
    ask(site, "lshosts", ["-w"]),
    ask(site, "lshosts", ["-gpu", "-w"]).catch(orNone),
    ask(site, "bqueues", ["-l"]),
    ask(site, "bmgroup", ["-w", "-r"]).catch(orNone),
  ]);
  const [machines, models, groups] = [rowsByName(hardware), rowsByName(cards), rowsByName(groupText)];
  const nodes = new Map<string, NodeState>();
  for (const record of recordsIn("bhosts", slots)) {
    const name = record.HOST_NAME ?? "";
    const node = nodeOf(record, machines.get(name) ?? [], models.get(name)?.[1] ?? null);
    // A management host has no slots.
    if (node.cpus > 0) nodes.set(name, node);
  }
  return {
    name: /^My cluster name is (\S+)/m.exec(identity)?.[1] ?? null,
    version: /\bLSF\b.*? (\d+(?:\.\d+)+)/.exec(identity)?.[1] ?? null,
    partitions: queues
      .split(/^QUEUE: */m)
      .slice(1)
      .map((block) => partitionOf(block, nodes, groups)),
    notes: [],
  };
}

/** A table's rows as words, by their first. A row that goes on from the one above starts with a space. */
function rowsByName(table: string): Map<string, string[]> {
  const rows = table
    .split("\n")
    .filter((line) => /^\S/.test(line))
    .map((line) => line.trim().split(/\s+/));
  return new Map(rows.map(([name = "", ...rest]) => [name, rest]));
}

/** `machine` is its row of `lshosts`: type, model, cpuf, ncpus, maxmem, maxswp, server and resources. */
function nodeOf(
  record: Partial<Record<string, string>>,
  machine: readonly string[],
  model: string | null,
): NodeState {
  const number = (key: string): number | undefined => parseWhole(record[key] ?? "");
  const [, , , ncpus = "", memory, , , ...resources] = machine;
  const cpus = number("MAX") ?? parseWhole(ncpus) ?? 0;
  const count = number("NGPUS") ?? 0;
  const isTaken = /excl/i.test(record.STATUS ?? "");
  const left = (all: number, key: string): number => (isTaken ? 0 : Math.max(0, all - (number(key) ?? 0)));
  return {
    cpus,
    cpusPerCore: 1,
    memoryBytes: sizeBytes(memory, MiB) ?? null,
    gpus:
      count > 0 ? [{ vendor: vendorOf(model ?? ""), model, count, free: left(count, "NGPUS_ALLOC") }] : [],
    freeCpus: left(cpus, "NJOBS"),
    freeMemoryBytes: null,
    up: UP.test(record.STATUS ?? ""),
    features: resources.join(" ").match(/[^\s()]+/g) ?? [],
  };
}

/** One queue of `bqueues -l`. */
function partitionOf(
  block: string,
  nodes: ReadonlyMap<string, NodeState>,
  groups: ReadonlyMap<string, string[]>,
): PartitionState {
  // Defaults come first, where there are any.
  const maxima = block.replace(/^DEFAULT LIMITS:.*?(?=^MAXIMUM LIMITS:|^SCHEDULING PARAMETERS)/ms, "");
  const minutes = Number(/\bRUNLIMIT *\n *([\d.]+) min/.exec(maxima)?.[1]);
  // The least, the default and the most; or the least and the most; or the most.
  const slots = /^ *(?:TASK|PROC)LIMIT *\n([ \d]+)$/m.exec(maxima)?.[1]?.trim().split(/ +/).map(Number) ?? [];
  const open = { gpus: null, memoryBytes: null };
  const hosts = hostsIn(/^HOSTS:(.*)/m.exec(block)?.[1] ?? "all", [...nodes.keys()], groups);
  return {
    ...NO_LIMITS,
    name: block.split(/\s/, 1)[0] ?? "",
    default: /This is (the|one of the) default queue/.test(block),
    up: /\bOpen:Active\b/.test(block),
    timeLimitSeconds: Math.round(minutes * 60) || null,
    wholeJob: {
      least: { ...open, cpus: (slots.length > 1 && slots[0]) || null },
      most: { ...open, cpus: slots.at(-1) ?? null },
    },
    nodes: hosts.flatMap((name) => nodes.get(name) ?? []),
  };
}

/** A queue's list has hosts, `group/` and `all`, each perhaps with a `+preference`, or with `~` to leave it out. */
function hostsIn(list: string, all: readonly string[], groups: ReadonlyMap<string, string[]>): string[] {
  const known = new Set(all);
  const expand = (word: string): readonly string[] => {
    const name = word.replace(/^~|\/?!?(\+\d*)?\/?$/g, "");
    const members = groups.get(name) ?? [name];
    if (members.includes("all") || name === "others") return all;
    return members.flatMap((member) =>
      known.has(member) ? member : all.filter((host) => sameHost(host, member)),
    );
  };
  const words = list.trim().split(/\s+/);
  const barred = new Set(words.filter((word) => word.startsWith("~")).flatMap(expand));
  return [...new Set(words.flatMap(expand))].filter((name) => !barred.has(name));
}
