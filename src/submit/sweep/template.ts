// Puts a sweep's item into its command. A value is only ever part of one argument.

import { badInput } from "../../errors.js";
import { nearest, quoted } from "../../units/words.js";
import { mayBeCode, type Piece, valueReadAsCode } from "./shell-guard.js";
import type { Entry, Sweep, Values } from "./sweep.js";

/** `{{lr}}` is the text `{lr}`, and `${lr}` is the shell's. */
const PLACEHOLDER = /\{\{([^{}]*)\}\}|(?<!\$)\{([^{}]*)\}/g;
const NAME = /^[\p{L}_][\p{L}\d_.-]*$/u;
/** Linux takes 128 KiB in one argument. */
const MAX_WORD_BYTES = 128 * 1024 - 1;

export function isColumnName(text: string): boolean {
  return NAME.test(text);
}

/** What stands between braces in the command; "" for `{}`. */
export function namesUsed(command: readonly string[]): string[] {
  const names = command.flatMap((word) => [...word.matchAll(PLACEHOLDER)].flatMap((match) => match[2] ?? []));
  return [...new Set(names)];
}

export function fillTemplate(command: readonly string[], values: Values): string[] {
  return command.map((word) =>
    piecesOf(word, values)
      .map(({ text }) => text)
      .join(""),
  );
}

/** A word as the user's own text and the values between. */
function piecesOf(word: string, values: Values): Piece[] {
  const { cells } = values;
  const pieces: Piece[] = [];
  let end = 0;
  for (const { 0: all, 1: doubled, 2: name = "", index } of word.matchAll(PLACEHOLDER)) {
    if (index > end) pieces.push({ text: word.slice(end, index) });
    end = index + all.length;
    if (doubled === undefined) {
      const value = valueFor(values, name);
      pieces.push(value === undefined ? { text: all } : { text: value, name });
    } else {
      const isEscape = doubled === "" || (cells && (NAME.test(doubled) || Object.hasOwn(cells, doubled)));
      pieces.push({ text: isEscape ? `{${doubled}}` : all });
    }
  }
  if (end < word.length) pieces.push({ text: word.slice(end) });
  return pieces;
}

/** The command to store: checked against every item, and with `{}` at its end if a list's has none. */
export function templateFor(command: readonly string[], sweep: Omit<Sweep, "notes">): string[] {
  const wanted = placeholdersIn(command, sweep);
  const template = wanted.length > 0 ? [...command] : [...command, "{}"];
  for (const entry of sweep.entries) {
    const values = (wanted.length > 0 ? wanted : [""]).map((name) => checkedValue(sweep, entry, name));
    if (values.some(mayBeCode)) refuseCode(template, sweep, entry);
  }
  return template;
}

/** The names that the sweep is to fill in. One that looks like a column, but is none, is refused. */
function placeholdersIn(command: readonly string[], { name, columns }: Omit<Sweep, "notes">): string[] {
  const used = namesUsed(command);
  const wanted = used.filter(
    (each) => each === "" || columns?.includes(each) || (columns && NAME.test(each)),
  );
  if (wanted.length === 0 && columns)
    throw badInput(`the command uses no column of ${name}`, columnsText(columns));
  const stray = used.find(
    (each) => NAME.test(each) && command.some((word) => word.endsWith(`{${each}}`) && !/\s/.test(word)),
  );
  if (wanted.length === 0 && stray) {
    throw badInput(
      `${name} has no column {${stray}}`,
      "give it a header and the ending .csv, or write {} for the whole line",
    );
  }
  const unknown = wanted.find((each) => each !== "" && !columns?.includes(each));
  if (unknown === undefined) return wanted;
  const meant = nearest(unknown, columns ?? []);
  const hint = meant
    ? `did you mean {${meant}}?`
    : `${columnsText(columns)}; for the text itself write {{${unknown}}}`;
  throw badInput(`${name} has no column {${unknown}}`, hint);
}

function checkedValue(sweep: Omit<Sweep, "notes">, entry: Entry, name: string): string {
  const value = valueFor(entry, name);
  const where = `${sweep.name}, line ${entry.line}`;
  if (value === undefined && name === "")
    throw badInput(`{} stands for a line, but ${sweep.name} is a table`, columnsText(sweep.columns));
  if (value === undefined)
    throw badInput(`${where} has no ${quoted(name)}`, "give every item a value for it");
  if (value.includes("\0") || Buffer.byteLength(value) > MAX_WORD_BYTES) {
    throw badInput(
      `${where} cannot be an argument: it holds a NUL, or is over 128 KiB`,
      "put it in a file, and pass the file's name",
    );
  }
  return value;
}

function refuseCode(template: readonly string[], sweep: Omit<Sweep, "notes">, entry: Entry): void {
  const code = valueReadAsCode(template.map((word) => piecesOf(word, entry)));
  if (!code) return;
  throw badInput(
    `${sweep.name}, line ${entry.line}: inside a shell's script, ${quoted(code.text)} would be run as code`,
    `pass it beside the script: sh -c '... "$1"' sh {${code.name}}`,
  );
}

function valueFor({ text, cells }: Values, name: string): string | undefined {
  if (name === "") return text;
  return cells && Object.hasOwn(cells, name) ? cells[name] : undefined;
}

function columnsText(columns: readonly string[] | null): string {
  return `its columns are ${columns
    ?.slice(0, 20)
    .map((column) => `{${column}}`)
    .join(", ")}`;
}
