import { type Cluster, getCluster, type Partition } from "../../cluster/cluster.js";
import type { NodeKind } from "../../cluster/kinds.js";
import { AllotError } from "../../errors.js";
import type { CardStatus } from "../../lease/status.js";
import type { Env } from "../../units/env.js";
import { showMemory } from "../../units/memory.js";
import { parseScheduler } from "../../units/scheduler.js";
import { formatTime } from "../../units/time.js";
import { type Command, JSON_FLAG } from "../command.js";
import { print, printJson, sayNotes, table } from "../output.js";

export const clusterCommand: Command = {
  summary: "Show the cluster's partitions, their nodes, and what is free",
  usage: "[--partition NAME] [--gpu-type MODEL] [--json]",
  details: `
It asks the scheduler; where there is none, it shows this machine.
CPUS, MEMORY and GPUS are for each node; IDLE and FREE are for all nodes of the row.`,
  flags: {
    partition: { value: "NAME", help: "only this partition or queue" },
    "gpu-type": { value: "MODEL", help: "only nodes with this GPU; exit 1 if there is none" },
    to: { value: "SCHEDULER", help: "the scheduler to ask, if not the one found" },
    profile: { value: "NAME", help: "a profile's name or path" },
    ...JSON_FLAG,
  },
  examples: ["allot cluster", "allot cluster --gpu-type a100", "allot cluster --partition gpu --json"],
  async run(call) {
    const to = call.text("to");
    const found = await getCluster({
      to: to === undefined ? undefined : parseScheduler(to, "--to"),
      partition: call.text("partition"),
      gpuType: call.text("gpu-type"),
      profile: call.text("profile"),
      env: call.env,
    });
    const here = found.scheduler === "local" ? found.partitions[0]?.nodeKinds[0] : undefined;
    if (here?.gpus) found.notes.push(...(await fillFreeGpus(here, call.env)));
    if (call.has("json")) printJson(found);
    else {
      print(describe(found));
      sayNotes(found.notes);
    }
    return 0;
  },
};

/** With no scheduler, the leases say which GPUs are free. Returns notes. */
async function fillFreeGpus(node: NodeKind, env: Env): Promise<string[]> {
  const { leaseStatus } = await import("../../lease/status.js");
  try {
    const { gpus } = await leaseStatus(env);
    node.free.gpus = freeAmong(gpus);
    for (const each of node.gpuModels) {
      const name = (model: string): string => model.replace(/^.*\bMIG /, "mig-");
      each.free = freeAmong(gpus.filter(({ model }) => name(model) === (each.model ?? "unknown")));
    }
    return [];
  } catch (error) {
    if (!(error instanceof AllotError)) throw error;
    return [`which GPUs are free is unknown: ${error.message}`];
  }
}

function freeAmong(cards: readonly CardStatus[]): number | null {
  if (cards.length === 0 || cards.some(({ state }) => state === "unknown")) return null;
  return cards.filter(({ state }) => state === "free").length;
}

function describe({ name, scheduler, version, partitions }: Cluster): string {
  const starred = partitions.some((partition) => !partition.default);
  const rows = partitions.flatMap((partition) => {
    const title = `${partition.name}${starred && partition.default ? "*" : ""}${partition.up ? "" : " (down)"}`;
    const kinds = partition.nodeKinds.length > 0 ? partition.nodeKinds.map(cells) : [["0"]];
    return kinds.map((kind) => [title, timeOf(partition), ...kind]);
  });
  const head = ["PARTITION", "TIME", "NODES", "CPUS", "MEMORY", "GPUS", "IDLE", "FREE CPUS", "FREE GPUS"];
  return `${name ?? "cluster"}: ${scheduler}${version ? ` ${version}` : ""}\n\n${table([head, ...rows])}`;
}

function timeOf({ timeLimitSeconds }: Partition): string {
  return timeLimitSeconds === null ? "unlimited" : formatTime(timeLimitSeconds);
}

function cells({ count, down, cpus, memoryBytes, gpus, gpuModels, free }: NodeKind): string[] {
  const known = (amount: number | null): string => String(amount ?? "?");
  const models = gpuModels.map(({ count: cards, vendor, model }) => {
    const maker = vendor && !model?.toLowerCase().includes(vendor) ? vendor : null;
    return [cards, maker, model].filter(Boolean).join(" ");
  });
  return [
    down > 0 ? `${count} (${down} down)` : String(count),
    String(cpus),
    memoryBytes === null ? "?" : showMemory(memoryBytes),
    gpus === null ? "?" : models.join(" + ") || "-",
    known(free.nodes),
    known(free.cpus),
    gpus === null ? "?" : gpuModels.map((model) => known(model.free)).join(" + ") || "-",
  ];
}
