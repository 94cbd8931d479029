import type { Claim } from "../tickets/format.js";
import type { Ticket } from "../tickets/read-tickets.js";

/**
 * The holders of something that divide it with a request: those directly inside the same lease, or
 * like it inside none. When a lease ends, those inside it move up, and so keep their cards.
 * For each device, and for the CPUs and the memory, a claim's parent is the last live lease in its `within` that holds
 * the same thing, if any does. Only claims with the same parent compete.
 */
export function rivalsOf(
  within: readonly string[],
  tickets: readonly Ticket[],
  holds: (claim: Claim) => boolean,
): Ticket[] {
  const holders = tickets.filter(({ claim }) => claim && holds(claim));
  const parentOf = (ids: readonly string[], child = "~"): string | undefined =>
    ids.findLast((id) => id !== child && holders.some((holder) => holder.id === id));
  const parent = parentOf(within);
  return holders.filter(
    ({ id, claim }) => !within.includes(id) && parentOf(claim?.within ?? [], id) === parent,
  );
}
