import { createHash } from "node:crypto";
import { existsSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { makeDirectories, writeAtomically } from "../system/files.js";
import type { Env } from "../units/env.js";

/** A file with this text that outlives us, as it must where this process becomes the command. */
export function cachedFile(name: string, text: string, env: Env): string {
  const base = env.XDG_CACHE_HOME || (env.HOME && join(env.HOME, ".cache"));
  const file = `${createHash("sha256").update(text).digest("hex").slice(0, 16)}-${name}`;
  const put = (directory: string): string => {
    const path = join(directory, file);
    if (existsSync(path)) return path;
    makeDirectories(directory);
    writeAtomically(path, text, { mode: 0o666 });
    return path;
  };
  try {
    if (base) return put(join(base, "allot"));
  } catch {
    // Compute nodes often mount the home directory read-only.
  }
  return put(mkdtempSync(join(tmpdir(), "allot-")));
}
