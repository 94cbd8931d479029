import {
  closeSync,
  existsSync,
  fstatSync,
  lstatSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
} from "node:fs";
import { errno } from "../errors.js";
import { openHost } from "../host/host.js";
import type { Env } from "../units/env.js";
import { MiB } from "../units/memory.js";
import { leaseDirectory, unusable } from "./directory.js";
import { type Claim, isClaim, isRequest, isReservation, type Request, TICKET_NAME } from "./format.js";
import { openEntry, pipeHasWriter } from "./pipes.js";

/** A waiter that has not touched its ticket for this long is passed, and keeps its place. */
const SILENT_MS = 5000;
const DRAFT_MS = 60_000;
const BOOT_ID = "/proc/sys/kernel/random/boot_id";

/** Where a machine's tickets are, and which boot this is. */
export interface LeaseDirectory {
  directory: string;
  boot: string;
}

/** A ticket that is alive. */
export interface Ticket {
  id: string;
  path: string;
  uid: number;
  request: Request | undefined;
  claim: Claim | undefined;
  /** Its claim is damaged or from a later allot, so it may hold anything. */
  unreadable: boolean;
  waiting: boolean;
  silent: boolean;
  /** What keeps it alive: its own processes, its keeper alone, or a reservation's end time. */
  heldBy: "hold" | "keep" | "time";
}

export function openLeaseDirectory(env: Env): LeaseDirectory {
  const boot = openHost(env).read(BOOT_ID) ?? openHost({}).read(BOOT_ID) ?? "";
  return { directory: leaseDirectory(env), boot: boot.trim() };
}

/**
 * The live tickets, in order of arrival. Of those from `before` on, only the ones with a claim are read.
 * With `sweep`, this user's dead ones are removed.
 */
export function scan(leaseDir: LeaseDirectory, { before = "~", except = "", sweep = false } = {}): Ticket[] {
  const tickets: Ticket[] = [];
  for (const id of names(leaseDir.directory)) {
    const path = `${leaseDir.directory}/${id}`;
    if (!TICKET_NAME.test(id)) {
      if (sweep && /^\.(new|old)-/.test(id)) sweepOwn(path, DRAFT_MS);
    } else if (id !== except && (id < before || existsSync(`${path}/claim.json`))) {
      const ticket = readTicket(leaseDir, id);
      if (ticket) tickets.push(ticket);
      else if (sweep) sweepOwn(path, -Infinity);
    }
  }
  return tickets;
}

export function readTicket({ directory, boot }: LeaseDirectory, id: string): Ticket | undefined {
  const path = `${directory}/${id}`;
  const stat = lstatSync(path, { throwIfNoEntry: false });
  if (!stat?.isDirectory()) return undefined;
  // In the order in which an owner lets go: a claim is written before either pipe is closed.
  const waiting = pipeHasWriter(`${path}/wait`);
  const pipe = (["hold", "keep"] as const).find((name) => pipeHasWriter(`${path}/${name}`));
  const claim = readJson(`${path}/claim.json`);
  if (!pipe && !(isReservation(claim) && claim.boot === boot && claim.until > Date.now())) return undefined;
  const request = readJson(`${path}/request.json`);
  const readable = isClaim(claim);
  return {
    id,
    path,
    uid: stat.uid,
    request: isRequest(request) ? request : undefined,
    claim: readable ? claim : undefined,
    unreadable: claim !== undefined && !readable,
    waiting,
    silent: waiting && isSilent(path),
    heldBy: pipe ?? "time",
  };
}

export function isSilent(path: string): boolean {
  const touched = lstatSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return Math.abs(Date.now() - touched) > SILENT_MS;
}

/** It leaves the directory's listing in one step. False if it had gone, or is not this user's to remove. */
export function removeTicket(path: string): boolean {
  const away = path.replace(/[^/]*$/, ".old-$&");
  try {
    renameSync(path, away);
  } catch {
    return false;
  }
  // Root does not walk a user's directory, whose entries could turn into links under it.
  sweepOwn(away, -Infinity);
  return true;
}

function names(directory: string): string[] {
  try {
    return readdirSync(directory).sort();
  } catch (error) {
    if (errno(error) === "ENOENT") return [];
    throw unusable(directory, error);
  }
}

/** `undefined` if there is no such file, and `null` if it is not JSON. */
function readJson(path: string): unknown {
  if (!existsSync(path)) return undefined;
  const fd = openEntry(path);
  if (fd === undefined) return existsSync(path) ? null : undefined;
  try {
    const stat = fstatSync(fd);
    return stat.isFile() && stat.size <= MiB ? JSON.parse(readFileSync(fd, "utf8")) : null;
  } catch {
    return null;
  } finally {
    closeSync(fd);
  }
}

function sweepOwn(path: string, olderThanMs: number): void {
  try {
    const { uid, mtimeMs } = lstatSync(path);
    if (uid === process.geteuid?.() && Date.now() - mtimeMs > olderThanMs)
      rmSync(path, { recursive: true, force: true });
  } catch {
    // Another of this user's processes is sweeping too.
  }
}
