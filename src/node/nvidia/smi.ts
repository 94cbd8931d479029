import { warn } from "../../host/host.js";
import type { Probe } from "../../host/probe.js";
import type { Host } from "../../host/types.js";
import { GiB, MiB } from "../../units/memory.js";
import { parsePositive } from "../../units/numbers.js";
import { type Gpu, numaNodeOf } from "../gpu.js";
import { LOST, noteLost, pciAddressIn, withoutLost } from "./lost.js";

export const CSV = "--format=csv,noheader,nounits";
// The name goes last, since it may hold a comma.
const QUERY = ["--query-gpu=uuid,pci.bus_id,memory.total,driver_version,name", CSV];
/** A card that the driver fails to start stays in its files. */
export const UNLISTED = "nvidia-smi does not list it";

/** Asks about `cards`, and marks those that turn out to be lost. */
export function askAbout(host: Host, args: readonly string[], cards: readonly Gpu[]): Probe {
  const addresses = cards.map(({ pciAddress }) => pciAddress);
  const lost = new Set(cards.flatMap((card) => (card.unusable === LOST && card.pciAddress) || []));
  for (;;) {
    const only = withoutLost(addresses, lost);
    if (!only) return { ok: true, stdout: "" };
    const answer = host.probe("nvidia-smi", [...args, ...only]);
    const before = lost.size;
    noteLost(answer.ok ? answer.stdout : answer.reason, lost);
    for (const card of cards) if (lost.has(card.pciAddress ?? "")) card.unusable = LOST;
    if (answer.ok || lost.size === before || cards.length === 0) return answer;
  }
}

export function cellsOf(output: string): string[][] {
  return output.split("\n").map((line) => line.split(",").map((cell) => cell.trim()));
}

/** The cards that nvidia-smi lists, or the reason that it does not. `expected` are those in the driver's files. */
export function listCards(host: Host, expected: readonly Gpu[] = []): Gpu[] | string {
  const answer = askAbout(host, QUERY, expected);
  if (!answer.ok) return answer.reason.includes("No devices were found") ? [] : answer.reason;
  const cards = cellsOf(answer.stdout)
    // A Jetson's GPU is not on the PCI bus.
    .filter(([uuid = "", address = ""]) => pciAddressIn(address) ?? /^(GPU-)?[\da-f-]{36}$/i.test(uuid))
    .map(([uuid = "", address = "", memory = "", driver, ...name], index): Gpu => {
      const pciAddress = pciAddressIn(address) ?? null;
      const mib = parsePositive(memory);
      return {
        index,
        vendor: "nvidia",
        model: known(name.join(", ")),
        // A mask takes no other form.
        uuid: uuid.startsWith("GPU-") ? uuid : null,
        pciAddress,
        numaNode: numaNodeOf(host, pciAddress),
        memoryBytes: mib ? mib * MiB : null,
        driver: known(driver),
        reachable: true,
        unusable: null,
        slices: [],
      };
    });
  if (cards.length > 0 || expected.some(({ unusable }) => unusable)) return cards;
  return `nvidia-smi printed no card: ${answer.stdout.trim().split("\n")[0]}`;
}

export function isSameCard(a: Gpu, b: Gpu): boolean {
  return a.pciAddress === b.pciAddress || (a.uuid !== null && a.uuid === b.uuid);
}

/** Fills in what the driver's files left unknown. False if nvidia-smi gave no answer. */
export function addDetail(host: Host, cards: readonly Gpu[]): boolean {
  const listed = listCards(host, cards);
  if (typeof listed === "string") {
    warn(host, `the GPUs' memory and MIG slices are unknown: ${listed}`);
    return false;
  }
  for (const card of cards) {
    const told = listed.find((one) => isSameCard(one, card));
    if (!told) {
      card.unusable ??= UNLISTED;
      continue;
    }
    card.uuid ??= told.uuid;
    card.model ??= told.model;
    card.driver ??= told.driver;
    card.memoryBytes = told.memoryBytes;
    if (card.memoryBytes === null) {
      warn(host, `the memory of GPU ${card.index} is unknown: nvidia-smi gives no number for it`);
    }
  }
  return true;
}

/** MIG slices appear only in `nvidia-smi -L`, under their card. False if it gave no answer. */
export function addSlices(host: Host, cards: readonly Gpu[]): boolean {
  const answer = askAbout(host, ["-L"], cards);
  if (!answer.ok) {
    warn(host, `MIG slices are unknown: ${answer.reason}`);
    return false;
  }
  let card: Gpu | undefined;
  for (const line of answer.stdout.split("\n")) {
    const uuid = /\(UUID: ([^)]+)\)/.exec(line)?.[1];
    if (line.startsWith("GPU ")) card = cards.find((candidate) => candidate.uuid === uuid);
    const profile = /^\s+MIG (\S+)/.exec(line)?.[1];
    const gb = Number(/(\d+)gb/.exec(profile ?? "")?.[1]);
    if (profile && uuid) card?.slices.push({ uuid, profile, memoryBytes: gb ? gb * GiB : null });
  }
  return true;
}

/** `[N/A]`, `[Not Supported]` and their like mean unknown. */
function known(cell: string | undefined): string | null {
  return !cell || /^\[.*\]$|^N\/A$/.test(cell) ? null : cell;
}
