// Absolute paths into the real tree, in a command, a script or a variable, are led into the copy.

import { normalize } from "node:path";
import type { Env } from "../../units/env.js";
import { directoriesOf } from "./files.js";

/** These say where a user and allot keep their own things, also when the tree is the home directory. */
const NOT_REDIRECTED = /^(HOME|OLDPWD|TMP|TEMP|TMPDIR|XDG_\w+|ALLOT_\w+)$/;

/** What ends a path inside a longer text. */
const END = String.raw`\s"'\x60:;,|&<>(){}[\]$*?=`;

/** What may stand before a path. It is not the tail of a longer one, nor a remote one such as host:/path. */
const STARTS = [
  "^",
  String.raw`[\s"'=,;(<>[]`,
  // -I/path
  String.raw`(?:^|[\s"'=])-[A-Za-z]`,
  // In a list, after a path, a variable, a dot or nothing; or after a variable's first name.
  String.raw`[/$][^\s:]*:`,
  String.raw`(?:^|[=:"'])\.?:`,
  String.raw`PATH=[^\s:]*:`,
];

/** Finds the paths of frozen files and directories in any text. */
export class FrozenPaths {
  private readonly pattern: RegExp;
  private readonly frozen: ReadonlySet<string>;

  /** `roots` are the spellings of the tree's root, and `files` are from there. */
  constructor(roots: readonly string[], files: readonly string[]) {
    const spellings = roots
      .toSorted((a, b) => b.length - a.length)
      .map((root) => root.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    // The root comes first, so that the look behind is taken only where it stands.
    const root = `(${spellings.join("|")})(?<=(?:${STARTS.join("|")})\\1)`;
    this.pattern = new RegExp(`${root}(/[^${END}]*)?(?=$|[${END}])`, "g");
    this.frozen = new Set([".", ...files, ...directoriesOf(files)]);
  }

  in(text: string): string[] {
    const matches = [...text.matchAll(this.pattern)];
    return matches.flatMap(({ 0: path, 1: root = "", index }) =>
      this.isFrozen(text, index, root, path) ? path : [],
    );
  }

  /** Other paths are left, since data and results are best reached where they are. */
  redirected(text: string, copyRoot: string): string {
    return text.replace(this.pattern, (path, root: string, _rest: unknown, at: number) =>
      this.isFrozen(text, at, root, path) ? copyRoot + path.slice(root.length) : path,
    );
  }

  redirectedVariables(env: Env, copyRoot: string): Env {
    const pairs = Object.entries(env).map(([name, value]) => {
      if (value === undefined || NOT_REDIRECTED.test(name)) return [name, value];
      const parts = name.endsWith("PATH") ? value.split(":") : [value];
      return [name, parts.map((part) => this.redirected(part, copyRoot)).join(":")];
    });
    return Object.fromEntries(pairs);
  }

  /** `path` stands in `text` from `at` on, and starts with `root`. */
  private isFrozen(text: string, at: number, root: string, path: string): boolean {
    // A name with a space in it ends where its word or its quotes do.
    const longer = /^[^"'\n]*/.exec(text.slice(at + root.length))?.[0] ?? "";
    const rests = [path.slice(root.length), longer];
    return rests.some((rest) => this.frozen.has(normalize(`./${rest}`).replace(/\/$/, "")));
  }
}
