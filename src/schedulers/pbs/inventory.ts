import type { Dialects } from "../../request/profile-format.js";
import { maxOf, parseWhole } from "../../units/numbers.js";
import { ask, clockSeconds, sizeBytes } from "../kit/control-steps.js";
import {
  type Inventory,
  type InventoryOptions,
  type JobTotals,
  NO_LIMITS,
  type PartitionState,
} from "../kit/inventory.js";
import { type PbsObject, parsePbsObjects, resourcesOf } from "./attributes.js";
import { pbsControl } from "./control.js";
import { featuresIn, type PbsNode, parseNodes } from "./inventory-nodes.js";

interface PbsCluster {
  server: PbsObject | undefined;
  queues: readonly PbsObject[];
  nodes: readonly PbsNode[];
  profile: Dialects;
}

export async function pbsInventory({ env, signal, profile }: InventoryOptions): Promise<Inventory> {
  const site = { env, signal, settings: {}, unreachable: pbsControl.unreachable };
  const [nodeText, queueText, serverText] = await Promise.all([
    // Torque has no vnodes.
    ask(site, "pbsnodes", [profile.pbs.dialect === "torque" ? "-a" : "-av"], /no node list/i),
    ask(site, "qstat", ["-Q", "-f"]),
    ask(site, "qstat", ["-B", "-f"]),
  ]);
  const [server] = parsePbsObjects(serverText);
  const cluster = {
    server,
    queues: parsePbsObjects(queueText),
    nodes: parseNodes(nodeText, profile),
    profile,
  };
  const routed = cluster.queues.filter((queue) => isSet(queue, "from_route_only"));
  const names = routed.map(({ name }) => name).join(", ");
  return {
    name: server?.name ?? null,
    version: server?.attributes.get("pbs_version") ?? null,
    partitions: cluster.queues
      .filter((queue) => !routed.includes(queue))
      .map((queue) => partitionOf(queue, cluster)),
    notes: names ? [`queues that only a routing queue leads to are not listed: ${names}`] : [],
  };
}

function isSet({ attributes }: PbsObject, name: string): boolean {
  return attributes.get(name) === "True";
}

/** A routing queue has the nodes of all the queues that it leads to, and the loosest of their limits. */
function partitionOf(queue: PbsObject, cluster: PbsCluster): PartitionState {
  const { server, profile } = cluster;
  const ends = destinationsOf(queue, cluster.queues);
  const limit = (attribute: string, parse: (text: string) => number | undefined): number | null => {
    const isLeast = attribute.startsWith("resources_min");
    // A least value is negated, so that the larger is always the looser.
    const sign = isLeast ? -1 : 1;
    const of = (each: PbsObject | undefined): number | undefined => {
      const value = parse(each?.attributes.get(attribute) ?? "");
      return value === undefined ? undefined : sign * value;
    };
    const loosest = maxOf(ends.map((end) => of(end) ?? of(server) ?? Infinity));
    const value = Math.min(of(queue) ?? Infinity, loosest);
    return Number.isFinite(value) ? Math.abs(value) : null;
  };
  const totals = (kind: string): JobTotals => ({
    cpus: limit(`${kind}.ncpus`, parseWhole),
    gpus: limit(`${kind}.${profile.pbs.gpuResource}`, parseWhole),
    memoryBytes: limit(`${kind}.mem`, sizeBytes),
  });
  const isOpen = (each: PbsObject): boolean => isSet(each, "enabled") && isSet(each, "started");
  return {
    ...NO_LIMITS,
    name: queue.name,
    default: server?.attributes.get("default_queue") === queue.name,
    up: isOpen(queue) && ends.some(isOpen),
    timeLimitSeconds: limit("resources_max.walltime", clockSeconds),
    minNodes: limit("resources_min.nodect", parseWhole),
    maxNodes: limit("resources_max.nodect", parseWhole),
    wholeJob: { least: totals("resources_min"), most: totals("resources_max") },
    nodes: [...new Set(ends.flatMap((end) => nodesOf(end, cluster.nodes)))],
  };
}

/** The execution queues on this server in which a queue's jobs end up. */
function destinationsOf(start: PbsObject, queues: readonly PbsObject[]): PbsObject[] {
  const reached = new Set([start]);
  for (const { attributes } of reached) {
    const names = attributes.get("route_destinations")?.split(",") ?? [];
    for (const next of queues) if (names.includes(next.name)) reached.add(next);
  }
  return [...reached].filter(({ attributes }) => !/^route/i.test(attributes.get("queue_type") ?? ""));
}

/** Those that are kept for it, else those that are kept for none; and of them, those that have what it adds to every request. */
function nodesOf(queue: PbsObject, nodes: readonly PbsNode[]): PbsNode[] {
  const own = nodes.filter((node) => node.queue === queue.name);
  const needed = [
    ...featuresIn(resourcesOf(queue, "default_chunk")),
    ...(queue.attributes.get("resources_default.neednodes")?.split(":") ?? []),
  ];
  const open = own.length > 0 ? own : nodes.filter((node) => node.queue === undefined);
  return open.filter(({ features }) => needed.every((feature) => features.includes(feature)));
}
