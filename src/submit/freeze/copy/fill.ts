// Makes a working copy: the frozen files, and links to real ones.

import { chmodSync, mkdirSync, rmSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { groupBy } from "../../../units/group.js";
import { join } from "../exact-path.js";
import {
  BYTECODE,
  type DirectoryEntry,
  entriesIn,
  hardLinked,
  isWithin,
  raw,
  statOrNone,
  targetOf,
} from "../files.js";
import { contentReader, type FrozenFile } from "../store.js";
import type { RealFile } from "./real-files.js";
import { type FrozenTree, looksAsFrozen } from "./tree.js";

/** Brings `base` to what an item starts with, whether it is empty or has been used and collected. */
export function fillCopy(base: string, tree: FrozenTree, realFiles: ReadonlyMap<string, RealFile>): void {
  const present = keepWhatIsRight(base, tree, realFiles);
  for (const [place, { path, stats }] of realFiles) {
    if (present.has(place)) continue;
    // A job can rename, copy or archive a hard link as the file itself. It cannot be had on another file system.
    const isLinked = stats?.isFile() && isWithin(place, tree.root) && hardLinked(path, base + place);
    if (!isLinked) symlinkSync(raw(path), raw(base + place));
  }
  const isDue = (place: string): boolean => !present.has(place) && !realFiles.has(place);
  for (const [place, target] of tree.links) if (isDue(place)) symlinkSync(raw(target), raw(base + place));
  const read = contentReader(tree.spool);
  const due = [...tree.files].filter(([place]) => isDue(place));
  for (const [place, file] of [...groupBy(due, ([, { pack }]) => pack).values()].flat())
    writeFrozen(raw(base + place), read(file), file);
}

/** Makes the directories, removes from them all that is not wanted, and gives what is left. */
function keepWhatIsRight(
  base: string,
  tree: FrozenTree,
  realFiles: ReadonlyMap<string, RealFile>,
): Set<string> {
  const isRight = (place: string, { isDirectory, isLink }: DirectoryEntry): boolean => {
    if (tree.directories.has(place)) return isDirectory;
    const real = realFiles.get(place);
    if (isLink) return targetOf(base + place) === (real?.path ?? tree.links.get(place));
    const stats = statOrNone(base + place);
    if (!stats?.isFile()) return false;
    if (real) return stats.ino === real.stats?.ino && stats.dev === real.stats.dev;
    const file = tree.files.get(place);
    // One with a second name could be changed by way of that.
    return file !== undefined && stats.nlink === 1 && looksAsFrozen(stats, file);
  };
  const present = new Set<string>();
  for (const directory of tree.directories) {
    if (!present.has(directory)) mkdirSync(raw(base + directory), { recursive: true });
    for (const entry of entriesIn(base + directory)) {
      const place = join(directory, entry.name);
      if (isRight(place, entry) || (entry.name === BYTECODE && !tree.directories.has(place)))
        present.add(place);
      else rmSync(raw(base + place), { recursive: true, force: true });
    }
  }
  return present;
}

function writeFrozen(path: string | Buffer, content: Buffer, { mode, mtimeMs }: FrozenFile): void {
  writeFileSync(path, content, { flag: "wx" });
  chmodSync(path, mode);
  // make goes by it. As text, since Node takes a negative number for the present.
  utimesSync(path, `${mtimeMs / 1000}`, `${mtimeMs / 1000}`);
}
