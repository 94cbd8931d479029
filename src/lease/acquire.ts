import { AllotError, errno } from "../errors.js";
import type { Env } from "../host/host.js";
import { choose } from "./choose.js";
import { describeHolder, describeNeed, describeObstacles } from "./describe.js";
import { unusable } from "./directory.js";
import { type Claim, FORMAT, overlaps } from "./format.js";
import type { Need } from "./need.js";
import { afterLine, ahead, barsTheWay, freeCpus, type Vacancy, vacancies } from "./room.js";
import { type Desk, isSilent, scan, type Ticket } from "./scan.js";
import { makeSleeper, type Sleeper } from "./sleeper.js";
import { ask, isCleared, type Sightings } from "./strangers.js";
import type { OwnTicket } from "./ticket.js";

/** How often a waiter touches its ticket, and the first in line looks for what no pipe announces. */
const BEAT_MS = 1000;
/** How long a request that may not wait gives others to finish a step: those ahead of it, and a keeper. */
const GRACE_MS = { line: 8000, keeper: 500 };
const MAX_ASK_MS = 2000;

export interface Waiting {
  /** With `false`, fail with the code `busy` instead of waiting. */
  wait?: boolean;
  /** Fail with the code `busy` after this long. */
  timeoutSeconds?: number;
  signal?: AbortSignal;
  /** Told who holds what and the place in line, whenever that changes. */
  onWait?: (message: string) => void;
}

/** One request on its way through the line. */
export interface Attempt extends Waiting {
  desk: Desk;
  need: Need;
  ticket: OwnTicket;
  env: Env;
  seen: Sightings;
  /** For how long a card that the driver showed idle is taken to be so. */
  trustMs: number;
  /** Makes it a reservation. */
  reserveSeconds: number | undefined;
}

/** Waits for the request's turn and claims its cards. */
export async function acquire(attempt: Attempt): Promise<Vacancy[]> {
  const { ticket, signal, desk } = attempt;
  const sleeper = makeSleeper();
  const done = new AbortController();
  signal?.addEventListener("abort", sleeper.wake);
  try {
    return await takeTurn(attempt, sleeper, done.signal);
  } catch (error) {
    ticket.remove();
    if (error instanceof AllotError || signal?.aborted || !errno(error)) throw error;
    throw unusable(desk.directory, errno(error) === "ENOENT" ? "this request's ticket was removed" : error);
  } finally {
    signal?.removeEventListener("abort", sleeper.wake);
    if (attempt.trustMs <= BEAT_MS && attempt.seen.asking) done.abort();
    // Closing the watches is not worth a place in the hand-off.
    setImmediate(sleeper.close);
  }
}

async function takeTurn(attempt: Attempt, sleeper: Sleeper, done: AbortSignal): Promise<Vacancy[]> {
  const { desk, need, ticket, seen, signal, env } = attempt;
  const limitMs = attempt.wait === false ? 0 : (attempt.timeoutSeconds ?? Infinity) * 1000;
  const deadline = performance.now() + limitMs;
  const report = reporter(attempt);
  const unchecked = ({ booked, ...candidate }: Vacancy): boolean =>
    !need.enclosed && booked === 0 && !isCleared(seen, candidate, attempt.trustMs);
  let askAfterMs = 50;
  let stalled = { on: "", since: 0 };

  for (let round = 0; ; round++) {
    signal?.throwIfAborted();
    const tickets = scan(desk, { before: ticket.id, sweep: round === 0 });
    const earlier = ahead(need, ticket.id, tickets);
    const free = vacancies(need, tickets);
    const cpus = freeCpus(need, tickets);
    const enough = free.length >= need.gpus && cpus >= need.cpus;
    const open = afterLine(need, earlier, free, cpus);
    for (const { place } of free.filter(({ booked }) => booked > 0)) seen.busy.delete(place.key);
    const chosen =
      open &&
      choose(
        open.filter(({ place }) => !seen.busy.has(place.key)),
        need.gpus,
      );

    if (chosen && !chosen.some(unchecked)) {
      if (claim(attempt, chosen)) return chosen;
      await sleeper.sleep(1 + Math.random() * 20, [], BEAT_MS);
      continue;
    }
    // Requests that arrive together ask the driver together, not each in its turn.
    const early = round === 0 && enough && earlier.length < free.length && free.some(unchecked);
    const again = open && performance.now() - seen.askedAt >= askAfterMs;
    if (!seen.asking && again && !chosen) askAfterMs = Math.min(askAfterMs * 2, MAX_ASK_MS);
    if (chosen || early || again) {
      const { candidates } = need;
      const [devices, places] = [
        candidates.map(({ device }) => device),
        candidates.map(({ place }) => place),
      ];
      void ask(seen, devices, places, tickets, env, done).then(sleeper.wake);
    }

    // Is the wait for a holder, or only for someone who is in the middle of a step?
    const moving = inMotion(need, tickets, enough && !open ? earlier : [], free);
    const on = moving.map(({ id }) => id).join();
    if (on !== stalled.on) stalled = { on, since: performance.now() };
    const grace = moving.some(({ waiting }) => waiting) ? GRACE_MS.line : GRACE_MS.keeper;
    const passing = moving.length > 0 && performance.now() - stalled.since < grace;
    if (!chosen && !passing) {
      if (performance.now() >= deadline) throw busy(attempt, tickets, earlier, limitMs);
      report(tickets, earlier);
    }

    // Behind a waiter that bars the way, nothing matters but that waiter.
    const bar = earlier.findLast((other) => barsTheWay(other, need));
    const pipes = bar && !passing ? [[`${bar.path}/wait`]] : pipesOf(tickets, earlier);
    const pause = passing ? 50 : open ? Math.min(askAfterMs, BEAT_MS) : BEAT_MS;
    const wakeAt = performance.now() + (bar && !passing ? earlier.length * BEAT_MS : pause);
    for (let woken = false; !woken && performance.now() < wakeAt; ) {
      ticket.touch();
      const left = deadline - performance.now();
      const ms = Math.min(BEAT_MS, wakeAt - performance.now(), left > 0 ? left : Infinity);
      woken = await sleeper.sleep(Math.ceil(ms), pipes, earlier.length > 1 ? 250 : 2);
      if (performance.now() >= deadline || (bar && isSilent(bar.path))) break;
    }
  }
}

