// What a waiter is told.

import { AllotError } from "../../errors.js";
import { formatMoment, formatTime } from "../../units/time.js";
import { describeHolder, describeNeed, describeObstacles, shortId } from "../describe.js";
import type { Need } from "../resolve.js";
import type { Ticket } from "../tickets/read-tickets.js";
import { isInLine, startsAhead } from "./backfill.js";
import { holdersOf, wants } from "./free-cards.js";
import { LAST_DATE_MS, latestStarts } from "./latest-start.js";
import type { Outlook } from "./queue-position.js";
import type { Hindrance } from "./unleased-use.js";

type Busy = ReadonlyMap<string, Hindrance>;

export interface Told {
  onWait?: ((message: string) => void) | undefined;
  /** In milliseconds since 1970. */
  onForecast?: ((latestStart: number | undefined) => void) | undefined;
}

/** A shorter gap is mostly a run's grace. */
const LEAST_GAP_MINUTES = 1;
const GRACE_MS = 15_000;
/** A time of day that is further off needs its date. */
const CLOCK_ALONE_SECONDS = 12 * 3600;

/** Tells the waiter whenever its place, or who holds what until when, has changed. */
export function waitReporter(need: Need, id: string, busy: Busy, told: Told): (view: Outlook) => void {
  let last: string | undefined;
  return (view) => {
    const { tickets, inLine } = view;
    const holders = tickets
      .filter(({ claim, unreadable }) => claim || unreadable)
      .map((ticket) => `${ticket.id} ${ticket.claim?.endsBy ?? ticket.claim?.until}`);
    const state = [inLine.length, ...holders, ...busy.keys()].join();
    if (state === last) return;
    last = state;
    const latest = latestStartOf(need, id, tickets, busy);
    const head = `waiting for ${describeNeed(need)}, number ${inLine.length + 1} in line${behindOwn(need, tickets)}`;
    told.onForecast?.(latest);
    told.onWait?.([head, ...reasons(need, id, busy, view), ...startLine(latest, "will")].join("\n  "));
  };
}

export function busyError(need: Need, id: string, busy: Busy, view: Outlook, limitMs: number): AllotError {
  const { tickets, inLine } = view;
  const outcome = limitMs > 0 ? `did not come free within ${limitMs / 1000} s` : "cannot be had now";
  const lines = [
    `${describeNeed(need)} ${outcome}${behindOwn(need, tickets)}`,
    ...reasons(need, id, busy, view),
    ...inLine
      .slice(0, 1)
      .map((first) => `${inLine.length} ahead in line, the first: ${describeHolder(first)}`),
    ...startLine(latestStartOf(need, id, tickets, busy), "would"),
  ];
  return new AllotError("busy", lines.join("\n  "), { hint: "allot leases shows the cards and the queue" });
}

function latestStartOf(need: Need, id: string, tickets: readonly Ticket[], busy: Busy): number | undefined {
  const before = tickets.flatMap((ticket) =>
    ticket.id < id && isInLine(ticket, need.line) && !ticket.claim && ticket.request ? [ticket.request] : [],
  );
  const latest = latestStarts([...before, need], { tickets, within: need.within, busy, now: Date.now() }).at(
    -1,
  );
  return latest !== undefined && latest < LAST_DATE_MS ? latest : undefined;
}

function startLine(latest: number | undefined, verb: string): string[] {
  if (latest === undefined || latest <= Date.now()) return [];
  const seconds = (latest - Date.now()) / 1000;
  const moment = formatMoment(latest + 999);
  const by = seconds < CLOCK_ALONE_SECONDS ? moment.slice(-8) : moment;
  return [`it ${verb} start within ${formatTime(seconds)}, by ${by}`];
}

/** Nothing shows that a reservation is idle, and its owner has often forgotten it. */
function behindOwn(need: Need, tickets: readonly Ticket[]): string {
  const own = need.wants
    .flatMap((place) => holdersOf(place, need.within, tickets))
    .filter(({ uid, claim }) => claim?.until && uid === process.geteuid?.());
  const ids = [...new Set(own.map(({ id }) => shortId(id)))];
  if (ids.length === 0) return "";
  return `, behind your own reservation${ids.length > 1 ? "s" : ""} (allot release ${ids.join(" ")})`;
}

function reasons(need: Need, id: string, busy: Busy, view: Outlook): string[] {
  return [...describeObstacles(need, view.tickets, busy), ...keptCards(need, id, busy, view)];
}

/** A line for each earlier waiter for whom free cards are kept, and the time limit that could use them. */
function keptCards(
  need: Need,
  id: string,
  busy: Busy,
  { tickets, inLine, earlier, free }: Outlook,
): string[] {
  const kept = new Map<Ticket, string[]>();
  const idle = free.filter(({ place }) => !busy.has(place.key));
  for (const { place, label } of idle) {
    const first = earlier.find(({ request }) => wants(request, place));
    if (first) kept.set(first, [...(kept.get(first) ?? []), label]);
  }
  const lines = [...kept].map(
    ([waiter, labels]) => `GPU ${labels.join(",")}: free, but kept for ${describeHolder(waiter)}`,
  );
  if (lines.length === 0 || idle.length < need.gpus || need.reserveSeconds) return lines;
  const now = Date.now();
  const starts = startsAhead(need, id, tickets, now);
  const soonest = Math.min(...inLine.map((waiter) => starts.get(waiter.id) ?? now));
  const minutes = Math.floor((soonest - now - GRACE_MS) / 60_000);
  if (minutes < LEAST_GAP_MINUTES) return lines;
  return [...lines, `a run with --time ${formatTime(minutes * 60)} or less could use them now`];
}
