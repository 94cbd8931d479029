import type { Detection } from "../job/job.js";
import type { Device } from "../node/gpu.js";
import { VENDORS, visibility } from "../node/vendors.js";
import type { Variables } from "../units/env.js";
import type { Place } from "./format.js";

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

/** By UUID where the runtime takes that. One list cannot mix UUIDs with indices. */
export function withShownIds(devices: readonly Device[]): Device[] {
  const named = devices.every(
    ({ vendor, card, slice }) => VENDORS[vendor].takesUuids && (slice || card?.uuid),
  );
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
  return devices.length > 0 ? { ...shown, ...VENDORS[survey.vendor].orderVariables } : shown;
}
