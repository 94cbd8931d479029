// The life of the directory that one item of a frozen job runs in. docs/records.md has its files.
// It all blocks, so that no signal or cancellation is heard between an item's copy and its start.

import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { messageOf } from "../../errors.js";
import { hasEnded } from "../../schedulers/kit/control.js";
import { makeDirectories, namesIn, randomName, readOrEmpty, tolerate } from "../../system/files.js";
import type { Env } from "../../units/env.js";
import { parseObject } from "../../units/shape-check.js";
import { withVisibleControls } from "../../units/words.js";
import { type FrozenPlace, type JobRecord, readRecord } from "../record/format.js";
import { SCRIPT_FILE } from "../record/spec.js";
import type { SubmissionState } from "../record/submission.js";
import { collectCopy } from "./collect.js";
import { raw, statOrNone } from "./files.js";
import { type FrozenTree, fillCopy, frozenTree, type Linked } from "./fill.js";
import { FrozenPaths } from "./redirect.js";
import { ResultList } from "./results.js";
import { readManifest } from "./store.js";

const START_FILE = "start.json";
/** Below it, a copy has each file at its real path. */
const FILES = "fs";
/** After a submission's tag: an item's copy, and one on a further node. Any other holds nothing of a job's. */
const IN_USE = /^(\d+)(@\d+)?$/;

/** One start of an item. */
export interface ItemPlace {
  record: JobRecord;
  spool: string;
  /** The submission's id, without its scheduler. */
  id: string;
  item: number;
  /** The rank of a further node on which the scheduler starts the item again by itself. */
  extraRank?: number | undefined;
}

export interface ItemStart {
  cwd: string;
  words: readonly string[];
  env: Env;
}

/** What is needed to collect a copy, in any process on any node. */
interface StartFile {
  root: string;
  label: string;
  /** The file for allot's own lines. */
  errors: string;
  linked: [string, Linked][];
}

type Frozen = Pick<ItemPlace, "record" | "spool"> & FrozenPlace;

/** Before each start of an item's command: where it runs, and as what. An earlier start may have had no `leaveCopy`. */
export function enterCopy(place: ItemPlace, given: Omit<ItemStart, "cwd">, errors: string): ItemStart {
  const { record, spool, id, item } = place;
  collectEarlierJobs(place);
  const frozen = frozenOf(place);
  if (!frozen) return { ...given, cwd: record.cwd };
  const name = nameOf(place);
  const copy = pathOf(frozen, name);
  const draft = pathOf(frozen, `draft-${name}`);
  makeDirectories(frozen.copies);
  // First, since it may have the checkpoint.
  if (existsSync(copy)) collect(frozen, name);
  takeUsedCopy([copy, ...sparesOf(frozen)], draft);
  if (item === lastItemOf(record)) tolerate(() => writeFileSync(lastStartedFile(frozen), ""));

  const tree = treeOf(frozen, realpathSync.native(frozen.root));
  const { root } = tree;
  const linked = fillCopy(
    join(draft, FILES),
    tree,
    new ResultList(root, frozen.copies),
    continuedBy(frozen, name),
  );
  const label = `allot-${record.kind === "job" ? id : `${id}_${item}`}`;
  const start: StartFile = { root, label, errors, linked: [...linked] };
  writeFileSync(join(draft, START_FILE), JSON.stringify(start), { flush: true });
  // Only now, so that half a copy is never taken for a job's work.
  renameSync(draft, copy);
  return redirectedStart(tree, copy, given, record.script !== null && join(spool, SCRIPT_FILE));
}

/** After an item's command has ended. Gives the reason if some of its results are still in the copy. */
export function leaveCopy(place: ItemPlace): string | undefined {
  const frozen = frozenOf(place);
  if (!frozen) return undefined;
  const name = nameOf(place);
  const problem = tryCollect(frozen, name);
  if (problem) return problem;
  // What is left holds nothing of the job's, and a later command removes it.
  tolerate(() => {
    const isWanted = frozen.record.kind !== "job" && !existsSync(lastStartedFile(frozen));
    if (isWanted) renameSync(pathOf(frozen, name), pathOf(frozen, `spare-${randomName()}`));
    else for (const path of [pathOf(frozen, name), ...sparesOf(frozen)]) discard(frozen, path);
  });
  return undefined;
}

