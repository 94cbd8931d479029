// CPUs and memory, which the local queue books by amount. Pure.

import { parseIdList } from "../../units/id-list.js";
import { sum } from "../../units/numbers.js";
import type { Need } from "../resolve.js";
import type { LeaseDemand } from "../tickets/format.js";
import type { Ticket } from "../tickets/read-tickets.js";
import { rivalsOf } from "./rivals.js";

export const AMOUNTS = ["cpus", "memoryBytes"] as const;
export type Amount = (typeof AMOUNTS)[number];

/** Whether the request's CPUs and memory are free, with room left for the largest of `earlier`. */
export function hasAmounts(need: Need, tickets: readonly Ticket[], earlier: readonly Ticket[] = []): boolean {
  return AMOUNTS.every((amount) => {
    // Those who also wait for cards start one at a time, so room for the largest of them is enough.
    const setAside = Math.max(
      0,
      ...earlier.map(({ request }) => (request ? amountWanted(amount, request, need) : 0)),
    );
    return freeAmount(amount, need, tickets) - setAside >= (need[amount] ?? 0);
  });
}

/** `Infinity` for a request that books none. */
function freeAmount(amount: Amount, need: Need, tickets: readonly Ticket[]): number {
  if (!need[amount]) return Infinity;
  if (tickets.some(({ unreadable }) => unreadable)) return 0;
  const bookers = bookersOf(amount, need.cpuSet, need.within, tickets);
  return need.capacity[amount] - sum(bookers.map(({ claim }) => claim?.[amount] ?? 0));
}

export function bookersOf(
  amount: Amount,
  cpuSet: string,
  within: readonly string[],
  tickets: readonly Ticket[],
): Ticket[] {
  return rivalsOf(
    within,
    tickets,
    (claim) => Boolean(claim[amount]) && isOnePool(amount, claim.cpuSet, cpuSet),
  );
}

/** How much `other` wants of what `own` books too. */
export function amountWanted(amount: Amount, other: LeaseDemand, own: LeaseDemand): number {
  return other[amount] && own[amount] && isOnePool(amount, other.cpuSet, own.cpuSet) ? other[amount] : 0;
}

function isOnePool(amount: Amount, a: string, b: string): boolean {
  if (amount !== "cpus" || a === b) return true;
  const [theirs, ours] = [parseIdList(a), new Set(parseIdList(b))];
  return !theirs?.length || theirs.some((id) => ours.has(id));
}
