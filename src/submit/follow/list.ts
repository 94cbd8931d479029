import { existsSync, readlinkSync, renameSync, rmSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { AllotError } from "../../errors.js";
import { namesIn, readOrEmpty, stateDirectory, tolerate } from "../../system/files.js";
import type { Env } from "../../units/env.js";
import { lastLocalId, recordDirectory } from "../record/store.js";
import { isOver, SubmissionState } from "../record/submission.js";
import { refresh } from "./poll.js";

interface Listing {
  /** Oldest first, and up to date. */
  submissions: SubmissionState[];
  unreadable: { directory: string; error: AllotError }[];
}

/** Every record. One that cannot be read is set apart, and costs the others nothing. */
export async function listJobs(env: Env): Promise<Listing> {
  const state = stateDirectory(env);
  const listing: Listing = { submissions: [], unreadable: [] };
  const names = new Map(
    links(state)
      .map(({ name, tag }) => [tag, name.replace("-", ":")] as const)
      .filter(([tag, id]) => !id.endsWith(tag)),
  );
  for (const tag of namesIn(join(state, "jobs")).filter((name) => /^[a-z\d]{12}$/.test(name))) {
    try {
      listing.submissions.push(new SubmissionState(state, tag, env, names.get(tag)));
    } catch (error) {
      if (!(error instanceof AllotError)) throw error;
      const directory = recordDirectory(state, tag);
      // Another command may have just pruned it.
      if (namesIn(directory).length > 0) listing.unreadable.push({ directory, error });
    }
  }
  listing.submissions.sort((a, b) => a.record.submittedAt - b.record.submittedAt);
  await refresh(listing.submissions);
  return listing;
}

/** Removes the records of jobs that ended more than `seconds` ago, and gives their ids. Output files stay. */
export async function prune(seconds: number, env: Env): Promise<string[]> {
  const state = stateDirectory(env);
  const before = Date.now() - seconds * 1000;
  const { submissions, unreadable } = await listJobs(env);
  const live = submissions.filter((submission) => submission.problem || !isOver({ submission, item: null }));
  const needed = new Set(live.flatMap(({ record }) => [record.tag, ...record.after.map(({ tag }) => tag)]));
  const old = submissions.filter(({ record, items }) => {
    const last = items.reduce(
      (latest, { outcome }) =>
        Math.max(latest, outcome.endedAt ?? (outcome.startedAt ?? 0) + (outcome.seconds ?? 0) * 1000),
      record.submittedAt,
    );
    return last <= before && !needed.has(record.tag);
  });
  // A later allot's record may be of a job that still runs.
  const damaged = unreadable.filter(
    ({ directory, error }) => error.code !== "unsupported" && statSync(directory).mtimeMs <= before,
  );

  for (const { record, spool } of old)
    if (basename(spool) === `.allot-${record.tag}`) rmSync(spool, { recursive: true, force: true });
  for (const { directory } of [...old, ...damaged]) {
    // Out of sight first, so that no reader meets half a record. Another prune may have got there before.
    const away = join(state, "jobs", `.${basename(directory)}`);
    tolerate(() => renameSync(directory, away));
    rmSync(away, { recursive: true, force: true });
  }
  // The last local id stays, or the next job would be given it again.
  const counter = `local-${lastLocalId(state)}`;
  for (const { name, tag } of links(state)) {
    if (name !== counter && !existsSync(recordDirectory(state, tag)))
      rmSync(join(state, "ids", name), { force: true });
  }
  return [...old.map((submission) => submission.idOf()), ...damaged.map(({ directory }) => directory)];
}

function links(state: string): { name: string; tag: string }[] {
  return namesIn(join(state, "ids")).map((name) => ({
    name,
    tag: basename(readOrEmpty(() => readlinkSync(join(state, "ids", name)))),
  }));
}
