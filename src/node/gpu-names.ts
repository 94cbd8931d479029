// How cards are written in a child's mask.

import { usageError } from "../errors.js";
import type { Variables } from "../units/env.js";
import { quoted } from "../units/words.js";
import type { Device, Survey } from "./gpu.js";
import { VENDORS } from "./vendors.js";

export const GPU_NAMES = ["uuid", "index"] as const;
export type GpuNames = (typeof GPU_NAMES)[number];
export const NAMES_VARIABLE = "ALLOT_GPU_NAMES";

/** What the user asked for: by the option, else by the variable. */
export function askedNames(option: string | undefined, variable: string | undefined): GpuNames | undefined {
  const asked = option ?? (variable || undefined);
  const known = GPU_NAMES.find((names) => names === asked);
  if (known === asked) return known;
  const source = option === undefined ? NAMES_VARIABLE : "gpuNames";
  throw usageError(`${source} cannot be ${quoted(String(asked))}`, "write uuid, or index");
}

/** A lease is by UUID, which no runtime can misread, unless its caller's mask has indices. */
export function withLeaseNames(devices: readonly Device[], survey: Survey | undefined): Device[] {
  const keepsIds = !survey || !VENDORS[survey.vendor].prefersUuids;
  if (keepsIds || (inheritsIndices(survey) && !survey.unnumbered)) return [...devices];
  return renamed(devices, survey, "uuid").devices;
}

export interface Mask {
  /** With the ids that the child is shown. */
  devices: Device[];
  variables: Variables;
  warnings: string[];
}

/** What shows a child these devices and no others. `rebinds`: the child is a launcher that may narrow the mask. */
export function maskOf(
  given: readonly Device[],
  survey: Survey,
  asked: GpuNames | undefined,
  rebinds = false,
): Mask {
  const vendor = VENDORS[survey.vendor];
  const ownIndices = !inheritsIndices(survey);
  const names = asked ?? (survey.unnumbered && ownIndices ? "uuid" : undefined);
  const { devices, obstacle } = renamed(given, survey, names);
  const ids = devices.map(({ id }) => id);
  // An inherited index means what it did to the caller, so its order is left alone.
  const cardsDiffer = new Set(survey.cards.map(({ model }) => model)).size > 1;
  const fixesOrder = ownIndices && ids.some(isIndex) && (asked !== undefined || cardsDiffer);

  const warnings: string[] = [];
  if (asked && obstacle) {
    warnings.push(`the GPUs cannot be named by ${asked === "uuid" ? "UUID" : "index"}: ${obstacle}`);
  }
  if (devices.some(({ slice }) => slice) && devices.some(({ slice }) => !slice)) {
    warnings.push(
      "CUDA lists no whole card to a process that is shown a MIG slice too; start a task for each GPU, or choose with --gpu-ids",
    );
  }
  const variables = { ...vendor.show(ids, rebinds), ...(fixesOrder && vendor.orderVariables) };
  return { devices, variables, warnings };
}

/** All of them or none, since one list cannot mix UUIDs with indices. */
function renamed(
  devices: readonly Device[],
  survey: Survey,
  names: GpuNames | undefined,
): { devices: Device[]; obstacle?: string } {
  if (!names) return { devices: [...devices] };
  const named: Device[] = [];
  for (const device of devices) {
    const { id, obstacle } = names === "uuid" ? uuidOf(device, survey) : indexOf(device, survey);
    if (id === undefined) {
      const fallback = names === "index" ? renamed(devices, survey, "uuid").devices : [...devices];
      return { devices: fallback, obstacle };
    }
    named.push({ ...device, id });
  }
  return { devices: named };
}

type Name = { id?: string; obstacle?: string };

function uuidOf({ id, card, slice }: Device, { cards }: Survey): Name {
  if (slice) return { id: slice.uuid };
  if (!card?.uuid) return { obstacle: `GPU ${id} has none` };
  if (cards.filter(({ uuid }) => uuid === card.uuid).length === 1) return { id: card.uuid };
  return { obstacle: "the partitions of a card share one" };
}

function indexOf({ id, key, slice }: Device, { reachable, unnumbered }: Survey): Name {
  if (slice) return { obstacle: "a MIG slice has none" };
  if (unnumbered) return { obstacle: `${unnumbered}, so the runtime may number the others anew` };
  return { id: isIndex(id) ? id : reachable.find((device) => device.key === key)?.id };
}

function inheritsIndices({ masks }: Survey): boolean {
  return masks.at(-1)?.devices.some(({ id }) => isIndex(id)) ?? false;
}

/** A tile's is `card.tile`. */
function isIndex(id: string): boolean {
  return /^[\d.]+$/.test(id);
}
