// Which of a tree's files frozen jobs made. Git may not ignore them, but they are data, and not code.

import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { makeDirectories, namesIn, readOrEmpty, tolerate } from "../../system/files.js";
import { decodeExactly, encodeExactly } from "../../units/bytes.js";
import { dirname, join } from "./exact-path.js";
import { digestOf, statOrNone } from "./files.js";

/** A file for each, so that jobs on any number of nodes add to it with no lock. Paths are from the tree's root. */
export class ResultList {
  private readonly directory: string;
  private readonly answers = new Map<string, boolean>();
  private names: Set<string> | undefined;

  constructor(
    private readonly root: string,
    copies: string,
  ) {
    this.directory = join(copies, "results");
  }

  /** A job made it, or a directory that holds it. */
  has(path: string): boolean {
    this.names ??= new Set(namesIn(this.directory));
    if (this.names.size === 0 || path === ".") return false;
    const answer = this.answers.get(path) ?? (this.has(dirname(path)) || this.names.has(this.nameOf(path)));
    this.answers.set(path, answer);
    return answer;
  }

  add(path: string): void {
    // A result that is not listed is only frozen with the next submission, as any new file is.
    tolerate(() => {
      makeDirectories(this.directory);
      writeFileSync(join(this.directory, this.nameOf(path)), encodeExactly(path));
    });
  }

  /** Drops those that have been deleted or replaced. */
  prune(): void {
    for (const name of namesIn(this.directory)) {
      const file = join(this.directory, name);
      const path = readOrEmpty(() => decodeExactly(readFileSync(file)));
      if (path && this.nameOf(path) !== name) rmSync(file, { force: true });
    }
  }

  /** With the inode, since a file that the user has put in a result's place is the user's. */
  private nameOf(path: string): string {
    return digestOf(encodeExactly(`${statOrNone(join(this.root, path))?.ino}:${path}`));
  }
}
