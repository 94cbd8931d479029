// All that is asked of git. It is asked only at submission, and writes nothing.

import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { AllotError } from "../../errors.js";
import { capture } from "../../system/capture.js";
import { decodeExactly } from "../../units/bytes.js";
import { type Env, pickVariables } from "../../units/env.js";
import { parentsOf } from "./files.js";

/** A hook sets these for the repository that runs it, which need not be the job's. */
const OTHER_REPOSITORY = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX)$/;

export interface GitCall {
  env: Env;
  signal: AbortSignal | undefined;
  seconds: number;
}

/** The real path of the nearest directory with a `.git`. Outside a tree, no git is started to learn that. */
export function treeAround(directory: string): string | undefined {
  const real = realpathSync.native(directory);
  return [real, ...parentsOf(real)].find(isTree);
}

export function isTree(directory: string): boolean {
  return existsSync(join(directory, ".git"));
}

/** `commit` is `null` before the first one. */
export async function headOf(
  root: string,
  call: GitCall,
): Promise<{ gitDirectory: string; commit: string | null }> {
  const output = await git(root, ["rev-parse", "--absolute-git-dir", "--revs-only", "HEAD"], call);
  const [, gitDirectory, commit = null] = /^(\/.*?)\n(?:([\da-f]{40,64})\n)?$/s.exec(output) ?? [];
  if (gitDirectory === undefined) throw new AllotError("failed", `git names no repository for ${root}`);
  return { gitDirectory, commit };
}

export interface GitPath {
  /** From the tree's root, with no slash at its end. */
  path: string;
  isTracked: boolean;
}

/** What differs from the last commit. A new directory is one path. */
export async function changedPaths(root: string, call: GitCall): Promise<GitPath[]> {
  const args = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"];
  return pathsIn(await git(root, args, call), "?? ");
}

/** Tracked files, also deleted ones, and new ones that are not ignored. A repository within is one path. */
export async function unignoredPaths(root: string, call: GitCall): Promise<GitPath[]> {
  const args = ["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"];
  return pathsIn(await git(root, args, call), "? ");
}

/** Each path follows a mark that is as long as `untracked`. */
function pathsIn(output: string, untracked: string): GitPath[] {
  return output
    .split("\0")
    .slice(0, -1)
    .map((line) => ({
      path: line.slice(untracked.length, line.endsWith("/") ? -1 : undefined),
      isTracked: !line.startsWith(untracked),
    }));
}

async function git(root: string, args: string[], { env, signal, seconds }: GitCall): Promise<string> {
  const own = { ...pickVariables(env, (name) => !OTHER_REPOSITORY.test(name)), GIT_OPTIONAL_LOCKS: "0" };
  const options = { env: own, cwd: root, seconds, signal, decode: decodeExactly };
  const { status, stdout, stderr } = await capture("git", args, options);
  if (status === 0) return stdout;
  throw new AllotError("failed", `git ${args[0]} failed in ${root}: ${stderr.trim() || `status ${status}`}`);
}
