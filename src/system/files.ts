import { existsSync, mkdirSync, statSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { errno } from "../errors.js";
import type { Env } from "../host/host.js";

/** As `mkdir -p`. Node's own never returns where a directory exists but takes no entries, as /proc does. */
export function makeDirectories(path: string, mode = 0o777): void {
  if (!existsSync(dirname(path))) makeDirectories(dirname(path), mode);
  try {
    mkdirSync(path, { mode });
  } catch (error) {
    if (errno(error) !== "EEXIST" || !statSync(path).isDirectory()) throw error;
  }
}

/** Where job records are kept. The XDG rule is that a relative path does not count. */
export function stateDirectory(env: Env): string {
  const { XDG_STATE_HOME: own, HOME: home } = env;
  if (own && isAbsolute(own)) return join(own, "allot");
  return join(home || (require("node:os") as typeof import("node:os")).homedir(), ".local/state/allot");
}

/** For what only its owner may read. */
export function makePrivateDirectories(path: string): void {
  makeDirectories(path, 0o700);
}
