// Moves that never go over a file unasked. Any number of processes may make them at once, and one that
// is killed half-way leaves every file under some name.

import {
  closeSync,
  constants,
  copyFileSync,
  fsyncSync,
  linkSync,
  openSync,
  readSync,
  renameSync,
  rmSync,
  type Stats,
  symlinkSync,
  utimesSync,
} from "node:fs";
import { errno } from "../../../errors.js";
import { randomName } from "../../../system/files.js";
import { MiB } from "../../../units/memory.js";
import { dirname, extname, join } from "../exact-path.js";
import { isMissing, raw, statOrNone, targetOf, versionOfFile } from "../files.js";

/** Moves a file or a link. False if `to` is taken. */
export function moveUnlessTaken(from: string, to: string, stats: Stats): boolean {
  try {
    if (stats.isSymbolicLink()) symlinkSync(raw(targetOf(from)), raw(to));
    else linkSync(raw(from), raw(to));
  } catch (error) {
    if (isMissing(error)) throw error;
    if (errno(error) === "EEXIST" || statOrNone(to)) return false;
    // Where there are no hard links, the look above is the only guard.
    if (errno(error) !== "EXDEV") renameSync(raw(from), raw(to));
    else if (!copyUnlessTaken(from, to, stats)) return false;
  }
  rmSync(raw(from), { force: true });
  return true;
}

function copyUnlessTaken(from: string, to: string, stats: Stats): boolean {
  const draft = join(dirname(to), `.allot-${randomName()}`);
  try {
    copyFileSync(raw(from), raw(draft), constants.COPYFILE_EXCL);
    utimesSync(raw(draft), stats.atimeMs / 1000, stats.mtimeMs / 1000);
    withFile(draft, fsyncSync);
    return moveUnlessTaken(draft, to, stats);
  } finally {
    rmSync(raw(draft), { force: true });
  }
}

/** Moves a file over `to`, if that is still the file that `old` describes. `label` is for a file that must make way. */
export function moveOver(from: string, to: string, stats: Stats, old: Stats, label: string): boolean {
  // A look and then a rename would lose what was written between the two. So it is taken away, and then looked at.
  const away = labelled(to, `${label}.${randomName()}`);
  try {
    renameSync(raw(to), raw(away));
  } catch (error) {
    if (isMissing(error)) return moveUnlessTaken(from, to, stats);
    throw error;
  }
  const taken = statOrNone(away) as Stats;
  const isOld = versionOfFile(taken) === versionOfFile(old);
  let isMoved = false;
  try {
    isMoved = isOld && moveUnlessTaken(from, to, stats);
  } finally {
    if (isMoved || (!moveUnlessTaken(away, to, taken) && isOld)) rmSync(raw(away), { force: true });
  }
  return isMoved;
}

/** `results.csv` as `results.LABEL.csv`. */
export function labelled(path: string, label: string): string {
  const ending = extname(path).slice(0, 16);
  const stem = path.slice(dirname(path).length, path.length - extname(path).length);
  // A name has at most 255 bytes.
  const short = Buffer.byteLength(stem) > 180 ? [...stem].slice(0, 45).join("") : stem;
  return `${dirname(path)}${short}.${label}${ending}`;
}

/** Two files with the same bytes, or two links with the same target. */
export function areEqual(a: string, aStats: Stats, b: string, bStats: Stats): boolean {
  if (aStats.isSymbolicLink() && bStats.isSymbolicLink()) return targetOf(a) === targetOf(b);
  if (!aStats.isFile() || !bStats.isFile() || aStats.size !== bStats.size) return false;
  if (aStats.dev === bStats.dev && aStats.ino === bStats.ino) return true;
  const chunk = (fd: number, at: number): Buffer => {
    const buffer = Buffer.allocUnsafe(Math.min(MiB, aStats.size - at));
    return buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, at));
  };
  return withFile(a, (first) =>
    withFile(b, (second) => {
      for (let at = 0; at < aStats.size; at += MiB)
        if (!chunk(first, at).equals(chunk(second, at))) return false;
      return true;
    }),
  );
}

function withFile<Value>(path: string, use: (fd: number) => Value): Value {
  const fd = openSync(raw(path), "r");
  try {
    return use(fd);
  } finally {
    closeSync(fd);
  }
}
