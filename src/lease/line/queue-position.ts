import type { Need } from "../resolve.js";
import type { Ticket } from "../tickets/read-tickets.js";
import { hasAmounts } from "./amounts.js";
import { passable } from "./backfill.js";
import { choose } from "./choose.js";
import { afterLine, ahead, hasRoom, type Vacancy, vacancies, wants } from "./free-cards.js";

/** Behind more than this, a request's turn is not about to come. */
const SHORT_LINE = 16;

/** Where a request stands at one moment. */
export interface Outlook {
  tickets: Ticket[];
  /** Those ahead that want something that it could use. */
  inLine: Ticket[];
  /** Those of them that it may not pass. */
  earlier: Ticket[];
  /** Candidates that no lease fills. */
  free: Vacancy[];
  /** There is room, were there no line and no strangers. */
  enough: boolean;
  /** There is room after the line, were there no strangers. */
  hasTurn: boolean;
  /** What it would take now. */
  chosen: Vacancy[] | undefined;
  /** Those in its way only until they finish a step. */
  moving: Ticket[];
}

/** `busy` has the keys of the cards on which strangers were last seen. Pure. */
export function outlook(
  need: Need,
  id: string,
  tickets: Ticket[],
  busy: ReadonlyMap<string, unknown>,
  now: number,
): Outlook {
  const inLine = ahead(need, id, tickets);
  const passed = passable(need, id, tickets, now);
  const earlier = inLine.filter((ticket) => !passed.has(ticket.id));
  const free = vacancies(need, tickets);
  const open = afterLine(need, earlier, free, tickets);
  const usable = ({ place, booked }: Vacancy): boolean => booked > 0 || !busy.has(place.key);
  const chosen = open && choose(open.filter(usable), need.gpus);
  const enough = free.length >= need.gpus && hasAmounts(need, tickets);
  const moving =
    earlier.length > 0
      ? aboutToGo(need, tickets, earlier, enough ? free.filter(usable) : undefined)
      : aboutToEnd(need, enough ? [] : tickets);
  return { tickets, inLine, earlier, free, enough, hasTurn: open !== undefined, chosen, moving };
}

/** The head of the line, if there is room for it. */
function aboutToGo(
  need: Need,
  tickets: readonly Ticket[],
  earlier: readonly Ticket[],
  free: readonly Vacancy[] | undefined,
): Ticket[] {
  const [head] = earlier;
  if (!head?.request || !free || earlier.length > SHORT_LINE) return [];
  const { request } = head;
  const fitting = free.filter(
    ({ place, booked }) => wants(request, place) && (booked === 0 || request.share),
  );
  const amountsFit = hasAmounts({ ...need, cpus: request.cpus, memoryBytes: request.memoryBytes }, tickets);
  return head.claim || (fitting.length >= request.gpus && amountsFit) ? [head] : [];
}

/** Claims that may yet be withdrawn, and leases whose keeper is taking its last look, if they are all that is in the way. */
function aboutToEnd(need: Need, tickets: readonly Ticket[]): Ticket[] {
  const ending = tickets.filter(
    ({ claim, waiting, silent, heldBy }) => claim && ((waiting && !silent) || heldBy === "keep"),
  );
  return hasRoom(
    need,
    tickets.filter((ticket) => !ending.includes(ticket)),
  )
    ? ending
    : [];
}
