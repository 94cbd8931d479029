import { openHost } from "../../host/host.js";
import { detect } from "../../job/job.js";
import { describeProcesses, printable, shortId } from "../../lease/describe.js";
import { type CardStatus, type HolderStatus, type LeaseStatus, leaseStatus } from "../../lease/status.js";
import { sleep } from "../../system/timers.js";
import { showMemory } from "../../units/memory.js";
import { formatTime } from "../../units/time.js";
import { count } from "../../units/words.js";
import { type Call, type Command, JSON_FLAG } from "../command.js";
import { print, printJson, sayWarnings, table } from "../output.js";

const WATCH_MS = 1000;
const CLEAR = "\x1b[H\x1b[J";

export const leasesCommand: Command = {
  summary: "Show who holds each of this machine's GPUs, and who waits",
  usage: "[--watch] [--json]",
  flags: { watch: { help: "keep it current; with --json, print a line for each change" }, ...JSON_FLAG },
  examples: ["allot leases", "allot leases --watch"],
  async run(call) {
    if (call.has("watch")) return watch(call);
    const status = await leaseStatus(call.env);
    if (call.has("json")) printJson(status);
    else print(describe(status));
    sayWarnings(status.warnings);
    return 0;
  },
};

async function watch(call: Call): Promise<never> {
  const json = call.has("json");
  const redraws = !json && (require("node:tty") as typeof import("node:tty")).isatty(1);
  const found = detect(openHost(call.env), true);
  for (let last = ""; ; await sleep(WATCH_MS)) {
    const status = await leaseStatus(call.env, found);
    // In a pipe or a file, time going by is no news.
    const state = JSON.stringify(status, (key, value) => (key.endsWith("Seconds") ? undefined : value));
    if (state === last && !redraws) continue;
    print(json ? `${JSON.stringify(status)}\n` : `${redraws ? CLEAR : last && "\n"}${describe(status)}`);
    sayWarnings(status.warnings);
    last = state;
  }
}

function describe({ gpus, leases: all, queue }: LeaseStatus): string {
  const cards = gpus.flatMap((card) => cardRows(card, all));
  const others = all
    .filter(({ id }) => !gpus.some((card) => card.leases.includes(id)))
    .map((holder) => [amount(holder.gpuIds.length, holder.cpus), ...holderCells(holder)]);
  const waiters = queue.map(({ gpus: wanted, cpus, user, ageSeconds, command, stopped }, index) => [
    `${index + 1}`,
    amount(wanted, cpus),
    user,
    formatTime(ageSeconds) + (stopped ? " (stopped)" : ""),
    printable(command ?? "", 60),
  ]);
  const holding = ["LEASE", "USER", "AGE", "COMMAND"];
  return [
    cards.length > 0
      ? table([["GPU", "MODEL", "MEMORY IN USE", "STATE", ...holding], ...cards])
      : "There is no GPU here.\n",
    others.length > 0 && table([["ALSO HELD", ...holding], ...others]),
    waiters.length > 0 && table([["QUEUE", "WANTS", "USER", "WAITED", "COMMAND"], ...waiters]),
  ]
    .filter(Boolean)
    .join("\n");
}

function cardRows(card: CardStatus, all: readonly HolderStatus[]): string[][] {
  const size = (bytes: number | null): string => (bytes === null ? "?" : showMemory(bytes));
  const lead = [card.id, card.model, `${size(card.memoryUsedBytes)} of ${size(card.memoryBytes)}`];
  const holders = all.filter(({ id }) => card.leases.includes(id));
  if (card.state === "unusable") return [[...lead, "unusable", "", "", "", `${card.unusable}`]];
  if (card.state === "busy")
    return [[...lead, "in use", "none", "", "", `without a lease: ${describeProcesses(card.strangers)}`]];
  if (holders.length === 0) return [[...lead, card.state]];
  return holders.map((holder, index) => {
    const kind = holder.timeLeftSeconds === null ? "leased" : "reserved";
    const inner = holders.some(({ id }) => id === holder.within) ? " within" : "";
    const state = (holder.shareBytes ? `${size(holder.shareBytes)} ${kind}` : kind) + inner;
    return [...(index === 0 ? lead : ["", "", ""]), state, ...holderCells(holder)];
  });
}

function holderCells({ id, user, ageSeconds, command, timeLeftSeconds }: HolderStatus): string[] {
  const what =
    timeLeftSeconds === null ? printable(command ?? "", 60) : `(${formatTime(timeLeftSeconds)} left)`;
  return [shortId(id), user, formatTime(ageSeconds), what];
}

function amount(gpus: number | null, cpus: number | null): string {
  return [gpus && count(gpus, "GPU"), cpus && count(cpus, "CPU")].filter(Boolean).join(", ") || "-";
}