/** Why results are still in a copy, by item, as far as this process has found. */
const stranded = new WeakMap<SubmissionState, Map<number, string>>();

/** Collects the copies of items that ended with no `leaveCopy`. It never throws. */
export function collectEnded(submission: SubmissionState): void {
  const frozen = frozenOf(submission);
  if (!frozen) return;
  const problems = stranded.get(submission) ?? new Map<number, string>();
  stranded.set(submission, problems);
  const open = submission.items.filter(({ outcome }) => !hasEnded(outcome.state));
  const unended = new Set(open.map(({ number }) => number));
  // Whoever cannot see the tree can do nothing for it.
  tolerate(() => {
    collectItems(frozen, (item) => !unended.has(item) && !problems.has(item), problems);
    if (open.length > 0) return;
    const unused = namesOf(frozen).filter((name) => !IN_USE.test(name));
    asItsAccount(frozen.record, () => {
      for (const name of unused) discard(frozen, pathOf(frozen, name));
    });
  });
}

/** What `collectEnded` could not move, of one item or of all. */
export function strandedResults(submission: SubmissionState, item: number | null): string[] {
  const problems = [...(stranded.get(submission) ?? [])];
  return problems.flatMap(([number, problem]) => (item === null || item === number ? problem : []));
}

/** For records that are being pruned: forgets the results that have since gone from their trees. */
export function pruneResultLists(submissions: readonly SubmissionState[]): void {
  const places = submissions.flatMap(({ record }) => (record.spool ? [] : (record.frozen ?? [])));
  for (const [copies, root] of new Map(places.map((place) => [place.copies, place.root])))
    tolerate(() => new ResultList(root, copies).prune());
}

/** The scheduler starts a job once those before it have ended, also if they were killed and nobody has asked since. */
function collectEarlierJobs({ record, spool }: ItemPlace): void {
  for (const { tag, item } of record.after) {
    // Its record may have been pruned.
    tolerate(() => {
      const directory = join(dirname(spool), tag);
      const frozen = frozenOf({ record: readRecord(directory), spool: directory });
      if (frozen) collectItems(frozen, (each) => item === null || each === item, new Map());
    });
  }
}

function collectItems(
  frozen: Frozen,
  isOver: (item: number) => boolean,
  problems: Map<number, string>,
): void {
  for (const name of namesOf(frozen)) {
    const item = Number(IN_USE.exec(name)?.[1]);
    if (Number.isNaN(item) || !isOver(item)) continue;
    asItsAccount(frozen.record, () => {
      const problem = tryCollect(frozen, name);
      if (problem) problems.set(item, problem);
      else discard(frozen, pathOf(frozen, name));
    });
  }
}

function tryCollect(frozen: Frozen, name: string): string | undefined {
  const copy = pathOf(frozen, name);
  try {
    collect(frozen, name);
    return undefined;
  } catch (error) {
    // Another process has finished it.
    if (!existsSync(copy)) return undefined;
    const where = join(
      copy,
      FILES,
      readOrEmpty(() => realpathSync.native(frozen.root)),
    );
    return `some results are still in ${where} (${messageOf(error)}); allot status tries again to move them`;
  }
}

function collect(frozen: Frozen, name: string): void {
  const copy = pathOf(frozen, name);
  const { root, label, errors, linked }: StartFile = JSON.parse(readFileSync(join(copy, START_FILE), "utf8"));
  collectCopy({
    base: join(copy, FILES),
    realBase: realpathSync.native(join(copy, FILES)),
    tree: treeOf(frozen, root),
    linked: new Map(linked),
    startedMs: statSync(join(copy, START_FILE)).ctimeMs,
    results: new ResultList(root, frozen.copies),
    label,
    onContinued(place, real) {
      // On a full disk the move matters more.
      tolerate(() => appendFileSync(continuedFile(frozen, name), `${JSON.stringify([place, real])}\n`));
    },
    onConflict(real, keptAs) {
      const line = `${real} was changed by another, so this job's is kept as ${basename(keptAs)}`;
      tolerate(() => appendFileSync(errors, `allot: ${withVisibleControls(line)}\n`));
    },
  });
}

