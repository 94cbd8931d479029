import { AllotError, errno, messageOf } from "../../errors.js";
import { shortageError } from "../../system/shortage.js";
import type { Exit } from "../../system/spawn.js";
import { sleep } from "../../system/timers.js";
import { describeHolder, describeNeed, describeObstacles } from "../describe.js";
import type { Need } from "../resolve.js";
import { unusable } from "../tickets/directory.js";
import { type Claim, FORMAT } from "../tickets/format.js";
import { isSilent, type LeaseDirectory, scan } from "../tickets/read-tickets.js";
import type { OwnTicket } from "../tickets/ticket.js";
import { barsTheWay, hasRoom, type Vacancy } from "./free-cards.js";
import { type Outlook, outlook } from "./queue-position.js";
import { makeSleeper, type Sleeper } from "./sleeper.js";
import type { Lookout } from "./unleased-use.js";

/** The longest that a waiter goes without touching its ticket. Each waking costs, a hundred times over. */
const BEAT_MS = 2000;
/** How often it looks for what no pipe announces: a step's end, a stranger's, a reservation's, its own place. */
const LOOK_MS = { passing: 50, strangers: 200, holders: 1000, eachAhead: 3000 };
/** How long another waiter, or a keeper, is given to finish a step before it counts as in the way. */
const GRACE_MS = { waiter: 8000, keeper: 500 };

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
export interface Asking extends Waiting {
  leaseDir: LeaseDirectory;
  need: Need;
  /** Makes a ticket, in the place of the one with this id if that is given. */
  join(replaces?: string): OwnTicket;
  lookout: Lookout;
  /** Called once the ticket is in line, which is before the request first yields. */
  onQueued?: (id: string) => void;
  /** Makes it a reservation. */
  reserveSeconds?: number;
}

/** The request with one ticket. It takes another if that is removed while it waits. */
interface Attempt extends Asking {
  ticket: OwnTicket;
  /** When the request first joined the line, by `performance.now()`. */
  since: number;
}

/** Waits for the request's turn and claims its cards. If it throws, no ticket is left. */
export async function acquireLease(asking: Asking): Promise<{ ticket: OwnTicket; chosen: Vacancy[] }> {
  const { signal, leaseDir } = asking;
  let ticket = asking.join();
  const since = performance.now();
  const sleeper = makeSleeper();
  signal?.addEventListener("abort", sleeper.wake);
  try {
    for (let first = true; ; first = false) {
      if (ticket.keeper && ticket.keeper.pid === undefined) throw keeperError(await ticket.keeper.ended);
      if (first) asking.onQueued?.(ticket.id);
      try {
        return { ticket, chosen: await takeTurn({ ...asking, ticket, since }, sleeper) };
      } catch (error) {
        if (errno(error) !== "ENOENT" || signal?.aborted) throw error;
      }
      ticket.remove();
      // Whatever removed it may still be clearing the directory.
      await sleep(LOOK_MS.passing);
      ticket = asking.join(ticket.id);
    }
  } catch (error) {
    // Its watches may hold the last descriptors.
    sleeper.close();
    ticket.remove();
    if (error instanceof AllotError || signal?.aborted || !errno(error)) throw error;
    throw unusable(leaseDir.directory, error);
  } finally {
    signal?.removeEventListener("abort", sleeper.wake);
    // Closing the watches is not worth a place in the hand-off.
    setImmediate(sleeper.close);
  }
}

function keeperError({ error: cause }: Exit): AllotError {
  const failure = "cannot start a lease's keeper";
  return (
    shortageError(failure, cause) ?? new AllotError("failed", `${failure}: ${messageOf(cause)}`, { cause })
  );
}

async function takeTurn(attempt: Attempt, sleeper: Sleeper): Promise<Vacancy[]> {
  const { leaseDir, need, ticket, lookout, signal } = attempt;
  const limitMs = attempt.wait === false ? 0 : (attempt.timeoutSeconds ?? Infinity) * 1000;
  const deadline = attempt.since + limitMs;
  const report = reporter(attempt);
  const isPassing = patience();

  for (let first = true; ; first = false) {
    signal?.throwIfAborted();
    const view = outlook(need, ticket.id, scan(leaseDir, { before: ticket.id, sweep: first }), lookout.busy);
    const { tickets, earlier, free, chosen } = view;
    if (chosen && lookout.clears(chosen)) {
      if (claim(attempt, chosen)) return chosen;
      await sleeper.sleep(1 + Math.random() * 20, []);
      continue;
    }
    // Requests that arrive together ask the driver together, not each in its turn.
    const early =
      first && view.enough && (earlier.length < free.length || limitMs === 0) && !lookout.clears(free);
    if (chosen || early || (view.hasTurn && lookout.isDue())) void lookout.ask(tickets).then(sleeper.wake);

    const passing = isPassing(view);
    if (!chosen && !passing) {
      if (performance.now() >= deadline) throw busy(attempt, view, limitMs);
      report(view);
    }
    await rest(attempt, view, sleeper, passing, deadline);
  }
}