/**
 * Publishes, and only then looks again. Of two rivals at least one sees the other, so exclusion
 * rests on neither the line nor the clock.
 */
function claim({ desk, need, ticket, reserveSeconds }: Attempt, chosen: Vacancy[]): boolean {
  const since = Date.now();
  const claimed: Claim = {
    version: FORMAT,
    since,
    within: need.within,
    gpus: chosen.map(({ place, bytes }) => ({ ...place, bytes })),
    cpus: need.cpus,
    cpuSet: need.cpuSet,
    until: null,
    boot: null,
  };
  ticket.publish(claimed);
  const others = scan(desk, { before: "" }).filter(({ id }) => id !== ticket.id);
  const alone =
    vacancies({ ...need, candidates: chosen }, others).length === chosen.length &&
    freeCpus(need, others) >= need.cpus;
  if (!alone) {
    ticket.withdraw();
    return false;
  }
  if (reserveSeconds)
    ticket.publish({ ...claimed, until: since + Math.ceil(reserveSeconds * 1000), boot: desk.boot });
  ticket.leaveLine();
  return true;
}

/** Claims not yet confirmed, leases whose keeper is taking a last look, and a line whose head can go. */
function inMotion(
  need: Need,
  tickets: readonly Ticket[],
  earlier: readonly Ticket[],
  free: readonly Vacancy[],
): Ticket[] {
  const passing = tickets.filter(
    ({ claim, waiting, silent, heldBy }) => claim && ((waiting && !silent) || heldBy === "keep"),
  );
  const rest = tickets.filter((ticket) => !passing.includes(ticket));
  const helps =
    passing.length > 0 && vacancies(need, rest).length >= need.gpus && freeCpus(need, rest) >= need.cpus;
  const head = earlier[0]?.request;
  const usable = free.filter(
    ({ place, booked }) => booked === 0 && head?.wants.some((wanted) => overlaps(wanted, place)),
  );
  const canGo =
    head &&
    earlier.length <= Math.max(free.length, 1) + 8 &&
    usable.length >= head.gpus &&
    freeCpus(need, tickets) >= head.cpus;
  return [...(helps && earlier.length === 0 ? passing : []), ...(canGo ? earlier.slice(0, 1) : [])];
}

/** A lease ends with its keeper, unless the keeper was killed. */
function pipesOf(tickets: readonly Ticket[], earlier: readonly Ticket[]): string[][] {
  const holders = tickets.filter(
    ({ claim, unreadable, heldBy }) => (claim || unreadable) && heldBy !== "time",
  );
  return [
    ...holders.map(({ path }) => [`${path}/keep`, `${path}/hold`]),
    ...earlier.map(({ path }) => [`${path}/wait`]),
  ];
}

function reporter({ need, seen, onWait }: Attempt): (tickets: Ticket[], earlier: Ticket[]) => void {
  let last: string | undefined;
  return (tickets, earlier) => {
    const holders = tickets.filter(({ claim, unreadable }) => claim || unreadable).map(({ id }) => id);
    const state = [earlier.length, ...holders, ...seen.busy.keys()].join();
    if (state === last) return;
    last = state;
    const head = `waiting for ${describeNeed(need)}, number ${earlier.length + 1} in line`;
    onWait?.([head, ...describeObstacles(need, tickets, seen.busy)].join("\n  "));
  };
}

function busy({ need, seen }: Attempt, tickets: Ticket[], earlier: Ticket[], limitMs: number): AllotError {
  const head = `${describeNeed(need)} ${limitMs > 0 ? `did not come free within ${limitMs / 1000} s` : "cannot be had now"}`;
  const line = earlier
    .slice(0, 1)
    .map((first) => `${earlier.length} ahead in line, the first: ${describeHolder(first)}`);
  return new AllotError(
    "busy",
    [head, ...describeObstacles(need, tickets, seen.busy), ...line].join("\n  "),
    {
      hint: "allot leases shows the cards and the queue",
    },
  );
}
