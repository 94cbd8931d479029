// The time by which a waiter will have started, as far as limits tell. Pure.
//
// Every doubt is settled so that it starts later: those ahead of it take the cards that it could use, and keep
// them for as long as they may.

import { sum } from "../../units/numbers.js";
import { type LeaseDemand, overlaps, type Place } from "../tickets/format.js";
import type { Ticket } from "../tickets/read-tickets.js";
import { AMOUNTS, type Amount, amountWanted, bookersOf } from "./amounts.js";
import { ascending } from "./backfill.js";
import { wants } from "./free-cards.js";

/** Another's ticket may name any time, and a `Date` holds none much later than this. */
export const LAST_DATE_MS = 8e15;

export interface Scene {
  tickets: readonly Ticket[];
  /** The leases around the line. */
  within: readonly string[];
  /** The keys of cards that are in use without a lease. */
  busy: ReadonlyMap<string, unknown>;
  now: number;
}

interface Turn {
  demand: LeaseDemand;
  start: number;
  end: number;
}

/** For each of a line, in its order; `Infinity` where something in its way has no limit. */
export function latestStarts(line: readonly LeaseDemand[], scene: Scene): number[] {
  const holding = { ...scene, tickets: scene.tickets.filter(({ claim, unreadable }) => claim || unreadable) };
  const turns: Turn[] = [];
  for (const demand of line) {
    const start = latestStart(demand, turns, holding);
    const seconds = demand.endsWithinSeconds ?? demand.reserveSeconds ?? Infinity;
    turns.push({ demand, start, end: start + seconds * 1000 });
  }
  return turns.map(({ start }) => start);
}

function latestStart(demand: LeaseDemand, turns: readonly Turn[], scene: Scene): number {
  const { tickets, within, busy, now } = scene;
  const isRival = ({ demand: other }: Turn): boolean =>
    demand.wants.some((place) => wants(other, place)) ||
    AMOUNTS.some((amount) => amountWanted(amount, other, demand) > 0);
  const isUnknown = turns.some((turn) => turn.start === Infinity && isRival(turn));
  if (isUnknown || tickets.some(({ unreadable }) => unreadable)) return Infinity;

  const rivals = turns.filter(isRival);
  const others = tickets.filter(({ id }) => !within.includes(id));
  const freeAt = (place: Place): number => {
    const holders = others.filter(({ claim }) => claim?.gpus.some((gpu) => overlaps(gpu, place)));
    if (holders.length === 0 && busy.has(place.key)) return Infinity;
    return Math.max(now, ...holders.map((holder) => surelyEnded(holder, scene)));
  };
  const cardEnds = demand.wants.map(freeAt);
  const running = (time: number): LeaseDemand[] =>
    rivals.filter(({ end }) => end > time).map((turn) => turn.demand);
  const hasCards = (time: number): boolean => {
    const taken = sum(running(time).map((other) => mostTaken(other, demand)));
    return demand.gpus === 0 || cardEnds.filter((end) => end <= time).length - taken >= demand.gpus;
  };
  const hasAmount = (amount: Amount, time: number): boolean => {
    if (!demand[amount]) return true;
    const bookers = bookersOf(amount, demand.cpuSet, within, tickets);
    const booked = [
      ...bookers.map((booker) => (surelyEnded(booker, scene) > time ? (booker.claim?.[amount] ?? 0) : 0)),
      ...running(time).map((other) => amountWanted(amount, other, demand)),
    ];
    // With no capacity to go by, only an empty machine is sure to be enough.
    return sum(booked) + demand[amount] <= (demand.capacity?.[amount] ?? demand[amount]);
  };
  const lineGone = Math.max(now, ...rivals.map(({ start }) => start));
  const ends = [...others.map((holder) => surelyEnded(holder, scene)), ...rivals.map(({ end }) => end)];
  const times = ascending([lineGone, ...ends.filter((end) => end > lineGone)]);
  return (
    times.find((time) => hasCards(time) && AMOUNTS.every((amount) => hasAmount(amount, time))) ?? Infinity
  );
}

/** A lease inside a limited one is killed with it. One that has outlived its end is not trusted. */
function surelyEnded({ claim }: Ticket, { tickets, now }: Scene): number {
  const outer = tickets.filter(({ id }) => claim?.within.includes(id));
  const ends = [
    claim?.endsBy,
    claim?.until,
    ...(claim?.until ? [] : outer.map((ticket) => ticket.claim?.endsBy)),
  ];
  return Math.min(...ends.map((end) => (end && end >= now ? end : Infinity)));
}

/** How many of a waiter's cards another can take from it. One whole card covers several slices. */
function mostTaken(other: LeaseDemand, { wants: places }: LeaseDemand): number {
  const covered = other.wants.map((wanted) => places.filter((place) => overlaps(wanted, place)).length);
  return sum(covered.sort((a, b) => b - a).slice(0, other.gpus));
}
