import { existsSync } from "node:fs";
import { AllotError } from "../errors.js";
import type { Env } from "../units/env.js";
import { formatTime } from "../units/time.js";
import { describeHolder, shortId } from "./describe.js";
import { earliestStarts, isInLine } from "./line/backfill.js";
import { wants } from "./line/free-cards.js";
import { latestStarts } from "./line/latest-start.js";
import { meantReservation } from "./reserve.js";
import { refuseOutlasting } from "./take.js";
import { copyPathOf } from "./tickets/copy-path.js";
import { unusable } from "./tickets/directory.js";
import type { Claim } from "./tickets/format.js";
import { type LeaseDirectory, openLeaseDirectory, scan, type Ticket } from "./tickets/read-tickets.js";
import { replaceEntry } from "./tickets/ticket-files.js";

/**
 * Adds time to a reservation, unless that could delay someone who waits. It publishes the claim with a later `until`,
 * and puts the old claim back if the old time has passed by then.
 */
export function extend(
  typed: string | undefined,
  seconds: number,
  env: Env,
): { id: string; timeLeftSeconds: number } {
  const leaseDir = openLeaseDirectory(env);
  const tickets = scan(leaseDir);
  const ticket = meantReservation(typed, tickets, env);
  const { id, claim } = ticket;
  // Root does not write in a user's directory, whose entries could turn into links under it.
  if (!claim?.until || ticket.uid !== process.geteuid?.())
    throw new AllotError("failed", `reservation ${shortId(id)} is not yours: ${describeHolder(ticket)}`);
  const until = claim.until + Math.ceil(seconds * 1000);
  refuseOutlasting(leaseDir, claim.within, until);
  const [first] = waitersFor(ticket, claim, tickets).filter(({ soonest }) => soonest < until);
  if (first) {
    const room = Math.floor((first.soonest - claim.until) / 1000);
    throw new AllotError(
      "busy",
      `reservation ${shortId(id)} cannot be extended, since that could delay ${describeHolder(first.waiter)}`,
      {
        hint:
          room > 0 ? `--extend ${formatTime(room)} would delay no one` : "reserve again, to wait your turn",
      },
    );
  }
  rewrite(leaseDir, id, { ...claim, until });
  // Once it has run out, if only for a moment, another may have been given its cards.
  if (Date.now() >= claim.until) {
    rewrite(leaseDir, id, claim);
    throw new AllotError("not-found", `reservation ${shortId(id)} has just ended`, { hint: "reserve again" });
  }
  return { id, timeLeftSeconds: Math.ceil((until - Date.now()) / 1000) };
}

/** Those who could use its cards and may still wait when it ends, with the soonest first. */
function waitersFor(
  { request }: Ticket,
  { gpus, within, until }: Claim,
  tickets: readonly Ticket[],
): { waiter: Ticket; soonest: number }[] {
  const now = Date.now();
  const line = tickets.filter((ticket) => isInLine(ticket, request?.line ?? "") && !ticket.claim);
  const soonest = earliestStarts(
    line.filter(({ silent }) => !silent),
    within,
    tickets,
    now,
  );
  const demands = line.flatMap((ticket) => ticket.request ?? []);
  const latest = latestStarts(demands, { tickets, within, busy: new Map(), now });
  return line
    .filter(
      (waiter, at) => gpus.some((gpu) => wants(waiter.request, gpu)) && (latest[at] ?? 0) >= (until ?? 0),
    )
    .map((waiter) => ({ waiter, soonest: soonest.get(waiter.id) ?? now }))
    .sort((a, b) => a.soonest - b.soonest);
}

function rewrite({ directory }: LeaseDirectory, id: string, claim: Claim): void {
  const path = `${directory}/${id}`;
  try {
    for (const at of [copyPathOf(path), path].filter(existsSync)) replaceEntry(at, "claim", claim);
  } catch (error) {
    throw unusable(directory, error);
  }
}
