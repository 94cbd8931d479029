// A stranger is a process on a card that no one has leased.

import type { GpuProcess, Use } from "../../node/gpu.js";
import { readUsage } from "../../node/gpu-use.js";
import type { Env } from "../../units/env.js";
import type { Need } from "../resolve.js";
import { onOneCard, overlaps, type Place } from "../tickets/format.js";
import type { Ticket } from "../tickets/read-tickets.js";
import type { Vacancy } from "./free-cards.js";

/** A driver that gave no answer is left alone for this long. */
const FAILED_MS = 60_000;
/** A stranger is often a holder that is still ending, so the pause between looks starts short. */
const PAUSE_MS = { first: 100, last: 2000 };

/** The strangers on a card, or why it can no longer compute. */
export type Hindrance = GpuProcess[] | string;

/** What the driver last said. One process can keep it from request to request. */
export interface Sightings {
  /** When each card was last seen idle. */
  idle: Map<string, number>;
  busy: Map<string, Hindrance>;
  askedAt: number;
  asking: Promise<void> | undefined;
  failure: string | undefined;
}

/** One request's watch for strangers. */
export interface Lookout {
  busy: ReadonlyMap<string, Hindrance>;
  /** Whether these can be granted with no further word from the driver. */
  clears(cards: readonly Vacancy[]): boolean;
  /** Whether it is time to see if the strangers have left. */
  isDue(): boolean;
  /** Asks the driver, unless that is under way. */
  ask(tickets: readonly Ticket[]): Promise<void>;
}

export function noSightings(): Sightings {
  return { idle: new Map(), busy: new Map(), askedAt: -Infinity, asking: undefined, failure: undefined };
}

/** A card that was seen idle is taken to be so for `trustMs`. */
export function lookOut(
  need: Need,
  seen: Sightings,
  trustMs: number,
  env: Env,
  signal?: AbortSignal,
): Lookout {
  const ago = (time = -Infinity): number => performance.now() - time;
  let pause = PAUSE_MS.first;
  return {
    busy: seen.busy,
    clears: (cards) =>
      need.enclosed ||
      (seen.failure !== undefined && ago(seen.askedAt) < FAILED_MS) ||
      cards.every(({ place, booked }) => booked > 0 || ago(seen.idle.get(place.key)) < trustMs),
    isDue() {
      if (seen.asking || ago(seen.askedAt) < pause) return false;
      pause = Math.min(2 * pause, PAUSE_MS.last);
      return true;
    },
    ask(tickets) {
      const devices = need.candidates.map(({ device }) => device);
      seen.asking ??= readUsage(devices, env, { signal }).then((usage) => note(seen, need, usage, tickets));
      return seen.asking;
    },
  };
}

/** Pids mean nothing across containers, so all that runs on a leased card counts as its holders'. */
export function strangersOn(place: Place, use: Use | undefined, tickets: readonly Ticket[]): GpuProcess[] {
  const held = tickets.flatMap(({ claim }) => claim?.gpus ?? []);
  if (!use || held.some((gpu) => overlaps(gpu, place))) return [];
  return held.some((gpu) => onOneCard(gpu, place)) ? use.processes : [...use.processes, ...use.nearby];
}

function note(
  seen: Sightings,
  need: Need,
  usage: Map<string, Use> | string,
  tickets: readonly Ticket[],
): void {
  seen.asking = undefined;
  seen.askedAt = performance.now();
  seen.failure = typeof usage === "string" ? usage : undefined;
  // If the driver has stopped answering, what it said last is the best that is known.
  if (typeof usage === "string") return;
  for (const { place } of need.candidates) {
    const use = usage.get(place.key);
    const strangers = strangersOn(place, use, tickets);
    seen.busy.delete(place.key);
    if (use?.unusable || strangers.length > 0) {
      seen.busy.set(place.key, use?.unusable ?? strangers);
      seen.idle.delete(place.key);
    } else if (!use?.processes.length) seen.idle.set(place.key, seen.askedAt);
  }
}
