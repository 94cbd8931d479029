// A copy has the tree at its whole real path, so that `..` leads where it would. So all paths here are real ones.

import type { Stats } from "node:fs";
import type { FrozenPlace } from "../../record/format.js";
import { dirname, join, relative, resolve } from "../exact-path.js";
import { directoriesOf, isWithin } from "../files.js";
import { FrozenPaths } from "../redirect.js";
import { type FrozenFile, type FrozenManifest, readManifest } from "../store.js";

/** A frozen tree, as this node sees it. */
export interface FrozenTree {
  root: string;
  /** The job's directory. */
  cwd: string;
  spool: string;
  manifest: FrozenManifest;
  files: ReadonlyMap<string, FrozenFile>;
  /** The frozen links' targets, as a copy has them. */
  links: ReadonlyMap<string, string>;
  /** Those that a copy has as directories of its own, from "/" down. */
  directories: ReadonlySet<string>;
  /** The same, less those that are there only for the job to start in. */
  frozenDirectories: ReadonlySet<string>;
  paths: FrozenPaths;
}

/** A dispatcher starts many items of one tree. */
let last: FrozenTree | undefined;

/** `root` is the real path of the place's own. */
export function frozenTree(spool: string, place: FrozenPlace, root: string): FrozenTree {
  if (last?.spool === spool && last.root === root) return last;
  const manifest = readManifest(spool);
  const roots = [root, place.root];
  const cwd = join(root, place.directory);
  const files = new Map(manifest.files.map((file) => [`${root}/${file.path}`, file]));
  const links = new Map(
    manifest.links.map(({ path, target }) => [
      join(root, path),
      targetInCopy(join(root, path), target, roots),
    ]),
  );
  const frozenDirectories = directoriesOf([...files.keys(), ...links.keys()]).add(root);
  const directories = new Set([...directoriesOf([cwd]), cwd, ...frozenDirectories].sort());
  const named = [...manifest.files, ...manifest.links].map(({ path }) => path);
  const paths = new FrozenPaths(roots, [...named, place.directory]);
  last = { root, cwd, spool, manifest, files, links, directories, frozenDirectories, paths };
  return last;
}

/** A link into the tree stays in the copy, and any other leads to the real place. */
function targetInCopy(link: string, target: string, roots: readonly string[]): string {
  const end = resolve(dirname(link), target);
  const inside = roots.find((root) => isWithin(end, root));
  if (inside === undefined) return target.startsWith("/") ? target : `${dirname(link)}/${target}`;
  if (!target.startsWith("/")) return target;
  return relative(dirname(link), join(roots[0] ?? inside, relative(inside, end))) || ".";
}

export function isFrozenIn({ files, links }: FrozenTree, path: string): boolean {
  return files.has(path) || links.has(path);
}

export function looksAsFrozen(stats: Stats, { size, mode, mtimeMs }: FrozenFile): boolean {
  // Some file systems keep whole seconds.
  const hasItsTime = Math.abs(stats.mtimeMs - mtimeMs) < 1 || stats.mtimeMs === mtimeMs - (mtimeMs % 1000);
  return stats.isFile() && stats.size === size && (stats.mode & 0o777) === mode && hasItsTime;
}
