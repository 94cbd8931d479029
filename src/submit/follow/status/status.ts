import { strandedResults } from "../../freeze/working-copy.js";
import { requestPlaceOf } from "../../record/format.js";
import { lastRunOf, type StandingItem, standingItems, withRetries } from "../../record/retries/standing.js";
import type { Item, Selection, SubmissionState } from "../../record/submission.js";
import { readLearned } from "../../sizing/learned-file.js";
import { linesFromFiles, needsExplaining, recordedLines } from "../last-lines.js";
import { adviceOf } from "./advice-of-items.js";
import { entriesOf, itemStatus } from "./item.js";
import { sweepStatus } from "./sweep.js";
import type { JobStatus } from "./types.js";

/** Of failures that recorded no last lines, however many a sweep has. */
const MOST_FILES_READ = 200;

/** `which` chooses the items to describe one by one, since a large sweep's take much memory. */
export function statusOf(
  selection: Selection,
  which: (item: StandingItem) => boolean = () => true,
): JobStatus {
  const { submission } = selection;
  const items = standingItems(selection);
  const status = recordedStatus(selection, items, which);
  status.advice.unshift(
    ...withRetries(selection).flatMap((each) => strandedResults(each.submission, each.item)),
  );
  const failures = items.filter(({ outcome }) => needsExplaining(outcome));
  const unexplained = failures.filter(({ outcome }) => !recordedLines(outcome)).slice(0, MOST_FILES_READ);
  const listed = new Map(unexplained.length > 0 ? status.items?.map((item) => [item.id, item]) : []);
  for (const failure of unexplained) {
    const own = listed.get(submission.idOf(failure.number));
    const told = [...(own ? [own] : []), ...(failure === failures[0] ? [status] : [])];
    const run = lastRunOf(submission, failure);
    const lines = told.length > 0 ? linesFromFiles(run.submission, run.item) : null;
    for (const each of told) each.lastLines = lines;
  }
  return status;
}

/** As `statusOf`, for one of many: it opens no output file. It leaves retries out, unless `items` has them. */
export function listedStatusOf(
  submission: SubmissionState,
  which: (item: Item) => boolean,
  items: readonly StandingItem[] = submission.items,
): JobStatus {
  return recordedStatus({ submission, item: null }, items, which);
}

function recordedStatus(
  { submission, item: number }: Selection,
  items: readonly StandingItem[],
  which: (item: StandingItem) => boolean,
): JobStatus {
  const entryOf = entriesOf(submission);
  if (submission.record.kind === "job" || number !== null) {
    const status = itemStatus(submission, items[0] as Item, entryOf);
    // That one item of a sweep used little says nothing of what the others need.
    const advisable = submission.record.kind === "job" || status.state !== "completed";
    return {
      ...status,
      ...learnedOf(submission, items),
      advice: advisable ? adviceOf(submission, items) : [],
    };
  }
  return {
    ...sweepStatus(submission, items),
    ...learnedOf(submission, items),
    advice: adviceOf(submission, items),
    items: items.filter(which).map((item) => itemStatus(submission, item, entryOf)),
  };
}

/** Of items whose requests differ, that for the first. */
function learnedOf({ record, spool }: SubmissionState, [first]: readonly Item[]): Pick<JobStatus, "learned"> {
  if (!record.steering?.learn) return {};
  const learned = readLearned(spool, requestPlaceOf(record, first?.part ?? 0));
  if (!learned) return { learned: null };
  return { learned: { memoryBytes: learned.bytes, runs: learned.runs, largestBytes: learned.largestBytes } };
}
