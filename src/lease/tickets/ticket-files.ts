// Writes a ticket's entries so that every user can read them and systemd-tmpfiles leaves them alone.

import { closeSync, constants, fchmodSync, openSync, renameSync, writeFileSync } from "node:fs";
import type { Claim, Request } from "./format.js";

/** systemd-tmpfiles never ages a file that has the sticky bit. Elsewhere only root may set it on one. */
const ENTRY_MODE = process.platform === "linux" ? 0o1644 : 0o644;

export function createEntry(path: string, text: string): void {
  const fd = openEntryAs(path, "wx", ENTRY_MODE);
  try {
    writeFileSync(fd, text);
  } finally {
    closeSync(fd);
  }
}

export function replaceEntry(ticketPath: string, name: "claim" | "request", value: Claim | Request): void {
  createEntry(`${ticketPath}/${name}.new`, `${JSON.stringify(value)}\n`);
  renameSync(`${ticketPath}/${name}.new`, `${ticketPath}/${name}.json`);
}

/** The pipe is alive for as long as the descriptor is open. */
export function holdPipe(path: string): number {
  return openEntryAs(path, constants.O_RDWR | constants.O_NOFOLLOW, ENTRY_MODE);
}

export function openToAll(directory: string): void {
  closeSync(openEntryAs(directory, constants.O_DIRECTORY | constants.O_NOFOLLOW, 0o755));
}

/** Whatever this user's umask. By descriptor, since the lease directory's owner could put a link at the path. */
function openEntryAs(path: string, flags: string | number, mode: number): number {
  const fd = openSync(path, flags);
  try {
    fchmodSync(fd, mode);
    return fd;
  } catch (error) {
    closeSync(fd);
    throw error;
  }
}
