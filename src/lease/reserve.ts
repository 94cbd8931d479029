// A reservation is a lease with an end time and no process.

import { AllotError } from "../errors.js";
import { openHost } from "../host/host.js";
import { detect } from "../job/job.js";
import { askedNames, NAMES_VARIABLE } from "../node/gpu-names.js";
import type { Env, Variables } from "../units/env.js";
import { quoted } from "../units/words.js";
import { describeHolder, shortId } from "./describe.js";
import { labelOf } from "./devices.js";
import type { GpuRequest } from "./eligible.js";
import type { Waiting } from "./line/acquire.js";
import { leaseIds } from "./resolve.js";
import { takeLease } from "./take.js";
import { openLeaseDirectory, removeTicket, scan, type Ticket } from "./tickets/read-tickets.js";

/** What the shell's variables were before it took the reservation's, so that `release` can put them back. */
const BEFORE = "ALLOT_BEFORE_LEASE";

export interface Reservation {
  id: string;
  /** As `allot leases` shows them. */
  labels: string[];
  gpuIds: string[];
  variables: Variables;
  warnings: string[];
}

export async function reserve(
  request: GpuRequest,
  seconds: number,
  options: Waiting & { env: Env; gpuNames?: string | undefined },
): Promise<Reservation> {
  const { env } = options;
  const detection = detect(openHost(env), true);
  const held = await takeLease(request, detection, {
    ...options,
    gpuNames: askedNames(options.gpuNames, env[NAMES_VARIABLE]),
    command: ["allot", "reserve"],
    reserveSeconds: seconds,
  });
  held.close();
  const before = [...Object.keys(held.variables), BEFORE].map((name) => [name, env[name] ?? null]);
  return {
    id: held.id,
    labels: held.devices.map((device) => labelOf(device, detection)),
    gpuIds: held.devices.map(({ id }) => id),
    variables: { ...held.variables, [BEFORE]: JSON.stringify(Object.fromEntries(before)) },
    warnings: [...detection.job.warnings, ...held.warnings, ...held.maskWarnings],
  };
}

/**
 * Ends the named reservations, or all of this user's; with neither, the shell's own or the user's only one.
 * `variables` undo what `reserve` set in this shell.
 */
export function release(
  which: readonly string[] | "all",
  env: Env,
): { ended: string[]; variables: Variables } {
  const leaseDir = openLeaseDirectory(env);
  const tickets = scan(leaseDir, { before: "" });
  const { own, current } = ownReservations(tickets, env);
  const chosen =
    which === "all"
      ? own
      : which.length > 0
        ? which.map((id) => named(id, tickets))
        : implied(own, current, ", or give --all");
  for (const ticket of new Set(chosen)) {
    if (removeTicket(`${leaseDir.directory}/${ticket.id}`)) continue;
    throw new AllotError(
      "failed",
      `reservation ${shortId(ticket.id)} cannot be ended: ${describeHolder(ticket)}`,
      {
        hint: "only its owner or root can end it",
      },
    );
  }
  const ended = [...new Set(chosen.map(({ id }) => id))];
  const stillHeld = tickets.some(({ id }) => id === current && !ended.includes(id));
  return { ended, variables: stillHeld ? {} : earlierVariables(env) };
}

/** The named reservation; with no name, the shell's own or the user's only one. */
export function meantReservation(typed: string | undefined, tickets: readonly Ticket[], env: Env): Ticket {
  if (typed !== undefined) return named(typed, tickets);
  const { own, current } = ownReservations(tickets, env);
  const [ticket] = implied(own, current, "");
  if (ticket) return ticket;
  throw new AllotError("not-found", "this shell's reservation has ended", {
    hint: 'put the shell back with eval "$(allot release)", and reserve again',
  });
}

/** `current` is the id of this shell's, even if that has ended. */
function ownReservations(
  tickets: readonly Ticket[],
  env: Env,
): { own: Ticket[]; current: string | undefined } {
  const own = tickets.filter(({ uid, claim }) => claim?.until && uid === process.geteuid?.());
  const ofCommand = (id: string): boolean =>
    tickets.some((ticket) => ticket.id === id && !ticket.claim?.until);
  return { own, current: env[BEFORE] ? leaseIds(env).findLast((id) => !ofCommand(id)) : undefined };
}

function named(typed: string, tickets: readonly Ticket[]): Ticket {
  const ticket = tickets.find(({ id }) => id === typed || shortId(id) === typed);
  if (!ticket)
    throw new AllotError("not-found", `there is no reservation ${quoted(typed)}`, {
      hint: "allot leases lists them",
    });
  if (!ticket.claim?.until) {
    throw new AllotError("usage", `${typed} is not a reservation: ${describeHolder(ticket)}`, {
      hint: "such a lease ends when its command does",
    });
  }
  if (ticket.uid === process.geteuid?.() || process.geteuid?.() === 0) return ticket;
  throw new AllotError("failed", `reservation ${typed} is not yours: ${describeHolder(ticket)}`, {
    hint: "only its owner or root can end it",
  });
}

function implied(own: Ticket[], current: string | undefined, otherWay: string): Ticket[] {
  // If this shell's has run out, another shell's must not be ended in its place.
  if (current) return own.filter(({ id }) => id === current);
  if (own.length === 0)
    throw new AllotError("not-found", "you have no reservation", { hint: "allot leases lists everyone's" });
  if (own.length === 1) return own;
  throw new AllotError("usage", `you have ${own.length} reservations`, {
    hint: `name one of ${own.map(({ id }) => shortId(id)).join(", ")}${otherWay}`,
  });
}

function earlierVariables(env: Env): Variables {
  try {
    const saved: [string, unknown][] = Object.entries(JSON.parse(env[BEFORE] ?? "{}"));
    const valid = (entry: [string, unknown]): entry is [string, string | null] =>
      /^[A-Z_]+$/.test(entry[0]) && (entry[1] === null || typeof entry[1] === "string");
    return Object.fromEntries(saved.filter(valid));
  } catch {
    return {};
  }
}
