// Makes a working copy: the frozen files, and a link to all else that the real directories hold.
// A copy has the tree at its whole real path, so `..` leads where it would, and the paths here are real ones.

import { chmodSync, mkdirSync, rmSync, type Stats, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { groupBy } from "../../units/group.js";
import {
  BYTECODE,
  type DirectoryEntry,
  directoriesOf,
  entriesIn,
  hardLinked,
  isByproduct,
  isCode,
  isSource,
  isWithin,
  parentsOf,
  raw,
  statOrNone,
  targetOf,
  versionOfFile,
} from "./files.js";
import type { GitPath } from "./git.js";
import type { ResultList } from "./results.js";
import { contentReader, type FrozenFile, type FrozenManifest } from "./store.js";

/** How many directories above the tree have their entries linked, and the most entries for any but the first. */
const ABOVE = { levels: 2, entries: 1000 };

/** A frozen tree, as this node sees it. */
export interface FrozenTree {
  /** Its real path here, and as it was spelt at submission. */
  root: string;
  spelt: string;
  /** The job's directory. */
  cwd: string;
  spool: string;
  manifest: FrozenManifest;
  /** By real path. */
  files: ReadonlyMap<string, FrozenFile>;
  /** The frozen links' targets, as a copy has them. */
  links: ReadonlyMap<string, string>;
  /** Those that a copy has as directories of its own, from "/" down. */
  directories: ReadonlySet<string>;
}

/** A real file or directory that a copy has a link to. */
export interface Linked {
  /** Where it is. That differs from its place in the copy for a result that was kept under another name. */
  real: string;
  version: string;
}

export function frozenTree(
  place: Pick<FrozenTree, "root" | "spelt" | "cwd" | "spool">,
  manifest: FrozenManifest,
): FrozenTree {
  const { root, spelt, cwd } = place;
  const files = new Map(manifest.files.map((file) => [`${root}/${file.path}`, file]));
  const links = new Map(
    manifest.links.map(({ path, target }): [string, string] => {
      const link = join(root, path);
      const end = resolve(dirname(link), target);
      const inside = [root, spelt].find((each) => isWithin(end, each));
      if (inside === undefined) return [link, isAbsolute(target) ? target : `${dirname(link)}/${target}`];
      if (!isAbsolute(target)) return [link, target];
      return [link, relative(dirname(link), join(root, relative(inside, end))) || "."];
    }),
  );
  const directories = directoriesOf([join(cwd, "file"), ...files.keys(), ...links.keys()]);
  return { ...place, manifest, files, links, directories: new Set([...directories].sort()) };
}

/**
 * Brings `base` to what an item starts with, whether it is empty or another item's, and gives its links.
 * `continued` has where this item's earlier attempts left files that they changed.
 */
export function fillCopy(
  base: string,
  tree: FrozenTree,
  results: ResultList,
  continued: ReadonlyMap<string, string>,
): Map<string, Linked> {
  const wanted = realFilesFor(tree, results, continued);
  const linked = new Map<string, Linked>();
  const present = new Set<string>();
  const isRight = (path: string, { isDirectory, isLink }: DirectoryEntry): boolean => {
    if (tree.directories.has(path)) return isDirectory;
    const real = wanted.get(path);
    if (isLink) return targetOf(base + path) === (real?.path ?? tree.links.get(path));
    const stats = isDirectory ? undefined : statOrNone(base + path);
    if (real) return stats?.ino === real.stats.ino;
    const file = tree.files.get(path);
    return file !== undefined && stats?.nlink === 1 && looksAsFrozen(stats, file);
  };

  for (const directory of tree.directories) {
    if (!present.has(directory)) mkdirSync(raw(base + directory), { recursive: true });
    for (const entry of entriesIn(base + directory)) {
      const path = join(directory, entry.name);
      if (entry.name === BYTECODE || isRight(path, entry)) present.add(path);
      else rmSync(raw(base + path), { recursive: true, force: true });
    }
  }
  for (const [path, real] of wanted) {
    if (!present.has(path)) linkReal(real, base + path, isWithin(path, tree.root));
    linked.set(path, { real: real.path, version: versionOfFile(real.stats) });
  }
  const isDue = (path: string): boolean => !present.has(path) && !wanted.has(path);
  for (const [path, target] of tree.links) if (isDue(path)) symlinkSync(raw(target), raw(base + path));
  const read = contentReader(tree.spool);
  const due = [...tree.files].filter(([path]) => isDue(path));
  for (const [path, file] of [...groupBy(due, ([, { pack }]) => pack).values()].flat()) {
    const copy = raw(base + path);
    writeFileSync(copy, read(file), { flag: "wx" });
    chmodSync(copy, file.mode);
    // make and Python go by it.
    utimesSync(copy, file.mtimeMs / 1000, file.mtimeMs / 1000);
  }
  return linked;
}

export function looksAsFrozen(stats: Stats, { size, mode, mtimeMs }: FrozenFile): boolean {
  // Some file systems keep whole seconds.
  const hasItsTime = Math.abs(stats.mtimeMs - mtimeMs) < 1 || stats.mtimeMs === mtimeMs - (mtimeMs % 1000);
  return stats.isFile() && stats.size === size && (stats.mode & 0o777) === mode && hasItsTime;
}

interface RealFile {
  path: string;
  stats: Stats;
}

/** What is to be linked, by its place in the copy. */
function realFilesFor(
  tree: FrozenTree,
  results: ResultList,
  continued: ReadonlyMap<string, string>,
): Map<string, RealFile> {
  const { root, manifest } = tree;
  const [deleted, unfrozenCode] = [new Set(manifest.deleted), new Set(manifest.unfrozenCode)];
  const found = new Map<string, RealFile>();
  const want = (place: string, path = place): void => {
    const stats = tree.directories.has(place) ? undefined : statOrNone(path);
    if (stats) found.set(place, { path, stats });
  };
  const isShown = (path: string, entry: DirectoryEntry): boolean => {
    const inTree = path.slice(root.length + 1);
    if (isByproduct(entry.name)) return false;
    // Of a directory that is in the copy only for the job to start in, nothing was frozen.
    const isLater = hasFrozen.has(dirname(path)) && !unfrozenCode.has(inTree) && isCode(path, entry);
    return !(isLater || deleted.has(inTree)) || results.has(inTree);
  };
  const isFrozen = (path: string): boolean => tree.files.has(path) || tree.links.has(path);
  const hasFrozen = directoriesOf([join(root, "file"), ...tree.files.keys(), ...tree.links.keys()]);

  for (const directory of [...tree.directories].filter((each) => isWithin(each, root))) {
    for (const entry of entriesIn(directory)) {
      const path = join(directory, entry.name);
      if (!isFrozen(path) && !tree.directories.has(path) && isShown(path, entry)) want(path);
    }
  }
  for (const path of entriesAbove(root)) want(path);
  // A job has since written over what was a new file at submission.
  const isOutdated = ({ path, isTracked }: GitPath): boolean =>
    !isTracked && !isSource(path) && results.has(path);
  for (const { path } of [...manifest.files, ...manifest.links].filter(isOutdated)) want(join(root, path));
  for (const [place, path] of continued) {
    if (tree.directories.has(dirname(place)) && !(isFrozen(place) && isSource(place))) want(place, path);
  }
  return found;
}

function entriesAbove(root: string): string[] {
  return parentsOf(root)
    .slice(0, ABOVE.levels)
    .flatMap((directory, level) => {
      try {
        const entries = entriesIn(directory);
        return level > 0 && entries.length > ABOVE.entries
          ? []
          : entries.map(({ name }) => join(directory, name));
      } catch {
        // Many sites let nobody list /home.
        return [];
      }
    });
}

/** A file in the tree gets a hard link where it can, which a job can rename, copy or archive as the file itself. */
function linkReal({ path, stats }: RealFile, copy: string, isInTree: boolean): void {
  // It may be on another file system, or another user's.
  const isLinked = isInTree && stats.isFile() && hardLinked(path, copy);
  if (!isLinked) symlinkSync(raw(path), raw(copy));
}
