// Absolute paths into the real tree, in a command, a script or a variable, are led into the copy.

import type { Env } from "../../units/env.js";
import { directoriesOf } from "./files.js";

/** These say where a user and allot keep their own things, also when the tree is the home directory. */
const NOT_REDIRECTED = /^(HOME|OLDPWD|TMP|TEMP|TMPDIR|XDG_\w+|ALLOT_\w+)$/;

/** What ends a path inside a longer text. */
const END = String.raw`\s"'\x60:;,|&<>(){}[\]$*?=`;

/** Finds the paths of frozen files and directories in any text. */
export class FrozenPaths {
  private readonly pattern: RegExp;
  private readonly frozen: ReadonlySet<string>;

  /** `roots` are the spellings of the tree's root, and `files` are from there. */
  constructor(roots: readonly string[], files: readonly string[]) {
    const spellings = roots
      .toSorted((a, b) => b.length - a.length)
      .map((root) => root.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    // Not the tail of a longer path, nor of a remote one such as host:/path. A list's next path follows a colon too.
    const start = String.raw`(?<=^|[\s"'=,;(<>[]|(?:^|[\s"'=])-[A-Za-z]|(?:^|[/.$=][^\s:@]*):)`;
    this.pattern = new RegExp(`(${spellings.join("|")})(?<=${start}\\1)(/[^${END}]*)?(?=$|[${END}])`, "g");
    this.frozen = new Set(["", ...files, ...directoriesOf(files)]);
  }

  in(text: string): string[] {
    const paths: string[] = [];
    this.replace(text, (root, rest) => `${paths.push(root + rest)}`);
    return paths;
  }

  /** Other paths are left, since data and results are best reached where they are. */
  redirected(text: string, copyRoot: string): string {
    return this.replace(text, (_, rest) => copyRoot + rest);
  }

  redirectedVariables(env: Env, copyRoot: string): Env {
    const pairs = Object.entries(env).map(([name, value]) => {
      return [
        name,
        value === undefined || NOT_REDIRECTED.test(name) ? value : this.redirected(value, copyRoot),
      ];
    });
    return Object.fromEntries(pairs);
  }

  private replace(text: string, by: (root: string, rest: string) => string): string {
    return text.replace(this.pattern, (all, root: string, rest: string | undefined, at: number) => {
      // A name with a space in it ends where its word or its quotes do.
      const longer = /^[^"'\n]*/.exec(text.slice(at + root.length))?.[0] ?? "";
      const isFrozen = [rest ?? "", longer].some((path) => this.frozen.has(plain(path)));
      return isFrozen ? by(root, rest ?? "") : all;
    });
  }
}

function plain(path: string): string {
  const names = path.split("/").filter((name) => name !== "" && name !== ".");
  return names.join("/");
}
