// Only the first sending's jobs wait in their scheduler for the jobs of `--after`. If they have all gone unstarted, allot must.

import { addNote } from "../../record/journal/notes.js";
import { gateOf } from "../../record/submission.js";
import type { Sendings } from "./sendings.js";

/** Whether a further sending would start too soon. Where one of those jobs has failed, the submission is cancelled. */
export function isHeldByEarlierJobs(sendings: Sendings): boolean {
  const { whole } = sendings;
  if (!whole.record.steering || whole.record.after.length === 0) return false;
  const hasStarted = sendings.all.some(({ submission }) =>
    submission.items.some(({ outcome }) => outcome.startedAt !== undefined),
  );
  if (hasStarted) return false;
  const { failed, waiting } = gateOf(whole);
  if (failed) addNote(whole.directory, { cancelled: { reason: `${failed} did not succeed` } });
  return (failed ?? waiting) !== undefined;
}
