// Leases, in words.

import type { GpuProcess } from "../node/gpu.js";
import { showMemory } from "../units/memory.js";
import { formatTime } from "../units/time.js";
import { count } from "../units/words.js";
import { AMOUNTS, bookersOf } from "./line/amounts.js";
import { holdersOf } from "./line/free-cards.js";
import type { Hindrance } from "./line/unleased-use.js";
import type { Need } from "./resolve.js";
import type { Ticket } from "./tickets/read-tickets.js";

const MAX_LINES = 16;

export function describeNeed({ gpus, cpus, memoryBytes, candidates }: Need): string {
  const bytes = candidates[0]?.bytes;
  const cards = gpus > 0 && `${bytes ? `${showMemory(bytes)} of ` : ""}${count(gpus, "GPU")}`;
  return withAmounts(cards, cpus, memoryBytes);
}

function withAmounts(cards: string | false, cpus = 0, memoryBytes = 0): string {
  const parts = [
    cards,
    cpus > 0 && count(cpus, "CPU"),
    memoryBytes > 0 && `${showMemory(memoryBytes)} of memory`,
  ];
  return parts.filter(Boolean).join(" and ");
}

/** A line for each holder or stranger that is in a request's way. */
export function describeObstacles(
  need: Need,
  tickets: readonly Ticket[],
  busy: ReadonlyMap<string, Hindrance>,
): string[] {
  const cards = new Map<Ticket, string[]>();
  for (const { place, label } of need.candidates) {
    for (const holder of holdersOf(place, need.within, tickets))
      cards.set(holder, [...(cards.get(holder) ?? []), label]);
  }
  for (const amount of AMOUNTS.filter((each) => need[each])) {
    for (const holder of bookersOf(amount, need.cpuSet, need.within, tickets))
      cards.set(holder, cards.get(holder) ?? []);
  }
  const lines = [
    ...tickets
      .filter(({ unreadable }) => unreadable)
      .map(
        (ticket) =>
          `${ticket.path} is damaged or from a later allot, and may hold anything: ${describeHolder(ticket)}`,
      ),
    ...[...cards].map(([holder, labels]) => {
      const { gpus = [], cpus, memoryBytes } = holder.claim ?? {};
      const share = gpus[0]?.bytes ? `${showMemory(gpus[0].bytes)} of ` : "";
      const what = withAmounts(labels.length > 0 && `${share}GPU ${labels.join(",")}`, cpus, memoryBytes);
      return `${what}: ${describeHolder(holder)}`;
    }),
    ...need.candidates.flatMap(({ place, label }) => {
      const hindrance = busy.get(place.key);
      if (typeof hindrance === "string") return [`GPU ${label}: ${hindrance}`];
      return hindrance ? [`GPU ${label}: in use without a lease (${describeProcesses(hindrance)})`] : [];
    }),
  ];
  return lines.length > MAX_LINES
    ? [...lines.slice(0, MAX_LINES - 1), `and ${lines.length - MAX_LINES + 1} more`]
    : lines;
}

export function describeHolder(ticket: Ticket): string {
  const { request, claim } = ticket;
  const seconds = (ms: number): string => formatTime(Math.max(0, Math.floor(ms / 1000)));
  if (claim?.until) return `${holderName(ticket)}, reserved for another ${seconds(claim.until - Date.now())}`;
  const parts = [
    holderName(ticket),
    claim && `for ${seconds(Date.now() - claim.since)}`,
    claim?.limitAt && `${seconds(claim.limitAt - Date.now())} left`,
    request && printable(request.command, 60),
  ];
  return parts.filter(Boolean).join(", ");
}

export function describeProcesses(processes: readonly GpuProcess[]): string {
  const one = ({ pid, name }: GpuProcess): string =>
    pid === null
      ? printable(name ?? "a process outside this container", 40)
      : printable(`pid ${pid} ${name ?? ""}`.trim(), 40);
  return processes.slice(0, 3).map(one).join(", ") + (processes.length > 3 ? ", ..." : "");
}

/** The random end of a ticket's name, which is enough for a person to name it by. */
export function shortId(id: string): string {
  return id.slice(-8);
}

export function holderName({ request, uid }: Ticket): string {
  return printable(request?.user || `uid ${uid}`, 32);
}

/** Another user's text, made safe for this one's terminal. */
export function printable(text: string, most: number): string {
  const shown = text.slice(0, most + 1).replace(/[\p{Cc}\p{Cf}]/gu, " ");
  return shown.length > most ? `${shown.slice(0, most - 3)}...` : shown;
}
