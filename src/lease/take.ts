import { existsSync, lstatSync } from "node:fs";
import { AllotError } from "../errors.js";
import type { Detection } from "../job/job.js";
import type { Device } from "../node/gpu.js";
import type { GpuNames } from "../node/gpu-names.js";
import { pidInProc } from "../system/proc-pid.js";
import { userName } from "../system/user.js";
import type { Env, Variables } from "../units/env.js";
import { shellQuote } from "../units/shell.js";
import { formatTime } from "../units/time.js";
import { describeHolder } from "./describe.js";
import { labelOf, placeOf, showOnly } from "./devices.js";
import { type Asking, acquireLease, promiseEnd, type Waiting } from "./line/acquire.js";
import { holdersOf, wantsSame } from "./line/free-cards.js";
import { endsWithin, type TimeLimit } from "./line/time-limit.js";
import { lookOut, noSightings, type Sightings } from "./line/unleased-use.js";
import { type LeaseRequest, leaseIds, type Need, resolveNeed } from "./resolve.js";
import { FORMAT, type Request, shownCommand } from "./tickets/format.js";
import { canLimit } from "./tickets/limiter.js";
import {
  type LeaseDirectory,
  openLeaseDirectory,
  readTicket,
  scan,
  sweepCopies,
  type Ticket,
} from "./tickets/read-tickets.js";
import { type OwnTicket, takeTicket } from "./tickets/ticket.js";

export { eligible, type GpuRequest } from "./eligible.js";
export type { Waiting } from "./line/acquire.js";
export type { LeaseRequest } from "./resolve.js";

export interface TakeOptions extends Waiting, Pick<Asking, "onQueued" | "onForecast"> {
  env: Env;
  /** What others are told that it is for. */
  command: string[];
  name?: string | undefined;
  /** The caller ends its command by this limit, counted from the grant. All that hold the lease after it are killed. */
  limit?: TimeLimit | undefined;
  /**
   * For a process that takes many leases with one `detection`: for how long a card that the driver showed
   * idle is granted without asking again.
   */
  trustDriverSeconds?: number;
  gpuNames?: GpuNames | undefined;
  /** Whom others are told that it is for; this process's user unless given. */
  user?: string;
  /** Hold it for this long with no process. */
  reserveSeconds?: number;
  /** The id of a ticket of the caller's own that has stopped waiting. It takes that one's place in line. */
  inPlaceOf?: string | undefined;
  /** Given each ticket that it waits with. */
  onTicket?: (ticket: OwnTicket) => void;
}

export interface HeldLease {
  id: string;
  /** With the ids to show a child. */
  devices: Device[];
  /** All that a child needs. With no GPU, they hide every card. */
  variables: Variables;
  /** What the user should know, such as that the driver could not be asked. */
  warnings: string[];
  /** Of `variables`. A caller that plans tasks writes other masks, and has its own. */
  maskWarnings: string[];
  /** How many earlier waiters it went ahead of, since it ends before they could start. */
  passed: number;
  /** As the option `limit`, but counted from now. */
  limitFromNow(limit: TimeLimit): Promise<void>;
  /** Makes it last as long as that shell, which must run the text that is returned, or any of its descendants. */
  handTo(pid: number): string;
  /** The descriptors for every child to inherit. */
  share(): number[];
  /**
   * After `close`, while a child keeps it: takes it up for one more command. False unless it still stands, its cards
   * need no new look, no one else waits for the same, and no lease is inside it. `own` are the taker's tickets.
   */
  holdAgain(own: readonly string[]): boolean;
  /** Lets go. Descendants that still live keep it. */
  close(): void;
  ticket: OwnTicket;
}

const kept = new WeakMap<Detection, Sightings>();

