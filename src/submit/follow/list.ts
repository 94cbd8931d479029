import { existsSync, readlinkSync, rmSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { AllotError } from "../../errors.js";
import { namesIn, readJson, readOrEmpty, stateDirectory } from "../../system/files.js";
import type { Env } from "../../units/env.js";
import { pruneStore } from "../freeze/store.js";
import { pruneResultLists, strandedResults } from "../freeze/working-copy.js";
import type { JobRecord } from "../record/format.js";
import { firstSweepTag } from "../record/retries/links.js";
import { lastLocalId, recordDirectory, removeRecordDirectory, wholeTag } from "../record/store.js";
import { isOver, isSure, SubmissionState } from "../record/submission.js";
import { type EndedRecord, readEndedIndex, writeEndedIndex } from "./ended-index.js";
import { refresh } from "./poll.js";

/** Which of the records that have ended are wanted. With neither, all are. Others may come with them. */
interface Wanted {
  /** This many of the last to be submitted. */
  lastEnded?: number;
  /** Milliseconds since 1970. */
  endedSince?: number;
}

interface Listing {
  /** Oldest first, and up to date. */
  submissions: SubmissionState[];
  unreadable: { directory: string; error: AllotError }[];
  /** How many records were not opened, since they have ended and are not wanted. */
  unopened: number;
}

/** The records that have not ended, and the wanted ones that have. One that cannot be read costs the others nothing. */
export async function listJobs(
  env: Env,
  { lastEnded = Infinity, endedSince = -Infinity }: Wanted = {},
): Promise<Listing> {
  const state = stateDirectory(env);
  const tags = namesIn(join(state, "jobs")).filter((name) => /^[a-z\d]{12}$/.test(name));
  const index = readEndedIndex(state);
  const { open, unreadable } = recordOpener(state, env);

  const submissions = tags.filter((tag) => !index.has(tag)).flatMap((tag) => open(tag) ?? []);
  const indexed = tags.flatMap((tag) => index.get(tag) ?? []).sort((a, b) => b.submittedAt - a.submittedAt);
  const unopened: EndedRecord[] = [];
  let room = lastEnded;
  // Of several that were submitted in one millisecond, either all are opened or none.
  let lastTaken: number | undefined;
  for (const entry of indexed) {
    if (entry.endedAt < endedSince || (room <= 0 && entry.submittedAt !== lastTaken)) {
      unopened.push(entry);
      continue;
    }
    const submission = open(entry.tag);
    if (!submission) continue;
    submissions.push(submission);
    lastTaken = entry.submittedAt;
    room--;
  }
  submissions.sort(
    (a, b) => a.record.submittedAt - b.record.submittedAt || (a.directory < b.directory ? -1 : 1),
  );
  await refresh(submissions);

  const ended = submissions.filter(({ items }) => items.every(isSure)).map(endedRecordOf);
  if (unopened.length + ended.length !== index.size || ended.some(({ tag }) => !index.has(tag)))
    writeEndedIndex(state, [...ended.reverse(), ...unopened]);
  return { submissions, unreadable, unopened: unopened.length };
}

/** Opens records by their tags, and keeps a list of those that cannot be read. */
function recordOpener(
  state: string,
  env: Env,
): Pick<Listing, "unreadable"> & { open(tag: string): SubmissionState | undefined } {
  const unreadable: Listing["unreadable"] = [];
  const attempt = (tag: string, name?: string): SubmissionState | AllotError => {
    try {
      return new SubmissionState(state, tag, env, name);
    } catch (error) {
      if (error instanceof AllotError) return error;
      throw error;
    }
  };
  let ids: Map<string, string> | undefined;
  const open = (tag: string): SubmissionState | undefined => {
    const first = attempt(tag);
    if (first instanceof SubmissionState) return first;
    // Only an error needs the job's id, and to find that every link must be read.
    ids ??= idsByTag(state);
    const named = attempt(tag, ids.get(tag));
    if (named instanceof SubmissionState) return named;
    const directory = recordDirectory(state, tag);
    // Another command may have just pruned it.
    if (namesIn(directory).length > 0) unreadable.push({ directory, error: named });
    return undefined;
  };
  return { open, unreadable };
}

function idsByTag(state: string): Map<string, string> {
  const pairs = links(state).map(({ name, tag }) => [tag, name.replace("-", ":")] as const);
  return new Map(pairs.filter(([tag, id]) => !id.endsWith(tag)));
}

function endedRecordOf(submission: SubmissionState): EndedRecord {
  const { directory, record } = submission;
  return { tag: basename(directory), submittedAt: record.submittedAt, endedAt: lastEndOf(submission) };
}

function lastEndOf({ record, items }: SubmissionState): number {
  return items.reduce((latest, { outcome: { endedAt, startedAt = record.submittedAt, seconds = 0 } }) => {
    return Math.max(latest, endedAt ?? startedAt + seconds * 1000);
  }, record.submittedAt);
}

/** Removes the records of jobs that ended more than `seconds` ago, and gives their ids. Output files stay. */
export async function prune(seconds: number, env: Env): Promise<string[]> {
  const state = stateDirectory(env);
  const before = Date.now() - seconds * 1000;
  const { submissions, unreadable } = await listJobs(env);
  const live = submissions.filter(
    (submission) =>
      submission.problem ||
      !isOver({ submission, item: null }) ||
      strandedResults(submission, null).length > 0,
  );
  const needed = new Set(live.flatMap(({ record }) => [record.tag, ...record.after.map(({ tag }) => tag)]));
  const kept = submissions.filter((each) => lastEndOf(each) > before || needed.has(each.record.tag));
  // A sweep and its retries go together: without a retry's record, what it mended would have failed again.
  const keptSweeps = new Set(kept.map(({ record }) => firstSweepTag(record)));
  const old = submissions.filter(({ record }) => !keptSweeps.has(firstSweepTag(record)));
  // A later allot's record may be of a job that still runs.
  const damaged = unreadable.filter(
    ({ directory, error }) => error.code !== "unsupported" && statSync(directory).mtimeMs <= before,
  );

  for (const { record, spool } of old)
    if (basename(spool) === `.allot-${record.tag}`) rmSync(spool, { recursive: true, force: true });
  for (const { directory } of [...old, ...damaged]) removeRecordDirectory(directory);
  removeSendings(state);
  pruneStore(state);
  pruneResultLists(old);
  // The last local id stays, or the next job would be given it again.
  const counter = `local-${lastLocalId(state)}`;
  for (const { name, tag } of links(state)) {
    if (name !== counter && !existsSync(recordDirectory(state, tag)))
      rmSync(join(state, "ids", name), { force: true });
  }
  return [...old.map((submission) => submission.idOf()), ...damaged.map(({ directory }) => directory)];
}

/** The records of the later sendings and follow-up jobs of submissions that have gone. */
function removeSendings(state: string): void {
  for (const tag of namesIn(join(state, "jobs"))) {
    if (wholeTag(tag) === tag || existsSync(recordDirectory(state, wholeTag(tag)))) continue;
    const directory = recordDirectory(state, tag);
    const spool = readJson<JobRecord>(join(directory, "record.json"))?.spool;
    if (spool && basename(spool).startsWith(`.allot-${tag}-`))
      rmSync(spool, { recursive: true, force: true });
    rmSync(directory, { recursive: true, force: true });
  }
}

function links(state: string): { name: string; tag: string }[] {
  return namesIn(join(state, "ids")).map((name) => ({
    name,
    tag: basename(readOrEmpty(() => readlinkSync(join(state, "ids", name)))),
  }));
}
