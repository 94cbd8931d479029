// Puts a sweep's item into its command. A value is only ever part of one argument.

import { basename } from "node:path";
import { AllotError } from "../../errors.js";
import { nearest, quoted } from "../../units/words.js";
import type { Sweep } from "./read.js";

export interface Values {
  /** What `{}` stands for. */
  text?: string;
  /** What `{NAME}` stands for. */
  cells?: Record<string, string>;
}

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

export function fillTemplate(command: readonly string[], { text, cells }: Values): string[] {
  const valueFor = (name: string): string | undefined =>
    name === "" ? text : cells && Object.hasOwn(cells, name) ? cells[name] : undefined;
  return command.map((word) =>
    word.replace(PLACEHOLDER, (all, doubled: string | undefined, name: string) => {
      if (doubled === undefined) return valueFor(name) ?? all;
      return doubled === "" || (cells && (NAME.test(doubled) || Object.hasOwn(cells, doubled)))
        ? `{${doubled}}`
        : all;
    }),
  );
}

/** The command to store: checked against every item, and with `{}` at its end if a list's has none. */
export function templateFor(command: readonly string[], { name, columns, entries }: Sweep): string[] {
  const used = namesUsed(command);
  const wanted = used.filter(
    (each) => each === "" || columns?.includes(each) || (columns && NAME.test(each)),
  );
  const choices = `its columns are ${columns
    ?.slice(0, 20)
    .map((column) => `{${column}}`)
    .join(", ")}`;
  if (wanted.length === 0 && columns) throw bad(`the command uses no column of ${name}`, choices);
  const stray = used.find(
    (each) => NAME.test(each) && command.some((word) => word.endsWith(`{${each}}`) && !/\s/.test(word)),
  );
  if (wanted.length === 0 && stray) {
    throw bad(
      `${name} has no column {${stray}}`,
      "give it a header and the ending .csv, or write {} for the whole line",
    );
  }
  const unknown = wanted.find((each) => each !== "" && !columns?.includes(each));
  if (unknown !== undefined) {
    const meant = nearest(unknown, columns ?? []);
    const hint = meant ? `did you mean {${meant}}?` : `${choices}; for the text itself write {{${unknown}}}`;
    throw bad(`${name} has no column {${unknown}}`, hint);
  }

  const template = wanted.length > 0 ? [...command] : [...command, "{}"];
  const inShell = shellText(template);
  for (const entry of entries) {
    for (const each of wanted.length > 0 ? wanted : [""]) {
      const value =
        each === ""
          ? entry.text
          : entry.cells && Object.hasOwn(entry.cells, each)
            ? entry.cells[each]
            : undefined;
      const where = `${name}, line ${entry.line}`;
      if (value === undefined && each === "")
        throw bad(`{} stands for a line, but ${name} is a table`, choices);
      if (value === undefined) throw bad(`${where} has no ${quoted(each)}`, "give every item a value for it");
      if (value.includes("\0") || Buffer.byteLength(value) > MAX_WORD_BYTES) {
        throw bad(
          `${where} cannot be an argument: it holds a NUL, or is over 128 KiB`,
          "put it in a file, and pass the file's name",
        );
      }
      if (inShell.includes(each) && /[$`;&|<>()'"\\\n]/.test(value)) {
        throw bad(
          `${where}: inside a shell's script, ${quoted(value)} would be run as code`,
          `pass it beside the script: sh -c '... "$1"' sh {${each}}`,
        );
      }
    }
  }
  return template;
}

/** The placeholders inside the script of `sh -c`. One that is the whole script is plainly meant as code. */
function shellText(command: readonly string[]): string[] {
  // It may stand behind env, timeout, conda run or a container's client.
  const shell = command.findIndex((word) => /^(ba|da|k|z)?sh$/.test(basename(word)));
  const flag = command.findIndex((word, at) => at > shell && /^-[a-z]*c[a-z]*$/.test(word));
  const script = shell >= 0 && flag >= 0 ? (command[flag + 1] ?? "") : "";
  return /^\{[^{}]*\}$/.test(script) ? [] : namesUsed([script]);
}

function bad(message: string, hint: string): AllotError {
  return new AllotError("bad-input", message, { hint });
}
