import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { AllotError, messageOf } from "../errors.js";
import { openHost } from "../host/host.js";
import { record, SNAPSHOT_FILE } from "../host/snapshot.js";
import { detectNode } from "../node/node.js";
import { makeDirectories } from "../system/files.js";
import type { Env } from "../units/env.js";
import { detectWithTime } from "./job.js";

// HTCondor's job ad can hold the user's whole environment and command line, and slurm.conf a password.
const PRIVATE_LINES = /^(Environment|Env|Args|Arguments|\w*ClaimId\w*|\w+Pass)[ \t]*=.*\n?/gim;

/** Saves what `job` and `node` read, so that `ALLOT_SYSROOT=directory` gives the same answers elsewhere. */
export function saveSnapshot(directory: string, env: Env): { files: string[]; variables: string[] } {
  const { host, recording } = record(openHost(env));
  detectWithTime(host);
  detectNode(host);
  const { files, entries, ...snapshot } = recording;
  // Resolved against the root first, so that a path with ".." stays inside the snapshot.
  const inside = (path: string): string => join(directory, resolve("/", path));
  const put = (path: string, text: string): void => {
    makeDirectories(dirname(inside(path)));
    writeFileSync(inside(path), text);
  };
  try {
    if (existsSync(directory) && readdirSync(directory).length > 0) {
      throw new AllotError("bad-input", `${directory} is not empty`, { hint: "name a new directory" });
    }
    for (const [path, text] of files) put(path, text.replace(PRIVATE_LINES, ""));
    for (const path of entries) if (!files.has(path)) makeDirectories(inside(path));
    put(SNAPSHOT_FILE, `${JSON.stringify(snapshot, null, 2)}\n`);
  } catch (cause) {
    if (cause instanceof AllotError) throw cause;
    throw new AllotError("failed", `cannot write the snapshot: ${messageOf(cause)}`, { cause });
  }
  return { files: [...files.keys()].sort(), variables: Object.keys(snapshot.variables).sort() };
}
