// Puts a sweep's item into its command. A value is only ever part of one argument.

import { basename } from "node:path";
import { badInput } from "../../errors.js";
import { nearest, quoted } from "../../units/words.js";
import type { Entry, Sweep, Values } from "./sweep.js";

/** `{{lr}}` is the text `{lr}`, and `${lr}` is the shell's. */
const PLACEHOLDER = /\{\{([^{}]*)\}\}|(?<!\$)\{([^{}]*)\}/g;
const NAME = /^[\p{L}_][\p{L}\d_.-]*$/u;
/** Linux takes 128 KiB in one argument. */
const MAX_WORD_BYTES = 128 * 1024 - 1;

/** What stands between braces in the command; "" for `{}`. */
export function namesUsed(command: readonly string[]): string[] {
  const names = command.flatMap((word) => [...word.matchAll(PLACEHOLDER)].flatMap((match) => match[2] ?? []));
  return [...new Set(names)];
}

export function fillTemplate(command: readonly string[], values: Values): string[] {
  const { cells } = values;
  return command.map((word) =>
    word.replace(PLACEHOLDER, (all, doubled: string | undefined, name: string) => {
      if (doubled === undefined) return valueFor(values, name) ?? all;
      return doubled === "" || (cells && (NAME.test(doubled) || Object.hasOwn(cells, doubled)))
        ? `{${doubled}}`
        : all;
    }),
  );
}

/** The command to store: checked against every item, and with `{}` at its end if a list's has none. */
export function templateFor(command: readonly string[], sweep: Omit<Sweep, "notes">): string[] {
  const wanted = placeholdersIn(command, sweep);
  const template = wanted.length > 0 ? [...command] : [...command, "{}"];
  const inShell = shellText(template);
  for (const entry of sweep.entries) {
    for (const name of wanted.length > 0 ? wanted : [""])
      checkValue(sweep, entry, name, inShell.includes(name));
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

function checkValue(sweep: Omit<Sweep, "notes">, entry: Entry, name: string, inShell: boolean): void {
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
  if (inShell && /[$`;&|<>()'"\\\n]/.test(value)) {
    throw badInput(
      `${where}: inside a shell's script, ${quoted(value)} would be run as code`,
      `pass it beside the script: sh -c '... "$1"' sh {${name}}`,
    );
  }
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

/** The placeholders inside the script of `sh -c`. One that is the whole script is plainly meant as code. */
function shellText(command: readonly string[]): string[] {
  // It may stand behind env, timeout, conda run or a container's client.
  const shell = command.findIndex((word) => /^(ba|da|k|z)?sh$/.test(basename(word)));
  const flag = command.findIndex((word, at) => at > shell && /^-[a-z]*c[a-z]*$/.test(word));
  const script = shell >= 0 && flag >= 0 ? (command[flag + 1] ?? "") : "";
  return /^\{[^{}]*\}$/.test(script) ? [] : namesUsed([script]);
}
