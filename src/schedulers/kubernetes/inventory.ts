import type { Data } from "../../request/data.js";
import { wholeUnits } from "../../units/quantity.js";
import { isRefusal, runClient } from "../client.js";
import {
  type GpuState,
  type Inventory,
  type InventoryOptions,
  NO_LIMITS,
  type NodeState,
  once,
  type Pool,
  unreadable,
  vendorOf,
} from "../inventory.js";
import { nodeAmounts } from "./count.js";
import { cardsIn, type Meaning, meanings } from "./devices.js";
import { textAt } from "./fields.js";
import { type Amounts, podAmounts } from "./pod.js";

// Whole objects run to 10 kB each, so kubectl prints only these fields, a line for each object.
const rows = (...cells: string[]): string => `jsonpath={range .items[*]}${cells.join('{"\\t"}')}{"\\n"}{end}`;
const label = (name: string | null): string =>
  name ? `{.metadata.labels.${name.replaceAll(".", "\\.")}}` : "";
const containers = (key: string): string =>
  `{range .spec.${key}[*]}{.restartPolicy}{"="}{.resources}{";"}{end}`;
const PODS = rows(
  "{.spec.nodeName}",
  containers("initContainers"),
  containers("containers"),
  "{.spec.resources}",
  "{.spec.overhead}",
);

/** Nodes are in one partition, unless the profile names a label that sorts them. */
export async function kubernetesInventory({ env, signal, profile }: InventoryOptions): Promise<Inventory> {
  const { gpuTypeLabel, partitionLabel } = profile.kubernetes;
  const kubectl = async (...args: string[]): Promise<string> =>
    (await runClient("kubectl", args, { env, signal })).stdout;
  const notes: string[] = [];
  const optional = (answer: Promise<string>, note?: string): Promise<string | undefined> =>
    answer.catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
      if (note) notes.push(`${note}: ${error.message}`);
      return undefined;
    });
  const columns = rows(
    "{.metadata.name}",
    label(partitionLabel),
    "{.status.allocatable}",
    label(gpuTypeLabel),
    "{.spec.unschedulable}",
    '{.status.conditions[?(@.type=="Ready")].status}',
    '{range .spec.taints[*]}{.key}{":"}{.effect}{" "}{end}',
  );
  const running = "--field-selector=status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!=";
  const [nodes, pods, version, name] = await Promise.all([
    kubectl("get", "nodes", "--chunk-size=0", "-o", columns),
    optional(
      kubectl("get", "pods", "--all-namespaces", "--chunk-size=0", running, "-o", PODS),
      "what is free is unknown",
    ),
    optional(kubectl("get", "--raw", "/version")),
    optional(kubectl("config", "view", "--minify", "-o", "jsonpath={.clusters[0].name}")),
  ]);

  const used = pods === undefined ? undefined : usedByNode(pods);
  const meaningOf = meanings();
  const offered = once((text) =>
    nodeAmounts({ kind: "Node", status: { allocatable: json(text) } }, meaningOf),
  );
  const vendor = once(vendorOf);
  const pools = new Map<string, Pool>();
  for (const line of nodes.split("\n")) {
    if (!line) continue;
    const [host = "", partition = "", allocatable = "", model = "", cordoned, ready, taints] =
      line.split("\t");
    if (taints === undefined) throw unreadable("kubectl", line);
    const amounts = offered(allocatable);
    const held = used?.get(host);
    const left = (resource: string): bigint => {
      const rest = (amounts.get(resource) ?? 0n) - (held?.get(resource) ?? 0n);
      return rest > 0n ? rest : 0n;
    };
    const gpus: GpuState[] = [];
    for (const [resource, amount] of amounts) {
      const meaning = meaningOf(resource);
      if (meaning.kind !== "gpu" || amount === 0n) continue;
      const free = used ? Number(left(resource) / BigInt(1000 * (meaning.perCard ?? 1))) : null;
      const named = modelOf(resource, meaning, model);
      gpus.push({
        vendor: vendor(resource.split("/")[0] ?? "") ?? vendor(named ?? ""),
        model: named,
        count: cardsIn(amount, meaning),
        free,
      });
    }
    const node: NodeState = {
      cpus: Number((amounts.get("cpu") ?? 0n) / 1000n),
      cpusPerCore: 1,
      memoryBytes: wholeUnits(amounts.get("memory") ?? 0n),
      gpus,
      freeCpus: used ? Number(left("cpu") / 1000n) : null,
      freeMemoryBytes: used ? wholeUnits(left("memory")) : null,
      up: ready === "True" && cordoned !== "true",
      features: [],
      barred: taints ? barredBy(taints, meaningOf) : undefined,
    };
    const pool = pools.get(partition) ?? {
      ...NO_LIMITS,
      name: partition || null,
      default: true,
      up: true,
      nodes: [],
    };
    pools.set(partition, pool);
    pool.nodes.push(node);
  }
  const release = textAt(json(version ?? ""), "gitVersion")?.replace(/^v/, "");
  return { name: name || null, version: release ?? null, partitions: [...pools.values()], notes };
}

function usedByNode(text: string): Map<string, Amounts> {
  const containersIn = (cell = ""): Data[] =>
    cell
      .split(";")
      .slice(0, -1)
      .map((entry) => {
        const [restartPolicy, resources = ""] = entry.split("=", 2);
        return { restartPolicy, resources: json(resources) };
      });
  const amountsOf = once((cells) => {
    const [init, main, resources = "", overhead] = cells.split("\t");
    if (overhead === undefined) throw unreadable("kubectl", cells);
    const spec = {
      initContainers: containersIn(init),
      containers: containersIn(main),
      resources: json(resources),
      overhead: json(overhead),
    };
    return podAmounts(spec, "a pod", new Set());
  });
  const used = new Map<string, Amounts>();
  for (const line of text.split("\n")) {
    if (!line) continue;
    const host = line.slice(0, line.indexOf("\t"));
    const total = used.get(host) ?? new Map();
    used.set(host, total);
    for (const [name, amount] of amountsOf(line.slice(host.length + 1)))
      total.set(name, (total.get(name) ?? 0n) + amount);
  }
  return used;
}

/** A slice or a partition is not the card that the node's label names. */
function modelOf(resource: string, { reason }: Meaning, labelled: string): string | null {
  const unit = resource.slice(resource.indexOf("/") + 1);
  return /MIG|partitions|model/.test(reason) ? unit : labelled || null;
}

/** Kubernetes' own taints come and go with the node's state, and those named after a GPU let in pods that ask for one. */
function barredBy(taints: string, meaningOf: (name: string) => Meaning): string | undefined {
  const keys = taints.split(" ").flatMap((taint) => /^(.*):No(Schedule|Execute)$/.exec(taint)?.[1] ?? []);
  const key = keys.find((each) => !each.startsWith("node.kubernetes.io/") && meaningOf(each).kind !== "gpu");
  return key && `the taint ${key}`;
}

function json(text: string): Data {
  try {
    return text ? (JSON.parse(text) as Data) : {};
  } catch {
    throw unreadable("kubectl", text);
  }
}
