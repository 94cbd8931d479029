// Moves what a job made or changed in its working copy to the real directories. It can be repeated after
// any failure, and it deletes nothing there: a file that the job deleted stays.

import {
  chmodSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  rmSync,
  type Stats,
  statSync,
} from "node:fs";
import { errno } from "../../../errors.js";
import { tolerate } from "../../../system/files.js";
import { dirname, join } from "../exact-path.js";
import {
  BYTECODE,
  entriesIn,
  isMissing,
  isWithin,
  parentsOf,
  raw,
  statOrNone,
  targetOf,
  versionOfFile,
} from "../files.js";
import type { ResultList } from "../results.js";
import { contentReader, type FrozenFile, type Stored } from "../store.js";
import { mendLinks, withoutArriving } from "./mend-links.js";
import { areEqual, labelled, moveOver, moveUnlessTaken } from "./move.js";
import { type FrozenTree, isFrozenIn, looksAsFrozen } from "./tree.js";

/** A real file or directory that a copy has a link to. */
export interface Linked {
  /** Where it is. That differs from its place in the copy for a result that was kept under another name. */
  real: string;
  /** `null` for a directory. */
  version: string | null;
}

/** A working copy that a job has run in. */
export interface UsedCopy {
  base: string;
  /** `base` with no link in it, as the job may have read it. */
  realBase: string;
  tree: FrozenTree;
  linked: ReadonlyMap<string, Linked>;
  /** When the job started, by the file system's clock. */
  startedMs: number;
  results: ResultList;
  /** For the name of a file that cannot have its own. */
  label: string;
  /** Called before a file is moved to where a later attempt would not look for it by itself. */
  onContinued(place: string, real: string): void;
  onConflict(real: string, keptAs: string): void;
}

/** It goes on past a failure, and then throws the first. */
export function collectCopy(copy: UsedCopy): void {
  new Collection(copy).run();
}

class Collection {
  private readonly read: (stored: Stored) => Buffer;
  private readonly failures: unknown[] = [];

  constructor(private readonly copy: UsedCopy) {
    this.read = contentReader(copy.tree.spool);
  }

  run(): void {
    const { base, realBase, linked } = this.copy;
    const found = this.madeIn("/");
    const made = [...new Set(found.map(withoutArriving))];
    const replaced = new Set(made.flatMap((place) => linked.get(place)?.real ?? []));
    mendLinks(
      found.map((place) => base + place),
      { bases: [base, realBase], replaced },
    );
    for (const place of made) this.deliver(place, linked.get(place)?.real ?? place);
    if (this.failures.length > 0) throw this.failures[0];
  }

  /** What is not as the copy was given it. A new directory is one path. */
  private madeIn(directory: string): string[] {
    const { base, tree, linked } = this.copy;
    return entriesIn(base + directory).flatMap(({ name, isDirectory }) => {
      const place = join(directory, name);
      if (isDirectory && tree.directories.has(place)) return this.madeIn(place);
      const stats = name === BYTECODE ? undefined : statOrNone(base + place);
      try {
        return !stats || this.isUntouched(place, stats, linked.get(place)) ? [] : [place];
      } catch (error) {
        // Another process is collecting it too.
        if (statOrNone(base + place)) throw error;
        return [];
      }
    });
  }

  private isUntouched(place: string, stats: Stats, link: Linked | undefined): boolean {
    const { base, tree, startedMs } = this.copy;
    if (stats.isSymbolicLink()) return targetOf(base + place) === (link?.real ?? tree.links.get(place));
    if (link) return versionOfFile(stats) === link.version;
    const file = tree.files.get(place);
    if (!file) return false;
    if (stats.ctimeMs <= startedMs && looksAsFrozen(stats, file)) return true;
    return (stats.mode & 0o777) === file.mode && this.hasFrozenContent(base + place, stats, file);
  }

  private hasFrozenContent(path: string, stats: Stats, file: FrozenFile): boolean {
    return stats.isFile() && stats.size === file.size && readFileSync(raw(path)).equals(this.read(file));
  }

