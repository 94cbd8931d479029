import {
  closeSync,
  constants,
  existsSync,
  fstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { errno } from "../errors.js";
import type { Env } from "../units/env.js";
import { parseObject } from "../units/shape-check.js";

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

export function randomName(): string {
  // Not node:crypto, which is slow to load. A name need only be unlike the others; it guards nothing.
  const digits = (): string => Math.random().toString(36).slice(2, 8).padEnd(6, "0");
  return digits() + digits();
}

/** The names in a directory that may not be there, less the drafts. */
export function namesIn(directory: string): string[] {
  try {
    return readdirSync(directory).filter((name) => !name.startsWith("."));
  } catch (error) {
    if (errno(error) === "ENOENT" || errno(error) === "ENOTDIR") return [];
    throw error;
  }
}

/** Text that may not be there, since the process has gone or the system has no such file. */
export function readOrEmpty(read: () => string): string {
  try {
    return read();
  } catch {
    return "";
  }
}

/** A file that is missing or damaged says nothing. */
export function readJson<Shape>(path: string): Shape | undefined {
  return parseObject(readOrEmpty(() => readFileSync(path, "utf8")));
}

/** For a step whose failure must not stop the work. */
export function tolerate(action: () => unknown): void {
  try {
    action();
  } catch {
    // Each caller says why it can go on.
  }
}

/** A reader finds the old text or the new, never a part. With `flush`, the new outlasts a power cut. */
export function writeAtomically(path: string, text: string, { mode = 0o600, flush = false } = {}): void {
  const draft = join(dirname(path), `.${randomName()}`);
  try {
    writeFileSync(draft, text, { mode, flag: "wx", flush });
    renameSync(draft, path);
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  }
}

/** The last few kilobytes of a file that may not be there. */
export function tailOf(path: string, bytes = 8192): string {
  return readOrEmpty(() => {
    // It may be a named pipe, which must not be waited for.
    const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      const { size } = fstatSync(fd);
      const buffer = Buffer.alloc(Math.min(bytes, size));
      const length = readSync(fd, buffer, 0, buffer.length, size - buffer.length);
      return buffer.toString("utf8", 0, length);
    } finally {
      closeSync(fd);
    }
  });
}
