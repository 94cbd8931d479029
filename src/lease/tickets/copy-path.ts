// Where the second copy of a ticket is: see docs/lease-format.md.

import { basename, dirname } from "node:path";

/** Root's, open to every user, local, and apart from whatever cleans /tmp and /var/tmp. */
export const COPIES_DIRECTORY = "/dev/shm";
export const COPY_PREFIX = "allot-lease-";

/** How the names of one lease directory's copies start. A ticket's id follows. */
export function copyPrefixOf(directory: string): string {
  // 32-bit FNV-1a, since node:crypto is slow to load.
  let hash = 0x811c9dc5;
  for (const byte of Buffer.from(directory)) hash = Math.imul(hash ^ byte, 0x01000193) >>> 0;
  return `${COPY_PREFIX}${hash.toString(16).padStart(8, "0")}-`;
}

export function copyPathOf(ticketPath: string): string {
  return `${COPIES_DIRECTORY}/${copyPrefixOf(dirname(ticketPath))}${basename(ticketPath)}`;
}
