// What a file is to a frozen job, and calls that take any name, also one that is not UTF-8.

import { type Dirent, existsSync, linkSync, lstatSync, readdirSync, readlinkSync, type Stats } from "node:fs";
import { errno } from "../../errors.js";
import { decodeExactly, encodeExactly, RAW_BYTES } from "../../units/bytes.js";
import { dirname } from "./exact-path.js";

/** Python would run another version's bytecode if its source had the same size and second. */
export const BYTECODE = "__pycache__";

const SOURCE = /\.(py|pyx|sh|bash|[cm]?[jt]s|jl|r|m|pl|rb|lua|c|cc|cpp|cu|h|hpp|f|f90|go|rs|java|scala)$/i;
/** A job's usual output, and the spool of one that runs under another account. */
const ALLOTS_OWN = /(^|\/)(allot-[a-z\d][\w.-]*\.out$|\.allot-[a-z\d]{12}(\/|$))/;

export function isSource(path: string): boolean {
  return SOURCE.test(path);
}

/** A source file, or a Python package, which would be imported before a frozen module of its name. */
export function isCode(path: string, { isDirectory }: DirectoryEntry): boolean {
  return isDirectory ? existsSync(raw(`${path}/__init__.py`)) : isSource(path);
}

/** Neither code nor data: it is not frozen, not linked, and no edit. */
export function isByproduct(path: string): boolean {
  return ALLOTS_OWN.test(path) || `/${path}/`.includes(`/${BYTECODE}/`);
}

/** A path as `node:fs` must be given it. */
export function raw(path: string): string | Buffer {
  return path.search(RAW_BYTES) < 0 ? path : encodeExactly(path);
}

export function isMissing(error: unknown): boolean {
  return errno(error) === "ENOENT" || errno(error) === "ENOTDIR";
}

/** It does not follow a link. */
export function statOrNone(path: string): Stats | undefined {
  try {
    return lstatSync(raw(path), { throwIfNoEntry: false });
  } catch (error) {
    if (isMissing(error)) return undefined;
    throw error;
  }
}

/** False if it cannot be done, for whatever reason. */
export function hardLinked(from: string, to: string): boolean {
  try {
    linkSync(raw(from), raw(to));
    return true;
  } catch {
    return false;
  }
}

export function targetOf(link: string): string {
  return decodeExactly(readlinkSync(raw(link), "buffer"));
}

export interface DirectoryEntry {
  name: string;
  isDirectory: boolean;
  isLink: boolean;
}

/** None for a directory that is not there. */
export function entriesIn(directory: string): DirectoryEntry[] {
  try {
    const entries = readdirSync(raw(directory), { withFileTypes: true });
    if (!entries.some(({ name }) => name.includes("\ufffd")))
      return entries.map((each) => entryOf(each.name, each));
    // A name is not UTF-8. The executable's runtime gives either bytes or types, and not both.
    return readdirSync(raw(directory), "buffer")
      .map(decodeExactly)
      .flatMap((name) => {
        const stats = statOrNone(`${directory}/${name}`);
        return stats ? entryOf(name, stats) : [];
      });
  } catch (error) {
    if (isMissing(error)) return [];
    throw error;
  }
}

function entryOf(name: string, kind: Dirent | Stats): DirectoryEntry {
  return { name, isDirectory: kind.isDirectory(), isLink: kind.isSymbolicLink() };
}

/** The directories above a path, the nearest first. Those of a relative path end before ".". */
export function parentsOf(path: string): string[] {
  const parent = dirname(path);
  return parent === path || parent === "." ? [] : [parent, ...parentsOf(parent)];
}

/** Every directory that holds one of these paths, at any depth. */
export function directoriesOf(paths: Iterable<string>): Set<string> {
  const directories = new Set<string>();
  for (const path of paths) {
    if (!directories.has(dirname(path))) for (const parent of parentsOf(path)) directories.add(parent);
  }
  return directories;
}

export function isWithin(path: string, directory: string): boolean {
  return path === directory || path.startsWith(directory.endsWith("/") ? directory : `${directory}/`);
}

/** It changes when the file is written or replaced, but not when it gets another name. */
export function versionOfFile({ ino, size, mtimeMs }: Stats): string {
  return `${ino}:${size}:${mtimeMs}`;
}

export function digestOf(content: string | Buffer): string {
  const { createHash } = require("node:crypto") as typeof import("node:crypto");
  return createHash("sha256").update(content).digest("hex").slice(0, 32);
}
