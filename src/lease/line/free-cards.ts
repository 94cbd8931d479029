// What is left for a request, given the live tickets. Pure.

import { parseIdList } from "../../units/id-list.js";
import { sum } from "../../units/numbers.js";
import type { Candidate, Need } from "../resolve.js";
import { type Claim, overlaps, type Place } from "../tickets/format.js";
import type { Ticket } from "../tickets/read-tickets.js";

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
  return vacancies(need, tickets).length >= need.gpus && freeCpus(need, tickets) >= need.cpus;
}

export function freeCpus(need: Need, tickets: readonly Ticket[]): number {
  if (need.cpus === 0) return Infinity;
  if (tickets.some(({ unreadable }) => unreadable)) return 0;
  return need.cpuCapacity - sum(cpuHoldersOf(need, tickets).map(({ claim }) => claim?.cpus ?? 0));
}

export function holdersOf(place: Place, within: readonly string[], tickets: readonly Ticket[]): Ticket[] {
  return rivals(within, tickets, ({ gpus }) => gpus.some((gpu) => overlaps(gpu, place)));
}

export function cpuHoldersOf(need: Need, tickets: readonly Ticket[]): Ticket[] {
  return rivals(need.within, tickets, ({ cpus, cpuSet }) => cpus > 0 && shareCpus(cpuSet, need.cpuSet));
}

/** Earlier waiters that are awake and want something that this request could use. */
export function ahead(need: Need, id: string, tickets: readonly Ticket[]): Ticket[] {
  return tickets.filter(
    (ticket) =>
      ticket.id < id &&
      ticket.waiting &&
      !ticket.silent &&
      ticket.request?.line === need.line &&
      (cpusWanted(ticket, need) > 0 || need.candidates.some(({ place }) => wants(ticket, place))),
  );
}

/** What is left once the earlier waiters have had their pick; `undefined` if that is not enough. */
export function afterLine(
  need: Need,
  earlier: readonly Ticket[],
  free: readonly Vacancy[],
  cpus: number,
): Vacancy[] | undefined {
  if (earlier.some((ticket) => barsTheWay(ticket, need))) return undefined;
  // Those who also wait for cards start one at a time, so room for the largest of them is enough.
  const setAside = Math.max(0, ...earlier.map((ticket) => cpusWanted(ticket, need)));
  const left = free.filter(({ place }) => !earlier.some((ticket) => wants(ticket, place)));
  return left.length >= need.gpus && cpus - setAside >= need.cpus ? left : undefined;
}

/** Whether nothing can be granted while this earlier waiter is in line, whatever comes free. */
export function barsTheWay(ticket: Ticket, need: Need): boolean {
  if (ticket.request?.gpus === 0) return cpusWanted(ticket, need) > 0;
  return need.candidates.filter(({ place }) => !wants(ticket, place)).length < need.gpus;
}

export function wants({ request }: Ticket, place: Place): boolean {
  return request?.wants.some((wanted) => overlaps(wanted, place)) ?? false;
}

function cpusWanted({ request }: Ticket, need: Need): number {
  return request?.cpus && need.cpus > 0 && shareCpus(request.cpuSet, need.cpuSet) ? request.cpus : 0;
}

/**
 * The holders of something that divide it with a request: those directly inside the same lease, or
 * like it inside none. When a lease ends, those inside it move up, and so keep their cards.
 */
function rivals(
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

function shareCpus(a: string, b: string): boolean {
  if (a === b) return true;
  const [theirs, ours] = [parseIdList(a), new Set(parseIdList(b))];
  return !theirs?.length || theirs.some((id) => ours.has(id));
}
