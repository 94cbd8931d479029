import { existsSync, mkdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { errno } from "../errors.js";

/** As `mkdir -p`. Node's own never returns where a directory exists but takes no entries, as /proc does. */
export function makeDirectories(path: string, mode = 0o777): void {
  if (!existsSync(dirname(path))) makeDirectories(dirname(path), mode);
  try {
    mkdirSync(path, { mode });
  } catch (error) {
    if (errno(error) !== "EEXIST" || !statSync(path).isDirectory()) throw error;
  }
}
