import { vendorOf } from "../../node/vendors.js";
import type { Data } from "../../request/data.js";
import { type GpuState, type NodeState, once, unreadable } from "../kit/inventory.js";
import { nodeAmounts } from "./count/count.js";
import type { Meaning } from "./devices.js";
import { type Amounts, podAmounts } from "./pod.js";

/** Thousandths of each resource, as plain numbers: these sums are made for every node. */
type Thousandths = Map<string, number>;

/** What a node offers. */
export interface Stock {
  amounts: Thousandths;
  cards: (Pick<GpuState, "vendor" | "model"> & { resource: string; perCard: number })[];
}

export interface Pod {
  amounts: Thousandths;
  /** A DaemonSet's or a static pod never leaves, so no job can ever have its part. */
  lasts: boolean;
}

/** From a node's allocatable resources and its model label, with a tab between. */
export function stockIn(cells: string, meaningOf: (name: string) => Meaning): Stock {
  const [allocatable = "", labelled] = cells.split("\t");
  const amounts = plain(nodeAmounts({ kind: "Node", status: { allocatable: json(allocatable) } }, meaningOf));
  const cards = [...amounts].flatMap(([resource, amount]) => {
    const { kind, namesModel, perCard = 1 } = meaningOf(resource);
    const [domain = "", unit = ""] = resource.split("/");
    // A slice or a partition is not the card that the node's label names.
    const model = namesModel ? unit : labelled || null;
    return kind === "gpu" && amount > 0
      ? { resource, perCard, model, vendor: vendorOf(domain) ?? vendorOf(model ?? "") }
      : [];
  });
  return { amounts, cards };
}

/** Without its pods, what is free is unknown. */
export function nodeOf({ amounts, cards }: Stock, pods: readonly Pod[] | undefined): NodeState {
  const daemons = pods?.filter(({ lasts }) => lasts) ?? [];
  const left = (resource: string, holders: readonly Pod[] = [], unit = 1): number => {
    let rest = amounts.get(resource) ?? 0;
    for (const pod of holders) rest -= pod.amounts.get(resource) ?? 0;
    return Math.max(0, Math.floor(rest / (1000 * unit)));
  };
  return {
    cpus: left("cpu"),
    cpusPerCore: 1,
    memoryBytes: left("memory"),
    gpus: cards.map(({ vendor, model, resource, perCard }) => ({
      vendor,
      model,
      count: left(resource, [], perCard),
      free: pods ? left(resource, pods, perCard) : null,
    })),
    freeCpus: pods ? left("cpu", pods) : null,
    freeMemoryBytes: pods ? left("memory", pods) : null,
    up: true,
    features: [],
    slot: {
      cpus: left("cpu", daemons),
      memoryBytes: left("memory", daemons),
      // A request names one resource, so whole cards and slices do not add up for it.
      gpus: cards.reduce(
        (most, { resource, perCard }) => Math.max(most, left(resource, daemons, perCard)),
        0,
      ),
    },
  };
}

/** From lines of a node's name, owners' kinds, init containers, containers, the pod's resources and its overhead. */
export function podsByNode(text: string): Map<string, Pod[]> {
  const containersIn = (cell = ""): Data[] =>
    cell
      .split(";")
      .slice(0, -1)
      .map((entry) => {
        const [restartPolicy, resources = ""] = entry.split("=", 2);
        return { restartPolicy, resources: json(resources) };
      });
  const podIn = once((cells): Pod => {
    const [owners = "", init, main, resources = "", overhead] = cells.split("\t");
    if (overhead === undefined) throw unreadable("kubectl", cells);
    const spec = {
      initContainers: containersIn(init),
      containers: containersIn(main),
      resources: json(resources),
      overhead: json(overhead),
    };
    return {
      amounts: plain(podAmounts(spec, "a pod", new Set())),
      lasts: /\b(DaemonSet|Node)\b/.test(owners),
    };
  });
  const pods = new Map<string, Pod[]>();
  for (const line of text.split("\n")) {
    if (!line) continue;
    const host = line.slice(0, line.indexOf("\t"));
    const pod = podIn(line.slice(host.length + 1));
    if (!pods.get(host)?.push(pod)) pods.set(host, [pod]);
  }
  return pods;
}

function plain(amounts: Amounts): Thousandths {
  return new Map([...amounts].map(([name, amount]) => [name, Number(amount)]));
}

export function json(text: string): Data {
  try {
    return text ? (JSON.parse(text) as Data) : {};
  } catch {
    throw unreadable("kubectl", text);
  }
}
