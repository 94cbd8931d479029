// The ticket format. The users of one machine run different releases of allot, and all share one lease directory, so
// this file and the places that it names are a contract between releases.
//
// A request is a ticket: a directory, mode 755, with a `TICKET_NAME`. It is built under a name that starts with `.new-`,
// and renamed to one with `.old-` to be removed. Any other name, and whatever is not a directory, is ignored.
// Its entries have mode 644, and on Linux the sticky bit, on which no reader depends.
//
//   wait                   a named pipe, alive while the request is in line
//   hold                   a named pipe, alive while the requester or its command has it open
//   keep                   a named pipe, alive while the ticket's keeper runs
//   request.json           a `Request`
//   claim.json             a `Claim`
//   pids, pid-file, born   private to the keeper
//
// The rest of the contract, by its path from src/lease/:
//
//   tickets/pipes.ts          when a pipe is alive
//   tickets/read-tickets.ts   when a ticket is alive (`readTicketAt`)
//   line/acquire.ts           the steps of taking a lease (`acquireLease`)
//   line/rivals.ts            which claims compete
//   line/backfill.ts          who may pass whom
//   tickets/keeper.ts         what holds a lease for a command that has closed `hold`
//   tickets/limiter.ts        what keeps a time limit
//   tickets/copy-path.ts      the copy in /dev/shm
//   extend.ts                 extending a reservation
//   ../submit/worker/local/slots.ts   passing a lease from one item of a sweep to the next
//
// A reader ignores a key or file that it does not know; later releases add these without changing `version`.
// If a live ticket's claim has another `version`, is damaged or is over 1 MiB, it takes that ticket to hold everything,
// and says so. With such a `request.json` it honours the claim, but does not queue behind the request.
// The names of tickets and pipes, `until` and `boot` mean the same in every version, so any release can tell whether
// any ticket is alive.

import {
  type Check,
  having,
  isFlag,
  isText,
  isTime,
  isWhole,
  listOf,
  orAbsent,
  orNull,
} from "../../units/shape-check.js";
import { shellLine } from "../../units/shell.js";

export const FORMAT = 1;
/** `TIME-RANDOM`, with the time in microseconds since 1970. So by name, tickets are in order of arrival. */
export const TICKET_NAME = /^\d{16}-[\da-f]{8}$/;

/** A card, or a part of one, as every container on the machine knows it. */
export interface Place {
  /**
   * NVIDIA: the UUID of the card or MIG slice, else the PCI address; `0` on a Jetson.
   * AMD: such as `amd:renderD128`. Intel: `intel:ADDRESS`, with `/TILE` for a tile.
   */
  key: string;
  /** Those of its card. */
  uuid: string | null;
  address: string | null;
  /** A MIG slice, an Intel tile, or any AMD device, since that may be a partition. */
  part: boolean;
}

export interface Held extends Place {
  /** The size of a share; `null` for all of it. Shares fit while their sum is within the parent's share, or else the device. */
  bytes: number | null;
}

/** What a request asks for. Release 0.1.0 neither writes nor reads the optional keys, here or below. */
export interface LeaseDemand {
  /** How many devices. */
  gpus: number;
  /** It asks for a share of each card. */
  share: boolean;
  /** The cards that it could use. */
  wants: Place[];
  /** How many it books, as with `memoryBytes`. */
  cpus: number;
  /** The CPUs that it may run on, such as `0-7,16`. */
  cpuSet: string;
  memoryBytes?: number | undefined;
  /** What its CPUs and memory are booked out of. */
  capacity?: { cpus: number; memoryBytes: number } | undefined;
  /** It is sure to have ended this long after its grant, and so may pass those who could not start by then. */
  endsWithinSeconds?: number | undefined;
  /** It is a reservation, of this length. */
  reserveSeconds?: number | undefined;
}

/** `request.json`: who asks, and for what. Only `command` ever changes, by rename. */
export interface Request extends LeaseDemand {
  version: number;
  /** These four are only for display. */
  user: string;
  pid: number;
  command: string;
  /** A submitted job's. */
  name?: string | undefined;
  /**
   * A request waits only behind those with the same line: `""` for the machine, the enclosing lease's id, or
   * `SCHEDULER:JOB:INDEX` inside a job.
   */
  line: string;
}

/** `claim.json`: what is held. It appears by rename, and is absent while the request waits. */
export interface Claim {
  version: number;
  /** Milliseconds since 1970, as are its other times. */
  since: number;
  /** The ids of the leases that it subdivides, outermost first. */
  within: string[];
  gpus: Held[];
  /** Booked against every claim whose `cpuSet` has a CPU in common with this one. */
  cpus: number;
  cpuSet: string;
  /** Only a reservation has these. It needs no process until this time, unless the kernel's `boot_id` changes. */
  until: number | null;
  boot: string | null;
  /** Booked against every other claim that has it. */
  memoryBytes?: number | undefined;
  /** When its command is told to end, and when its cards are sure to be free. */
  limitAt?: number | undefined;
  endsBy?: number | undefined;
}

export function shownCommand(command: readonly string[]): string {
  return shellLine(command).slice(0, 500);
}

const known: Check = (value) => value === FORMAT;

function place(more: Record<string, Check> = {}): Check {
  return having({
    key: isText,
    uuid: orNull(isText),
    address: orNull(isText),
    part: isFlag,
    ...more,
  });
}

export function isRequest(value: unknown): value is Request {
  const wanted = { gpus: isWhole, share: isFlag, wants: listOf(place()), cpus: isWhole, cpuSet: isText };
  return having({
    version: known,
    user: isText,
    pid: isWhole,
    command: isText,
    name: orAbsent(isText),
    line: isText,
    ...wanted,
    memoryBytes: orAbsent(isWhole),
    capacity: orAbsent(having({ cpus: isWhole, memoryBytes: isWhole })),
    endsWithinSeconds: orAbsent(isWhole),
    reserveSeconds: orAbsent(isWhole),
  })(value);
}

export function isClaim(value: unknown): value is Claim {
  const held = { gpus: listOf(place({ bytes: orNull(isWhole) })), cpus: isWhole, cpuSet: isText };
  return having({
    version: known,
    since: isTime,
    within: listOf(isText),
    ...held,
    until: orNull(isTime),
    boot: orNull(isText),
    memoryBytes: orAbsent(isWhole),
    limitAt: orAbsent(isTime),
    endsBy: orAbsent(isTime),
  })(value);
}

/** These two keys mean the same in every version. */
export function isReservation(value: unknown): value is { until: number; boot: string } {
  return having({ until: isTime, boot: isText })(value);
}

/** One card can go by two keys (it has no UUID until it is woken), and a card overlaps each of its parts. */
export function overlaps(a: Place, b: Place): boolean {
  return a.key === b.key || (!(a.part && b.part) && onOneCard(a, b));
}

export function onOneCard(a: Place, b: Place): boolean {
  return a.uuid && b.uuid ? a.uuid === b.uuid : a.address !== null && a.address === b.address;
}
