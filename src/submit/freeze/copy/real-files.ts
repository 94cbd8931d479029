// Which real files a working copy has links to: all that is not frozen, but for code that came later.

import type { Stats } from "node:fs";
import { tolerate } from "../../../system/files.js";
import { dirname, join } from "../exact-path.js";
import {
  type DirectoryEntry,
  entriesIn,
  isByproduct,
  isCode,
  isSource,
  isWithin,
  parentsOf,
  statOrNone,
} from "../files.js";
import type { ResultList } from "../results.js";
import { type FrozenTree, isFrozenIn } from "./tree.js";

/** How many directories above the tree have their entries linked, and the most entries for any but the first. */
const ABOVE = { levels: 2, entries: 1000 };

export interface RealFile {
  path: string;
  /** None for a directory. To look at one could mount it, or hang on a server that the job never needs. */
  stats: Stats | undefined;
}

/** By their places in the copy. `continued` has where this item's earlier attempts left files that they changed. */
export function realFilesFor(
  tree: FrozenTree,
  results: ResultList,
  continued: ReadonlyMap<string, string>,
): Map<string, RealFile> {
  const { root, manifest, directories } = tree;
  const found = new Map<string, RealFile>();
  const addFile = (place: string, path = place): void => {
    const stats = statOrNone(path);
    if (stats) found.set(place, { path, stats });
  };
  const isShown = shownIn(tree, results);
  const addEntries = (directory: string, entries: readonly DirectoryEntry[]): void => {
    for (const entry of entries) {
      const path = join(directory, entry.name);
      if (directories.has(path) || isFrozenIn(tree, path) || !isShown(path, entry)) continue;
      if (entry.isDirectory) found.set(path, { path, stats: undefined });
      else addFile(path);
    }
  };

  for (const directory of directories)
    if (isWithin(directory, root)) addEntries(directory, entriesIn(directory));
  for (const [level, directory] of parentsOf(root).slice(0, ABOVE.levels).entries()) {
    // Many sites let nobody list /home.
    tolerate(() => {
      const entries = entriesIn(directory);
      if (level === 0 || entries.length <= ABOVE.entries) addEntries(directory, entries);
    });
  }
  // A job has since written over what was a new file at submission.
  for (const { path, isTracked } of [...manifest.files, ...manifest.links])
    if (!isTracked && !isSource(path) && results.has(path)) addFile(join(root, path));
  for (const [place, path] of continued) {
    const isFrozenSource = isFrozenIn(tree, place) && isSource(place);
    if (directories.has(dirname(place)) && !directories.has(place) && !isFrozenSource) addFile(place, path);
  }
  return found;
}

function shownIn(tree: FrozenTree, results: ResultList): (path: string, entry: DirectoryEntry) => boolean {
  const { root, manifest, frozenDirectories } = tree;
  const [deleted, unfrozenCode] = [new Set(manifest.deleted), new Set(manifest.unfrozenCode)];
  return (path, entry) => {
    if (isByproduct(entry.name)) return false;
    if (!isWithin(path, root) || !frozenDirectories.has(dirname(path))) return true;
    const inTree = path.slice(root.length + 1);
    const cameLater = deleted.has(inTree) || (!unfrozenCode.has(inTree) && isCode(path, entry));
    return !cameLater || results.has(inTree);
  };
}
