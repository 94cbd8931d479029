import { vendorOf } from "../../node/vendors.js";
import { MiB } from "../../units/memory.js";
import { runClient } from "../kit/client.js";
import {
  type GpuState,
  type Inventory,
  type InventoryOptions,
  type NodeState,
  once,
  type PartitionState,
  unreadable,
} from "../kit/inventory.js";
import { slurmControl } from "./control.js";
import { cardsSharedIn } from "./gres.js";

/** Not sinfo, which leaves out the cores and the memory that a node keeps for itself. */
export async function slurmInventory({ env, signal, hidden }: InventoryOptions): Promise<Inventory> {
  const show = async (...args: string[]): Promise<string> =>
    (await runClient("scontrol", args, { env, signal, unreachable: slurmControl.unreachable })).stdout;
  const all = hidden ? ["--all"] : [];
  const [nodes, partitions, config] = await Promise.all([
    show(...all, "--oneliner", "--details", "show", "node"),
    show(...all, "--oneliner", "show", "partition"),
    show("show", "config"),
  ]);
  const setting = (key: string): string | undefined =>
    new RegExp(`^${key} *= *(\\S+)`, "m").exec(config)?.[1];
  const pools = new Map<string, PartitionState>();
  for (const line of records(partitions, "PartitionName=")) {
    const pool = readPartition(` ${line}`, setting);
    pools.set(pool.name ?? "", pool);
  }
  const poolsIn = once((names) => names.split(",").flatMap((name) => pools.get(name) ?? []));
  const readNode = nodeReader();
  for (const line of records(nodes, "NodeName=")) {
    const node = readNode(line);
    for (const pool of poolsIn(value(line, " Partitions="))) pool.nodes.push(node);
  }
  return {
    name: setting("ClusterName") ?? null,
    version: setting("SLURM_VERSION") ?? null,
    partitions: [...pools.values()],
    notes: [],
  };
}

/** An administrator's comment may run over several lines, so only some lines are records. */
function records(text: string, start: string): string[] {
  const lines = text.split("\n").filter((line) => line.startsWith(start));
  if (lines.length === 0 && !/^\s*(No |$)/.test(text)) throw unreadable("scontrol", text.trim());
  return lines;
}

/** `key` includes its space and its equals sign. */
function value(line: string, key: string): string {
  const start = line.indexOf(key);
  if (start < 0) return "";
  const end = line.indexOf(" ", start + 1);
  return line.slice(start + key.length, end < 0 ? undefined : end);
}

function readPartition(line: string, setting: (key: string) => string | undefined): PartitionState {
  const limit = (text: string | undefined, unit = 1): number | null => Number(text) * unit || null;
  const own = (key: string): string => value(line, ` ${key}=`);
  // A partition's own memory limit, of either kind, replaces the cluster's.
  const memory = limit(own("MaxMemPerNode")) || limit(own("MaxMemPerCPU")) ? own : setting;
  const [, days = 0, hours, minutes, seconds] = /^(?:(\d+)-)?(\d+):(\d+):(\d+)$/.exec(own("MaxTime")) ?? [];
  return {
    name: own("PartitionName"),
    default: own("Default") === "YES",
    up: own("State") === "UP",
    timeLimitSeconds: hours
      ? ((Number(days) * 24 + Number(hours)) * 60 + Number(minutes)) * 60 + Number(seconds)
      : null,
    minNodes: limit(own("MinNodes")),
    maxNodes: limit(own("MaxNodes")),
    maxCpusPerNode: limit(own("MaxCPUsPerNode")),
    maxMemoryBytesPerNode: limit(memory("MaxMemPerNode"), MiB),
    maxMemoryBytesPerCpu: limit(memory("MaxMemPerCPU"), MiB),
    nodes: [],
  };
}

/** A node that is powered down to save energy still takes jobs. */
const CLOSED =
  /(^|\+)(DOWN|DRAIN\w*|FAIL\w*|FUTURE|MAINT\w*|RESERVED|NOT_RESPONDING|INVALID_REG|UNKNOWN|ERROR|REBOOT_\w+)|[*$]/;

function nodeReader(): (line: string) => NodeState {
  const isUp = once((state) => !CLOSED.test(state));
  const featuresIn = once((text) => (text === "(null)" || text === "" ? [] : text.split(",").sort()));
  const gpusIn = once((text): GpuState[] => {
    const [installed = "", used = "", features = ""] = text.split(" ");
    const busy = parseGres(used);
    // A card with one shard in use cannot be given whole.
    for (const { type, cards } of cardsSharedIn(used)) {
      if (cards.length > 0) busy.set(type, (busy.get(type) ?? 0) + cards.length);
    }
    // With no type, sites name the card in a feature; `a100` is a model, but `intel` is as often the CPU.
    const hint = features.split(",").find((feature) => /^(nvidia|[rg]tx|[ahvl]\d\d|mi\d{3})/i.test(feature));
    return [...parseGres(installed)].map(([model, count]) => ({
      vendor: vendorOf(model || (hint ?? "")),
      model: model || null,
      count,
      free: used === "" ? null : Math.max(0, count - (busy.get(model) ?? busy.get("") ?? 0)),
    }));
  });
  return (line) => {
    const number = (key: string): number => Number(value(line, key));
    const total = number(" CPUTot=");
    const real = number(" RealMemory=");
    if (!(total > 0 && real >= 0)) throw unreadable("scontrol", line);
    const threads = number(" ThreadsPerCore=") || 1;
    const cpusPerCore = total > number(" Sockets=") * number(" CoresPerSocket=") ? threads : 1;
    const cpus = number(" CPUEfctv=") || total - number(" CoreSpecCount=") * cpusPerCore;
    // 1 is what Slurm assumes where the site did not say.
    const memory = real > 1 ? real - number(" MemSpecLimit=") : null;
    const features = value(line, " AvailableFeatures=");
    return {
      cpus,
      cpusPerCore,
      memoryBytes: memory && memory * MiB,
      gpus: gpusIn(`${value(line, " Gres=")} ${value(line, " GresUsed=")} ${features}`),
      freeCpus: Math.max(0, cpus - number(" CPUAlloc=")),
      freeMemoryBytes: memory && Math.max(0, memory - number(" AllocMem=")) * MiB,
      up: isUp(value(line, " State=")),
      features: featuresIn(features),
    };
  };
}

/** `gpu:a100:2(S:0,1),gpu:4,mps:400` as GPUs by type; "" is no type. */
export function parseGres(text: string): Map<string, number> {
  const counts = new Map<string, number>();
  for (const entry of text.replace(/\((?!null\))[^)]*\)/g, "").split(",")) {
    const [name, ...parts] = entry
      .replace(/^gres[:/]/, "")
      .split(":")
      .filter((part) => part !== "no_consume" && part !== "(null)");
    if (name !== "gpu") continue;
    const [, digits, kilo] = /^(\d+)(K?)$/.exec(parts.at(-1) ?? "") ?? [];
    const type = (digits ? parts.slice(0, -1) : parts).join(":");
    const count = Number(digits ?? 1) * (kilo ? 1024 : 1);
    if (count > 0) counts.set(type, (counts.get(type) ?? 0) + count);
  }
  return counts;
}
