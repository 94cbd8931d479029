import { existsSync } from "node:fs";
import { groupBy } from "../../units/group.js";
import type { AskOptions } from "../backends/backend.js";
import { backendKey, backendOf } from "../backends/table.js";
import { collectEnded } from "../freeze/working-copy.js";
import { lookForRetries } from "../record/retries/links.js";
import { recordDirectory } from "../record/store.js";
import { isSure, SubmissionState, unsureItems } from "../record/submission.js";

/** Brings these submissions up to date, with one call to each site's queue. */
export async function round(wanted: readonly SubmissionState[], options: AskOptions = {}): Promise<void> {
  await askAndRelease(wanted, options);
  const held = wanted.flatMap(heldBehind);
  if (held.length > 0) await askAndRelease(held, options);
}

/** The submissions that are held for this one, once some of it has ended. */
function heldBehind({ journal, items, state, env }: SubmissionState): SubmissionState[] {
  if (journal.awaitedBy.size === 0 || !items.some(isSure)) return [];
  return [...journal.awaitedBy].flatMap((tag) => {
    if (!existsSync(recordDirectory(state, tag))) return [];
    const held = new SubmissionState(state, tag, env);
    return held.journal.isReleased ? [] : [held];
  });
}

async function askAndRelease(wanted: readonly SubmissionState[], options: AskOptions): Promise<void> {
  const submissions = readAllFiles(wanted);
  const open = submissions.filter(({ items }) => !items.every(isSure));
  const sites = [...groupBy(open, backendKey).values()].map((group) => ({
    group,
    backend: backendOf(group[0] as SubmissionState),
  }));
  await Promise.all(sites.map(({ group, backend }) => backend.ask(group, options)));
  for (const submission of open) readFiles(submission);
  await Promise.all(
    sites.map(({ group, backend }) =>
      backend.release(
        group.filter(({ problem }) => !problem),
        options,
      ),
    ),
  );
  for (const submission of submissions) submission.save();
}

/** Reads the files of these submissions with their retries and what they still wait for, the earliest first, and returns them all. */
export function readAllFiles(wanted: readonly SubmissionState[]): SubmissionState[] {
  const submissions = new Set<SubmissionState>();
  const visit = (submission: SubmissionState): void => {
    if (submissions.has(submission)) return;
    readFiles(submission);
    if (
      submission.record.after.length > 0 &&
      unsureItems(submission).some(({ outcome }) => !outcome.startedAt)
    ) {
      for (const earlier of submission.after) visit(earlier.submission);
      readFiles(submission);
    }
    submissions.add(submission);
  };
  for (const submission of wanted) [submission, ...lookForRetries(submission)].forEach(visit);
  return [...submissions];
}

export function readFiles(submission: SubmissionState): void {
  if (!submission.items.every(isSure)) {
    submission.journal.readNotes();
    backendOf(submission).readFiles(submission);
  }
  // Before anyone is told of an end, so that a frozen job's results are where they are looked for.
  collectEnded(submission);
}
