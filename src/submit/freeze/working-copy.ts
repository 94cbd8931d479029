// When the directory that an item of a frozen job runs in is made, collected and removed.
// It all blocks, so that no signal or cancellation is heard between an item's copy and its start.

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { hasEnded } from "../../schedulers/kit/control.js";
import { tolerate } from "../../system/files.js";
import type { Env } from "../../units/env.js";
import { type JobRecord, readRecord } from "../record/format.js";
import { outputPath } from "../record/output-path.js";
import { SCRIPT_FILE } from "../record/spec.js";
import type { SubmissionState } from "../record/submission.js";
import { type Copies, copiesOfJob, type WorkingCopy } from "./copy/copies.js";
import { isWithin, statOrNone } from "./files.js";
import { ResultList } from "./results.js";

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

/** Before each start of an item's command: where it runs, and as what. An earlier start may have had no `leaveCopy`. */
export function enterCopy(place: ItemPlace, given: Omit<ItemStart, "cwd">, errors: string): ItemStart {
  const { record, spool, id, item } = place;
  collectEarlierJobs(place);
  const copies = copiesOfJob(record, spool);
  if (!copies) return { ...given, cwd: record.cwd };
  noteOwnOutput(place);
  const label = `allot-${record.kind === "job" ? id : `${id}_${item}`}`;
  const copy = copies.make(nameOf(place), { label, errors });
  // Without it, spares stay until the next status.
  if (item === lastItemOf(record)) tolerate(() => writeFileSync(lastStartedFile(spool), ""));
  return redirectedStart(copy, given, record.script === null ? undefined : join(spool, SCRIPT_FILE));
}

/** After an item's command has ended. Gives the reason if some of its results are still in the copy. */
export function leaveCopy(place: ItemPlace): string | undefined {
  const copies = copiesOfJob(place.record, place.spool);
  if (!copies) return undefined;
  const name = nameOf(place);
  const problem = copies.tryCollect(name);
  if (problem) return problem;
  // What is left holds nothing of the job's, and a later command removes it.
  tolerate(() => {
    if (!existsSync(lastStartedFile(place.spool))) copies.keepAsSpare(name);
    else for (const each of [name, ...copies.spares()]) copies.remove(each);
  });
  return undefined;
}

/** Why results are still in a copy, by item, as far as this process has found. */
const stranded = new WeakMap<SubmissionState, Map<number, string>>();

/** Collects the copies of items that ended with no `leaveCopy`. It never throws. */
export function collectEnded(submission: SubmissionState): void {
  const { record, spool, items } = submission;
  const copies = copiesOfJob(record, spool);
  if (!copies) return;
  const problems = stranded.get(submission) ?? new Map<number, string>();
  stranded.set(submission, problems);
  const open = new Set(items.filter(({ outcome }) => !hasEnded(outcome.state)).map(({ number }) => number));
  const collectAll = (): void => {
    collectItems(copies, (item) => !open.has(item) && !problems.has(item), problems);
    if (open.size === 0) for (const name of copies.unused()) copies.remove(name);
  };
  // Whoever cannot see the tree can do nothing for it.
  tolerate(() => asItsAccount(record, collectAll));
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
      const copies = copiesOfJob(readRecord(directory), directory);
      if (copies) collectItems(copies, (each) => item === null || each === item, new Map());
    });
  }
}

function collectItems(
  copies: Copies,
  isOver: (item: number) => boolean,
  problems: Map<number, string>,
): void {
  for (const { name, item } of copies.inUse().filter((each) => isOver(each.item))) {
    const problem = copies.tryCollect(name);
    if (problem) problems.set(item, problem);
    // It holds nothing of the job's, and must not keep the next from being collected.
    else tolerate(() => copies.remove(name));
  }
}

/** Output under a name that the user chose is not frozen with the next submission either. */
function noteOwnOutput({ record, id, item }: ItemPlace): void {
  const { frozen, output, errors } = record;
  if (!frozen) return;
  const paths = [output, errors].flatMap((asked) =>
    asked === null ? [] : outputPath(record, id, item, asked),
  );
  for (const path of paths.filter((each) => isWithin(each, frozen.root)))
    new ResultList(frozen.root, frozen.copies).add(relative(frozen.root, path));
}

function redirectedStart(
  { directory, base, tree: { root, cwd, paths } }: WorkingCopy,
  { words, env }: Omit<ItemStart, "cwd">,
  script: string | undefined,
): ItemStart {
  const copyRoot = join(base, root);
  const ownScript = join(directory, SCRIPT_FILE);
  if (script) writeFileSync(ownScript, paths.redirected(readFileSync(script, "utf8"), copyRoot));
  return {
    cwd: join(base, cwd),
    words: words.map((word) => (word === script ? ownScript : paths.redirected(word, copyRoot))),
    env: paths.redirectedVariables(env, copyRoot),
  };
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

function nameOf({ item, extraRank }: ItemPlace): string {
  return extraRank === undefined ? `${item}` : `${item}@${extraRank}`;
}

function lastItemOf({ parts }: JobRecord): number {
  return parts.reduce((last, { items }) => Math.max(last, items.at(-1)?.[1] ?? 0), 0);
}

/** Once the last item has started, no spare is needed. */
function lastStartedFile(spool: string): string {
  return join(spool, "traces", ".frozen-last");
}
