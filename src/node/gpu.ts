import type { Host } from "../host/host.js";
import { parseWhole } from "../units/numbers.js";
import type { Variables } from "../units/shell.js";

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
  /** Its MIG slices; none unless it is partitioned. */
  slices: GpuSlice[];
}

export interface GpuSlice {
  uuid: string;
  /** Such as `3g.40gb`. */
  profile: string | null;
  memoryBytes: number | null;
}

/** What a process can be handed: a whole card, a MIG slice or an Intel tile. */
export interface Device {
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
  /** What can be opened, in the order in which the vendor's runtime numbers it. */
  reachable: Device[];
  /** What is left of that after each visibility variable in turn. */
  masks: { source: string; devices: Device[] }[];
}

/** All that is known of one vendor. */
export interface Vendor {
  /** With `detail`, it may ask the vendor's tool for what files do not tell. */
  survey(host: Host, detail: boolean): Survey | undefined;
  /** The variables that show a child these ids and no others. */
  show(ids: readonly string[]): Variables;
}

/** The kernel says -1 on a machine with one NUMA node. */
export function numaNodeOf(host: Host, pciAddress: string | null): number | null {
  return pciAddress
    ? (parseWhole(host.read(`/sys/bus/pci/devices/${pciAddress}/numa_node`) ?? "") ?? null)
    : null;
}
