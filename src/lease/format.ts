// What a ticket's two files hold. Every allot on a machine reads them: see docs/lease-format.md.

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

/** `request.json`: who asks, and for what. It never changes. */
export interface Request {
  version: number;
  user: string;
  pid: number;
  command: string;
  /** A request waits only behind those with the same line: the machine's, a job's or a lease's. */
  line: string;
  gpus: number;
  /** It asks for a share of each card. */
  share: boolean;
  /** The cards that it could use. */
  wants: Place[];
  cpus: number;
  /** The CPUs that it may run on, such as `0-7,16`. */
  cpuSet: string;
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
}

type Check = (value: unknown) => boolean;

const text: Check = (value) => typeof value === "string";
const flag: Check = (value) => typeof value === "boolean";
const whole: Check = (value) => Number.isSafeInteger(value) && (value as number) >= 0;
const time: Check = (value) => whole(value) && (value as number) < 8e15;
const known: Check = (value) => value === FORMAT;
const orNull =
  (check: Check): Check =>
  (value) =>
    value === null || check(value);
const listOf =
  (check: Check): Check =>
  (value) =>
    Array.isArray(value) && value.every(check);

/** Keys that are not listed are ignored, so that later releases can add some. */
function having(fields: Record<string, Check>): Check {
  return (value) =>
    typeof value === "object" &&
    value !== null &&
    Object.entries(fields).every(([name, check]) => check(Reflect.get(value, name)));
}

function place(more: Record<string, Check> = {}): Check {
  return having({
    key: text,
    uuid: orNull(text),
    address: orNull(text),
    part: flag,
    ...more,
  });
}

export function isRequest(value: unknown): value is Request {
  const wanted = { gpus: whole, share: flag, wants: listOf(place()), cpus: whole, cpuSet: text };
  return having({ version: known, user: text, pid: whole, command: text, line: text, ...wanted })(value);
}

export function isClaim(value: unknown): value is Claim {
  const held = { gpus: listOf(place({ bytes: orNull(whole) })), cpus: whole, cpuSet: text };
  return having({
    version: known,
    since: time,
    within: listOf(text),
    ...held,
    until: orNull(time),
    boot: orNull(text),
  })(value);
}

/** These two keys mean the same in every version. */
export function isReservation(value: unknown): value is { until: number; boot: string } {
  return having({ until: time, boot: text })(value);
}

/** One card can go by two keys (it has no UUID until it is woken), and a card overlaps each of its parts. */
export function overlaps(a: Place, b: Place): boolean {
  return a.key === b.key || (!(a.part && b.part) && onOneCard(a, b));
}

export function onOneCard(a: Place, b: Place): boolean {
  return a.uuid && b.uuid ? a.uuid === b.uuid : a.address !== null && a.address === b.address;
}
