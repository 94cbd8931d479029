import type { Host } from "../../host/types.js";
import { parsePositive } from "../../units/numbers.js";
import { type Device, type Gpu, numaNodeOf, type Survey, unknownCard, type Vendor } from "../gpu.js";
import { applyMask } from "../mask.js";

const DRM = "/sys/class/drm";
const MASK = "ZE_AFFINITY_MASK";
/** Integrated graphics always sit here. They drive a screen, and are not counted as a job's GPU. */
const INTEGRATED = "0000:00:02.0";

// Level Zero takes an empty mask for no mask, so "none" is an index that no machine has.
export const intel: Vendor = {
  survey,
  show: (ids) => ({ [MASK]: ids.join(",") || "10000" }),
  maskVariables: [MASK],
  isPart: ({ key }) => /\/\d+$/.test(key),
  modelWords: /(^| )(intel|pvc|i915|arc|max ?1\d{3}|flex ?1\d0)( |$)/,
};

interface Found {
  card: Gpu;
  key: string;
  tiles: number;
}

function survey(host: Host): Survey | undefined {
  const names = host.list(DRM).filter((name) => name.startsWith("card") && !name.includes("-"));
  const all = names
    .sort((a, b) => Number(a.slice(4)) - Number(b.slice(4)))
    .flatMap((name) => readCard(host, name) ?? [])
    .sort(
      (a, b) =>
        Number(`${a.card.pciAddress}` > `${b.card.pciAddress}`) -
        Number(`${a.card.pciAddress}` < `${b.card.pciAddress}`),
    );
  const found = all.filter(({ card }) => card.pciAddress !== INTEGRATED);
  if (found.length === 0) return undefined;
  const cards = found.map(({ card }, index) => Object.assign(card, { index }));
  const open = found.filter(({ card }) => card.reachable);

  const device = ({ card, key }: Found, id: string, tile?: number): Device => ({
    id,
    key: tile === undefined ? key : `${key}/${tile}`,
    vendor: "intel",
    card,
    slice: null,
  });
  // Unless the hierarchy is COMPOSITE, each tile is a device with an index of its own.
  const hierarchy = host.env("ZE_FLAT_DEVICE_HIERARCHY");
  const flat = hierarchy !== "COMPOSITE";
  // Level Zero numbers integrated graphics too: last, unless it is told to go by address.
  const integrated = all.some(({ card }) => card.pciAddress === INTEGRATED && card.reachable);
  const first = integrated && host.env("ZE_ENABLE_PCI_ID_DEVICE_ORDER") === "1" ? 1 : 0;
  const reachable = open
    .flatMap((one) =>
      flat && one.tiles > 1
        ? Array.from({ length: one.tiles }, (_, tile) => device(one, "", tile))
        : [device(one, "")],
    )
    .map((one, index) => ({ ...one, id: String(first + index) }));
  // With no hierarchy set, card.tile is taken as the runtimes from before that variable take it.
  const takesTiles = hierarchy !== "FLAT" && hierarchy !== "COMBINED";
  const resolve = (entry: string): Device[] | undefined => {
    const [, index, tile] = /^(\d+)(?:\.(\d+))?$/.exec(entry) ?? [];
    const [whole, parent] = [reachable[Number(index) - first], open[Number(index) - first]];
    if (tile === undefined) return whole && [whole];
    const exists = parent && takesTiles && Number(tile) < (parent.tiles || 2);
    return exists ? [device(parent, entry, Number(tile))] : undefined;
  };
  const mask = ["", "default"].includes(host.env(MASK) ?? "")
    ? undefined
    : applyMask(host, MASK, { unknown: "skip", repeat: "skip" }, (entry) => resolve(entry.trim()));
  // The mask picks devices, and does not order them.
  mask?.devices.sort((a, b) => Number(a.id) - Number(b.id));
  return { vendor: "intel", cards, source: DRM, reachable, masks: mask ? [mask] : [] };
}

function readCard(host: Host, name: string): Found | undefined {
  const directory = `${DRM}/${name}`;
  if (host.read(`${directory}/device/vendor`)?.trim() !== "0x8086") return undefined;
  const uevent = host.read(`${directory}/device/uevent`) ?? "";
  const field = (key: string): string | null => new RegExp(`^${key}=(.+)$`, "m").exec(uevent)?.[1] ?? null;
  const pciAddress = field("PCI_SLOT_NAME");
  const render = host.list(`${directory}/device/drm`).find((entry) => entry.startsWith("renderD"));
  const tiles = [...host.list(`${directory}/gt`), ...host.list(`${directory}/device`)].filter((entry) =>
    /^(gt|tile)\d+$/.test(entry),
  ).length;
  const card: Gpu = {
    ...unknownCard("intel"),
    model: field("PCI_ID") && `Intel ${field("PCI_ID")}`,
    pciAddress,
    numaNode: numaNodeOf(host, pciAddress),
    memoryBytes: parsePositive(host.read(`${directory}/lmem_total_bytes`) ?? "") ?? null,
    driver: field("DRIVER"),
    reachable: host.reachable(`/dev/dri/${render ?? name}`),
  };
  return { card, key: `intel:${pciAddress ?? name}`, tiles };
}