  private deliver(place: string, real: string): void {
    const from = this.copy.base + place;
    try {
      const stats = statOrNone(from);
      if (!stats) return;
      // The user may have removed it since.
      if (!statOrNone(dirname(real))) mkdirSync(raw(dirname(real)), { recursive: true });
      if (stats.isDirectory()) this.deliverDirectory(place, real, stats);
      else if (stats.isFile() || stats.isSymbolicLink()) this.deliverFile(place, real, stats);
      else rmSync(raw(from), { force: true });
    } catch (error) {
      if (!isMissing(error) || statOrNone(from)) this.failures.push(error);
    }
  }

  private deliverFile(place: string, real: string, stats: Stats): void {
    const { base, tree, label, onContinued } = this.copy;
    const from = base + place;
    if (isFrozenIn(tree, place)) onContinued(place, real);
    if (moveUnlessTaken(from, real, stats)) {
      this.noteResult(real);
      return;
    }
    const old = statOrNone(real);
    const isThere = old && areEqual(from, stats, real, old);
    const differs = !isThere || stats.mode !== old.mode;
    if (differs && old && this.mayReplace(place, real, old) && moveOver(from, real, stats, old, label))
      this.noteResult(real);
    else if (isThere) rmSync(raw(from), { force: true });
    else this.keepBeside(place, real, (other) => moveUnlessTaken(from, other, stats));
  }

  /** Only a file that the job started from, and that nobody has changed since. */
  private mayReplace(place: string, real: string, old: Stats): boolean {
    const { tree, linked, startedMs } = this.copy;
    if (old.isDirectory()) return false;
    const link = linked.get(place);
    if (link) return versionOfFile(old) === link.version;
    const file = tree.files.get(place);
    if (file) return this.hasFrozenContent(real, old, file);
    if (tree.links.has(place)) {
      const frozen = tree.manifest.links.find(({ path }) => join(tree.root, path) === place);
      return old.isSymbolicLink() && targetOf(real) === frozen?.target;
    }
    // The job removed a linked directory, and made it anew.
    return parentsOf(place).some((parent) => linked.has(parent)) && old.ctimeMs <= startedMs;
  }

  private deliverDirectory(place: string, real: string, { mode }: Stats): void {
    const from = this.copy.base + place;
    // Only a directory that can be written can be moved or emptied.
    const isLocked = (mode & 0o700) !== 0o700;
    if (isLocked) chmodSync(raw(from), mode | 0o700);
    const moveTo = (to: string): boolean => {
      const isNew = claimDirectory(from, to);
      if (isNew) this.noteResult(to);
      else if (!statSync(raw(to), { throwIfNoEntry: false })?.isDirectory()) return false;
      for (const { name } of entriesIn(from)) this.deliver(join(place, name), join(to, name));
      // What is left in it has been reported.
      tolerate(() => rmdirSync(raw(from)));
      if (isNew && isLocked) chmodSync(raw(to), mode);
      return true;
    };
    if (!moveTo(real)) this.keepBeside(place, real, moveTo);
  }

  private keepBeside(place: string, real: string, moveTo: (other: string) => boolean): void {
    const { label, onContinued, onConflict } = this.copy;
    for (let number = 1; ; number++) {
      const other = labelled(place === real ? real : place, number === 1 ? label : `${label}-${number}`);
      if (statOrNone(other)) continue;
      onContinued(place, other);
      if (!moveTo(other)) continue;
      this.noteResult(other);
      onConflict(real, other);
      return;
    }
  }

  private noteResult(real: string): void {
    const { tree, results } = this.copy;
    if (isWithin(real, tree.root)) results.add(real.slice(tree.root.length + 1));
  }
}

/** Moves a directory whole, or across file systems makes an empty one. False if `to` is taken. */
function claimDirectory(from: string, to: string): boolean {
  if (statOrNone(to)) return false;
  try {
    try {
      renameSync(raw(from), raw(to));
    } catch (error) {
      if (errno(error) !== "EXDEV") throw error;
      mkdirSync(raw(to));
    }
    return true;
  } catch (error) {
    if (statOrNone(to)) return false;
    throw error;
  }
}
