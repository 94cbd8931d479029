import { openHost } from "../host/host.js";
import { type Detection, detect } from "../job/job.js";
import { type Device, type GpuProcess, whyUnusable } from "../node/gpu.js";
import { readUsage } from "../node/gpu-use.js";
import type { Env } from "../units/env.js";
import { holderName } from "./describe.js";
import { labelOf, memoryOf, modelOf, placeOf } from "./devices.js";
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
  /** Of a reservation. */
  timeLeftSeconds: number | null;
}

export interface WaiterStatus extends Asker {
  gpus: number | null;
  cpus: number | null;
  /** It has not been heard from lately, so others pass it. */
  stopped: boolean;
}

/** Every card that can be opened here, whatever the masks, and who holds or awaits it. It creates nothing. */
export async function leaseStatus(
  env: Env,
  detection: Detection = detect(openHost(env), true),
): Promise<LeaseStatus> {
  const leaseDir = openLeaseDirectory(env);
  const devices = detection.survey?.reachable ?? [];
  const usage = await readUsage(devices, env, { memory: true });
  const tickets = scan(leaseDir);
  const unreadable = tickets.filter((ticket) => ticket.unreadable);
  const labelFor = (gpu: Place): string => {
    const device = devices.find((one) => overlaps(placeOf(one), gpu));
    return device ? labelOf(device, detection) : gpu.key;
  };
  const card = (device: Device): CardStatus => {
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
      state: stateOf(holders) ?? (unusable ? "unusable" : unheld),
      unusable,
      leases: holders.map(({ id }) => id),
      strangers,
    };
  };
  const weak = whoCanChange(leaseDir.directory);
  const cure =
    weak?.path === leaseDir.directory
      ? `to prevent it: ${secureCommand(leaseDir.directory)}`
      : "choose a directory under root's alone";
  return {
    directory: leaseDir.directory,
    couldEndLeases: weak?.who ?? null,
    gpus: devices.map(card),
    leases: tickets.flatMap((ticket) => holderOf(ticket, labelFor)),
    queue: tickets.filter(({ waiting, claim, unreadable }) => waiting && !claim && !unreadable).map(waiterOf),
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
  const { since, gpus, cpus, within, until } = ticket.claim;
  return [
    {
      ...askerOf(ticket, since),
      gpuIds: gpus.map(labelFor),
      shareBytes: gpus[0]?.bytes ?? null,
      cpus,
      within: within.at(-1) ?? null,
      timeLeftSeconds: until && Math.max(0, Math.ceil((until - Date.now()) / 1000)),
    },
  ];
}

function waiterOf(ticket: Ticket): WaiterStatus {
  const { id, request, silent } = ticket;
  const arrived = Number.parseInt(id, 10) / 1000;
  return {
    ...askerOf(ticket, arrived),
    gpus: request?.gpus ?? null,
    cpus: request?.cpus ?? null,
    stopped: silent,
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
    ageSeconds,
  };
}
