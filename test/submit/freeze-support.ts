import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { BASE_PATH } from "../support/allot.js";

/** Runs a line of shell with none of the test runner's git settings, and gives its output. */
export function sh(cwd: string, line: string): string {
  const who = { GIT_AUTHOR_NAME: "a", GIT_COMMITTER_NAME: "a", EMAIL: "a@example.org" };
  const env = { PATH: BASE_PATH, GIT_CONFIG_NOSYSTEM: "1", ...who };
  return execFileSync("sh", ["-ec", line], { cwd, env, encoding: "utf8", stdio: "pipe" });
}

export function writeFiles(root: string, files: Record<string, string>): void {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text);
  }
}

/** Makes `root` a git tree with one commit, of those of these files that it does not ignore. Gives the commit. */
export function commitTree(root: string, files: Record<string, string>): string {
  writeFiles(root, files);
  return sh(root, "git init -q --template=; git add .; git commit -qm first; git rev-parse HEAD").trim();
}
