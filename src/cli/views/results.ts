// Results for a terminal, a spreadsheet and a program.

import type { ResultRow } from "../../submit/follow/results/rows.js";
import { showMemory } from "../../units/memory.js";
import { typedJsonText } from "../../units/typed-json.js";
import { withVisibleControls } from "../../units/words.js";
import { table } from "../output.js";
import { isNumberText, type ResultColumn, SHORT_NAMES } from "./result-columns.js";
import { cut } from "./submission.js";
import { duration } from "./used.js";

/** One long value would widen every row. */
const WIDEST_CELL = 60;

/** `order` has the rows' places. */
export function resultsTable(
  rows: readonly ResultRow[],
  columns: readonly ResultColumn[],
  order: readonly number[],
): string {
  // A lower bound is marked in the memory's own cell.
  const shown = columns.filter(
    ({ name, cells }) => name !== "lowerBound" && (name !== "problem" || cells.some(Boolean)),
  );
  const header = shown.map(({ name, source }) =>
    source === "allot" ? (SHORT_NAMES[name] ?? name).toUpperCase() : cut(oneLine(name), WIDEST_CELL),
  );
  const cellOf = ({ name, cells }: ResultColumn, place: number): string => {
    const text = cells[place];
    if (text === undefined) return "";
    if (name === "timeSeconds") return duration(Number(text));
    if (name === "memoryBytes")
      return `${rows[place]?.used.lowerBound ? ">=" : ""}${showMemory(Number(text))}`;
    return name === "problem" ? `result ${text}` : cut(oneLine(text), WIDEST_CELL);
  };
  return table([header, ...order.map((place) => shown.map((column) => cellOf(column, place)))]);
}

function oneLine(text: string): string {
  return withVisibleControls(text).replaceAll("\n", "\\n").replaceAll("\t", "\\t");
}

export function resultsCsv(columns: readonly ResultColumn[], order: readonly number[]): string {
  const lines = [
    columns.map(({ name }) => name),
    ...order.map((place) => columns.map(({ cells }) => cells[place])),
  ];
  return lines.map((cells) => `${cells.map(csvCell).join(",")}\n`).join("");
}

/** A spreadsheet runs what starts with one of these signs, also in quotes, unless an apostrophe comes first. */
function csvCell(text = ""): string {
  const isFormula = /^(\s*[=+\-@＝＋－＠]|[\t\r])/.test(text) && !isNumberText(text);
  const safe = isFormula ? `'${text}` : text;
  // Some split at semicolons and tabs too.
  return /[",;\t\r\n]|^ | $/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

/** A list, with a row on each line. */
export function resultsJson(rows: readonly ResultRow[], order: readonly number[]): string {
  const lines = order.map((place) => {
    const { id, item, columns, result, ...rest } = rows[place] as ResultRow;
    const [before, after] = [JSON.stringify({ id, item, columns }), JSON.stringify(rest)];
    return `  ${before.slice(0, -1)},"result":${typedJsonText(result)},${after.slice(1)}`;
  });
  // JSON leaves some controls as they are, and reads them the same when they are spelt out.
  return withVisibleControls(`[\n${lines.join(",\n")}\n]\n`);
}
