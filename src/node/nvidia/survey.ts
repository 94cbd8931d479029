import { parsed, warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { type Device, type Gpu, numaNodeOf, type Survey, type Vendor } from "../gpu.js";
import { applyMask, byUuid, indexIn } from "../mask.js";
import { addDetail, addSlices, listCards } from "./smi.js";

const PROC = "/proc/driver/nvidia";
const MASK = "CUDA_VISIBLE_DEVICES";

export const nvidia: Vendor = {
  survey,
  show: (ids) => ({ [MASK]: ids.join(",") }),
  maskVariables: [MASK, "NVIDIA_VISIBLE_DEVICES"],
  orderVariables: { CUDA_DEVICE_ORDER: "PCI_BUS_ID" },
  prefersUuids: true,
  isPart: ({ slice }) => slice !== null,
  modelWords:
    /(^| )(nvidia|tesla|geforce|quadro|titan\w*|[rg]tx\w*|([ahlvtpkb]|g[bh])\d{1,4}[a-z]?|\d{2}[6-9]0(ti)?|\dg \d+gb)( |$)/,
};

function survey(host: Host, detail: boolean): Survey | undefined {
  const addresses = host.list(`${PROC}/gpus`);
  // Sandboxes and WSL hide the driver's files but pass its device through.
  const wsl = (): boolean =>
    host.reachable("/dev/dxg") && host.list("/usr/lib/wsl/lib").includes("nvidia-smi");
  if (addresses.length === 0 && !host.reachable("/dev/nvidiactl") && !wsl()) return undefined;

  const listed = addresses.map((address) => readCard(host, address, detail));
  const complete = listed.length > 0 && listed.every((entry) => entry !== undefined);
  const asked = complete ? undefined : listCards(host);
  const fromTool = typeof asked === "object";
  const source = fromTool ? "nvidia-smi" : `${PROC}/gpus`;
  if (typeof asked === "string") {
    warn(host, `NVIDIA cards cannot be counted: ${PROC}/gpus does not list them, and ${asked}`);
    const hiddenBy = ["", "-1"].includes(host.env(MASK) ?? "unset") ? MASK : undefined;
    return { vendor: "nvidia", cards: [], source, uncounted: asked, hiddenBy, reachable: [], masks: [] };
  }
  const cards = asked ?? listed.flatMap((entry) => (entry && !entry.excluded ? [entry.card] : []));
  for (const [index, card] of cards.entries()) card.index = index;

  const open = cards.filter((card) => card.reachable);
  const partitioned = listed.some((entry) => entry?.partitioned) || host.env(MASK)?.includes("MIG-");
  // One failure is enough: a tool that hangs would hang again.
  const answers = open.length > 0 && (!detail || fromTool || addDetail(host, open));
  const slicesKnown = answers && Boolean(detail || partitioned || fromTool) && addSlices(host, open);
  const mask = applyMask(host, MASK, (entry, first) => resolve(open, entry, first, slicesKnown));
  warnOfOrder(host, open, mask?.devices ?? []);
  const reachable = open.flatMap((card, index) => devicesOf(card, String(index)));
  return { vendor: "nvidia", cards, source, reachable, masks: mask ? [mask] : [] };
}

function readCard(
  host: Host,
  address: string,
  detail: boolean,
): { card: Gpu; excluded: boolean; partitioned: boolean } | undefined {
  const path = `${PROC}/gpus/${address}/information`;
  const text = host.read(path);
  const field = (name: string): string | undefined => text?.split(`${name}:`)[1]?.split("\n", 1)[0]?.trim();
  const minor = parsed(host, path, text, () => /^\d+$/.exec(field("Device Minor") ?? "")?.[0]);
  if (minor === undefined) return undefined;
  const version = detail ? host.read(`${PROC}/version`) : undefined;
  const card: Gpu = {
    index: 0,
    vendor: "nvidia",
    model: field("Model")?.replace(/^Unknown$/, "") || null,
    // A card that has not been woken yet shows question marks.
    uuid: /^GPU-[\da-f-]+$/i.exec(field("GPU UUID") ?? "")?.[0] ?? null,
    pciAddress: address,
    numaNode: numaNodeOf(host, address),
    memoryBytes: null,
    driver: /\s(\d{3,}\.[\d.]+)\s/.exec(version ?? "")?.[1] ?? null,
    reachable: host.reachable(`/dev/nvidia${minor}`),
    slices: [],
  };
  const partitioned = host.list(`${PROC}/capabilities/gpu${minor}/mig`).some((name) => name.startsWith("gi"));
  return { card, excluded: field("GPU Excluded") === "Yes", partitioned };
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

/** CUDA numbers the fastest card first unless told otherwise, and files do not say which that is. */
function warnOfOrder(host: Host, cards: readonly Gpu[], masked: readonly Device[]): void {
  const byIndex = masked.length < cards.length && masked.some(({ id }) => indexIn(id) !== undefined);
  if (!byIndex || new Set(cards.map(({ model }) => model)).size < 2) return;
  if (host.env("CUDA_DEVICE_ORDER") === "PCI_BUS_ID") return;
  warn(host, `the cards differ, so CUDA may read ${MASK} in another order; set CUDA_DEVICE_ORDER=PCI_BUS_ID`);
}
