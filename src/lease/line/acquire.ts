import { AllotError, errno, messageOf } from "../../errors.js";
import { shortageError } from "../../system/shortage.js";
import type { Exit } from "../../system/spawn.js";
import { sleep } from "../../system/timers.js";
import type { Need } from "../resolve.js";
import { unusable } from "../tickets/directory.js";
import { type Claim, FORMAT } from "../tickets/format.js";
import { isSilent, type LeaseDirectory, scan } from "../tickets/read-tickets.js";
import type { OwnTicket } from "../tickets/ticket.js";
import { BACKFILL_DEPTH } from "./backfill.js";
import { barsTheWay, hasRoom, type Vacancy } from "./free-cards.js";
import { type Outlook, outlook } from "./queue-position.js";
import { busyError, type Told, waitReporter } from "./report-wait.js";
import { makeSleeper, type Sleeper } from "./sleeper.js";
import { endsOf, killAfter, type TimeLimit } from "./time-limit.js";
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
  /** Told the latest time by which it will start, or that none is known, whenever that may have changed. */
  onForecast?: Told["onForecast"];
  /** The limit that `need.endsWithinSeconds` stands for. */
  limit?: TimeLimit | undefined;
}

export interface Grant {
  chosen: Vacancy[];
  claim: Claim;
  /** How many earlier waiters it went ahead of, since it ends before they could start. */
  passed: number;
}

/** The request with one ticket. It takes another if that is removed while it waits. */
interface Attempt extends Asking {
  ticket: OwnTicket;
  /** When the request first joined the line, by `performance.now()`. */
  since: number;
}

/**
 * Waits for the request's turn and claims its cards. If it throws, no ticket is left. Every release takes these steps:
 *
 * 1. Make the ticket, with `wait` and `hold` open, and rename it into place.
 * 2. Wait for room on devices that no earlier ticket in the same line wants. For CPUs and memory, wait behind every
 *    earlier ticket that wants them and no GPU, and leave enough for the largest of the others. Those that backfill
 *    may pass do not count.
 * 3. Meanwhile touch the ticket's directory at least every 2 s. A waiter that has not done so for 5 s is passed, and
 *    keeps its place. If the ticket has gone, make another with the same time in its name.
 * 4. Publish the claim, and read every claim again. If they do not all fit, remove it and go back to step 2.
 * 5. For a reservation, publish it again with `until` and `boot`. For a time limit, start the limiter, and then publish
 *    it again with `limitAt` and `endsBy`. Close `wait`.
 */
