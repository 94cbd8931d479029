import { openHost } from "../host/host.js";
import { type Detection, detect } from "../job/job.js";
import { type Device, type GpuProcess, whyUnusable } from "../node/gpu.js";
import { readUsage, readUtilization } from "../node/gpu-use.js";
import type { Env } from "../units/env.js";
import { groupBy } from "../units/group.js";
import { holderName } from "./describe.js";
import { labelOf, memoryOf, modelOf, placeOf } from "./devices.js";
import { LAST_DATE_MS, latestStarts, type Scene } from "./line/latest-start.js";
import { strangersOn } from "./line/unleased-use.js";
import { secureCommand, whoCanChange } from "./tickets/directory.js";
import { overlaps, type Place } from "./tickets/format.js";
import { openLeaseDirectory, scan, type Ticket } from "./tickets/read-tickets.js";

/** What `allot leases --json` prints. */
export interface LeaseStatus {
  directory: string;
  /** Who besides root could end another's lease. */
  couldEndLeases: string | null;
  gpus: CardStatus[];
  leases: HolderStatus[];
  queue: WaiterStatus[];
  warnings: string[];
}

export interface CardStatus {
  id: string;
  uuid: string | null;
  model: string;
  memoryBytes: number | null;
  memoryUsedBytes: number | null;
  /** From 0 to 1, over the driver's last sample. */
  utilization: number | null;
  /** `busy` is in use without a lease, and `unknown` may be held by a ticket that cannot be read. */
  state: "free" | "leased" | "shared" | "reserved" | "busy" | "unusable" | "unknown";
  /** Why it is passed over. */
  unusable: string | null;
  /** Ids in `leases`. */
  leases: string[];
  strangers: GpuProcess[];
}

interface Asker {
  id: string;
  user: string;
  uid: number;
  pid: number | null;
  command: string | null;
  /** A submitted job's. */
  name: string | null;
  ageSeconds: number;
}

export interface HolderStatus extends Asker {
  /** A card that cannot be seen from here goes by its key. */
  gpuIds: string[];
  /** The size of its share of each. */
  shareBytes: number | null;
  cpus: number;
  /** The lease that it subdivides. */
  within: string | null;
  /** The memory that it books. */
  memoryBytes: number | null;
  reservation: boolean;
  /** Of a reservation, or until a time limit. */
  timeLeftSeconds: number | null;
}

export interface WaiterStatus extends Asker {
  gpus: number | null;
  cpus: number | null;
  /** The memory that it would book. */
  memoryBytes: number | null;
  /** It has not been heard from lately, so others pass it. */
  stopped: boolean;
  /** In ISO 8601: the latest that time limits allow. */
  expectedStartAt: string | null;
}

