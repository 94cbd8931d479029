// Every combination of some values, by itself or for each item of a file.

import { badInput, usageError } from "../../errors.js";
import { MAX_ITEMS } from "../../schedulers/kit/control-steps.js";
import { quoted } from "../../units/words.js";
import type { Entry, Sweep } from "./sweep.js";
import { isColumnName, namesUsed } from "./template.js";

/** In the order given. The last changes fastest. */
export type Grid<Value = string> = readonly (readonly [name: string, values: readonly Value[]])[];

const EXAMPLE = "write --grid lr=1e-3,1e-2, or --grid seed=0..4";
const RANGE = /^(-?\d+)\.\.(-?\d+)(?:\.\.(\d+))?$/;
/** What was meant as a range, such as 0.1..0.5 or 1...3, and is no path. */
const NEAR_RANGE = /^[+-]?[\d.][\d.e+-]*\.\.[\d.e+-]*$/i;
const CLOSERS: Record<string, string> = { "[": "]", "(": ")", "{": "}" };

/** From the texts of `--grid`. */
export function parseGrid(flags: readonly string[]): Grid {
  return flags.map((flag) => {
    const [, name, list = ""] = /^([^=]*)=(.*)$/s.exec(flag) ?? [];
    if (name === undefined) throw usageError(`--grid cannot be ${quoted(flag)}`, EXAMPLE);
    const typed = splitValues(list);
    if (typed.includes("")) throw usageError(`--grid ${quoted(flag)} has an empty value`, EXAMPLE);
    const values: string[] = [];
    for (const text of typed) {
      for (const value of rangeOf(text, name) ?? [text]) values.push(value);
      refuseTooMany(values.length);
    }
    return [name, values];
  });
}

/** At each comma that is not after a backslash or inside a pair of brackets, as in `[64,64],[128,128]`. */
function splitValues(list: string): string[] {
  const values = [""];
  const open: string[] = [];
  for (const { 0: token, index } of list.matchAll(/\\,|./gs)) {
    const closer = CLOSERS[token];
    if (closer && list.includes(closer, index)) open.push(closer);
    else if (token === open.at(-1)) open.pop();
    if (token === "," && open.length === 0) values.push("");
    else values[values.length - 1] += token === "\\," ? "," : token;
  }
  return values;
}

/** As a shell's `{0..4}`: with both ends, either way, perhaps with a step, and padded if an end is. */
function rangeOf(text: string, name: string): string[] | undefined {
  const [, from, to = "", by = "1"] = RANGE.exec(text.trim()) ?? [];
  if (from === undefined && !NEAR_RANGE.test(text.trim())) return undefined;
  if (from === undefined || BigInt(by) === 0n) {
    throw usageError(
      `in --grid ${name}, ${quoted(text)} is not a range of whole numbers`,
      "write 0..4, or 0..100..10 with a step, or list the values",
    );
  }
  const [first, last] = [BigInt(from), BigInt(to)];
  const step = last < first ? -BigInt(by) : BigInt(by);
  const length = Number((last - first) / step) + 1;
  refuseTooMany(length);
  const width = [from, to].some((end) => /^-?0\d/.test(end)) ? Math.max(from.length, to.length) : 0;
  return Array.from({ length }, (_, at) => {
    const value = first + BigInt(at) * step;
    return value < 0 ? `-${`${-value}`.padStart(width - 1, "0")}` : `${value}`.padStart(width, "0");
  });
}

export function combinationsOf<Value>(grid: Grid<Value>): Record<string, Value>[] {
  refuseTooMany(grid.reduce((product, [, values]) => product * values.length, 1));
  let points: Record<string, Value>[] = [{}];
  for (const [name, values] of grid)
    points = points.flatMap((point) => values.map((value) => ({ ...point, [name]: value })));
  return points;
}

/** The sweep that is `each` times `grid`, and the command for it. With no grid, both are as they were. */
export function withGrid(
  each: Sweep | undefined,
  grid: Grid,
  command: readonly string[],
): { sweep: Sweep | undefined; command: readonly string[] } {
  if (grid.length === 0) return { sweep: each, command };
  checkGrid(grid, each);
  const names = grid.map(([name]) => name);
  const used = namesUsed(command);
  const points = combinationsOf(grid);
  refuseTooMany(points.length * (each?.entries.length ?? 1));
  const entries = each
    ? each.entries.flatMap((entry) =>
        points.map((point): Entry => ({ ...entry, cells: { ...entry.cells, ...point } })),
      )
    : points.map((cells, at) => ({ line: at + 1, cells }));
  if (each?.columns && !used.some((name) => name === "" || each.columns?.includes(name)))
    throw badInput(`the command uses no column of ${each.name}`, `write one, such as {${each.columns[0]}}`);
  const sweep = {
    name: each?.name ?? "the grid",
    entries,
    columns: [...(each?.columns ?? []), ...names],
    notes: [...(each?.notes ?? []), ...notesOn(grid, used)],
  };
  // As without a grid, a line that has no place of its own is the last argument.
  return { sweep, command: each && !each.columns && !used.includes("") ? [...command, "{}"] : command };
}

function checkGrid(grid: Grid, each: Sweep | undefined): void {
  for (const [at, [name, values]] of grid.entries()) {
    if (!isColumnName(name))
      throw usageError(
        `${quoted(name)} cannot be a name in a grid`,
        "start it with a letter, and go on with letters, digits, dots, - or _",
      );
    if (values.length === 0) throw usageError(`the grid has no values for ${name}`, "give it one or more");
    if (grid.findIndex(([other]) => other === name) < at)
      throw usageError(`the grid has ${name} twice`, `give all of its values at once, as in ${name}=1,2`);
    if (each?.columns?.includes(name))
      throw usageError(`${name} is both in the grid and a column of ${each.name}`, "rename one of them");
  }
}

function notesOn(grid: Grid, used: readonly string[]): string[] {
  return grid.flatMap(([name, values]) => {
    if (!used.includes(name)) return [`the command has no {${name}}, so it is the same for each ${name}`];
    const padded = values.find((value) => value !== value.trim());
    return padded ? [`${name} ${quoted(padded)} starts or ends in a space, which is passed with it`] : [];
  });
}

function refuseTooMany(items: number): void {
  if (items <= MAX_ITEMS) return;
  throw badInput(
    `the grid makes more than ${MAX_ITEMS} items, the most in one sweep`,
    "split it, or give each job several",
  );
}
