import { AllotError, messageOf } from "../../errors.js";
import { MAX_ITEMS } from "../../schedulers/kit/control-steps.js";
import { count, quoted } from "../../units/words.js";
import { readDecimalCommas, unconvertedNumbers } from "./decimal-commas.js";
import type { Entry, Sweep } from "./sweep.js";

const DELIMITERS = [",", ";", "\t", "|"];
/** A title and a few remarks may stand above the header. */
const MAX_HEADER_ROW = 20;
const MAX_COLUMNS = 100_000;
/** How much of the file is searched for the header, under each delimiter. */
const HEADER_CHARACTERS = 1_000_000;

interface Row {
  line: number;
  cells: string[];
}

/** CSV as a spreadsheet saves it. `used` are the columns that the command names, by which the header is known. */
export function readCsv(
  whole: string,
  name: string,
  used: readonly string[],
  inOutput: readonly string[] = [],
): Sweep {
  // Excel's own way to name the delimiter.
  const [, told] = /^"?sep=(.)"?\n/i.exec(whole) ?? [];
  const text = told ? whole.slice(whole.indexOf("\n")) : whole;
  const { delimiter, headerLine } = findHeader(text, told ? [told] : DELIMITERS, used);
  refuseWideRows(text, delimiter, name);
  const allRows = readRows(text, delimiter, name);
  // Taken from the whole text, since the search may have seen only the start of a long header.
  const header = allRows.find(({ line }) => line >= headerLine);
  const rows = allRows.filter(({ line }) => line > (header?.line ?? 0));
  // A header may be capitalised where the command is not.
  const named = [...new Set([...used, ...inOutput])];
  const columns = (header?.cells ?? []).map(
    (cell, _, all) => named.find((each) => alike(each, cell) && !all.includes(each)) ?? cell,
  );
  const twice = named.find((column) => column && columns.indexOf(column) !== columns.lastIndexOf(column));
  if (twice) {
    throw new AllotError("bad-input", `${name} has two columns named ${quoted(twice)}`, {
      hint: "rename one of them",
    });
  }

  const needed = columns.findLastIndex((column) => used.includes(column)) + 1;
  const entries = rows.map(({ line, cells }): Entry => {
    if (cells.length < needed || cells.slice(columns.length).some(Boolean)) {
      throw new AllotError(
        "bad-input",
        `${name}, line ${line} has ${count(cells.length, "value")}, but the header has ${columns.length}`,
        { hint: `give each column a value, and put quotes round one that holds ${quoted(delimiter)}` },
      );
    }
    const pairs = columns.flatMap((column, at) => (column ? [[column, cells[at] ?? ""]] : []));
    return { line, cells: Object.fromEntries(pairs) };
  });
  const notes = delimiter === ";" ? readDecimalCommas(entries, used, name, text) : [];
  for (const column of used.filter((each) => columns.includes(each))) {
    const odd = oddOneOut(entries, column, name);
    notes.push(...(odd.length > 0 ? odd : unconvertedNumbers(entries, column, name)));
  }
  return { name, entries, columns: columns.filter(Boolean), notes };
}

function readRows(text: string, delimiter: string, name: string): Row[] {
  try {
    return rowsOf(text, delimiter, MAX_HEADER_ROW + MAX_ITEMS + 1);
  } catch (cause) {
    throw new AllotError("bad-input", `${name} cannot be read as CSV: ${messageOf(cause)}`, {
      hint: 'close each quote, and write "" for one inside a value',
      cause,
    });
  }
}

/** The parser holds a whole row before it can be refused, and millions of cells take seconds and most of a gigabyte. */
function refuseWideRows(text: string, delimiter: string, name: string): void {
  let [line, columns] = [1, 1];
  let inQuotes = false;
  // A quote opens only at the start of a cell, or straight after one has closed, as the second half of "".
  let mayOpen = true;
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (char === "\n") line++;
    if (char === '"' && (inQuotes || mayOpen)) inQuotes = !inQuotes;
    else if (inQuotes) continue;
    else if (char === "\n") [columns, mayOpen] = [1, true];
    else if (char === delimiter) [columns, mayOpen] = [columns + 1, true];
    else mayOpen &&= char === " " || char === "\t";
    if (columns > MAX_COLUMNS) {
      throw new AllotError(
        "bad-input",
        `${name}, line ${line} has more than ${MAX_COLUMNS} columns, the most in a sweep`,
        {
          hint: "keep the columns that the command uses, and end each row with a newline",
        },
      );
    }
  }
}

export function alike(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}

/** A row of units, an empty cell or a spreadsheet's #DIV/0! would start a job all the same. */
function oddOneOut(entries: readonly Entry[], column: string, name: string): string[] {
  const odd = entries.filter(
    ({ cells }) => !/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(cells?.[column] ?? ""),
  );
  const [first] = odd;
  if (!first || odd.length * 2 >= entries.length) return [];
  return [
    `${name}, line ${first.line}: ${column} is ${quoted(first.cells?.[column] ?? "")} among numbers, and is passed as it is`,
  ];
}

/** The row and delimiter that give the most of the used columns, and then the most columns. */
function findHeader(
  text: string,
  delimiters: string[],
  used: readonly string[],
): { delimiter: string; headerLine: number } {
  let best = { delimiter: ",", headerLine: 0, score: -1 };
  for (const delimiter of delimiters) {
    const top: Row[] = [];
    try {
      rowsOf(text.slice(0, HEADER_CHARACTERS), delimiter, MAX_HEADER_ROW, top);
    } catch {
      // Under the wrong delimiter, quotes look misplaced. The rows before that still count.
    }
    for (const [at, header] of top.entries()) {
      const named = used.filter(
        (column) => column && header.cells.some((cell) => alike(cell, column)),
      ).length;
      const score = named * 1e6 + (named > 0 || at === 0 ? header.cells.length : 0);
      if (score > best.score) best = { delimiter, headerLine: header.line, score };
    }
  }
  return best;
}

function rowsOf(text: string, delimiter: string, most: number, rows: Row[] = []): Row[] {
  const { parse } = require("csv-parse/sync") as typeof import("csv-parse/sync");
  parse(text, {
    delimiter,
    record_delimiter: "\n",
    trim: true,
    relax_quotes: true,
    relax_column_count: true,
    skip_records_with_empty_values: true,
    skip_empty_lines: true,
    to: most,
    on_record(cells: string[], { lines }) {
      rows.push({ line: lines, cells });
      return [];
    },
  });
  return rows;
}
