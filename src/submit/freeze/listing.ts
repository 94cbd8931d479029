// Which files of a tree are frozen. It reads none of them, so a tree that is too large is refused quickly.

import type { Stats } from "node:fs";
import { badInput } from "../../errors.js";
import { groupBy } from "../../units/group.js";
import { MiB, showMemory } from "../../units/memory.js";
import { count, withVisibleControls } from "../../units/words.js";
import { basename, dirname, join } from "./exact-path.js";
import { directoriesOf, entriesIn, isCode, parentsOf, statOrNone, targetOf } from "./files.js";
import { type GitCall, type GitPath, isTree, unignoredPaths } from "./git.js";

/** Each running item has a copy of this much. */
const MOST = { bytes: 512 * MiB, files: 200_000 };
const MOST_NAMED = 5;

/** What holds a directory's place in git, while all that matters in it is ignored. */
const PLACEHOLDER = /^\.(gitkeep|keep|gitignore)$/;

export interface ListedFile extends GitPath {
  stats: Stats;
}

/** Paths are from the tree's root. */
export interface TreeListing {
  files: ListedFile[];
  links: (GitPath & { target: string })[];
  /** Tracked, but not there. */
  deleted: string[];
  /** Code that is there and is not frozen, such as a generated module. Any other is from after the submission. */
  unfrozenCode: string[];
}

/** `isLeftOut` is asked of the files that git does not track. */
export async function listTree(
  root: string,
  call: GitCall,
  isLeftOut: (path: string) => boolean,
): Promise<TreeListing> {
  const found = new Map<string, ListedFile>();
  const missing: string[] = [];
  const visit = async (repository: string): Promise<void> => {
    const paths = await unignoredPaths(join(root, repository), call);
    const kept = paths
      .map(({ path, isTracked }) => ({ path: repository ? `${repository}/${path}` : path, isTracked }))
      .filter(({ path, isTracked }) => isTracked || !isLeftOut(path));
    if (found.size + kept.length > MOST.files) throw tooMany(root, [...found.values(), ...kept]);
    for (const { path, isTracked } of kept) {
      const stats = statOrNone(`${root}/${path}`);
      if (!stats) missing.push(path);
      else if (stats.isFile() || stats.isSymbolicLink()) found.set(path, { path, isTracked, stats });
      else if (stats.isDirectory() && isTree(join(root, path))) await visit(path);
    }
  };
  await visit("");

  const all = withoutPlaceholders(withoutLinkedDirectories([...found.values()]));
  const files = all.filter(({ stats }) => stats.isFile());
  if (bytesOf(files) > MOST.bytes) throw tooLarge(root, files);
  const highestMissing = (path: string): string =>
    parentsOf(path).findLast((parent) => !statOrNone(join(root, parent))) ?? path;
  return {
    files,
    links: all
      .filter(({ stats }) => stats.isSymbolicLink())
      .map(({ path, isTracked }) => ({ path, isTracked, target: targetOf(join(root, path)) })),
    deleted: [...new Set(missing.map(highestMissing))],
    unfrozenCode: unfrozenCode(root, new Set(all.map(({ path }) => path))),
  };
}

/** Git still lists the files of a directory that has been replaced by a link. */
function withoutLinkedDirectories(files: ListedFile[]): ListedFile[] {
  const directories = directoriesOf(files.map(({ path }) => path));
  const links = files.filter(({ path }) => directories.has(path));
  return files.filter(({ path }) => !links.some((link) => path.startsWith(`${link.path}/`)));
}

/** A directory with nothing else to freeze is linked whole, however much data it holds. */
function withoutPlaceholders(files: ListedFile[]): ListedFile[] {
  const isPlaceholder = (path: string): boolean => path.includes("/") && PLACEHOLDER.test(basename(path));
  const needed = directoriesOf(files.map(({ path }) => path).filter((path) => !isPlaceholder(path)));
  return files.filter(({ path }) => !isPlaceholder(path) || needed.has(dirname(path)));
}

function unfrozenCode(root: string, frozen: ReadonlySet<string>): string[] {
  const directories = directoriesOf(frozen);
  return ["", ...directories].flatMap((directory) =>
    entriesIn(join(root, directory)).flatMap((entry) => {
      const path = directory ? `${directory}/${entry.name}` : entry.name;
      const isFrozen = frozen.has(path) || directories.has(path);
      return !isFrozen && isCode(`${root}/${path}`, entry) ? [path] : [];
    }),
  );
}

function bytesOf(files: readonly ListedFile[]): number {
  return files.reduce((sum, { stats }) => sum + stats.size, 0);
}

function tooLarge(root: string, files: readonly ListedFile[]): Error {
  const largest = files
    .toSorted((a, b) => b.stats.size - a.stats.size)
    .map(({ path, stats }) => `${path} (${showMemory(stats.size)})`);
  const size = `${showMemory(bytesOf(files))} in ${count(files.length, "file")}`;
  return refusal(`${showMemory(MOST.bytes)}, and ${root} has ${size}; the largest are`, largest);
}

function tooMany(root: string, files: readonly GitPath[]): Error {
  const fullest = [...groupBy(files, ({ path }) => path.split("/", 1)[0] ?? "")]
    .sort(([, a], [, b]) => b.length - a.length)
    .map(([name, held]) => `${name} (${count(held.length, "file")})`);
  return refusal(`${MOST.files} files, and ${root} has ${files.length}; most are in`, fullest);
}

function refusal(reason: string, names: readonly string[]): Error {
  return badInput(
    withVisibleControls(`--freeze copies at most ${reason} ${names.slice(0, MOST_NAMED).join(", ")}`),
    "put data and results in .gitignore, after git rm --cached if they are tracked; the job still reaches them",
  );
}
