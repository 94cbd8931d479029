import { warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import type { Device, Gpu, Survey, Vendor } from "../gpu.js";
import { applyMask, byUuid, type MaskRules } from "../mask.js";
import { findCards } from "./cards.js";
import { LOST } from "./lost.js";
import { readModes } from "./modes.js";
import { addDetail, UNLISTED } from "./smi.js";

const MASK = "CUDA_VISIBLE_DEVICES";
const RULES: MaskRules = { unknown: "stop", repeat: "hide-all" };

export const nvidia: Vendor = {
  survey,
  show: (ids) => ({ [MASK]: ids.join(",") }),
  // The second is an input to the container runtime. It says nothing of what a process can open, so it is never read.
  maskVariables: [MASK, "NVIDIA_VISIBLE_DEVICES"],
  orderVariables: { CUDA_DEVICE_ORDER: "PCI_BUS_ID" },
  prefersUuids: true,
  isPart: ({ slice }) => slice !== null,
  modelWords:
    /(^| )(nvidia|tesla|geforce|quadro|titan\w*|[rg]tx\w*|([ahlvtpkb]|g[bh])\d{1,4}[a-z]?|\d{2}[6-9]0(ti)?|\dg \d+gb)( |$)/,
};

function survey(host: Host, detail: boolean): Survey | undefined {
  const listing = findCards(host, detail);
  if (!listing) return undefined;
  const { cards, source, uncounted, lacks } = listing;
  if (uncounted) {
    const hiddenBy = ["", "-1"].includes(host.env(MASK) ?? "unset") ? MASK : undefined;
    return { vendor: "nvidia", cards, source, uncounted, hiddenBy, reachable: [], masks: [] };
  }

  const open = cards.filter((card) => card.reachable);
  const partitioned = Boolean(listing.partitioned || host.env(MASK)?.includes("MIG-"));
  const asksTool = open.length > 0 && lacks !== "nothing" && (detail || partitioned || lacks === "modes");
  // One failure is enough: a tool that hangs would hang again.
  const answers = asksTool && (!detail || lacks === "modes" || addDetail(host, open));
  const modes = answers ? readModes(host, open, partitioned) : undefined;
  const withTraits = (device: Device): Device => ({
    ...device,
    ...(device.card && modes?.traits.get(device.card)),
    displayChip: device.card?.model?.includes("DGX Display"),
  });

  const mask = applyMask(host, MASK, RULES, (entry, first) =>
    resolve(open, entry.trim(), first.trim(), modes?.slicesKnown ?? false)?.map(withTraits),
  );
  warnOfOrder(host, open, mask?.devices ?? []);
  const failed = open.filter(({ unusable }) => unusable === LOST || unusable === UNLISTED);
  for (const card of failed) warn(host, `GPU ${open.indexOf(card)} is passed over: ${card.unusable}`);
  const inMigMode = open.some(({ slices, unusable }) => slices.length > 0 || unusable?.includes("MIG"));
  return {
    vendor: "nvidia",
    cards,
    source,
    unnumbered: failed.length > 0 ? "a card has failed" : inMigMode ? "a card is in MIG mode" : undefined,
    reachable: open.flatMap((card, index) => devicesOf(card, String(index))).map(withTraits),
    masks: mask ? [mask] : [],
  };
}

/** A partitioned card can be used only through its slices. */
function devicesOf(card: Gpu, id: string): Device[] {
  const key = card.uuid ?? card.pciAddress ?? id;
  if (card.slices.length === 0) return [{ id, key, vendor: "nvidia", card, slice: null }];
  return card.slices.map((slice) => ({ id: slice.uuid, key: slice.uuid, vendor: "nvidia", card, slice }));
}

function resolve(
  cards: readonly Gpu[],
  entry: string,
  first: string,
  slicesKnown: boolean,
): Device[] | undefined {
  const index = indexIn(entry);
  // Indices and UUIDs do not mix in one list.
  if ((index === undefined) !== (indexIn(first) === undefined)) return undefined;
  if (index !== undefined) return cards[index] && devicesOf(cards[index], String(index));
  if (entry.startsWith("GPU-")) {
    const card = byUuid(cards, entry, ({ uuid }) => uuid);
    return card && devicesOf(card, card.uuid ?? entry);
  }
  if (!entry.startsWith("MIG-") || cards.length === 0) return undefined;
  const slices = cards.flatMap((card) => (card.slices.length > 0 ? devicesOf(card, "") : []));
  const known = byUuid(slices, entry, ({ id }) => id);
  if (known) return [known];
  // The older form names the parent card, and nvidia-smi no longer lists it.
  const parent = /^MIG-(GPU-[^/]+)\/\d+\/\d+$/.exec(entry)?.[1];
  const card = parent ? byUuid(cards, parent, ({ uuid }) => uuid) : undefined;
  if (parent ? !card : slicesKnown) return undefined;
  const slice = { uuid: entry, profile: null, memoryBytes: null };
  return [{ id: entry, key: entry, vendor: "nvidia", card: card ?? null, slice }];
}

/** CUDA reads an index with strtoul, so "1x" is 1. */
function indexIn(entry: string): number | undefined {
  const digits = /^\+?(\d+)/.exec(entry)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** CUDA numbers the fastest card first unless told otherwise, and files do not say which that is. */
function warnOfOrder(host: Host, cards: readonly Gpu[], masked: readonly Device[]): void {
  const byIndex = masked.length < cards.length && masked.some(({ id }) => indexIn(id) !== undefined);
  if (!byIndex || new Set(cards.map(({ model }) => model)).size < 2) return;
  if (host.env("CUDA_DEVICE_ORDER") === "PCI_BUS_ID") return;
  warn(host, `the cards differ, so CUDA may read ${MASK} in another order; set CUDA_DEVICE_ORDER=PCI_BUS_ID`);
}
