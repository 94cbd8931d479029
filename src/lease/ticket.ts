import {
  closeSync,
  constants,
  fchmodSync,
  lutimesSync,
  mkdtempSync,
  openSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { AllotError, messageOf } from "../errors.js";
import { makeFifos } from "../system/fifo.js";
import { prepareDirectory, unusable } from "./directory.js";
import type { Claim, Request } from "./format.js";
import { bornLine, pidLine, startKeeper } from "./keeper.js";
import { removeTicket } from "./read-tickets.js";

/** A ticket of this process's own. */
export interface OwnTicket {
  id: string;
  path: string;
  /** The descriptor that keeps it alive. */
  hold: number;
  /** Resolves when its keeper has ended. */
  ended: Promise<unknown>;
  /** Shows that this waiter is not stopped. */
  touch(): void;
  publish(claim: Claim): void;
  withdraw(): void;
  leaveLine(): void;
  /** Has the keeper hold it for as long as this process lives, or the one that `pidFile` will name. */
  follow(pid: number, pidFile?: string): void;
  /** Lets go. It lives on while others hold it. */
  close(): void;
  /** Ends it, whoever holds it. */
  remove(): void;
}

let lastStamp = 0;

/** Joins the line. */
export function takeTicket(directory: string, request: Request, keeper: boolean): OwnTicket {
  prepareDirectory(directory);
  const open = new Set<number>();
  const shut = (fd: number): void => void (open.delete(fd) && closeSync(fd));
  const close = (): void => open.forEach(shut);
  let path: string | undefined;
  try {
    const draft = mkdtempSync(`${directory}/.new-`);
    path = draft;
    makeTicketPipes(draft);
    const [wait = -1, hold = -1] = ["wait", "hold"].map((name) => {
      const fd = openSync(`${draft}/${name}`, constants.O_RDWR | constants.O_NOFOLLOW);
      open.add(fd);
      return fd;
    });
    writeJson(`${draft}/request.json`, request);
    openToAll(openSync(draft, constants.O_DIRECTORY | constants.O_NOFOLLOW), 0o755);
    lastStamp = Math.max(Date.now() * 1000, lastStamp + 1);
    const random = Math.floor(Math.random() * 2 ** 32).toString(16);
    const id = `${String(lastStamp).padStart(16, "0")}-${random.padStart(8, "0")}`;
    const own = `${directory}/${id}`;
    renameSync(draft, own);
    path = own;
    return {
      id,
      path,
      hold,
      ended: keeper ? startKeeper(own) : Promise.resolve(),
      touch: () => lutimesSync(own, new Date(), new Date()),
      publish(claim) {
        writeJson(`${own}/claim.new`, claim);
        renameSync(`${own}/claim.new`, `${own}/claim.json`);
      },
      withdraw: () => rmSync(`${own}/claim.json`, { force: true }),
      leaveLine() {
        create(`${own}/born`, bornLine());
        shut(wait);
      },
      follow(pid, pidFile) {
        create(`${own}/pids`, pidLine(pid));
        if (pidFile) create(`${own}/pid-file`, `${pidFile}\n`);
      },
      close,
      remove() {
        removeTicket(own);
        close();
      },
    };
  } catch (error) {
    close();
    if (path) removeTicket(path);
    throw error instanceof AllotError ? error : unusable(directory, error);
  }
}

/** Others may read the pipes, but only their owner can keep them alive. */
function makeTicketPipes(directory: string): void {
  try {
    makeFifos(directory, ["wait", "hold", "keep"], "644");
  } catch (cause) {
    throw new AllotError("failed", `a lease needs named pipes, and ${messageOf(cause)}`, {
      hint: "install coreutils, and keep the lease directory on a local file system",
      cause,
    });
  }
}

function writeJson(path: string, value: unknown): void {
  create(path, `${JSON.stringify(value)}\n`);
}

function create(path: string, text: string): void {
  const fd = openSync(path, "wx");
  try {
    writeFileSync(fd, text);
  } finally {
    openToAll(fd, 0o644);
  }
}

/** Whatever this user's umask. By descriptor, since the lease directory's owner could put a link at the path. */
function openToAll(fd: number, mode: number): void {
  try {
    fchmodSync(fd, mode);
  } finally {
    closeSync(fd);
  }
}
