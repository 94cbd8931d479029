// A stranger is a process on a card that no one has leased.
import type { Env } from "../host/host.js";
import type { Device } from "../node/gpu.js";
import { onOneCard, overlaps, type Place } from "./format.js";
import type { Candidate } from "./need.js";
import type { Ticket } from "./scan.js";
import { type GpuProcess, readUsage, type Use } from "./usage.js";

/** A driver that gave no answer is left alone for this long. */
const FAILED_MS = 60_000;

/** What the driver last said. One process can keep it from request to request. */
export interface Sightings {
  /** When each card was last seen idle. */
  idle: Map<string, number>;
  busy: Map<string, GpuProcess[]>;
  askedAt: number;
  asking: Promise<void> | undefined;
  failure: string | undefined;
}

export function noSightings(): Sightings {
  return { idle: new Map(), busy: new Map(), askedAt: -Infinity, asking: undefined, failure: undefined };
}

/** Asks the driver, unless that is under way. */
export function ask(
  seen: Sightings,
  devices: readonly Device[],
  places: readonly Place[],
  tickets: readonly Ticket[],
  env: Env,
  signal?: AbortSignal,
): Promise<void> {
  seen.asking ??= readUsage(devices, env, { signal }).then((usage) => {
    seen.asking = undefined;
    seen.askedAt = performance.now();
    seen.failure = typeof usage === "string" ? usage : undefined;
    seen.busy.clear();
    if (typeof usage === "string") return;
    for (const place of places) {
      const use = usage.get(place.key);
      const strangers = strangersOn(place, use, tickets);
      if (strangers.length > 0) {
        seen.busy.set(place.key, strangers);
        seen.idle.delete(place.key);
      } else if (!use?.processes.length) seen.idle.set(place.key, seen.askedAt);
    }
  });
  return seen.asking;
}

/** Whether a card can be granted with no further word from the driver. */
export function isCleared(seen: Sightings, { place }: Candidate, trustMs: number): boolean {
  const now = performance.now();
  if (seen.failure !== undefined && now - seen.askedAt < FAILED_MS) return true;
  return now - (seen.idle.get(place.key) ?? -Infinity) < trustMs;
}

/** Pids mean nothing across containers, so all that runs on a leased card counts as its holders'. */
export function strangersOn(place: Place, use: Use | undefined, tickets: readonly Ticket[]): GpuProcess[] {
  const held = tickets.flatMap(({ claim }) => claim?.gpus ?? []);
  if (!use || held.some((gpu) => overlaps(gpu, place))) return [];
  return held.some((gpu) => onOneCard(gpu, place)) ? use.processes : [...use.processes, ...use.nearby];
}
