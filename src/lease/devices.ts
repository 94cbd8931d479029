import type { Detection } from "../job/job.js";
import type { Device } from "../node/gpu.js";
import { type GpuNames, type Mask, maskOf } from "../node/gpu-names.js";
import { VENDORS } from "../node/vendors.js";
import type { Place } from "./tickets/format.js";

export function placeOf(device: Device): Place {
  const { key, vendor, card } = device;
  return {
    key,
    uuid: card?.uuid ?? null,
    address: card?.pciAddress ?? null,
    part: VENDORS[vendor].isPart(device),
  };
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

/** What shows a child these devices and no others. */
export function showOnly(devices: readonly Device[], { survey }: Detection, asked?: GpuNames): Mask {
  if (!survey) return { devices: [], variables: {}, warnings: [] };
  const mask = maskOf(devices, survey, asked);
  const order = devices.length > 0 && VENDORS[survey.vendor].orderVariables;
  return { ...mask, variables: { ...mask.variables, ...order } };
}
