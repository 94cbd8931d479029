import { watch } from "../../follow/poll.js";
import { gateOf, type SubmissionState } from "../../record/submission.js";

/** Waits for the jobs that must come first, and gives the one that failed. */
export async function passGate(
  submission: SubmissionState,
  isMoot: () => boolean,
): Promise<string | undefined> {
  const over = new AbortController();
  const decided = (): boolean => {
    const { failed, waiting } = gateOf(submission);
    return isMoot() || failed !== undefined || waiting === undefined;
  };
  // If none can be followed, as when its client has gone, none is known to have succeeded.
  await Promise.any(submission.after.map((each) => watch(each.submission, over.signal, decided))).catch(
    () => {},
  );
  over.abort();
  const { failed, waiting } = gateOf(submission);
  return isMoot() ? undefined : (failed ?? waiting);
}
