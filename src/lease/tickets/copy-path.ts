// A ticket that asks for GPUs has a copy, `/dev/shm/allot-lease-HASH-ID`. HASH is of the lease directory's absolute
// path, and ID is the ticket's name. It has the ticket's files, and each change is made there first. It has a `keep` of
// its own, which the same keeper holds, but no `wait` or `hold`.
//
// A copy is alive by the same rule as a ticket. A live copy's claim counts wherever its ticket is missing, dead or
// without a claim, so to end a ticket on purpose, remove the copy first. The keeper removes both. A dead copy that is
// over a minute old goes with its owner's next request for GPUs.
//
// Copies are optional, and release 0.1.0 neither writes nor reads them. So a reservation that a later allot made, and
// that 0.1.0 has released, holds for later ones until its time is up or one of them releases it.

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
