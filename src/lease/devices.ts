import type { Detection } from "../job/job.js";
import type { Device } from "../node/gpu.js";
import { visibility } from "../node/vendors.js";
import type { Variables } from "../units/shell.js";
import type { Place } from "./format.js";

export function placeOf({ key, vendor, card, slice }: Device): Place {
  // AMD's partitions share their card's UUID and address, and Intel's tiles end in /N.
  const part = slice !== null || vendor === "amd" || /\/\d+$/.test(key);
  return { key, uuid: card?.uuid ?? null, address: card?.pciAddress ?? null, part };
}

export function memoryOf({ card, slice }: Device): number | null {
  return (slice ?? card)?.memoryBytes ?? null;
}

export function modelOf({ card, slice }: Device): string {
  return [card?.model, slice?.profile && `MIG ${slice.profile}`].filter(Boolean).join(" ") || "unknown";
}

/** The number that the vendor's tool shows here, whatever the masks; `1:0` for a card's first MIG slice. */
export function labelOf({ key, id, card, slice }: Device, { survey }: Detection): string {
  if (!slice || !card) return survey?.reachable.find((device) => device.key === key)?.id ?? id;
  const index = survey?.cards.filter(({ reachable }) => reachable).indexOf(card);
  return card.slices.includes(slice) ? `${index}:${card.slices.indexOf(slice)}` : id;
}

/** NVIDIA's go by UUID, which CUDA cannot misread. One list cannot mix UUIDs with indices. */
export function withShownIds(devices: readonly Device[]): Device[] {
  const named = devices.every(({ vendor, card, slice }) => vendor === "nvidia" && (slice || card?.uuid));
  return devices.map((device) =>
    named ? { ...device, id: device.slice?.uuid ?? device.card?.uuid ?? device.id } : device,
  );
}

/** The variables that show a child these devices and no others. */
export function showOnly(devices: readonly Device[], { survey }: Detection): Variables {
  if (!survey) return {};
  const shown = visibility(
    survey.vendor,
    devices.map(({ id }) => id),
  );
  return survey.vendor === "nvidia" && devices.length > 0
    ? { ...shown, CUDA_DEVICE_ORDER: "PCI_BUS_ID" }
    : shown;
}
