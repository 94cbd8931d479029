import type { PreparedSubmission } from "./backends/backend.js";
import { backendOfRecord } from "./backends/table.js";
import { refresh } from "./follow/poll.js";
import { addNote } from "./record/journal/notes.js";
import type { SubmissionState } from "./record/submission.js";

/** A job that waits for one with attempts is held, and that one is told whom to release at its end. */
export async function sendPrepared(prepared: PreparedSubmission): Promise<SubmissionState> {
  const { record, signal } = prepared;
  const submission = await backendOfRecord(record).send(prepared);
  const holding = submission.after.filter(({ runsAgain }) => runsAgain);
  if (holding.length === 0 || record.scheduler === "local") return submission;
  for (const earlier of holding) addNote(earlier.submission.directory, { awaitedBy: record.tag });
  // It may have ended before it could hear of this one.
  await refresh([submission], signal);
  return submission;
}
