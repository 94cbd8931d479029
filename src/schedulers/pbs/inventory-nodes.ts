import { vendorOf } from "../../node/vendors.js";
import type { Dialects } from "../../request/profile-format.js";
import { groupBy } from "../../units/group.js";
import { parseIdList } from "../../units/id-list.js";
import { parseWhole, sum } from "../../units/numbers.js";
import { sizeBytes } from "../kit/control-steps.js";
import { type NodeState, unreadable } from "../kit/inventory.js";
import { type PbsObject, parsePbsObjects, resourcesOf } from "./attributes.js";

export interface PbsNode extends NodeState {
  /** The one queue that it is kept for. */
  queue: string | undefined;
}

const DOWN = /down|offline|unknown|stale|unresolvable|maintenance|provisioning|sleep|resv-exclusive|reserve/i;

/** The output of `pbsnodes`. A host's vnodes add up. */
export function parseNodes(text: string, profile: Dialects): PbsNode[] {
  const vnodes = parsePbsObjects(text);
  const stray = vnodes.find(({ attributes }) => attributes.size === 0);
  if (stray) throw unreadable("pbsnodes", stray.name);
  const hostOf = ({ name, attributes }: PbsObject): string =>
    attributes.get("resources_available.host") ?? name;
  return [...groupBy(vnodes, hostOf).values()].map((parts) => {
    const [first] = parts;
    return first?.attributes.has("np") ? torqueNode(first) : proNode(parts, profile);
  });
}

function isUp({ attributes }: PbsObject): boolean {
  return !DOWN.test(attributes.get("state") ?? "");
}

function proNode(vnodes: readonly PbsObject[], { pbs }: Dialects): PbsNode {
  const first = (attribute: string): string | undefined =>
    vnodes.map(({ attributes }) => attributes.get(attribute)).find(Boolean);
  const amounts = (
    resource: string,
    parse: (text: string) => number | undefined,
  ): [all: number, free: number] => {
    const of = ({ attributes }: PbsObject, kind: string): number =>
      parse(attributes.get(`resources_${kind}.${resource}`) ?? "") ?? 0;
    const open = vnodes.filter(
      (vnode) => isUp(vnode) && !vnode.attributes.get("state")?.includes("exclusive"),
    );
    return [
      sum(vnodes.map((vnode) => of(vnode, "available"))),
      sum(open.map((vnode) => Math.max(0, of(vnode, "available") - of(vnode, "assigned")))),
    ];
  };
  const [cpus, freeCpus] = amounts("ncpus", parseWhole);
  const [memory, freeMemory] = amounts("mem", sizeBytes);
  const [count, free] = amounts(pbs.gpuResource, parseWhole);
  const model = (pbs.gpuTypeResource && first(`resources_available.${pbs.gpuTypeResource}`)) || null;
  return {
    cpus,
    cpusPerCore: 1,
    memoryBytes: memory || null,
    gpus: count > 0 ? [{ vendor: vendorOf(model ?? ""), model, count, free }] : [],
    freeCpus,
    freeMemoryBytes: memory ? freeMemory : null,
    up: vnodes.some(isUp),
    features: [...new Set(vnodes.flatMap((vnode) => featuresIn(resourcesOf(vnode, "resources_available"))))],
    queue: first("queue"),
  };
}

/** Of resources, those that are no amounts: a boolean as its name, and text or each of a list as NAME=TEXT. */
export function featuresIn(resources: ReadonlyMap<string, string>): string[] {
  return [...resources].flatMap(([name, value]) => {
    if (name === "host" || name === "vnode" || /^(false$|@|[\d.]+([kmgtp]?[bw])?$)/i.test(value)) return [];
    return /^true$/i.test(value) ? [name] : value.split(",").map((each) => `${name}=${each.trim()}`);
  });
}

function torqueNode(node: PbsObject): PbsNode {
  const text = (name: string): string => node.attributes.get(name) ?? "";
  const cpus = parseWhole(text("np")) ?? 0;
  const count = parseWhole(text("gpus")) ?? 0;
  // Each job is listed as its CPUs, a slash and its id.
  const taken = [...text("jobs").matchAll(/(?:^|,) ?([\d,-]+)\//g)].map(
    ([, ids = ""]) => parseIdList(ids)?.length ?? 0,
  );
  return {
    cpus,
    cpusPerCore: 1,
    memoryBytes: sizeBytes(/\bphysmem=(\w+)/.exec(text("status"))?.[1]) ?? null,
    gpus: count > 0 ? [{ vendor: null, model: null, count, free: taken.length > 0 ? null : count }] : [],
    freeCpus: text("state").includes("exclusive") ? 0 : Math.max(0, cpus - sum(taken)),
    freeMemoryBytes: null,
    up: isUp(node),
    features: text("properties").split(",").filter(Boolean),
    queue: undefined,
  };
}
