import { AllotError } from "../errors.js";
import type { Detection } from "../job/job.js";
import type { Device } from "../node/gpu.js";
import type { Env } from "../units/env.js";
import { formatIdList } from "../units/id-list.js";
import { showMemory } from "../units/memory.js";
import { count, quoted } from "../units/words.js";
import { labelOf, memoryOf, placeOf } from "./devices.js";
import { eligible, type GpuRequest, shareBytes } from "./eligible.js";
import { type LeaseDemand, overlaps, type Place, TICKET_NAME } from "./tickets/format.js";
import { type LeaseDirectory, readTicket, type Ticket } from "./tickets/read-tickets.js";

export interface LeaseRequest extends GpuRequest {
  /** CPUs to book beside the cards, out of those that this process may use. */
  cpus?: number;
  /** Memory to book. More than this process may use books all of that. */
  memoryBytes?: number | undefined;
}

/** A device that a request could be given. */
export interface Candidate {
  device: Device;
  label: string;
  place: Place;
  /** What would be booked on it; `null` for all of it. */
  bytes: number | null;
  /** What shares can add up to: its memory, or the enclosing lease's share. */
  capacity: number | null;
}

/** A request, resolved against this machine and the leases that enclose this process. */
export interface Need extends LeaseDemand {
  candidates: Candidate[];
  capacity: NonNullable<LeaseDemand["capacity"]>;
  within: string[];
  line: string;
  /** Its cards are a job's or a lease's already, so whatever runs on them is no stranger. */
  enclosed: boolean;
}

export function resolveNeed(
  request: LeaseRequest,
  detection: Detection,
  leaseDir: LeaseDirectory,
  env: Env,
): Need {
  const devices = eligible(request, detection);
  const bytes = shareBytes(request);
  const outer = enclosing(leaseDir, env, detection);
  const parent = outer.findLast(({ claim }) => claim?.gpus.length);
  const candidates = devices.flatMap((device): Candidate[] => {
    const place = placeOf(device);
    const held = parent?.claim?.gpus.find((gpu) => overlaps(gpu, place));
    const capacity = held?.bytes ?? memoryOf(device);
    if ((parent && !held) || (bytes ?? 0) > (capacity ?? Infinity)) return [];
    // Shares of an unknown size cannot be added up, so such a card is taken whole, as is one that admits one process.
    const booked = capacity === null || device.exclusive ? null : (bytes ?? held?.bytes ?? null);
    return [{ device, label: labelOf(device, detection), place, bytes: booked, capacity }];
  });
  const gpus = request.gpus === "all" ? Math.max(1, candidates.length) : request.gpus;
  if (candidates.length < gpus) {
    const size = bytes === null ? "" : ` with ${showMemory(bytes)}`;
    throw new AllotError(
      "does-not-fit",
      `${count(gpus, "GPU")}${size} cannot be leased: the enclosing lease holds ${candidates.length || "none"}`,
      {
        hint: "ask for less, or run this outside the lease that ALLOT_LEASE names",
      },
    );
  }

  const { cpus = 0 } = request;
  const cpuCapacity = Math.min(detection.job.cpus, ...outer.map(({ claim }) => claim?.cpus || Infinity));
  if (!Number.isSafeInteger(cpus) || cpus < 0)
    throw new AllotError("usage", `cpus cannot be ${quoted(String(cpus))}`);
  if (cpus > cpuCapacity) {
    const source = cpuCapacity < detection.job.cpus ? "the enclosing lease" : detection.job.sources.cpus;
    throw new AllotError(
      "does-not-fit",
      `${count(cpus, "CPU")} cannot be booked: this process may use ${cpuCapacity} (${source})`,
      {
        hint: "ask for fewer",
      },
    );
  }
  const { scheduler, id, arrayIndex } = detection.job;
  const job = scheduler === "local" ? "" : [scheduler, id, arrayIndex].join(":");
  const memoryCapacity = Math.min(
    Math.floor(detection.job.memoryBytes),
    ...outer.map(({ claim }) => claim?.memoryBytes || Infinity),
  );
  return {
    gpus,
    candidates,
    share: candidates.some((candidate) => candidate.bytes !== null),
    wants: candidates.map(({ place }) => place),
    cpus,
    memoryBytes: request.memoryBytes && Math.min(Math.ceil(request.memoryBytes), memoryCapacity),
    cpuSet: formatIdList(detection.cpu.ids),
    capacity: { cpus: cpuCapacity, memoryBytes: memoryCapacity },
    within: outer.map((ticket) => ticket.id),
    // Behind a waiter from outside, which waits for the enclosing job or lease to end, it would wait for ever.
    line: outer.at(-1)?.id ?? job,
    enclosed: parent !== undefined || job !== "",
  };
}

/** The ids in `ALLOT_LEASE`, outermost first. */
export function leaseIds(env: Env): string[] {
  return (env.ALLOT_LEASE ?? "").split(",").filter((id) => TICKET_NAME.test(id));
}

/** The variable outlives its lease in shells, and travels into jobs that were given other cards. */
function enclosing(leaseDir: LeaseDirectory, env: Env, detection: Detection): Ticket[] {
  const visible = (detection.devices ?? []).map(placeOf);
  return leaseIds(env)
    .flatMap((id) => readTicket(leaseDir, id) ?? [])
    .filter(
      ({ claim }) =>
        claim &&
        (claim.gpus.length === 0 || claim.gpus.some((gpu) => visible.some((place) => overlaps(gpu, place)))),
    );
}
