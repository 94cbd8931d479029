// The links among a job's results, which must still be right once the copy has gone.

import { cpSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { errno } from "../../../errors.js";
import { randomName } from "../../../system/files.js";
import { dirname, join } from "../exact-path.js";
import { type DirectoryEntry, entriesIn, isMissing, isWithin, raw, statOrNone, targetOf } from "../files.js";

/** Ends the name of what is about to take a link's place, so that after a kill the step can be finished. */
const ARRIVING = ".allot-arriving";

export interface LinkMending {
  /** The copy, and the same with no link in its path. The job may have read either. */
  bases: readonly [string, string];
  /** Real paths that the job has put something else in the place of. */
  replaced: Set<string>;
}

/** The place that a path is at, or on its way to. */
export function withoutArriving(place: string): string {
  return place.endsWith(ARRIVING) ? place.slice(0, -ARRIVING.length) : place;
}

/** For these paths in the copy, and all that is below them. */
export function mendLinks(paths: readonly string[], mending: LinkMending): void {
  const arriving = paths.filter((path) => path.endsWith(ARRIVING));
  for (const path of [...arriving, ...paths.filter((each) => !arriving.includes(each))]) {
    try {
      if (path.endsWith(ARRIVING)) arrive(path);
      else if (statOrNone(path)?.isSymbolicLink()) mendLink(path, mending);
      else mendLinks(pathsToVisit(path), mending);
    } catch (error) {
      // Another process is collecting it too.
      if (!isMissing(error)) throw error;
    }
  }
}

function pathsToVisit(directory: string): string[] {
  const matters = ({ name, isDirectory, isLink }: DirectoryEntry): boolean =>
    isDirectory || isLink || name.endsWith(ARRIVING);
  try {
    return entriesIn(directory)
      .filter(matters)
      .map(({ name }) => join(directory, name));
  } catch (error) {
    // One that cannot be read is moved as it is.
    if (errno(error) === "EACCES") return [];
    throw error;
  }
}

function mendLink(link: string, { bases, replaced }: LinkMending): void {
  const target = targetOf(link);
  const base = bases.find((each) => isWithin(target, each));
  // Outside the copy's files, where it would be taken for a result.
  const draft = join(dirname(bases[0]), `.${randomName()}`);
  if (base !== undefined) {
    symlinkSync(raw(target.slice(base.length) || "/"), draft);
    renameSync(draft, raw(link));
  } else if (replaced.delete(target)) {
    // After `mv out old; mkdir out` only a link has moved. What it names follows it, or would be written over.
    try {
      renameSync(raw(target), raw(link + ARRIVING));
    } catch (error) {
      if (errno(error) !== "EXDEV") throw error;
      cpSync(target, draft, { recursive: true, preserveTimestamps: true, verbatimSymlinks: true });
      renameSync(draft, raw(link + ARRIVING));
    }
    arrive(link + ARRIVING);
  }
}

function arrive(path: string): void {
  const link = withoutArriving(path);
  if (statOrNone(link)?.isSymbolicLink()) rmSync(raw(link));
  renameSync(raw(path), raw(link));
}
