// Outside a scheduler nothing says how many CPUs go with a card, so each gets an equal part.

import type { Detection } from "../job/job.js";
import type { Device } from "../node/gpu.js";
import { sum } from "../units/numbers.js";
import type { PlanOptions } from "./types.js";

/** Cards, or a share of this size on each. */
export interface Cards {
  devices: readonly Device[];
  shareBytes?: number | null | undefined;
}

/** The CPUs that go with these cards. */
export function cpusOfCards({ job, devices: visible, survey, cpu, own }: Detection, cards: Cards): number {
  const taken = sum(cards.devices.map((device) => sizeOf(device) * partOf(device, cards.shareBytes)));
  const among = (cpus: number, all: readonly Device[]): number => (cpus * taken) / sum(all.map(sizeOf));
  // A mask, such as a reservation's, hides other people's cards but not their CPUs.
  const ofMachine = own || !survey ? Infinity : among(cpu.installed, survey.reachable);
  const fair = Math.min(job.cpus, among(job.cpus, visible ?? []), ofMachine);
  // A seventh of 56 must not come to 7.999.
  return Math.max(1, Math.floor(fair + 1e-9));
}

/** Whether the options leave the CPUs open. Pinned to a share, runs side by side would all get the first cores. */
export function leavesCpusOpen({
  cpus,
  cpusPerNode,
  cpusPerTask,
  threads = "native",
  bind,
}: PlanOptions): boolean {
  return (cpus ?? cpusPerNode ?? cpusPerTask) === undefined && !/\d/.test(threads) && !bind;
}

/** In cards. */
function sizeOf({ card, slice }: Device): number {
  return slice && card?.slices.length ? 1 / card.slices.length : 1;
}

function partOf({ card, slice, exclusive }: Device, shareBytes: Cards["shareBytes"]): number {
  const whole = (slice ?? card)?.memoryBytes;
  return shareBytes && whole && !exclusive ? Math.min(1, shareBytes / whole) : 1;
}