/** Waits for GPUs, CPUs or both. `detection` was made with detail, and can serve many calls. */
export async function takeLease(
  request: LeaseRequest,
  detection: Detection,
  options: TakeOptions,
): Promise<HeldLease> {
  const { env, signal, trustDriverSeconds, reserveSeconds, timeoutSeconds = 0 } = options;
  signal?.throwIfAborted();
  if (!(timeoutSeconds >= 0))
    throw new AllotError("usage", `the timeout cannot be ${timeoutSeconds}`, {
      hint: "give a number of seconds",
    });
  const leaseDir = openLeaseDirectory(env);
  const limit = isEnforceable(options.limit) ? options.limit : undefined;
  const need: Need = {
    ...resolveNeed(request, detection, leaseDir, env),
    endsWithinSeconds: limit && endsWithin(limit),
    reserveSeconds: reserveSeconds && Math.ceil(reserveSeconds),
  };
  if (reserveSeconds) refuseOutlasting(leaseDir, need.within, Date.now() + reserveSeconds * 1000);
  if (need.gpus > 0) sweepCopies(leaseDir);
  const join = (replaces = options.inPlaceOf): OwnTicket => {
    const ticket = takeTicket(leaseDir.directory, requestOf(need, options), !reserveSeconds, replaces);
    options.onTicket?.(ticket);
    return ticket;
  };
  const seen = (trustDriverSeconds && kept.get(detection)) || noSightings();
  if (trustDriverSeconds) kept.set(detection, seen);
  // A question to the driver that no later request can use must not keep this process alive.
  const done = new AbortController();
  const trustMs = Math.max(1, trustDriverSeconds ?? 0) * 1000;
  const lookout = lookOut(need, seen, trustMs, env, trustDriverSeconds ? undefined : done.signal);
  const asking = { ...options, leaseDir, need, join, lookout, limit };
  const { ticket, chosen, claim, passed } = await acquireLease(asking).finally(
    () => seen.asking && done.abort(),
  );
  let isKept = true;
  void ticket.keeper?.ended.then(() => {
    isKept = false;
  });
  const granted = chosen.map(({ device }) => device);
  const mask = showOnly(granted, detection, options.gpuNames);
  const bytes = chosen[0]?.bytes;
  const whole = request.gpuMemory === undefined ? undefined : chosen.find((one) => one.bytes === null);
  const warnings = [
    seen.failure &&
      need.gpus > 0 &&
      `a card that is in use without a lease cannot be told from an idle one: ${seen.failure}`,
    whole &&
      `the card${whole.device.exclusive ? " admits one process at a time" : "'s memory is unknown"}, so it is leased whole`,
  ];
  return {
    id: ticket.id,
    devices: mask.devices,
    variables: {
      ...mask.variables,
      ALLOT_LEASE: [...need.within, ticket.id].join(","),
      ...((bytes || env.ALLOT_GPU_MEMORY_BYTES) && { ALLOT_GPU_MEMORY_BYTES: bytes ? `${bytes}` : null }),
    },
    warnings: warnings.filter((warning): warning is string => Boolean(warning)),
    maskWarnings: mask.warnings,
    passed,
    async limitFromNow(later) {
      if (isEnforceable(later)) await promiseEnd(ticket, claim, later);
    },
    handTo(pid) {
      ticket.follow(pid);
      // Scripts favour 3 and 9 for their own ends. With none to spare, the keeper alone holds the lease.
      const descriptors = `/proc/${pidInProc(pid)}/fd`;
      const fd = [8, 7, 6, 5, 4].find(
        (one) => !lstatSync(`${descriptors}/${one}`, { throwIfNoEntry: false }),
      );
      return fd ? `command exec ${fd}<>${shellQuote(`${ticket.path}/hold`)} || exit 125\n` : "";
    },
    holdAgain(own) {
      const isInTheWay = (other: Ticket): boolean =>
        other.unreadable ||
        Boolean(other.claim?.within.includes(ticket.id)) ||
        (other.waiting && !other.silent && wantsSame(other, need));
      try {
        if (!isKept || !lookout.clears(chosen) || !existsSync(`${ticket.path}/claim.json`)) return false;
        if (scan(leaseDir, { except: own, copies: need.gpus > 0 }).some(isInTheWay)) return false;
        ticket.holdAgain();
        return true;
      } catch {
        // A new request meets the same trouble, and reports it.
        return false;
      }
    },
    share: () => [ticket.hold],
    close: ticket.close,
    ticket,
  };
}

function isEnforceable(limit: TimeLimit | undefined): limit is TimeLimit {
  return limit !== undefined && endsWithin(limit) < 2 ** 32 && canLimit();
}

/** A reservation keeps its cards when the lease around it ends, and others count on that end. */
export function refuseOutlasting(leaseDir: LeaseDirectory, within: readonly string[], until: number): void {
  const limitAt = Math.min(...within.map((id) => readTicket(leaseDir, id)?.claim?.limitAt ?? Infinity));
  if (until <= limitAt) return;
  const left = formatTime(Math.max(0, Math.floor((limitAt - Date.now()) / 1000)));
  throw new AllotError(
    "does-not-fit",
    `a reservation cannot outlast the lease around it, which has ${left} left`,
    {
      hint: "ask for less time, or reserve outside that lease",
    },
  );
}

/** A warning if a visible card is someone's. It starts no process and creates nothing. */
export function heldByOthers(detection: Detection, env: Env): string | undefined {
  if (!detection.devices?.length) return undefined;
  try {
    const tickets = scan(openLeaseDirectory(env), { before: "" });
    const taken = detection.devices.flatMap((device) => {
      const [holder] = holdersOf(placeOf(device), leaseIds(env), tickets);
      return holder ? [{ label: labelOf(device, detection), holder }] : [];
    });
    if (!taken[0]) return undefined;
    const others = new Set(taken.map(({ holder }) => holder)).size > 1 ? "; and others" : "";
    const cards = `GPU ${taken.map(({ label }) => label).join(",")} ${taken.length > 1 ? "are" : "is"}`;
    return `${cards} leased (${describeHolder(taken[0].holder)}${others}) but visible to this command; --gpus N waits for cards of its own, and --gpus 0 hides them all`;
  } catch {
    // A run that leases nothing does not fail for the directory's sake.
    return undefined;
  }
}

function requestOf(need: Need, { user, env, command, name }: TakeOptions): Request {
  const { candidates: _candidates, within: _within, enclosed: _enclosed, ...asked } = need;
  return {
    version: FORMAT,
    user: user ?? userName(env) ?? `uid ${process.getuid?.()}`,
    pid: process.pid,
    command: shownCommand(command),
    name: name?.slice(0, 100),
    ...asked,
  };
}