/**
 * Publishes, and only then looks again. Of two rivals at least one sees the other, so exclusion
 * rests on neither the line nor the clock.
 */
function claim({ leaseDir, need, ticket, reserveSeconds }: Attempt, chosen: Vacancy[]): boolean {
  const { within, cpus, cpuSet } = need;
  const since = Date.now();
  const gpus = chosen.map(({ place, bytes }) => ({ ...place, bytes }));
  const claimed: Claim = { version: FORMAT, since, within, gpus, cpus, cpuSet, until: null, boot: null };
  ticket.publish(claimed);
  const others = scan(leaseDir, { before: "", except: ticket.id });
  if (!hasRoom({ ...need, candidates: chosen }, others)) {
    ticket.withdraw();
    return false;
  }
  if (reserveSeconds)
    ticket.publish({ ...claimed, until: since + Math.ceil(reserveSeconds * 1000), boot: leaseDir.boot });
  ticket.leaveLine();
  return true;
}

/** Sleeps, touching the ticket, until there is a reason to look again. */
async function rest(
  { need, ticket }: Attempt,
  view: Outlook,
  sleeper: Sleeper,
  passing: boolean,
  deadline: number,
): Promise<void> {
  const { tickets, earlier, hasTurn } = view;
  // Behind a waiter that bars the way nothing else matters, so a long line costs little, and a
  // release wakes only its head. The rest look up now and then, to tell their place.
  const bar = passing ? undefined : earlier.findLast((other) => barsTheWay(other, need));
  const holders = tickets.filter(
    ({ claim, unreadable, heldBy }) => (claim || unreadable) && heldBy !== "time",
  );
  const pipes = [
    ...(bar ? [bar] : earlier).map(({ path }) => [`${path}/wait`]),
    // A lease ends with its keeper, unless the keeper was killed.
    ...(bar ? [] : holders).map(({ path }) => [`${path}/keep`, `${path}/hold`]),
  ];
  const soon = passing ? LOOK_MS.passing : hasTurn ? LOOK_MS.strangers : LOOK_MS.holders;
  const now = performance.now();
  const until = Math.min(
    now + (bar ? earlier.length * LOOK_MS.eachAhead : soon),
    deadline > now ? deadline : Infinity,
  );
  for (;;) {
    ticket.touch();
    const ms = Math.ceil(Math.min(BEAT_MS, until - performance.now()));
    const woken = await sleeper.sleep(ms, pipes);
    if (woken || performance.now() >= until || (bar && isSilent(bar.path))) return;
  }
}

/** Tells whether the request waits only for someone who is in the middle of a step, and not for too long. */
function patience(): (view: Outlook) => boolean {
  let [last, since] = ["", 0];
  return ({ moving }) => {
    const ids = moving.map(({ id }) => id).join();
    if (ids !== last) [last, since] = [ids, performance.now()];
    const grace = moving.some(({ waiting }) => waiting) ? GRACE_MS.waiter : GRACE_MS.keeper;
    return moving.length > 0 && performance.now() - since < grace;
  };
}

function reporter({ need, lookout, onWait }: Attempt): (view: Outlook) => void {
  let last: string | undefined;
  return ({ tickets, earlier }) => {
    const holders = tickets.filter(({ claim, unreadable }) => claim || unreadable).map(({ id }) => id);
    const state = [earlier.length, ...holders, ...lookout.busy.keys()].join();
    if (state === last) return;
    last = state;
    const head = `waiting for ${describeNeed(need)}, number ${earlier.length + 1} in line`;
    onWait?.([head, ...describeObstacles(need, tickets, lookout.busy)].join("\n  "));
  };
}

function busy({ need, lookout }: Attempt, { tickets, earlier }: Outlook, limitMs: number): AllotError {
  const head = `${describeNeed(need)} ${limitMs > 0 ? `did not come free within ${limitMs / 1000} s` : "cannot be had now"}`;
  const line = earlier
    .slice(0, 1)
    .map((first) => `${earlier.length} ahead in line, the first: ${describeHolder(first)}`);
  return new AllotError(
    "busy",
    [head, ...describeObstacles(need, tickets, lookout.busy), ...line].join("\n  "),
    {
      hint: "allot leases shows the cards and the queue",
    },
  );
}
