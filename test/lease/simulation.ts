// A line of requests in made-up time, with no files. Each decides by the code that a real waiter runs.
import { latestStarts } from "../../src/lease/line/latest-start.js";
import { outlook } from "../../src/lease/line/queue-position.js";

export const CARDS = 4;
const CAPACITY = { cpus: 8, memoryBytes: 8 };
const CARD_BYTES = 80;
/** From a limit until the cards are sure to be free. */
const GRACE = 2;
const ms = (seconds) => (1 + seconds) * 1000;

/** Times are in seconds. `limited` requests declare `seconds` as their limit, and run for `runs`. */
export interface Asked {
  arrives: number;
  cards: number[];
  gpus: number;
  share: boolean;
  cpus: number;
  memoryBytes: number;
  seconds: number;
  limited: boolean;
  runs: number;
}

export interface Entry extends Asked {
  id: string;
  start?: number;
  claim?: object;
  promised?: number;
}

export const entriesOf = (asked: Asked[]): Entry[] =>
  asked
    .toSorted((a, b) => a.arrives - b.arrives)
    .map((one, at) => ({ ...one, id: `${at}`.padStart(3, "0") }));

export function needOf({ cards, gpus, share, cpus, memoryBytes, seconds, limited }: Asked, backfills = true) {
  const candidates = (gpus > 0 ? cards : []).map((card) => ({
    device: { card: null, slice: null },
    place: { key: `${card}`, uuid: `${card}`, address: null, part: false },
    bytes: share ? 30 : null,
    capacity: CARD_BYTES,
  }));
  const wants = candidates.map(({ place }) => place);
  const endsWithinSeconds = limited && backfills ? seconds + GRACE : undefined;
  return {
    gpus,
    share,
    candidates,
    wants,
    cpus,
    memoryBytes,
    endsWithinSeconds,
    capacity: CAPACITY,
    cpuSet: "0-7",
    within: [],
    line: "",
  };
}

/** A limited request that is sure of nothing but its end. */
export const toItsKill = (entry: Entry): Entry => ({ ...entry, runs: entry.seconds + GRACE });

/**
 * Runs every entry from the time `from` on, and gives them with their starts.
 * `onPass` sees the entries just before one goes ahead of others, and that one as it starts.
 */
export function simulate(
  given: Entry[],
  { backfills = true, from = 0, onPass = (_before: Entry[], _passer: Entry) => {} } = {},
) {
  const entries = given.map((entry) => ({ ...entry }));
  const live = (now) =>
    entries.filter(({ arrives, start = Infinity, runs }) => arrives <= now && now < start + runs);
  const ticketsAt = (now) =>
    live(now).map((entry) => ({
      id: entry.id,
      request: needOf(entry),
      claim: entry.claim,
      waiting: !entry.claim,
    }));
  const nextEvent = (now) =>
    Math.min(
      ...entries
        .flatMap(({ arrives, start = Infinity, runs }) => [arrives, start + runs])
        .filter((time) => time > now),
    );
  const promiseTo = (entry, tickets, now) => {
    const line = live(now)
      .filter(({ id, claim }) => id <= entry.id && !claim)
      .map((each) => needOf(each));
    return (latestStarts(line, { tickets, within: [], busy: new Map(), now: ms(now) }).at(-1) - ms(0)) / 1000;
  };
  for (let now = from; entries.some(({ claim }) => !claim); now = nextEvent(now)) {
    if (now === Infinity) throw new Error("a waiter is stuck");
    for (const entry of live(now).filter(({ claim }) => !claim)) {
      const tickets = ticketsAt(now).filter(({ id }) => id !== entry.id) as never[];
      const need = needOf(entry, backfills);
      entry.promised ??= promiseTo(entry, tickets, now);
      const { chosen, inLine, earlier } = outlook(need as never, entry.id, tickets, new Map(), ms(now));
      if (!chosen) continue;
      const ends = entry.limited && {
        limitAt: ms(now + entry.seconds),
        endsBy: ms(now + entry.seconds + GRACE),
      };
      const { cpus, memoryBytes, cpuSet, within } = need;
      const gpus = chosen.map(({ place, bytes }) => ({ ...place, bytes }));
      const started = {
        start: now,
        claim: { gpus, cpus, memoryBytes, cpuSet, within, until: null, ...ends },
      };
      if (inLine.length > earlier.length) onPass(live(now), { ...entry, ...started });
      Object.assign(entry, started);
    }
  }
  return entries;
}
