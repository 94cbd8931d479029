// Where NVIDIA's cards are listed: in the driver's files, by its tool, or not at all.

import { parsed, warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { type Gpu, numaNodeOf, unknownCard, WSL_DEVICE } from "../gpu.js";
import { isSameCard, listCards } from "./smi.js";

const PROC = "/proc/driver/nvidia";
const CONTROL = "/dev/nvidiactl";
/** JetPack 5 and later have the first, and JetPack 4 the second. */
const JETSON_DEVICES = ["/dev/nvgpu/igpu0/ctrl", "/dev/nvhost-ctrl-gpu"];
/** In a WSL distribution, and in a container inside one. */
const WSL_TOOLS = ["/usr/lib/wsl/lib/nvidia-smi", "/usr/bin/nvidia-smi"];
/** Docker's, Podman's and a pod's. An image can hold nvidia-modprobe too. */
const CONTAINER_MARKS = ["/.dockerenv", "/run/.containerenv", "/var/run/secrets"];

export interface Listing {
  cards: Gpu[];
  source: string;
  /** Why there may be cards that cannot be counted. */
  uncounted?: string;
  /** What nvidia-smi could add to it: nothing, the cards' modes, or all that files do not tell. */
  lacks: "nothing" | "modes" | "detail";
  /** The files tell of MIG slices. */
  partitioned?: boolean;
}

export function findCards(host: Host, detail: boolean): Listing | undefined {
  const addresses = host.list(`${PROC}/gpus`);
  if (addresses.length === 0) {
    const jetson = JETSON_DEVICES.find((path) => host.exists(path));
    if (jetson) return jetsonListing(host, jetson, detail);
    // Sandboxes and WSL hide the driver's files but pass its device through.
    const wsl = host.reachable(WSL_DEVICE) && WSL_TOOLS.some((path) => host.exists(path));
    return wsl || host.reachable(CONTROL) ? toolListing(host) : undefined;
  }
  const found = addresses.flatMap((address) => readCard(host, address, detail) ?? []);
  const partitioned = found.some((entry) => entry.partitioned);
  if (found.length < addresses.length) return { ...toolListing(host), partitioned };

  const entries = found.filter(({ excluded }) => !excluded);
  const cards = entries.map(({ card }, index) => Object.assign(card, { index }));
  const source = `${PROC}/gpus`;
  const reason = awaitsDeviceFiles(host, entries) ? makeDeviceFiles(host, entries) : undefined;
  if (reason) return uncounted(host, source, "their device files are not made yet", reason);
  return { cards, source, lacks: "detail", partitioned };
}

function toolListing(host: Host): Listing {
  const cards = listCards(host);
  if (typeof cards === "object") return { cards, source: "nvidia-smi", lacks: "modes" };
  return uncounted(host, `${PROC}/gpus`, `${PROC}/gpus does not list them`, cards);
}

function uncounted(host: Host, source: string, situation: string, reason: string): Listing {
  warn(host, `NVIDIA cards cannot be counted: ${situation}, and ${reason}`);
  return { cards: [], source, uncounted: reason, lacks: "nothing" };
}

/** Its one GPU has another driver, and nvidia-smi only from JetPack 6. */
function jetsonListing(host: Host, source: string, detail: boolean): Listing {
  const listed = detail ? listCards(host) : [];
  const told = typeof listed === "string" ? undefined : listed[0];
  const card: Gpu = {
    ...unknownCard("nvidia"),
    model: told?.model ?? "NVIDIA Jetson",
    driver: told?.driver ?? null,
    reachable: host.reachable(source),
  };
  return { cards: [card], source, lacks: "nothing" };
}

/**
 * On a headless host the first program to use the driver makes its device files, through nvidia-modprobe.
 * In a container a missing file is a card that it was not given, and a device cgroup leaves the file in place.
 */
function awaitsDeviceFiles(host: Host, entries: readonly Entry[]): boolean {
  const closed = entries.filter(({ card }) => !card.reachable);
  if (closed.length === 0 || !host.exists("/usr/bin/nvidia-modprobe")) return false;
  return closed.some(({ file }) => !host.exists(file)) && !CONTAINER_MARKS.some((path) => host.exists(path));
}

/** Returns the reason if it stays unknown what can be opened. */
function makeDeviceFiles(host: Host, entries: readonly Entry[]): string | undefined {
  const cards = entries.map(({ card }) => card);
  const listed = listCards(host, cards);
  for (const { card, file } of entries) {
    const isListed = typeof listed === "object" && listed.some((one) => isSameCard(one, card));
    card.reachable = isListed || host.reachable(file);
  }
  return typeof listed === "string" && !cards.every(({ reachable }) => reachable) ? listed : undefined;
}

interface Entry {
  card: Gpu;
  file: string;
  excluded: boolean;
  partitioned: boolean;
}

function readCard(host: Host, address: string, detail: boolean): Entry | undefined {
  const path = `${PROC}/gpus/${address}/information`;
  const text = host.read(path);
  const field = (name: string): string | undefined => text?.split(`${name}:`)[1]?.split("\n", 1)[0]?.trim();
  const minor = parsed(host, path, text, () => /^\d+$/.exec(field("Device Minor") ?? "")?.[0]);
  if (minor === undefined) return undefined;
  const version = detail ? host.read(`${PROC}/version`) : undefined;
  const file = `/dev/nvidia${minor}`;
  const card: Gpu = {
    ...unknownCard("nvidia"),
    model: field("Model")?.replace(/^Unknown$/, "") || null,
    // A card that has not been woken yet shows question marks.
    uuid: /^GPU-[\da-f-]+$/i.exec(field("GPU UUID") ?? "")?.[0] ?? null,
    pciAddress: address,
    numaNode: numaNodeOf(host, address),
    driver: /\s(\d{3,}\.[\d.]+)\s/.exec(version ?? "")?.[1] ?? null,
    reachable: host.reachable(file),
  };
  const partitioned = host.list(`${PROC}/capabilities/gpu${minor}/mig`).some((name) => name.startsWith("gi"));
  return { card, file, excluded: field("GPU Excluded") === "Yes", partitioned };
}
