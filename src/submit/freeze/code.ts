// At submission: which code a job is to run, and with --freeze, the files to keep for it.

import { accessSync, chownSync, constants, existsSync, mkdirSync, realpathSync } from "node:fs";
import { AllotError, badInput, messageOf } from "../../errors.js";
import { UnfinishedError } from "../../system/capture.js";
import { readOrEmpty } from "../../system/files.js";
import type { Env } from "../../units/env.js";
import type { CodeVersion, JobRecord } from "../record/format.js";
import type { JobSpec } from "../record/spec.js";
import type { SubmissionState } from "../record/submission.js";
import { editableWarnings } from "./editable.js";
import { join, relative, resolve } from "./exact-path.js";
import { entriesIn, isByproduct, isSource, isWithin, statOrNone } from "./files.js";
import { changedPaths, type GitCall, type GitPath, headOf, treeAround } from "./git.js";
import { listTree } from "./listing.js";
import { FrozenPaths } from "./redirect.js";
import { ResultList } from "./results.js";
import { type Owner, readManifest, shareTree, storeTree } from "./store.js";

/** In the git directory: on the tree's own file system, where no listing, search or `git clean` meets it. */
export const COPIES = "allot-frozen";

/** How long git is waited for. Without --freeze its answer is only for the record. */
const GIT_SECONDS = { plain: 2, frozen: 300 };

/** Trees in which git was too slow once. A program that submits many jobs waits for it no more. */
const slowTrees = new Set<string>();

export interface CodeInput {
  spec: JobSpec;
  /** The job's directory. */
  cwd: string;
  state: string;
  /** Where the job's own files will be. */
  spool: string;
  standIn: Owner;
  env: Env;
  signal: AbortSignal | undefined;
  /** For a retry, the submission whose frozen code it runs. */
  frozenBy: SubmissionState | undefined;
}

export interface PreparedCode {
  recorded: Pick<JobRecord, "code" | "frozen">;
  notes: string[];
  /** Writes the frozen files for the record that is being made in `spool`. */
  store(spool: string): void;
}

/** It only reads. */
export async function prepareCode(input: CodeInput): Promise<PreparedCode> {
  const { spec, cwd, frozenBy } = input;
  if (frozenBy) return frozenAgain(frozenBy, input);
  const root = treeAround(cwd);
  if (!spec.freeze) {
    const code = root === undefined ? null : await liveVersion(root, input);
    return { recorded: { code }, notes: [], store() {} };
  }
  if (root === undefined) {
    throw badInput(
      `--freeze needs a git tree to tell code from data, and ${cwd} is in none`,
      "run git init there, and put data and results in .gitignore; no commit is needed",
    );
  }
  try {
    return await freeze(root, input);
  } catch (cause) {
    input.signal?.throwIfAborted();
    if (cause instanceof AllotError && cause.code === "bad-input") throw cause;
    throw new AllotError("failed", `the code cannot be frozen: ${messageOf(cause)}`, { cause });
  }
}

/** What git does not say in time is unknown. */
async function liveVersion(root: string, input: CodeInput): Promise<CodeVersion | null> {
  const { env, signal } = input;
  const call = { env, signal, seconds: GIT_SECONDS.plain };
  const isSlow = slowTrees.has(root);
  const unknown = (error: unknown): undefined => {
    signal?.throwIfAborted();
    if (error instanceof UnfinishedError) slowTrees.add(root);
  };
  const [head, changes] = await Promise.all([
    headOf(root, { ...call, seconds: isSlow ? call.seconds / 10 : call.seconds }).catch(unknown),
    isSlow ? undefined : changedPaths(root, call).catch(unknown),
  ]);
  if (!head) return null;
  try {
    const isLeftOut = leftOut(root, join(head.gitDirectory, COPIES), input.state);
    const edited = changes ? hasEdits(root, changes, isLeftOut) : null;
    return { commit: head.commit, edited, frozen: false };
  } catch {
    return { commit: head.commit, edited: null, frozen: false };
  }
}

