import { closeSync, existsSync, lutimesSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { AllotError, isShortage, messageOf } from "../../errors.js";
import { makeFifos } from "../../system/fifo.js";
import { readOrEmpty, tolerate } from "../../system/files.js";
import type { Child } from "../../system/spawn.js";
import { COPIES_DIRECTORY, COPY_PREFIX, copyPathOf } from "./copy-path.js";
import { prepareDirectory, unusable } from "./directory.js";
import { type Claim, type Request, shownCommand } from "./format.js";
import { bornLine, pidLine, startKeeper } from "./keeper.js";
import { startLimiter } from "./limiter.js";
import { removeTicket, removeTicketAt } from "./read-tickets.js";
import { createEntry, holdPipe, openToAll, replaceEntry } from "./ticket-files.js";

const PIPES = ["wait", "hold", "keep"];

/** A ticket of this process's own. */
export interface OwnTicket {
  id: string;
  path: string;
  /** The descriptor that keeps it alive. */
  hold: number;
  /** A reservation has none. Without a `pid` it could not start, and its end tells why. */
  keeper: Child | undefined;
  /** Shows that this waiter is not stopped. */
  touch(): void;
  publish(claim: Claim): void;
  /** Tells others that it is now for this command. */
  relabel(command: readonly string[]): void;
  withdraw(): void;
  leaveLine(): void;
  /** Has all who still hold it after this long killed. Without a `pid` that could not be arranged. */
  limit(seconds: number): Child;
  /** Has the keeper hold it for as long as this process lives, or the one that `pidFile` will name. */
  follow(pid: number, pidFile?: string): void;
  /** Lets go. It lives on while others hold it. */
  close(): void;
  /** Undoes `close`. */
  holdAgain(): void;
  /** Ends it, whoever holds it. */
  remove(): void;
}

let lastStamp = 0;

/** Joins the line: at its end, or in the place of the ticket whose id is `replaces`. */
export function takeTicket(
  directory: string,
  request: Request,
  withKeeper: boolean,
  replaces?: string,
): OwnTicket {
  prepareDirectory(directory);
  const open = new Set<number>();
  const shut = (fd: number): void => void (open.delete(fd) && closeSync(fd));
  const close = (): void => open.forEach(shut);
  let path: string | undefined;
  let copy = request.gpus > 0 ? draftCopy() : undefined;
  try {
    const draft = mkdtempSync(`${directory}/.new-`);
    path = draft;
    makeTicketPipes(draft, copy);
    const [wait = -1, hold = -1] = ["wait", "hold"].map((name) => {
      const fd = holdPipe(`${draft}/${name}`);
      open.add(fd);
      return fd;
    });
    const requestText = `${JSON.stringify(request)}\n`;
    createEntry(`${draft}/request.json`, requestText);
    openToAll(draft);
    const id = newId(replaces);
    const own = `${directory}/${id}`;
    renameSync(draft, own);
    path = own;
    copy &&= placeCopy(copy, copyPathOf(own), requestText);
    const inBoth = (change: (ticketPath: string) => void): void => {
      // A lease that has no copy still works, for as long as its ticket is left alone.
      tolerate(() => copy && change(copy));
      change(own);
    };
    return {
      id,
      path,
      hold,
      keeper: withKeeper ? startKeeper(own, copy) : undefined,
      touch: () => lutimesSync(own, new Date(), new Date()),
      publish: (claim) => inBoth((at) => replaceEntry(at, "claim", claim)),
      // Only for display, so a failure stops nothing.
      relabel: (command) =>
        tolerate(() =>
          inBoth((at) => replaceEntry(at, "request", { ...request, command: shownCommand(command) })),
        ),
      withdraw: () => inBoth((at) => rmSync(`${at}/claim.json`, { force: true })),
      limit: (seconds) => startLimiter(own, id, seconds),
      leaveLine() {
        const born = bornLine();
        inBoth((at) => createEntry(`${at}/born`, born));
        shut(wait);
      },
      follow(pid, pidFile) {
        const line = pidLine(pid);
        inBoth((at) => createEntry(`${at}/pids`, line));
        if (pidFile) inBoth((at) => createEntry(`${at}/pid-file`, `${pidFile}\n`));
      },
      close,
      holdAgain() {
        this.hold = holdPipe(`${own}/hold`);
        open.add(this.hold);
      },
      remove() {
        // Removing takes a descriptor, and there may be no other.
        shut(wait);
        removeTicket(own);
        close();
      },
    };
  } catch (error) {
    close();
    for (const made of [copy, path]) if (made) removeTicketAt(made);
    throw error instanceof AllotError ? error : unusable(directory, error);
  }
}

function newId(replaces: string | undefined): string {
  lastStamp = Math.max(Date.now() * 1000, lastStamp + 1);
  const stamp = replaces?.slice(0, 16) ?? String(lastStamp).padStart(16, "0");
  const random = Math.floor(Math.random() * 2 ** 32).toString(16);
  return `${stamp}-${random.padStart(8, "0")}`;
}

/** `undefined` where the machine has no place for copies. */
function draftCopy(): string | undefined {
  return readOrEmpty(() => mkdtempSync(`${COPIES_DIRECTORY}/.new-${COPY_PREFIX}`)) || undefined;
}

/** Gives the copy's path, or `undefined` if it could not be finished. */
function placeCopy(draft: string, path: string, requestText: string): string | undefined {
  try {
    closeSync(holdPipe(`${draft}/keep`));
    createEntry(`${draft}/request.json`, requestText);
    openToAll(draft);
    renameSync(draft, path);
    return path;
  } catch {
    removeTicketAt(draft);
    return undefined;
  }
}

/** Others may read the pipes, but only their owner can keep them alive. One process makes the copy's too. */
function makeTicketPipes(directory: string, copy: string | undefined): void {
  try {
    makeFifos(directory, copy ? [...PIPES, `${copy}/keep`] : PIPES, "644");
  } catch (cause) {
    if (PIPES.every((name) => existsSync(`${directory}/${name}`))) return;
    if (isShortage(cause)) throw cause;
    throw new AllotError("failed", `a lease needs named pipes, and ${messageOf(cause)}`, {
      hint: "install coreutils, and keep the lease directory on a local file system",
      cause,
    });
  }
}
