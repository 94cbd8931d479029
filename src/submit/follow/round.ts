import { groupBy } from "../../units/group.js";
import type { AskOptions } from "../backends/backend.js";
import { backendOf } from "../backends/table.js";
import { collectEnded } from "../freeze/working-copy.js";
import { isSure, type SubmissionState, siteKey, unsureItems } from "../record/submission.js";

/** Brings these submissions up to date, with one call to each site's queue. */
export async function round(wanted: readonly SubmissionState[], options: AskOptions = {}): Promise<void> {
  const submissions = readAllFiles(wanted);
  const open = submissions.filter(({ items }) => !items.every(isSure));
  const sites = [...groupBy(open, siteKey).values()].map((group) => ({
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

/** Reads the files of these submissions and of those that they still wait for, the earliest first, and returns them all. */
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
  wanted.forEach(visit);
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