function redirectedStart(
  tree: FrozenTree,
  copy: string,
  { words, env }: Omit<ItemStart, "cwd">,
  script: string | false,
): ItemStart {
  const { root, spelt, manifest } = tree;
  const copyRoot = join(copy, FILES, root);
  const frozen = [...manifest.files, ...manifest.links].map(({ path }) => path);
  // The job's own directory may hold nothing that is frozen.
  const paths = new FrozenPaths([root, spelt], [...frozen, tree.cwd.slice(root.length + 1)]);
  const ownScript = join(copy, SCRIPT_FILE);
  if (script) writeFileSync(ownScript, paths.redirected(readFileSync(script, "utf8"), copyRoot));
  return {
    cwd: join(copy, FILES, tree.cwd),
    words: words.map((word) => (word === script ? ownScript : paths.redirected(word, copyRoot))),
    env: paths.redirectedVariables(env, copyRoot),
  };
}

/** A copy that has been collected needs only a look at each file, and not a new one. */
function takeUsedCopy(used: readonly string[], draft: string): void {
  rmSync(draft, { recursive: true, force: true });
  // Another item may take a spare first.
  for (const path of used) if (!existsSync(draft)) tolerate(() => renameSync(path, draft));
  mkdirSync(draft, { recursive: true, mode: 0o700 });
}

/** Out of sight first, so that half a copy is never collected. */
function discard(frozen: Frozen, path: string): void {
  const away = pathOf(frozen, `gone-${randomName()}`);
  tolerate(() => renameSync(path, away));
  rmSync(away, { recursive: true, force: true });
}

/** Root must not move files on the word of the account that stood in for it. */
function asItsAccount<Value>({ spool, frozen }: JobRecord, action: () => Value): Value {
  const owner = spool && frozen && process.geteuid?.() === 0 ? statOrNone(frozen.copies) : undefined;
  if (!owner?.uid) return action();
  try {
    process.setegid?.(owner.gid);
    process.seteuid?.(owner.uid);
    return action();
  } finally {
    process.seteuid?.(0);
    process.setegid?.(process.getgid?.() ?? 0);
  }
}

/** A dispatcher starts many items of one tree. */
let lastTree: FrozenTree | undefined;

function treeOf({ spool, root: spelt, directory }: Frozen, root: string): FrozenTree {
  if (lastTree?.spool !== spool || lastTree.root !== root)
    lastTree = frozenTree({ root, spelt, cwd: join(root, directory), spool }, readManifest(spool));
  return lastTree;
}

function continuedBy(frozen: Frozen, name: string): Map<string, string> {
  const lines = readOrEmpty(() => readFileSync(raw(continuedFile(frozen, name)), "utf8")).split("\n");
  return new Map(
    lines.map((line) => parseObject<[string, string]>(line)).filter((pair) => pair !== undefined),
  );
}

function frozenOf({ record, spool }: Pick<ItemPlace, "record" | "spool">): Frozen | undefined {
  return record.frozen && { ...record.frozen, record, spool };
}

function nameOf({ item, extraRank }: ItemPlace): string {
  return extraRank === undefined ? `${item}` : `${item}@${extraRank}`;
}

function pathOf({ copies, record }: Frozen, name: string): string {
  return join(copies, `${record.tag}-${name}`);
}

function namesOf({ copies, record: { tag } }: Frozen): string[] {
  return namesIn(copies).flatMap((name) => (name.startsWith(`${tag}-`) ? name.slice(tag.length + 1) : []));
}

function sparesOf(frozen: Frozen): string[] {
  return namesOf(frozen).flatMap((name) => (name.startsWith("spare-") ? pathOf(frozen, name) : []));
}

function lastItemOf({ parts }: JobRecord): number {
  return parts.reduce((last, { items }) => Math.max(last, items.at(-1)?.[1] ?? 0), 0);
}

function lastStartedFile({ spool }: Frozen): string {
  return join(spool, "traces", ".frozen-last");
}

function continuedFile({ spool }: Frozen, name: string): string {
  return join(spool, "traces", `.frozen-${name}`);
}
