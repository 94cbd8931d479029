import { usageError } from "../../errors.js";
import { hasEnded } from "../../schedulers/kit/control.js";
import { MISSING } from "../../submit/follow/results/read.js";
import { type ResultRow, resultsOf } from "../../submit/follow/results/rows.js";
import type { Selection } from "../../submit/record/submission.js";
import { count, quoted, withVisibleControls } from "../../units/words.js";
import { type Command, JSON_FLAG } from "../command.js";
import { isTerminal, print, sayNotes, sayWarnings } from "../output.js";
import { selectAll } from "../submission-follow.js";
import { type ResultColumn, resultColumns, sortedPlaces, unknownSortKey } from "../views/result-columns.js";
import { resultsCsv, resultsJson, resultsTable } from "../views/results.js";

export const resultsCommand: Command = {
  summary: "Show a table of a sweep's items and their results",
  usage: "ID [--sort KEY] [--csv | --json]",
  details: `
Each item may write one JSON object to the file named by $ALLOT_RESULT. Its keys become columns,
beside the item's inputs, state, time and memory. It works while the sweep runs, and for one job.`,
  flags: {
    sort: { value: "KEY", help: "sort by this column, the smallest first; -KEY puts the largest first" },
    csv: { help: "print CSV" },
    ...JSON_FLAG,
  },
  maxArgs: 1,
  examples: ["allot results slurm:81 --sort loss", "allot results 81 --sort -accuracy --csv >runs.csv"],
  async run(call) {
    if (call.has("csv") && call.has("json")) throw usageError("--csv and --json are two formats", "give one");
    if (call.all("sort").length > 1) throw usageError("--sort takes one column", "give it once");
    const selection = (await selectAll(call, "results"))[0] as Selection;
    const rows = await resultsOf(selection);
    const key = call.text("sort");
    const columns = call.has("json") && key === undefined ? [] : resultColumns(rows);
    const order = orderOf(rows, columns, key);
    if (call.has("json")) print(resultsJson(rows, order));
    else if (call.has("csv")) {
      const csv = resultsCsv(columns, order);
      print(isTerminal(1) ? withVisibleControls(csv) : csv);
    } else print(resultsTable(rows, columns, order));
    if (!call.has("json")) sayNotes(notesOn(rows));
    const { problem } = selection.submission;
    sayWarnings(problem ? [`${problem.message}\n  what is shown is the last state known`] : []);
    return 0;
  },
};

function orderOf(
  rows: readonly ResultRow[],
  columns: readonly ResultColumn[],
  key: string | undefined,
): number[] {
  if (key === undefined) return [...rows.keys()];
  const sorted = sortedPlaces(columns, key);
  if (sorted) return sorted;
  // Before the first result, nobody knows its keys.
  if (rows.some(({ result }) => result)) throw unknownSortKey(columns, key);
  sayNotes([`no item has a result, so there is no ${quoted(key)} to sort by`]);
  return [...rows.keys()];
}

function notesOn(rows: readonly ResultRow[]): string[] {
  const open = rows.filter(({ state }) => !hasEnded(state)).length;
  if (open > 0) return [`${open} of ${count(rows.length, "item")} ${open === 1 ? "has" : "have"} not ended`];
  const isUnused = rows.every(({ problem }) => problem === MISSING);
  return isUnused ? ["for a result, write one JSON object to the file named by $ALLOT_RESULT"] : [];
}
