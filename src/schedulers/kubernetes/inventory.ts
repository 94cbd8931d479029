import { isRefusal, runClient } from "../kit/client.js";
import {
  type Inventory,
  type InventoryOptions,
  NO_LIMITS,
  once,
  type PartitionState,
  unreadable,
} from "../kit/inventory.js";
import { kubernetesControl } from "./control.js";
import { type Meaning, meanings } from "./devices.js";
import { textAt } from "./fields.js";
import { json, nodeOf, podsByNode, stockIn } from "./inventory-node.js";

// Whole objects run to 10 kB each, so kubectl prints only these fields, a line for each object.
const rows = (...cells: string[]): string => `jsonpath={range .items[*]}${cells.join('{"\\t"}')}{"\\n"}{end}`;
const label = (name: string | null): string =>
  name ? `{.metadata.labels.${name.replaceAll(".", "\\.")}}` : "";
const containers = (key: string): string =>
  `{range .spec.${key}[*]}{.restartPolicy}{"="}{.resources}{";"}{end}`;
const PODS = rows(
  "{.spec.nodeName}",
  "{.metadata.ownerReferences[*].kind}",
  containers("initContainers"),
  containers("containers"),
  "{.spec.resources}",
  "{.spec.overhead}",
);

/** Nodes are in one partition, unless the profile names a label that sorts them. */
export async function kubernetesInventory({ env, signal, profile }: InventoryOptions): Promise<Inventory> {
  const { gpuTypeLabel, partitionLabel } = profile.kubernetes;
  const kubectl = async (...args: string[]): Promise<string> =>
    (await runClient("kubectl", args, { env, signal, unreachable: kubernetesControl.unreachable })).stdout;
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
      "what is free, and what DaemonSets keep, is unknown",
    ),
    optional(kubectl("get", "--raw", "/version")),
    optional(kubectl("config", "view", "--minify", "-o", "jsonpath={.clusters[0].name}")),
  ]);

  const used = pods === undefined ? undefined : podsByNode(pods);
  const meaningOf = meanings();
  const offered = once((text) => stockIn(text, meaningOf));
  const pools = new Map<string, PartitionState>();
  for (const line of nodes.split("\n")) {
    if (!line) continue;
    const [host = "", partition = "", allocatable = "", model = "", cordoned, ready, taints] =
      line.split("\t");
    if (taints === undefined) throw unreadable("kubectl", line);
    const node = nodeOf(offered(`${allocatable}\t${model}`), used && (used.get(host) ?? []));
    node.up = ready === "True" && cordoned !== "true";
    if (taints) node.barred = barredBy(taints, meaningOf);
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

/** Kubernetes' own taints come and go with the node's state, and those named after a GPU let in pods that ask for one. */
function barredBy(taints: string, meaningOf: (name: string) => Meaning): string | undefined {
  const keys = taints.split(" ").flatMap((taint) => /^(.*):No(Schedule|Execute)$/.exec(taint)?.[1] ?? []);
  const key = keys.find((each) => !each.startsWith("node.kubernetes.io/") && meaningOf(each).kind !== "gpu");
  return key && `the taint ${key}`;
}
