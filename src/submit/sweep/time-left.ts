// How long a sweep will still take, by its own pace so far. Pure.

import { hasEnded, type JobState } from "../../schedulers/kit/control.js";
import { maxOf, sum } from "../../units/numbers.js";

/** Times are milliseconds since 1970. */
interface ItemTimes {
  state: JobState;
  startedAt?: number;
  endedAt?: number;
}

/** The pace is that of the last items to end, since a sweep's share of a cluster changes. */
const RECENT_ITEMS = 200;
/** For items shorter than this, the gaps between them count as much as they do. */
const SHORT_SECONDS = 10;
const FEWEST_FOR_A_RATE = 10;

/** `null` until an item has completed, and while the rest wait with nothing running, since no pace foretells a queue. */
export function secondsLeft(outcomes: readonly ItemTimes[], now: number): number | null {
  const recent = outcomes
    .filter(
      ({ state, startedAt, endedAt }) => hasEnded(state) && state !== "cancelled" && startedAt && endedAt,
    )
    .map(({ state, startedAt = 0, endedAt = 0 }) => ({ state, startedAt, endedAt }))
    .sort((a, b) => b.endedAt - a.endedAt)
    .slice(0, RECENT_ITEMS);
  // One that fails at once says nothing of how long the work takes.
  const times = recent.flatMap(({ state, startedAt, endedAt }) =>
    state === "completed" ? (endedAt - startedAt) / 1000 : [],
  );
  const running = outcomes.filter(({ state }) => state === "running");
  const waiting = outcomes.filter(({ state }) => state === "pending").length;
  if (times.length === 0 || running.length + waiting === 0) return null;
  const usual = sum(times) / times.length;

  const isMoving = running.length > 0 || now - (recent[0]?.endedAt ?? 0) < SHORT_SECONDS * 1000;
  if (usual < SHORT_SECONDS && recent.length >= FEWEST_FOR_A_RATE && waiting > 0 && isMoving) {
    const since = Math.min(...recent.map(({ startedAt }) => startedAt));
    return ((now - since) / 1000 / recent.length) * (waiting + running.length);
  }
  if (running.length === 0) return null;
  const ages = running.map(({ startedAt = now }) => (now - startedAt) / 1000);
  // With all that is left overdue, the others' times have turned out to say nothing.
  if (waiting === 0 && ages.every((age) => age > usual)) return null;
  // Those that wait take the places of those that run, in turn.
  const freeIn = ages.map((age) => Math.max(0, usual - age)).sort((a, b) => a - b);
  const turnsAt = (place: number): number => Math.ceil((waiting - place) / freeIn.length);
  return maxOf(freeIn.map((seconds, place) => seconds + turnsAt(place) * usual));
}
