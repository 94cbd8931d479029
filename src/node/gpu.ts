import type { Host } from "../host/types.js";
import type { Variables } from "../units/env.js";
import { parseWhole } from "../units/numbers.js";

export type GpuVendor = "nvidia" | "amd" | "intel";

/** One installed card. What neither files nor the vendor's tool can tell is `null`. */
export interface Gpu {
  /** Its place among this node's cards of the same vendor. */
  index: number;
  vendor: GpuVendor;
  model: string | null;
  uuid: string | null;
  pciAddress: string | null;
  numaNode: number | null;
  memoryBytes: number | null;
  driver: string | null;
  /** Whether this process may open the card's device file. */
  reachable: boolean;
  /** Why no job is given it, though it can be opened. */
  unusable: string | null;
  /** Its MIG slices; none unless it is partitioned. */
  slices: GpuSlice[];
}

export interface GpuSlice {
  uuid: string;
  /** Such as `3g.40gb`. */
  profile: string | null;
  memoryBytes: number | null;
}

/** What bears on handing out a card. Each is absent where it is not known. */
export interface Traits {
  /** It is there to drive a screen, and computes only for want of a real card. */
  displayChip?: boolean;
  /** It admits one process at a time. */
  exclusive?: boolean;
}

/** What a process can be handed: a whole card, a MIG slice or an Intel tile. */
export interface Device extends Traits {
  /** What a child's visibility variable takes: an index, a UUID or a MIG id. */
  id: string;
  /** The same in every container and job on the node: the UUID, else the PCI address. */
  key: string;
  vendor: GpuVendor;
  /** The card that it is, or is a part of; `null` where only a variable tells of it. */
  card: Gpu | null;
  slice: GpuSlice | null;
}

/** What one vendor's driver shows. */
export interface Survey {
  vendor: GpuVendor;
  cards: Gpu[];
  /** Where the cards were listed. */
  source: string;
  /** Why there may be cards that cannot be counted. */
  uncounted?: string;
  /** The variable that hides them all, counted or not. */
  hiddenBy?: string;
  /** Why the runtime may not number the cards as `reachable` does. */
  unnumbered?: string | undefined;
  /** What can be opened, in the order in which the vendor's runtime numbers it. */
  reachable: Device[];
  /** What is left of that after each visibility variable in turn. */
  masks: { source: string; devices: Device[] }[];
}

/** All that is known of one vendor. */
export interface Vendor {
  /** With `detail`, it may ask the vendor's tool for what files do not tell. */
  survey(host: Host, detail: boolean): Survey | undefined;
  /** The variables that show a child these ids and no others. `rebinds`: it may narrow them for its own children. */
  show(ids: readonly string[], rebinds: boolean): Variables;
  /** Every variable that says which of its cards a process may use. */
  maskVariables: readonly string[];
  /** The variables that fix the order in which its runtime numbers cards, and the values that give allot's. */
  orderVariables?: Record<string, string>;
  /** Its leases are by UUID unless the user says otherwise. */
  prefersUuids?: boolean;
  /** Whether a device shares its card's UUID and address with others. */
  isPart(device: Device): boolean;
  /** The lower-case words that give it away in a model's name. */
  modelWords: RegExp;
}

/** Under WSL2, every vendor's cards are behind this one device. */
export const WSL_DEVICE = "/dev/dxg";

export function unknownCard(vendor: GpuVendor): Gpu {
  return {
    index: 0,
    vendor,
    model: null,
    uuid: null,
    pciAddress: null,
    numaNode: null,
    memoryBytes: null,
    driver: null,
    reachable: false,
    unusable: null,
    slices: [],
  };
}

/** A slice that a mask names is taken at its word, whatever is known of its card. */
export function whyUnusable({ card, slice }: Device): string | null {
  return slice ? null : (card?.unusable ?? null);
}

/** What is left after every mask. */
export function visibleIn({ masks, reachable }: Survey): Device[] {
  return masks.at(-1)?.devices ?? reachable;
}

/** The kernel says -1 on a machine with one NUMA node. */
export function numaNodeOf(host: Host, pciAddress: string | null): number | null {
  return pciAddress
    ? (parseWhole(host.read(`/sys/bus/pci/devices/${pciAddress}/numa_node`) ?? "") ?? null)
    : null;
}

export interface GpuProcess {
  /** `null` where only the memory in use tells of it. */
  pid: number | null;
  name: string | null;
  memoryBytes: number | null;
}

/** What the driver says is running on a device, whether leased or not. */
export interface Use {
  processes: GpuProcess[];
  /** Processes on the same card, of which it is not known which MIG slice they use. */
  nearby: GpuProcess[];
  memoryBytes: number | null;
  /** Why it can no longer compute. */
  unusable?: string;
}

export interface UseOptions {
  /** Each card's memory in use is wanted too. */
  memory?: boolean;
  signal?: AbortSignal;
}

/** What a device is doing now. `null` where the driver does not tell. */
export interface Load {
  uuid: string | null;
  memoryBytes: number | null;
  /** From 0 to 1. */
  utilization: number | null;
}
