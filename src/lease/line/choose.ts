import { modelOf } from "../devices.js";
import type { Vacancy } from "./free-cards.js";

/** The best `count` of the vacancies, in their own order; `undefined` if there are too few. */
export function choose(free: readonly Vacancy[], count: number): Vacancy[] | undefined {
  if (free.length < count) return undefined;
  // Shares go to the fullest cards that have room, so that whole cards stay free.
  const room = ({ capacity, booked }: Vacancy): number => (capacity ?? 0) - booked;
  const shared = free.filter(({ booked }) => booked > 0).sort((a, b) => room(a) - room(b));
  const empty = free.filter(({ booked }) => booked === 0);
  const chosen = [...shared, ...together(empty, count - shared.length)].slice(0, count);
  return free.filter((vacancy) => chosen.includes(vacancy));
}

/** Whole cards before slices, then one model if it has enough, then as few NUMA nodes as can be. */
function together(free: readonly Vacancy[], count: number): Vacancy[] {
  const cards = free.filter(({ device }) => !device.slice);
  const pool = cards.length >= count ? cards : free;
  const models = groups(pool, ({ device }) => modelOf(device)).filter((group) => group.length >= count);
  const byNode = (group: readonly Vacancy[]): Vacancy[][] =>
    groups(group, ({ device }) => device.card?.numaNode);
  // The smallest node that is enough leaves the larger ones to larger requests.
  const [tightest] = models
    .flatMap(byNode)
    .filter((group) => group.length >= count)
    .sort((a, b) => a.length - b.length);
  return (
    tightest ??
    byNode(models[0] ?? pool)
      .sort((a, b) => b.length - a.length)
      .flat()
  );
}

function groups(items: readonly Vacancy[], keyOf: (item: Vacancy) => unknown): Vacancy[][] {
  return [...new Set(items.map(keyOf))].map((key) => items.filter((item) => keyOf(item) === key));
}
