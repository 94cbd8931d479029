import type { Data } from "../../request/data.js";
import { nearest, quoted } from "../../units/words.js";
import { listAt, mapAt, sortedEntries, textAt, wrongField } from "./fields.js";
import { parseQuantity } from "./quantity.js";

/** Thousandths of each resource, by name. */
export type Amounts = Map<string, bigint>;

const BLOCK_KEYS = ["requests", "limits", "claims"];

/**
 * What a pod holds, by Kubernetes' own rule. Sidecars run beside the containers and add to them. Any other
 * init container runs alone but for the sidecars before it, so it counts only if that is more.
 */
export function podAmounts(spec: Data, where: string, notes: Set<string>): Amounts {
  const of = (container: Data): Amounts => {
    const name = textAt(container, "name");
    const place = name ? `${where}, container ${name}` : where;
    const misplaced = ["requests", "limits", "resource"].find((key) => key in container);
    if (misplaced)
      throw wrongField(place, `a container has no field ${misplaced}`, "write resources: {limits: ...}");
    return blockAmounts(mapAt(container, "resources", place), place, notes);
  };
  const total: Amounts = new Map();
  const peak: Amounts = new Map();
  for (const container of listAt(spec, "initContainers", where)) {
    for (const [name, amount] of of(container)) {
      const together = (total.get(name) ?? 0n) + amount;
      if (container.restartPolicy === "Always") total.set(name, together);
      if (together >= (peak.get(name) ?? 0n)) peak.set(name, together);
    }
  }
  for (const container of listAt(spec, "containers", where)) add(total, of(container));
  for (const [name, amount] of peak) if (amount >= (total.get(name) ?? 0n)) total.set(name, amount);

  // The pod's own requests replace its containers'; its limits stand in only where they ask for nothing.
  const own = mapAt(spec, "resources", where);
  for (const [name, amount] of blockAmounts(own, where, notes)) {
    if (name in mapAt(own, "requests", where) || !total.has(name)) total.set(name, amount);
  }
  add(total, listAmounts(mapAt(spec, "overhead", where), where));
  return total;
}

/** A `{requests, limits}` block: each resource's request, else its limit. */
function blockAmounts(block: Data, where: string, notes: Set<string>): Amounts {
  const unknown = sortedEntries(block).find(([key]) => !BLOCK_KEYS.includes(key))?.[0];
  if (unknown !== undefined) {
    const meant = nearest(unknown, BLOCK_KEYS);
    const hint = meant ? `did you mean ${meant}?` : "put each resource under requests or limits";
    throw wrongField(where, `resources has no field ${quoted(unknown)}`, hint);
  }
  const limits = listAmounts(mapAt(block, "limits", where), where);
  const requests = listAmounts(mapAt(block, "requests", where), where);
  const amounts = new Map([...limits, ...requests]);
  for (const [name, amount] of amounts) {
    if (
      amount === 0n &&
      [block.requests, block.limits].some((list) => (list as Data | undefined)?.[name] === null)
    ) {
      notes.add(`${where}: ${name} has no value, which Kubernetes reads as 0`);
    }
    const fault = faultOf(name, amount, limits.get(name));
    if (fault) notes.add(`${where}: ${name} ${fault}, which the API server refuses`);
  }
  const names = [...amounts.keys()];
  if (names.some((name) => name.startsWith("hugepages-")) && !amounts.has("cpu") && !amounts.has("memory")) {
    notes.add(`${where}: huge pages come with neither cpu nor memory, which the API server refuses`);
  }
  return amounts;
}

function faultOf(name: string, amount: bigint, limit: bigint | undefined): string | undefined {
  if (!name.includes("/") && /gpu/i.test(name)) return "has no domain, such as nvidia.com/";
  if (!name.includes("/") || name.includes("kubernetes.io/")) {
    return limit !== undefined && amount > limit ? "has a request above its limit" : undefined;
  }
  if (amount % 1000n !== 0n) return "is not a whole number";
  return amount === limit ? undefined : "has a request without an equal limit";
}

/** A plain list of resources and quantities. */
export function listAmounts(list: Data, where: string): Amounts {
  const amounts: Amounts = new Map();
  for (const [name, value] of sortedEntries(list)) {
    if (value === undefined) continue;
    const amount = parseQuantity(value ?? 0, `${where}: ${name}`);
    if (amount < 0n) throw wrongField(where, `${name} is negative (${value})`, "write 0 or more");
    amounts.set(name, amount);
  }
  return amounts;
}

/** Resource by resource, so that a job that raises only memory keeps its runtime's GPUs. */
export function mergeBlocks(base: Data, over: Data, where: string): Data {
  const both = (key: string): Data => ({ ...mapAt(base, key, where), ...mapAt(over, key, where) });
  return { ...base, ...over, requests: both("requests"), limits: both("limits") };
}

function add(total: Amounts, more: Amounts): void {
  for (const [name, amount] of more) total.set(name, (total.get(name) ?? 0n) + amount);
}
