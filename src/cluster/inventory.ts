import { AllotError } from "../errors.js";
import type { Inventory, InventoryOptions, PartitionState } from "../schedulers/kit/inventory.js";
import { INVENTORIES } from "../schedulers/tables/inventory.js";
import type { Scheduler } from "../units/scheduler.js";
import { nearest, quoted } from "../units/words.js";

/** A scheduler's partitions in the order of their names; all of them, or those named in a list such as "a,b". */
export async function readInventory(
  scheduler: Scheduler,
  partition: string | undefined,
  options: InventoryOptions,
): Promise<Inventory> {
  options.signal?.throwIfAborted();
  const load =
    scheduler === "local" ? async () => (await import("./local.js")).localInventory : INVENTORIES[scheduler];
  const inventory = await (await load())({ ...options, hidden: partition !== undefined });
  const pools = inventory.partitions.toSorted((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
  const names = pools.map(nameOf);
  const wanted = partition?.split(",").map((name) => name.trim());
  const unknown = wanted?.find((name) => !names.includes(name));
  if (unknown !== undefined) {
    const meant = nearest(unknown, names);
    const choices = names.length > 0 ? `the partitions are ${names.join(", ")}` : "it has none";
    throw new AllotError("not-found", `${titleOf(scheduler)} has no partition ${quoted(unknown)}`, {
      hint: `${meant ? `did you mean ${meant}? ` : ""}${choices}`,
    });
  }
  return { ...inventory, partitions: pools.filter((pool) => wanted?.includes(nameOf(pool)) ?? true) };
}

export function nameOf(pool: PartitionState): string {
  return pool.name ?? "default";
}

/** What a message calls the cluster. */
export function titleOf(scheduler: Scheduler): string {
  return scheduler === "local" ? "this machine" : `the ${scheduler} cluster`;
}
