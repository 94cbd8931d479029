import { describeProcesses, printable, shortId } from "../../lease/describe.js";
import type { CardStatus, HolderStatus, LeaseStatus, WaiterStatus } from "../../lease/status.js";
import { showMemory } from "../../units/memory.js";
import { formatTime } from "../../units/time.js";
import { count } from "../../units/words.js";
import { table } from "../output.js";

const BARS = "▁▂▃▄▅▆▇█";
const HISTORY_LENGTH = 20;

/** Each card's utilisation at the last few looks. */
export class LoadHistory {
  private readonly loads = new Map<string, (number | null)[]>();

  add(cards: readonly CardStatus[]): void {
    for (const { id, utilization } of cards)
      this.loads.set(id, [...(this.loads.get(id) ?? []), utilization].slice(-HISTORY_LENGTH));
  }

  /** Only a card that did nothing gets the lowest bar. */
  sparkline(id: string): string {
    const bar = (load: number | null): string =>
      load === null ? "?" : BARS.charAt(Math.ceil(Math.min(1, load) * (BARS.length - 1)));
    return (this.loads.get(id) ?? []).map(bar).join("").padStart(HISTORY_LENGTH);
  }
}

export function leasesText({ gpus, leases: all, queue }: LeaseStatus, history?: LoadHistory): string {
  const cards = gpus.flatMap((card) => cardRows(card, all, history));
  const others = all
    .filter(({ id }) => !gpus.some((card) => card.leases.includes(id)))
    .map((holder) => [amount(holder.gpuIds.length, holder.cpus, holder.memoryBytes), ...holderCells(holder)]);
  const holding = ["LEASE", "USER", "AGE", "LEFT", "COMMAND"];
  const load = history ? ["LOAD", "RECENTLY"] : ["LOAD"];
  return [
    cards.length > 0
      ? table([["GPU", "MODEL", ...load, "MEMORY IN USE", "STATE", ...holding], ...cards])
      : "There is no GPU here.\n",
    others.length > 0 && table([["ALSO HELD", ...holding], ...others]),
    queue.length > 0 &&
      table([["QUEUE", "WANTS", "USER", "WAITED", "STARTS WITHIN", "COMMAND"], ...queue.map(waiterRow)]),
  ]
    .filter(Boolean)
    .join("\n");
}

function cardRows(
  card: CardStatus,
  all: readonly HolderStatus[],
  history: LoadHistory | undefined,
): string[][] {
  const size = (bytes: number | null): string => (bytes === null ? "?" : showMemory(bytes));
  const lead = [
    card.id,
    card.model,
    card.utilization === null ? "?" : `${Math.round(card.utilization * 100)}%`,
    ...(history ? [history.sparkline(card.id)] : []),
    `${size(card.memoryUsedBytes)} of ${size(card.memoryBytes)}`,
  ];
  const holders = all.filter(({ id }) => card.leases.includes(id));
  if (card.state === "unusable") return [[...lead, "unusable", "", "", "", "", `${card.unusable}`]];
  if (card.state === "busy")
    return [[...lead, "in use", "none", "", "", "", `without a lease: ${describeProcesses(card.strangers)}`]];
  if (holders.length === 0) return [[...lead, card.state]];
  return holders.map((holder, index) => {
    const kind = holder.reservation ? "reserved" : "leased";
    const inner = holders.some(({ id }) => id === holder.within) ? " within" : "";
    const state = (holder.shareBytes ? `${size(holder.shareBytes)} ${kind}` : kind) + inner;
    return [...(index === 0 ? lead : lead.map(() => "")), state, ...holderCells(holder)];
  });
}

function holderCells(holder: HolderStatus): string[] {
  const { id, user, ageSeconds, timeLeftSeconds, reservation } = holder;
  const left = timeLeftSeconds === null ? "" : formatTime(timeLeftSeconds);
  return [shortId(id), user, formatTime(ageSeconds), left, reservation ? "" : work(holder)];
}

function waiterRow(waiter: WaiterStatus, index: number): string[] {
  const { gpus, cpus, memoryBytes, user, ageSeconds, stopped, expectedStartAt } = waiter;
  return [
    `${index + 1}`,
    amount(gpus, cpus, memoryBytes),
    user,
    formatTime(ageSeconds) + (stopped ? " (stopped)" : ""),
    expectedStartAt ? formatTime(Math.max(0, Date.parse(expectedStartAt) - Date.now()) / 1000) : "",
    work(waiter),
  ];
}

function work({ name, command }: HolderStatus | WaiterStatus): string {
  return (name ? `[${printable(name, 24)}] ` : "") + printable(command ?? "", 60);
}

function amount(gpus: number | null, cpus: number | null, memoryBytes: number | null): string {
  const parts = [
    gpus && count(gpus, "GPU"),
    cpus && count(cpus, "CPU"),
    memoryBytes && showMemory(memoryBytes),
  ];
  return parts.filter(Boolean).join(", ") || "-";
}
