// Which earlier waiters a request may pass. Pure.
//
// One with `endsWithinSeconds` passes each that cannot start before that time is up. A waiter's soonest start is when
// enough of its cards, CPUs and memory are free, and those ahead of it have started or can be passed by it. A claim
// ends at its `limitAt` or `until`. This only changes who waits for whom: a wrong time can delay a waiter, but cannot
// grant a card twice.
//
// Every doubt is settled so that the waiter starts sooner: a holder with no limit may end at any moment, a
// stranger may leave, and those ahead of it may take other cards.

import { parseIdList } from "../../units/id-list.js";
import { sum } from "../../units/numbers.js";
import type { Need } from "../resolve.js";
import { type LeaseDemand, overlaps, type Place } from "../tickets/format.js";
import type { Ticket } from "../tickets/read-tickets.js";
import { AMOUNTS, type Amount, amountWanted, bookersOf } from "./amounts.js";
import { holdersOf, wants } from "./free-cards.js";

/** Behind more than this many, a request does not look for a gap. Each that does wakes whenever a lease ends. */
export const BACKFILL_DEPTH = 32;

interface Start {
  demand: LeaseDemand;
  at: number;
}

/** The earlier waiters that could not start before this request is sure to have ended. */
export function passable(need: Need, id: string, tickets: readonly Ticket[], now: number): Set<string> {
  if (need.endsWithinSeconds === undefined) return new Set();
  const end = now + need.endsWithinSeconds * 1000;
  return new Set(
    [...startsAhead(need, id, tickets, now)].flatMap(([other, at]) => (end <= at ? [other] : [])),
  );
}

/** By id, the soonest start of each who waits ahead; none if the line is too long to be passed. */
export function startsAhead(
  need: Need,
  id: string,
  tickets: readonly Ticket[],
  now: number,
): Map<string, number> {
  const line = tickets.filter((ticket) => ticket.id < id && isInLine(ticket, need.line) && !ticket.silent);
  return line.length > BACKFILL_DEPTH ? new Map() : earliestStarts(line, need.within, tickets, now);
}

export function isInLine({ waiting, request }: Ticket, line: string): boolean {
  return waiting && request?.line === line;
}

/** By id, the time before which each of `line` cannot start, if holders use the time that they declared. */
export function earliestStarts(
  line: readonly Ticket[],
  within: readonly string[],
  tickets: readonly Ticket[],
  now: number,
): Map<string, number> {
  const holders = tickets.filter(({ claim }) => claim);
  const endOf = ({ claim }: Ticket): number => Math.max(now, claim?.limitAt ?? claim?.until ?? now);
  const starts = new Map<string, number>();
  const ahead: Start[] = [];
  for (const { id, request: demand, claim } of line) {
    if (!demand) continue;
    const cardAt = (place: Place): number => {
      // A share may fit beside others at once.
      const filling = holdersOf(place, within, holders).filter(
        (holder) =>
          !demand.share || holder.claim?.gpus.some((gpu) => overlaps(gpu, place) && gpu.bytes === null),
      );
      const rivals = ahead.filter((other) => wants(other.demand, place));
      return afterRivals(demand, Math.max(now, ...filling.map(endOf)), rivals);
    };
    const amountAt = (amount: Amount): number => {
      if (!demand[amount]) return now;
      const bookers = bookersOf(amount, demand.cpuSet, within, holders);
      const room = capacityOf(demand, amount) - demand[amount];
      const bookedAt = (time: number): number =>
        sum(bookers.map((booker) => (endOf(booker) > time ? (booker.claim?.[amount] ?? 0) : 0)));
      const freeAt = ascending([now, ...bookers.map(endOf)]).find((time) => bookedAt(time) <= room) ?? now;
      const rivals = ahead.filter(
        (other) => other.demand.gpus === 0 && amountWanted(amount, other.demand, demand) > 0,
      );
      return afterRivals(demand, freeAt, rivals);
    };
    const cardsAt = ascending(demand.wants.map(cardAt))[demand.gpus - 1] ?? now;
    const at = claim ? now : Math.max(cardsAt, ...AMOUNTS.map(amountAt));
    starts.set(id, at);
    ahead.push({ demand, at });
    ahead.sort((a, b) => a.at - b.at);
  }
  return starts;
}

/** What is free at `from` is kept for each rival, unless the waiter can pass it in turn. `rivals` are in order of start. */
function afterRivals(
  { endsWithinSeconds = Infinity }: LeaseDemand,
  from: number,
  rivals: readonly Start[],
): number {
  return rivals.reduce(
    (time, { at }) => (time + endsWithinSeconds * 1000 > at ? Math.max(time, at) : time),
    from,
  );
}

/** Release 0.1.0 does not tell, but has no more CPUs than it may run on. */
function capacityOf({ capacity, cpuSet }: LeaseDemand, amount: Amount): number {
  return capacity?.[amount] ?? ((amount === "cpus" && parseIdList(cpuSet)?.length) || Infinity);
}

export function ascending(times: readonly number[]): number[] {
  return times.toSorted((a, b) => Number(a > b) - Number(a < b));
}
