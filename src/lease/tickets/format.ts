// What a ticket's two files hold. Every allot on a machine reads them: see docs/lease-format.md.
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
export const TICKET_NAME = /^\d{16}-[\da-f]{8}$/;

/** A card, or a part of one, as every container on the machine knows it. */
export interface Place {
  key: string;
  /** Those of its card. */
  uuid: string | null;
  address: string | null;
  /** A MIG slice, a tile or a partition. */
  part: boolean;
}

export interface Held extends Place {
  /** The size of a share; `null` for all of it. */
  bytes: number | null;
}

/** What a request asks for. Release 0.1.0 neither writes nor reads the optional keys, here or below. */
export interface LeaseDemand {
  gpus: number;
  /** It asks for a share of each card. */
  share: boolean;
  /** The cards that it could use. */
  wants: Place[];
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

/** `request.json`: who asks, and for what. Only `command` ever changes. */
export interface Request extends LeaseDemand {
  version: number;
  user: string;
  pid: number;
  command: string;
  /** A submitted job's. */
  name?: string | undefined;
  /** A request waits only behind those with the same line: the machine's, a job's or a lease's. */
  line: string;
}

/** `claim.json`: what is held. */
export interface Claim {
  version: number;
  /** Milliseconds since 1970, as is `until`. */
  since: number;
  /** The leases that it subdivides, outermost first. */
  within: string[];
  gpus: Held[];
  cpus: number;
  cpuSet: string;
  /** A reservation needs no process until this time, unless the boot id changes. */
  until: number | null;
  boot: string | null;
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
