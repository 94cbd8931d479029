// Results as columns, each with a name of its own, and sorted by any of them.

import { usageError } from "../../errors.js";
import type { ResultRow } from "../../submit/follow/results/rows.js";
import {
  isTypedObject,
  type TypedJson,
  TypedNumber,
  type TypedObject,
  typedJsonText,
} from "../../units/typed-json.js";
import { nearest, quoted } from "../../units/words.js";

export interface ResultColumn {
  name: string;
  /** Where it comes from: the sweep's file, the items' results, or allot itself. */
  source: "column" | "result" | "allot";
  /** One for each row; `undefined` where that has none. */
  cells: (string | undefined)[];
}

/** Items that each have keys of their own would make a table as wide as it is long. */
const MOST_KEYS = 1000;

const OWN_COLUMNS: Record<string, (row: ResultRow) => string | number | null> = {
  item: ({ item, id }) => item ?? id,
  state: ({ state }) => state,
  attempts: ({ attempts }) => attempts,
  timeSeconds: ({ used }) => used.timeSeconds && Number(used.timeSeconds.toFixed(3)),
  memoryBytes: ({ used }) => used.memoryBytes,
  lowerBound: ({ used }) => (used.memoryBytes === null ? null : `${used.lowerBound}`),
  problem: ({ problem }) => problem,
};

/** What a terminal's table calls them. */
export const SHORT_NAMES: Record<string, string> = { timeSeconds: "time", memoryBytes: "memory" };

/** The item, its columns, its result's keys, and how it ran. A name that is taken gets its source in front: `result.seed`. */
export function resultColumns(rows: readonly ResultRow[]): ResultColumn[] {
  const own = Object.entries(OWN_COLUMNS).map(
    ([name, of]): ResultColumn => ({ name, source: "allot", cells: rows.map((row) => of(row)?.toString()) }),
  );
  const given = spread(
    rows.map(({ columns }) => Object.entries(columns)),
    "column",
  );
  const users = [...given, ...keyColumns(rows)];
  const taken = new Set(Object.keys(OWN_COLUMNS));
  for (const column of users) {
    while (taken.has(column.name)) column.name = `${column.source}.${column.name}`;
    taken.add(column.name);
  }
  return [...own.slice(0, 1), ...users, ...own.slice(1)];
}

function keyColumns(rows: readonly ResultRow[]): ResultColumn[] {
  const pairs = rows.map(({ result }) => (result ? flattened(result) : []));
  const keys = new Set<string>();
  for (const own of pairs) for (const [key] of own) keys.add(key);
  if (keys.size <= MOST_KEYS) return spread(pairs, "result");
  const cells = rows.map(({ result }) => (result ? typedJsonText(result) : undefined));
  return [{ name: "result", source: "result", cells }];
}

type Pair = [name: string, text: string | undefined];

/** A column for each name that any row has, in the order in which they first appear. */
function spread(rows: readonly Pair[][], source: ResultColumn["source"]): ResultColumn[] {
  const columns = new Map<string, ResultColumn>();
  for (const [at, pairs] of rows.entries()) {
    for (const [name, text] of pairs) {
      const column = columns.get(name) ?? { name, source, cells: Array(rows.length).fill(undefined) };
      columns.set(name, column);
      column.cells[at] = text;
    }
  }
  return [...columns.values()];
}

/** `{"val": {"loss": 1}}` has the key `val.loss`. Where two keys would so become one, objects stay whole. */
function flattened(object: TypedObject): Pair[] {
  const entries = Object.entries(object);
  const pairs = entries.flatMap(([key, value]): Pair[] => {
    const inner = isTypedObject(value) ? flattened(value) : [];
    return inner.length > 0 ? inner.map(([name, text]) => [`${key}.${name}`, text]) : [[key, cellOf(value)]];
  });
  const areDistinct = new Set(pairs.map(([name]) => name)).size === pairs.length;
  return areDistinct ? pairs : entries.map(([key, value]) => [key, cellOf(value)]);
}

function cellOf(value: TypedJson): string | undefined {
  if (value === null) return undefined;
  if (value instanceof TypedNumber) return value.text;
  return typeof value === "string" ? value : typedJsonText(value);
}

export function isNumberText(text: string): boolean {
  return /^[+-]?(Infinity|(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?)$/.test(text);
}

/** `key` is a column's name, after a minus for the largest first. `undefined` if there is no such column. */
export function sortedPlaces(columns: readonly ResultColumn[], key: string): number[] | undefined {
  const named = (name: string): ResultColumn | undefined =>
    columns.find((column) => column.name === name) ??
    columns.find((column) => `${column.source}.${column.name}` === name) ??
    columns.find((column) => column.source === "allot" && isShownAs(column, name));
  const isDescending = key.startsWith("-") && !named(key);
  const column = named(isDescending ? key.slice(1) : key);
  if (!column) return undefined;
  const sign = isDescending ? -1 : 1;
  const keys = column.cells.map(sortKeyOf);
  keys.sort((a, b) => a.rank - b.rank || sign * (a.value < b.value ? -1 : a.value > b.value ? 1 : 0));
  return keys.map(({ place }) => place);
}

function isShownAs({ name }: ResultColumn, typed: string): boolean {
  return (SHORT_NAMES[name] ?? name) === typed.toLowerCase();
}

/** Numbers, then text, then NaN, then nothing, whichever way it sorts: a run that diverged is never the best. */
function sortKeyOf(
  text: string | undefined,
  place: number,
): { place: number; rank: number; value: number | bigint | string } {
  if (text === undefined || text === "") return { place, rank: 3, value: 0 };
  if (text === "NaN") return { place, rank: 2, value: 0 };
  if (!isNumberText(text)) return { place, rank: 1, value: text };
  return { place, rank: 0, value: new TypedNumber(text).value };
}

export function unknownSortKey(columns: readonly ResultColumn[], key: string): Error {
  const names = columns.map(({ name }) => name);
  const meant = nearest(key.replace(/^-/, ""), names);
  return usageError(
    `there is no column ${quoted(key)} to sort by`,
    meant ? `did you mean ${quoted(meant)}?` : `choose from ${names.slice(0, 30).join(", ")}`,
  );
}