async function freeze(realRoot: string, input: CodeInput): Promise<PreparedCode> {
  const { spec, cwd, state, standIn, env, signal } = input;
  const call: GitCall = { env, signal, seconds: GIT_SECONDS.frozen };
  const { gitDirectory, commit } = await headOf(realRoot, call);
  const isLeftOut = leftOut(realRoot, join(gitDirectory, COPIES), state);
  const listing = await listTree(realRoot, call, isLeftOut);
  const changes = await changedPaths(realRoot, call);

  const directory = relative(realRoot, realpathSync.native(cwd));
  // As the caller spells it, since an automounter's real path may differ from node to node.
  const spelt = resolve(cwd, relative(join(realRoot, directory), realRoot));
  const root = readOrEmpty(() => realpathSync.native(spelt)) === realRoot ? spelt : realRoot;
  const shared = isWithin(gitDirectory, realRoot)
    ? join(root, relative(realRoot, gitDirectory))
    : gitDirectory;
  const copies = join(standIn || !takesCopies(shared) ? input.spool : shared, COPIES);

  const frozen = [...listing.files, ...listing.links].map(({ path }) => path);
  const python = { command: spec.command, env: { ...env, ...spec.variables }, cwd, root };
  const edited = hasEdits(realRoot, changes, isLeftOut);
  return {
    recorded: { code: { commit, edited, frozen: true }, frozen: { root, directory, copies } },
    notes: editableWarnings(new FrozenPaths([root, realRoot], frozen), python),
    store(spool) {
      storeTree(realRoot, listing, state, spool, standIn);
      makeCopiesFor(standIn, spool);
    },
  };
}

function frozenAgain(earlier: SubmissionState, { spool, standIn }: CodeInput): PreparedCode {
  const { code, frozen } = earlier.record;
  // Damage is refused now, and not after hours in the queue.
  readManifest(earlier.spool);
  const isOwn = frozen && isWithin(frozen.copies, earlier.spool);
  return {
    recorded: { code, frozen: isOwn ? { ...frozen, copies: join(spool, COPIES) } : frozen },
    notes: [`it runs the code that was frozen for ${earlier.idOf()}; add --freeze for the code as it is now`],
    store(draft) {
      shareTree(earlier.spool, draft, standIn);
      makeCopiesFor(standIn, draft);
    },
  };
}

/** Of what git neither tracks nor ignores: allot's own files, and what earlier jobs made. */
function leftOut(root: string, copies: string, state: string): (path: string) => boolean {
  const results = new ResultList(root, copies);
  const records = relative(root, readOrEmpty(() => realpathSync.native(state)) || state);
  return (path) => isByproduct(path) || isWithin(path, records) || (!isSource(path) && results.has(path));
}

/** A new directory that holds only logs and results is no edit. */
function hasEdits(root: string, changes: readonly GitPath[], isLeftOut: (path: string) => boolean): boolean {
  const isNew = (path: string): boolean => {
    if (isLeftOut(path)) return false;
    if (!statOrNone(join(root, path))?.isDirectory()) return true;
    return entriesIn(join(root, path)).some(({ name }) => isNew(`${path}/${name}`));
  };
  return changes.some(({ path, isTracked }) => isTracked || isNew(path));
}

function takesCopies(gitDirectory: string): boolean {
  const copies = join(gitDirectory, COPIES);
  try {
    accessSync(existsSync(copies) ? copies : gitDirectory, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** A stand-in can make nothing in its spool by itself. */
function makeCopiesFor(standIn: Owner, spool: string): void {
  if (!standIn) return;
  mkdirSync(join(spool, COPIES));
  chownSync(join(spool, COPIES), standIn.uid, standIn.gid);
}

/** A job that a frozen job submits outlives the copy, so it is of the real directory. */
export function outsideCopies(directory: string): string {
  return new RegExp(`^.*/${COPIES}/[a-z\\d]{12}-[\\d@]+/fs(/.*)$`, "s").exec(directory)?.[1] ?? directory;
}
