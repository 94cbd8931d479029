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

/** What a process can be handed: a whole card, or one MIG slice. */
export interface Device {
  /** What a child's visibility variable takes: an index, a UUID or a MIG id. */
  id: string;
  /** The same in every container and job on the node: the UUID, else the PCI address. */
  key: string;
  vendor: GpuVendor;
  /** The card that it is, or is a slice of; `null` where only a variable tells of it. */
  card: Gpu | null;
  slice: GpuSlice | null;
}
