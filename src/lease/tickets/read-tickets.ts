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
import { errno, isShortage } from "../../errors.js";
import { openHost } from "../../host/host.js";
import { tolerate } from "../../system/files.js";
import type { Env } from "../../units/env.js";
import { MiB } from "../../units/memory.js";
import { COPIES_DIRECTORY, COPY_PREFIX, copyPathOf, copyPrefixOf } from "./copy-path.js";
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
  /** That of its copy, if it has been removed. */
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
 * With `sweep`, this user's dead ones are removed. Only tickets for GPUs have `copies`.
 */
export function scan(
  leaseDir: LeaseDirectory,
  { before = "~", except = [] as readonly string[], sweep = false, copies = true } = {},
): Ticket[] {
  const { directory, boot } = leaseDir;
  const tickets = new Map<string, Ticket>();
  for (const id of names(directory)) {
    const path = `${directory}/${id}`;
    if (!TICKET_NAME.test(id)) {
      if (sweep && /^\.(new|old)-/.test(id)) sweepOwn(path, DRAFT_MS);
    } else if (!except.includes(id) && (id < before || existsSync(`${path}/claim.json`))) {
      const ticket = readTicketAt(path, id, boot);
      if (ticket) tickets.set(id, ticket);
      else if (sweep) sweepOwn(path, -Infinity);
    }
  }
  const prefix = copyPrefixOf(directory);
  for (const name of copies ? copyNames() : []) {
    const id = name.slice(prefix.length);
    if (!name.startsWith(prefix) || !TICKET_NAME.test(id) || except.includes(id)) continue;
    const ticket = orCopy(tickets.get(id), `${COPIES_DIRECTORY}/${name}`, id, boot);
    if (ticket) tickets.set(id, ticket);
  }
  return [...tickets.values()].sort((a, b) => (a.id < b.id ? -1 : 1));
}

export function readTicket({ directory, boot }: LeaseDirectory, id: string): Ticket | undefined {
  const path = `${directory}/${id}`;
  return orCopy(readTicketAt(path, id, boot), copyPathOf(path), id, boot);
}

/** Removes this user's dead copies, whichever lease directory they were of. A new one may not be alive yet. */
export function sweepCopies({ boot }: LeaseDirectory): void {
  for (const name of copyNames()) {
    const path = `${COPIES_DIRECTORY}/${name}`;
    // What cannot be read now is left for the next request.
    tolerate(() => {
      if (isOwnAndOlder(path, DRAFT_MS) && (name.startsWith(".") || !readTicketAt(path, name, boot)))
        sweepOwn(path, DRAFT_MS);
    });
  }
}

/** The copy counts only where the ticket has lost its claim or its pipes. */
function orCopy(ticket: Ticket | undefined, copyPath: string, id: string, boot: string): Ticket | undefined {
  if (ticket?.claim || ticket?.unreadable || !existsSync(`${copyPath}/claim.json`)) return ticket;
  const copy = readTicketAt(copyPath, id, boot);
  if (!copy?.claim && !copy?.unreadable) return ticket;
  return { ...copy, ...(ticket && { path: ticket.path, waiting: ticket.waiting, silent: ticket.silent }) };
}

/**
 * A ticket is alive if `hold` or `keep` is, or if it is a reservation of this boot whose `until` lies ahead.
 * Look at the pipes first, and the claim second. A dead ticket holds nothing: its keeper removes it, or else its
 * owner's next request does.
 */
function readTicketAt(path: string, id: string, boot: string): Ticket | undefined {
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

/** Ends a ticket, and so its copy too. False if both had gone, or are not this user's to remove. */
export function removeTicket(path: string): boolean {
  return [copyPathOf(path), path].map(removeTicketAt).includes(true);
}

/** A ticket alone, a copy or a draft. It leaves the directory's listing in one step. */
export function removeTicketAt(path: string): boolean {
  const away = path.replace(/[^/]*$/, ".old-$&");
  try {
    renameSync(path, away);
  } catch (error) {
    if (!isShortage(error)) return false;
    // A full disk may have no room for the new name.
    sweepOwn(path, -Infinity);
    return !existsSync(path);
  }
  // Root does not walk a user's directory, whose entries could turn into links under it.
  sweepOwn(away, -Infinity);
  return true;
}

/** With the drafts, and those that are being removed. */
function copyNames(): string[] {
  try {
    return readdirSync(COPIES_DIRECTORY).filter((name) =>
      name.replace(/^(\.(new|old)-)+/, "").startsWith(COPY_PREFIX),
    );
  } catch (error) {
    // A shortage must not pass for a machine that keeps no copies.
    if (isShortage(error)) throw unusable(COPIES_DIRECTORY, error);
    return [];
  }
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

function isOwnAndOlder(path: string, ms: number): boolean {
  const { uid, mtimeMs } = lstatSync(path);
  return uid === process.geteuid?.() && Date.now() - mtimeMs > ms;
}

function sweepOwn(path: string, olderThanMs: number): void {
  try {
    if (isOwnAndOlder(path, olderThanMs)) rmSync(path, { recursive: true, force: true });
  } catch {
    // Another of this user's processes is sweeping too.
  }
}
