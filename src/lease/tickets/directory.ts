import { chmodSync, lstatSync, mkdtempSync, renameSync, rmSync, statfsSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { AllotError, errno } from "../../errors.js";
import { openHost } from "../../host/host.js";
import { makeDirectories } from "../../system/files.js";
import { shortageError } from "../../system/shortage.js";
import type { Env } from "../../units/env.js";
import { shellQuote } from "../../units/shell.js";

export const DEFAULT_DIRECTORY = "/var/tmp/allot-leases";

/** From statfs(2). On these each node has pipes of its own, and would take the others' tickets for dead. */
const NETWORK: Record<number, string> = {
  26985: "NFS",
  198183888: "Lustre",
  1196443219: "GPFS",
  428016422: "BeeGFS",
  12805120: "Ceph",
  4283649346: "SMB",
  4266872130: "SMB",
};

export function leaseDirectory(env: Env): string {
  return resolve(env.ALLOT_LEASE_DIR || DEFAULT_DIRECTORY);
}

/** Makes the directory, open to every user, if it is missing, and refuses one that cannot hold leases. */
export function prepareDirectory(directory: string): void {
  if (process.platform === "win32")
    throw new AllotError("unsupported", "leases need named pipes, which Windows lacks");
  try {
    const link = lstatSync(directory, { throwIfNoEntry: false });
    if (!link) create(directory);
    else if (link.isSymbolicLink() && link.uid !== 0 && link.uid !== process.getuid?.()) {
      throw unusable(directory, `it is a link that user ${link.uid} could point anywhere`);
    }
    if (!statSync(directory).isDirectory()) throw unusable(directory, "it is not a directory");
    const network = NETWORK[statfsSync(directory).type >>> 0];
    if (network)
      throw unusable(directory, `it is on ${network}, and leases need a disk of this machine's own`);
  } catch (error) {
    throw error instanceof AllotError ? error : unusable(directory, error);
  }
}

export function unusable(directory: string, why: unknown): AllotError {
  const shortage = shortageError(`cannot take a lease in ${directory}`, why);
  if (shortage) return shortage;
  const reason = typeof why === "string" ? why : (errno(why) ?? String(why));
  return new AllotError("failed", `the lease directory ${directory} cannot be used: ${reason}`, {
    hint: `it must be a local directory that every user can write to, as made by: ${secureCommand(directory)}`,
    cause: why,
  });
}

/** What an administrator runs so that no user can end another's lease. */
export function secureCommand(directory: string): string {
  return `sudo install -d -o root -g root -m 1777 ${shellQuote(directory)}`;
}

/** Who besides root could remove or replace what is at this path, and through which part of it. */
export function whoCanChange(start: string): { who: string; path: string } | undefined {
  for (let path = start; ; path = dirname(path)) {
    const { mode = 0, uid = 0, gid = 0 } = statSync(path, { throwIfNoEntry: false }) ?? {};
    const sticky = mode & 0o1000;
    if (mode & 0o002 && !sticky) return { who: "every user", path };
    if (mode & 0o020 && !sticky && gid !== 0) return { who: `group ${gid}`, path };
    if (uid !== 0) return { who: nameOf(uid), path };
    if (path === dirname(path)) return undefined;
  }
}

/** By rename, so that no other user finds it before its mode is right. */
function create(directory: string): void {
  makeDirectories(dirname(directory));
  const draft = mkdtempSync(`${directory}.`);
  chmodSync(draft, 0o1777);
  try {
    if (!lstatSync(directory, { throwIfNoEntry: false })) renameSync(draft, directory);
  } catch {
    // Someone else was first.
  }
  rmSync(draft, { recursive: true, force: true });
}

function nameOf(uid: number): string {
  const name = new RegExp(`^([^:\\n]+):[^:\\n]*:${uid}:`, "m").exec(
    openHost({}).read("/etc/passwd") ?? "",
  )?.[1];
  return name ?? `uid ${uid}`;
}