/** Every card that can be opened here, whatever the masks, and who holds or awaits it. It creates nothing. */
export async function leaseStatus(
  env: Env,
  detection: Detection = detect(openHost(env), true),
): Promise<LeaseStatus> {
  const leaseDir = openLeaseDirectory(env);
  const devices = detection.survey?.reachable ?? [];
  const [usage, utilization] = await Promise.all([
    readUsage(devices, env, { memory: true }),
    readUtilization(devices, env),
  ]);
  const tickets = scan(leaseDir);
  const unreadable = tickets.filter((ticket) => ticket.unreadable);
  const labelFor = (gpu: Place): string => {
    const device = devices.find((one) => overlaps(placeOf(one), gpu));
    return device ? labelOf(device, detection) : gpu.key;
  };
  const card = (device: Device, at: number): CardStatus => {
    const place = placeOf(device);
    const use = typeof usage === "string" ? undefined : usage.get(device.key);
    const holders = tickets.filter(({ claim }) => claim?.gpus.some((gpu) => overlaps(gpu, place)));
    const strangers = strangersOn(place, use, tickets);
    const unusable = whyUnusable(device) ?? use?.unusable ?? null;
    const unheld = unreadable.length > 0 ? "unknown" : strangers.length > 0 ? "busy" : "free";
    return {
      id: labelOf(device, detection),
      uuid: device.slice?.uuid ?? place.uuid,
      model: modelOf(device),
      memoryBytes: memoryOf(device),
      memoryUsedBytes: use?.memoryBytes ?? null,
      utilization: utilization[at] ?? null,
      state: stateOf(holders) ?? (unusable ? "unusable" : unheld),
      unusable,
      leases: holders.map(({ id }) => id),
      strangers,
    };
  };
  const gpus = devices.map(card);
  const hindered = devices.filter((_, at) => gpus[at]?.state === "busy" || gpus[at]?.state === "unusable");
  const waiters = tickets.filter(({ waiting, claim, unreadable }) => waiting && !claim && !unreadable);
  const starts = latestStartsById(waiters, tickets, new Map(hindered.map(({ key }) => [key, true])));
  const weak = whoCanChange(leaseDir.directory);
  const cure =
    weak?.path === leaseDir.directory
      ? `to prevent it: ${secureCommand(leaseDir.directory)}`
      : "choose a directory under root's alone";
  return {
    directory: leaseDir.directory,
    couldEndLeases: weak?.who ?? null,
    gpus,
    leases: tickets.flatMap((ticket) => holderOf(ticket, labelFor)),
    queue: waiters.map((ticket) => waiterOf(ticket, starts.get(ticket.id))),
    warnings: [
      ...detection.job.warnings,
      ...(typeof usage === "string" ? [`what runs on the cards is unknown: ${usage}`] : []),
      ...unreadable.map(
        (ticket) =>
          `${ticket.path} (${holderName(ticket)}) is damaged or from a later allot; nothing is granted while it lives`,
      ),
      ...(weak ? [`${weak.who} could end anyone's lease, through ${weak.path}; ${cure}`] : []),
    ],
  };
}

function stateOf([outermost]: readonly Ticket[]): CardStatus["state"] | undefined {
  if (!outermost?.claim) return undefined;
  if (outermost.claim.gpus.some(({ bytes }) => bytes !== null)) return "shared";
  return outermost.claim.until ? "reserved" : "leased";
}

function holderOf(ticket: Ticket, labelFor: (gpu: Place) => string): HolderStatus[] {
  if (!ticket.claim) return [];
  const { since, gpus, cpus, memoryBytes = null, within, until, limitAt } = ticket.claim;
  const end = until ?? limitAt ?? null;
  return [
    {
      ...askerOf(ticket, since),
      gpuIds: gpus.map(labelFor),
      shareBytes: gpus[0]?.bytes ?? null,
      cpus,
      within: within.at(-1) ?? null,
      memoryBytes,
      reservation: until !== null,
      timeLeftSeconds: end && Math.max(0, Math.ceil((end - Date.now()) / 1000)),
    },
  ];
}

function latestStartsById(
  waiters: readonly Ticket[],
  tickets: readonly Ticket[],
  busy: Scene["busy"],
): Map<string, number> {
  const asking = waiters.flatMap(({ id, request }) => (request ? [{ id, request }] : []));
  const starts = [...groupBy(asking, ({ request }) => request.line)].flatMap(([line, members]) => {
    const around = tickets.find(({ id }) => id === line);
    const within = around ? [...(around.claim?.within ?? []), line] : [];
    const times = latestStarts(
      members.map(({ request }) => request),
      { tickets, within, busy, now: Date.now() },
    );
    return members.map(({ id }, at): [string, number] => [id, times[at] ?? Infinity]);
  });
  return new Map(starts);
}

function waiterOf(ticket: Ticket, start = Infinity): WaiterStatus {
  const { id, request, silent } = ticket;
  const arrived = Number.parseInt(id, 10) / 1000;
  return {
    ...askerOf(ticket, arrived),
    gpus: request?.gpus ?? null,
    cpus: request?.cpus ?? null,
    memoryBytes: request?.memoryBytes ?? null,
    stopped: silent,
    expectedStartAt: start < LAST_DATE_MS && !silent ? new Date(start).toISOString() : null,
  };
}

function askerOf(ticket: Ticket, since: number): Asker {
  const { id, uid, request } = ticket;
  const ageSeconds = Math.max(0, Math.floor((Date.now() - since) / 1000));
  return {
    id,
    user: holderName(ticket),
    uid,
    pid: request?.pid ?? null,
    command: request?.command ?? null,
    name: request?.name ?? null,
    ageSeconds,
  };
}
