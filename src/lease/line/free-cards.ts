// What is left for a request, given the live tickets. Pure.

import { sum } from "../../units/numbers.js";
import type { Candidate, Need } from "../resolve.js";
import { type LeaseDemand, overlaps, type Place } from "../tickets/format.js";
import type { Ticket } from "../tickets/read-tickets.js";
import { AMOUNTS, amountWanted, hasAmounts } from "./amounts.js";
import { rivalsOf } from "./rivals.js";

/** A candidate that has room, and how much of it others have booked. */
export interface Vacancy extends Candidate {
  booked: number;
}

export function vacancies(need: Need, tickets: readonly Ticket[]): Vacancy[] {
  if (tickets.some(({ unreadable }) => unreadable)) return [];
  return need.candidates.flatMap((candidate) => {
    const { place, bytes, capacity } = candidate;
    const held = holdersOf(place, need.within, tickets).flatMap(
      ({ claim }) => claim?.gpus.filter((gpu) => overlaps(gpu, place)) ?? [],
    );
    const booked = sum(held.map((gpu) => (gpu.key === place.key ? (gpu.bytes ?? Infinity) : Infinity)));
    const fits = held.length === 0 || (bytes !== null && booked + bytes <= (capacity ?? 0));
    return fits ? [{ ...candidate, booked }] : [];
  });
}

export function hasRoom(need: Need, tickets: readonly Ticket[]): boolean {
  return vacancies(need, tickets).length >= need.gpus && hasAmounts(need, tickets);
}

export function holdersOf(place: Place, within: readonly string[], tickets: readonly Ticket[]): Ticket[] {
  return rivalsOf(within, tickets, ({ gpus }) => gpus.some((gpu) => overlaps(gpu, place)));
}

/** Earlier waiters that are awake and want something that this request could use. */
export function ahead(need: Need, id: string, tickets: readonly Ticket[]): Ticket[] {
  return tickets.filter(
    (ticket) =>
      ticket.id < id &&
      ticket.waiting &&
      !ticket.silent &&
      ticket.request?.line === need.line &&
      wantsSame(ticket, need),
  );
}

/** Whether it wants something that this request could use. */
export function wantsSame(ticket: Ticket, need: Need): boolean {
  return wantsAmount(ticket, need) || need.wants.some((place) => wants(ticket.request, place));
}

/** What is left once the earlier waiters have had their pick; `undefined` if that is not enough. */
export function afterLine(
  need: Need,
  earlier: readonly Ticket[],
  free: readonly Vacancy[],
  tickets: readonly Ticket[],
): Vacancy[] | undefined {
  if (earlier.some((ticket) => barsTheWay(ticket, need))) return undefined;
  const left = free.filter(({ place }) => !earlier.some(({ request }) => wants(request, place)));
  return left.length >= need.gpus && hasAmounts(need, tickets, earlier) ? left : undefined;
}

/** Whether nothing can be granted while this earlier waiter is in line, whatever comes free. */
export function barsTheWay(ticket: Ticket, need: Need): boolean {
  if (ticket.request?.gpus === 0) return wantsAmount(ticket, need);
  return need.wants.filter((place) => !wants(ticket.request, place)).length < need.gpus;
}

export function wants(demand: LeaseDemand | undefined, place: Place): boolean {
  return demand?.wants.some((wanted) => overlaps(wanted, place)) ?? false;
}

function wantsAmount({ request }: Ticket, need: Need): boolean {
  return request !== undefined && AMOUNTS.some((amount) => amountWanted(amount, request, need) > 0);
}
