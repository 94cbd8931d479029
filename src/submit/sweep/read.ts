import { readFileSync } from "node:fs";
import { join } from "node:path";
import { AllotError } from "../../errors.js";
import { readUserFile } from "../../host/user-file.js";
import { MAX_ITEMS } from "../../schedulers/kit/control-steps.js";
import { MiB } from "../../units/memory.js";
import { quoted } from "../../units/words.js";
import { alike, readCsv } from "./csv.js";
import type { Grid } from "./grid.js";
import { namesInOutput } from "./output-names.js";
import type { Entry, Sweep } from "./sweep.js";
import { namesUsed } from "./template.js";

/** In the spool. Item N is line N, an `Entry`. */
export const ITEMS_FILE = "items.jsonl";
const MAX_SWEEP_BYTES = 32 * MiB;

/** What else has a say in the names that a file must have. */
interface Beside {
  grid?: Grid;
  output?: string | undefined;
}

/** Reads `--each`. The file's ending gives its format; failing that, the command's placeholders do. */
export function readSweep(
  path: string,
  command: readonly string[],
  { grid = [], output }: Beside = {},
): Sweep {
  const { text, name, encoding } = readUserFile(path, MAX_SWEEP_BYTES);
  const isOwn = (column: string): boolean => !grid.some(([other]) => other === column);
  const used = namesUsed(command).filter(isOwn);
  const byName = used.length > 0 && !used.includes("");
  if (/\.(jsonl|ndjson|json)$/i.test(path) || (byName && /^\s*\{/.test(text)))
    return checked(readJsonLines(text, name));
  if (/\.[ct]sv$/i.test(path) || (byName && namesHeader(text, used)))
    return checked(readCsv(text, name, used, namesInOutput(output).filter(isOwn)));
  const entries = linesOf(text, name);
  const padded = entries.find((entry) => entry.text !== entry.text.trim());
  const notes = padded
    ? [`${name}, line ${padded.line} starts or ends in a space, which is passed with it`]
    : [];
  // Lines are often the names of files, which would then not be found.
  if (encoding === "windows-1252")
    notes.push(`${name} has lines that are not UTF-8, which are read as Windows-1252`);
  return checked({ name, entries, columns: null, notes });
}

/** The library's items: text, numbers or objects. */
export function sweepOf(items: Iterable<unknown>): Sweep {
  const entries: Entry[] = [];
  for (const item of items) {
    const line = entries.length + 1;
    if (line > MAX_ITEMS) throw tooMany("each");
    if (item === null || item === undefined)
      throw new AllotError("bad-input", `item ${line} of each is ${item}`);
    const isRow = typeof item === "object" && !Array.isArray(item);
    const cells =
      isRow &&
      Object.entries(item).flatMap(([key, value]) => (value === undefined ? [] : [[key, textOf(value)]]));
    entries.push({ line, text: textOf(item), ...(cells && { cells: Object.fromEntries(cells) }) });
  }
  return checked({ name: "each", entries, columns: columnsOf(entries), notes: [] });
}

/** A sweep's own copy of its items; item N is line N. */
export function storedEntries(spool: string): (item: number) => Entry {
  const bytes = readFileSync(join(spool, ITEMS_FILE));
  const starts = [0];
  for (let at = bytes.indexOf(10); at >= 0; at = bytes.indexOf(10, at + 1)) starts.push(at + 1);
  return (item) => {
    try {
      return JSON.parse(bytes.toString("utf8", starts[item - 1] ?? bytes.length, starts[item]));
    } catch (cause) {
      throw new AllotError("failed", `line ${item} of ${join(spool, ITEMS_FILE)} is damaged`, { cause });
    }
  };
}

export function allStoredEntries(spool: string): Entry[] {
  const entryOf = storedEntries(spool);
  const lines = readFileSync(join(spool, ITEMS_FILE), "latin1").trimEnd().split("\n");
  return lines.map((_, at) => entryOf(at + 1));
}

/** The library's grid, with each value as it is passed. */
export function gridOf(values: Grid<unknown>): Grid {
  return values.map(([name, list]) => {
    if (list.some((value) => value === undefined))
      throw new AllotError("bad-input", `the grid has an undefined ${name}`);
    return [name, list.map(textOf)];
  });
}

function textOf(value: unknown): string {
  if (typeof value !== "object") return String(value);
  return JSON.stringify(value, (_, each) => (typeof each === "bigint" ? `${each}` : each));
}

function linesOf(text: string, name: string): (Entry & { text: string })[] {
  const entries: (Entry & { text: string })[] = [];
  // Not `split`, which would make a string of each of millions of empty lines.
  for (let from = 0, line = 1; from < text.length; line++) {
    const end = text.indexOf("\n", from);
    const own = text.slice(from, end < 0 ? undefined : end);
    from += own.length + 1;
    if (own.trim() !== "" && entries.push({ line, text: own }) > MAX_ITEMS) throw tooMany(name);
  }
  return entries;
}

/** Braces also occur in the commands of a plain list, as in awk '{print}'. */
function namesHeader(text: string, used: readonly string[]): boolean {
  const words = text.slice(0, 10_000).split(/[\n,;\t|]/);
  return words.some((word) => used.some((each) => alike(each, word.trim().replace(/^"|"$/g, ""))));
}

function readJsonLines(text: string, name: string): Sweep {
  const entries = linesOf(text, name).map(({ line, text: typed }): Entry => {
    let value: unknown;
    try {
      value = JSON.parse(typed);
    } catch (cause) {
      throw new AllotError("bad-input", `${name}, line ${line}: ${quoted(typed)} is not JSON`, {
        hint: 'write one whole object on each line, such as {"lr": 0.1, "seed": 1}',
        cause,
      });
    }
    if (/\.json$/i.test(name) && Array.isArray(value)) {
      throw new AllotError("bad-input", `${name} holds a JSON list, not JSON Lines`, {
        hint: "write one object on each line, as jq -c '.[]' does",
      });
    }
    if (typeof value === "string") return { line, text: value };
    return { line, text: typed.trim(), ...(/^\s*\{/.test(typed) && { cells: cellsOf(typed) }) };
  });
  return { name, entries, columns: columnsOf(entries), notes: [] };
}

/** A valid object's values as they were typed: through a number, 1.0 would become 1 and a long seed another. */
function cellsOf(json: string): Record<string, string> {
  const cells: [string, string][] = [];
  let [depth, key, from] = [0, "", -1];
  for (const { 0: token, index } of json.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]/g)) {
    if (depth === 1 && from >= 0 && (token === "," || token === "}")) {
      const value = json.slice(from, index).trim();
      cells.push([key, value.startsWith('"') ? JSON.parse(value) : value]);
      from = -1;
    } else if (depth === 1 && from < 0) {
      if (token === ":") from = index + 1;
      else if (token.startsWith('"')) key = JSON.parse(token);
    }
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
  }
  return Object.fromEntries(cells);
}

function columnsOf(entries: readonly Entry[]): string[] | null {
  const columns = new Set<string>();
  for (const { cells = {} } of entries) for (const key of Object.keys(cells)) columns.add(key);
  return entries.some(({ cells }) => cells) ? [...columns] : null;
}

function checked(sweep: Sweep): Sweep {
  if (sweep.entries.length > MAX_ITEMS) throw tooMany(sweep.name);
  if (sweep.entries.length > 0) return sweep;
  throw new AllotError("bad-input", `${sweep.name} has no items`, {
    hint: sweep.columns ? "write a row for each job under the header" : "write one line for each job",
  });
}

function tooMany(name: string): AllotError {
  return new AllotError("bad-input", `${name} has more than ${MAX_ITEMS} items, the most in one sweep`, {
    hint: "split it, or give each job several",
  });
}
