import { lstatSync } from "node:fs";
import { AllotError } from "../errors.js";
import type { Detection } from "../job/job.js";
import type { Device } from "../node/gpu.js";
import type { GpuNames } from "../node/gpu-names.js";
import { pidInProc } from "../system/proc-pid.js";
import { userName } from "../system/user.js";
import type { Env, Variables } from "../units/env.js";
import { shellLine, shellQuote } from "../units/shell.js";
import { describeHolder } from "./describe.js";
import { labelOf, placeOf, showOnly } from "./devices.js";
import { type Asking, acquireLease, type Waiting } from "./line/acquire.js";
import { holdersOf } from "./line/free-cards.js";
import { lookOut, noSightings, type Sightings } from "./line/unleased-use.js";
import { type LeaseRequest, leaseIds, type Need, resolveNeed } from "./resolve.js";
import { FORMAT, type Request } from "./tickets/format.js";
import { openLeaseDirectory, scan, sweepCopies } from "./tickets/read-tickets.js";
import { type OwnTicket, takeTicket } from "./tickets/ticket.js";

export { eligible, type GpuRequest } from "./eligible.js";
export type { Waiting } from "./line/acquire.js";
export type { LeaseRequest } from "./resolve.js";

export interface TakeOptions extends Waiting, Pick<Asking, "onQueued"> {
  env: Env;
  /** What others are told that it is for. */
  command: string[];
  /**
   * For a process that takes many leases with one `found`: for how long a card that the driver showed
   * idle is granted without asking again.
   */
  trustDriverSeconds?: number;
  gpuNames?: GpuNames | undefined;
  /** Whom others are told that it is for; this process's user unless given. */
  user?: string;
  /** Hold it for this long with no process. */
  reserveSeconds?: number;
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
  /** Makes it last as long as that shell, which must run the text that is returned, or any of its descendants. */
  handTo(pid: number): string;
  /** The descriptors for every child to inherit. */
  share(): number[];
  /** Lets go. Descendants that still live keep it. */
  close(): void;
  ticket: OwnTicket;
}

const kept = new WeakMap<Detection, Sightings>();

/** Waits for GPUs, CPUs or both. `found` was detected with detail, and can serve many calls. */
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
  const need = resolveNeed(request, detection, leaseDir, env);
  if (need.gpus > 0) sweepCopies(leaseDir);
  const join = (replaces?: string): OwnTicket =>
    takeTicket(leaseDir.directory, requestOf(need, options), !reserveSeconds, replaces);
  const seen = (trustDriverSeconds && kept.get(detection)) || noSightings();
  if (trustDriverSeconds) kept.set(detection, seen);
  // A question to the driver that no later request can use must not keep this process alive.
  const done = new AbortController();
  const trustMs = Math.max(1, trustDriverSeconds ?? 0) * 1000;
  const lookout = lookOut(need, seen, trustMs, env, trustDriverSeconds ? undefined : done.signal);
  const { ticket, chosen } = await acquireLease({ ...options, leaseDir, need, join, lookout }).finally(
    () => seen.asking && done.abort(),
  );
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
    handTo(pid) {
      ticket.follow(pid);
      // Scripts favour 3 and 9 for their own ends. With none to spare, the keeper alone holds the lease.
      const descriptors = `/proc/${pidInProc(pid)}/fd`;
      const fd = [8, 7, 6, 5, 4].find(
        (one) => !lstatSync(`${descriptors}/${one}`, { throwIfNoEntry: false }),
      );
      return fd ? `command exec ${fd}<>${shellQuote(`${ticket.path}/hold`)} || exit 125\n` : "";
    },
    share: () => [ticket.hold],
    close: ticket.close,
    ticket,
  };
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

function requestOf(
  { line, gpus, cpus, cpuSet, candidates }: Need,
  { user, env, command }: TakeOptions,
): Request {
  return {
    version: FORMAT,
    user: user ?? userName(env) ?? `uid ${process.getuid?.()}`,
    pid: process.pid,
    command: shellLine(command).slice(0, 500),
    line,
    gpus,
    share: candidates.some(({ bytes }) => bytes !== null),
    wants: candidates.map(({ place }) => place),
    cpus,
    cpuSet,
  };
}