export async function acquireLease(asking: Asking): Promise<Grant & { ticket: OwnTicket }> {
  const { signal, leaseDir } = asking;
  let ticket = asking.join();
  const since = performance.now();
  const sleeper = makeSleeper();
  signal?.addEventListener("abort", sleeper.wake);
  try {
    for (let first = true; ; first = false) {
      if (ticket.keeper && ticket.keeper.pid === undefined)
        throw startError("keeper", await ticket.keeper.ended);
      if (first) asking.onQueued?.(ticket.id);
      try {
        return { ticket, ...(await takeTurn({ ...asking, ticket, since }, sleeper)) };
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

function startError(what: string, { error: cause }: Exit): AllotError {
  const failure = `cannot start a lease's ${what}`;
  return (
    shortageError(failure, cause) ?? new AllotError("failed", `${failure}: ${messageOf(cause)}`, { cause })
  );
}

async function takeTurn(attempt: Attempt, sleeper: Sleeper): Promise<Grant> {
  const { leaseDir, need, ticket, lookout, signal } = attempt;
  const limitMs = attempt.wait === false ? 0 : (attempt.timeoutSeconds ?? Infinity) * 1000;
  const deadline = attempt.since + limitMs;
  const report = waitReporter(need, ticket.id, lookout.busy, attempt);
  const isPassing = patience();

  for (let first = true; ; first = false) {
    signal?.throwIfAborted();
    const tickets = scan(leaseDir, { before: ticket.id, sweep: first });
    const view = outlook(need, ticket.id, tickets, lookout.busy, Date.now());
    const { inLine, earlier, free, chosen } = view;
    if (chosen && lookout.clears(chosen)) {
      const claim = claimCards(attempt, chosen);
      if (claim) {
        await settle(attempt, claim);
        return { chosen, claim, passed: inLine.length - earlier.length };
      }
      await sleeper.sleep(1 + Math.random() * 20, []);
      continue;
    }
    // Requests that arrive together ask the driver together, not each in its turn.
    const early =
      first && view.enough && (earlier.length < free.length || limitMs === 0) && !lookout.clears(free);
    if (chosen || early || (view.hasTurn && lookout.isDue())) void lookout.ask(tickets).then(sleeper.wake);

    const passing = isPassing(view);
    if (!chosen && !passing) {
      if (performance.now() >= deadline) throw busyError(need, ticket.id, lookout.busy, view, limitMs);
      report(view);
    }
    await rest(attempt, view, sleeper, passing, deadline);
  }
}

/**
 * Publishes, and only then looks again. Of two rivals at least one sees the other, so exclusion
 * rests on neither the line nor the clock.
 */
function claimCards({ leaseDir, need, ticket }: Attempt, chosen: Vacancy[]): Claim | undefined {
  const { within, cpus, cpuSet, memoryBytes } = need;
  const since = Date.now();
  const gpus = chosen.map(({ place, bytes }) => ({ ...place, bytes }));
  const claim = { version: FORMAT, since, within, gpus, cpus, cpuSet, memoryBytes, until: null, boot: null };
  ticket.publish(claim);
  const others = scan(leaseDir, { before: "", except: [ticket.id] });
  if (hasRoom({ ...need, candidates: chosen }, others)) return claim;
  ticket.withdraw();
  return undefined;
}

/** Tells its end before it leaves the line, since those behind it look then. */
async function settle({ leaseDir, need, ticket, limit }: Attempt, claim: Claim): Promise<void> {
  if (need.reserveSeconds)
    ticket.publish({ ...claim, until: claim.since + need.reserveSeconds * 1000, boot: leaseDir.boot });
  if (limit) await promiseEnd(ticket, claim, limit);
  ticket.leaveLine();
}

/** The limit counts from now. Others are told of it only once it is sure to be kept. */
export async function promiseEnd(ticket: OwnTicket, claim: Claim, limit: TimeLimit): Promise<void> {
  const since = Date.now();
  const limiter = ticket.limit(killAfter(limit));
  if (limiter.pid === undefined) throw startError("time limit", await limiter.ended);
  ticket.publish({ ...claim, ...endsOf(limit, since) });
}

/** Sleeps, touching the ticket, until there is a reason to look again. */
async function rest(
  { need, ticket }: Attempt,
  view: Outlook,
  sleeper: Sleeper,
  passing: boolean,
  deadline: number,
): Promise<void> {
  const { tickets, inLine, earlier, hasTurn } = view;
  // Behind a waiter that bars the way nothing else matters, so a long line costs little, and a
  // release wakes only its head. The rest look up now and then, to tell their place.
  const bar = passing ? undefined : earlier.findLast((other) => barsTheWay(other, need));
  const holders = tickets.filter(
    ({ claim, unreadable, heldBy }) => (claim || unreadable) && heldBy !== "time",
  );
  // One with a time limit may get its gap whenever someone starts, leaves or ends, once it is near enough the head.
  const isLimited = need.endsWithinSeconds !== undefined;
  const watchesAll = !bar || (isLimited && inLine.length <= BACKFILL_DEPTH);
  const lastOutOfReach = isLimited ? inLine.slice(-BACKFILL_DEPTH - 1, -BACKFILL_DEPTH) : [];
  const pipes = [
    ...(watchesAll ? inLine : [bar, ...lastOutOfReach]).map(({ path }) => [`${path}/wait`]),
    // A lease ends with its keeper, unless the keeper was killed.
    ...(watchesAll ? holders : []).map(({ path }) => [`${path}/keep`, `${path}/hold`]),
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
