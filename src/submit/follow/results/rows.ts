import { unsupported } from "../../../errors.js";
import { hasEnded, type JobState } from "../../../schedulers/kit/control.js";
import type { TypedObject } from "../../../units/typed-json.js";
import { backendOf } from "../../backends/table.js";
import { resultPath } from "../../record/result-file.js";
import { type ItemRun, lastRunOf, standingItems, withRetries } from "../../record/retries/standing.js";
import type { Selection } from "../../record/submission.js";
import { storedEntries } from "../../sweep/read.js";
import type { Entry } from "../../sweep/sweep.js";
import { namesUsed } from "../../sweep/template.js";
import { attemptsOf, type Used, usedBy } from "../attempts.js";
import { refresh } from "../poll.js";
import { type ReadResult, readResult } from "./read.js";

/**
 * An item of a sweep, or a plain job, with what it wrote to the file named by `ALLOT_RESULT`.
 *
 * @example
 * for (const { columns, result } of await sweep.results()) console.log(columns.lr, result?.loss);
 */
export interface ItemResult<Result = Record<string, unknown>> {
  id: string;
  /** `null` for a plain job. */
  item: number | null;
  /** Its values, as they were passed. A plain line is `input`. */
  columns: Record<string, string>;
  /** Its last attempt's, once that has ended, however it ended. A whole number that no `number` holds is a `bigint`. */
  result: Result | null;
  /** Why an item that has ended has no result: `missing`, or `malformed: ...` or `unreadable: ...` with the cause. */
  problem: string | null;
  state: JobState;
  exitCode: number | null;
  /** How often it has run, in later retries too. */
  attempts: number;
  /** In all of its attempts. */
  used: Used;
}

export type ResultRow = ItemResult<TypedObject>;

const LINE_COLUMN = "input";

/** A row for each item, in order, as things stand now. */
export async function resultsOf(selection: Selection, signal?: AbortSignal): Promise<ResultRow[]> {
  const { submission } = selection;
  const { record, spool } = submission;
  if (!submission.isRecorded)
    throw unsupported(
      `allot did not submit ${submission.idOf()}, so it has no results`,
      "send its script with allot submit --file",
    );
  await refresh([submission], signal);
  for (const each of withRetries(selection)) await backendOf(each.submission).saveResults?.(each, signal);
  const entryOf = record.kind === "sweep" ? storedEntries(spool) : undefined;
  const passesLine = namesUsed(record.command).includes("");
  return standingItems(selection).map((item) => ({
    id: submission.idOf(item.number),
    item: record.kind === "job" ? null : item.number,
    columns: entryOf ? columnsOf(entryOf(item.number), passesLine) : {},
    ...resultOf(lastRunOf(submission, item)),
    state: item.outcome.state,
    exitCode: item.outcome.exitCode ?? null,
    attempts: attemptsOf(submission, item).length,
    used: usedBy(submission, item),
  }));
}

function columnsOf({ text = "", cells }: Entry, passesLine: boolean): Record<string, string> {
  // A line of JSON has only its cells to show. A plain line has cells if it stands beside a grid.
  if (cells && (!passesLine || /^\{".*\}$/.test(text.replace(/\s/g, "")))) return cells;
  return { [cells && LINE_COLUMN in cells ? "{}" : LINE_COLUMN]: text, ...cells };
}

/** What a running item has written may be only the half of it, or not its last word. */
function resultOf({ submission: { spool }, item: { number, outcome } }: ItemRun): ReadResult {
  if (!hasEnded(outcome.state)) return { result: null, problem: null };
  return readResult(resultPath({ spool, item: number, attempt: (outcome.earlier?.length ?? 0) + 1 }));
}
