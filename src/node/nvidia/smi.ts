import { warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { GiB, MiB } from "../../units/memory.js";
import { parsePositive } from "../../units/numbers.js";
import { type Gpu, numaNodeOf } from "../gpu.js";

// The name goes last, since it may hold a comma.
const QUERY = [
  "--query-gpu=uuid,pci.bus_id,memory.total,driver_version,name",
  "--format=csv,noheader,nounits",
];

/** The cards that nvidia-smi lists, or the reason that it does not. */
export function listCards(host: Host): Gpu[] | string {
  const answer = host.probe("nvidia-smi", QUERY);
  if (!answer.ok) return answer.reason.includes("No devices were found") ? [] : answer.reason;
  const rows = answer.stdout.split("\n").map((line) => line.split(",").map((cell) => cell.trim()));
  const cards = rows
    .filter(([, address = ""]) => /^[\da-f]+:[\da-f]+:[\da-f]+\.\d$/i.test(address))
    .map(([uuid, address = "", memory = "", driver, ...name], index): Gpu => {
      // nvidia-smi writes eight digits of the PCI domain, and the kernel four.
      const pciAddress = address.toLowerCase().replace(/^0000(?=[\da-f]{4}:)/, "");
      const mib = parsePositive(memory);
      return {
        index,
        vendor: "nvidia",
        model: known(name.join(", ")),
        uuid: known(uuid),
        pciAddress,
        numaNode: numaNodeOf(host, pciAddress),
        memoryBytes: mib ? mib * MiB : null,
        driver: known(driver),
        reachable: true,
        slices: [],
      };
    });
  return cards.length > 0 ? cards : `nvidia-smi printed no card: ${answer.stdout.trim().split("\n")[0]}`;
}

/** Fills in what the driver's files left unknown. False if nvidia-smi gave no answer. */
export function addDetail(host: Host, cards: readonly Gpu[]): boolean {
  const listed = listCards(host);
  if (typeof listed === "string") {
    warn(host, `the GPUs' memory and MIG slices are unknown: ${listed}`);
    return false;
  }
  for (const card of cards) {
    const told = listed.find(
      ({ uuid, pciAddress }) => pciAddress === card.pciAddress || (uuid && uuid === card.uuid),
    );
    card.uuid ??= told?.uuid ?? null;
    card.model ??= told?.model ?? null;
    card.driver ??= told?.driver ?? null;
    card.memoryBytes = told?.memoryBytes ?? null;
    if (card.memoryBytes === null) {
      warn(
        host,
        `the memory of GPU ${card.index} is unknown: nvidia-smi ${told ? "gives no number for" : "does not list"} it`,
      );
    }
  }
  return true;
}

/** MIG slices appear only in `nvidia-smi -L`, under their card. False if it gave no answer. */
export function addSlices(host: Host, cards: readonly Gpu[]): boolean {
  const answer = host.probe("nvidia-smi", ["-L"]);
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
