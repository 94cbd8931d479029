// The words that an item starts with, on every scheduler and on none. `--dry-run` prints these same words.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { PlanOptions } from "../../plan/types.js";
import type { RequestFields } from "../../request/fields.js";
import { lowerWords } from "../../request/values.js";
import type { Entry } from "../sweep/sweep.js";
import { fillTemplate } from "../sweep/template.js";
import { type JobRecord, type RunChoices, requestOfPart, runChoicesOf } from "./format.js";
import { SCRIPT_FILE } from "./spec.js";

/** What `allot run` is told in the job, beside the counts that a scheduler gives it. */
export function runOptionsOf(choices: RunChoices, request: RequestFields): RunChoices {
  const threads = choices.threads ?? (request.parallelizationMode === "external" ? "1x1" : undefined);
  return { ...choices, threads };
}

/** What follows `allot`, up to the user's command. */
export function runWords(options: PlanOptions): string[] {
  const flags = Object.entries(options).flatMap(([key, value]) => {
    if (value === undefined || value === false) return [];
    return value === true ? [`--${lowerWords(key)}`] : [`--${lowerWords(key)}`, `${value}`];
  });
  return ["run", ...flags, "--"];
}

export function runWordsOfPart(record: JobRecord, part: number): string[] {
  return runWords(runOptionsOf(runChoicesOf(record), requestOfPart(record, part)));
}

/** The user's words, with an item's values in them. */
export function filledCommand(command: readonly string[], entry: Entry | undefined): string[] {
  return entry ? fillTemplate(command, entry) : [...command];
}

export interface StoredScript {
  path: string;
  text: string;
}

export function storedScript({ script }: JobRecord, spool: string): StoredScript | undefined {
  const path = join(spool, SCRIPT_FILE);
  return script === null ? undefined : { path, text: readFileSync(path, "utf8") };
}

/** A script runs as it is. A command runs behind `run`, which is allot and its words. */
export function itemCommand(
  record: JobRecord,
  script: StoredScript | undefined,
  run: readonly string[],
  command: readonly string[],
): string[] {
  return afterSetup(record, [...(script ? scriptWords(record, script) : run), ...command]);
}

/** By its interpreter, as the kernel would, since a home directory may forbid running files. */
function scriptWords({ shell }: JobRecord, { path, text }: StoredScript): string[] {
  const [, program, option] = /^#![ \t]*(\S+)[ \t]*(.*?)[ \t]*$/m.exec(text.split("\n", 1)[0] ?? "") ?? [];
  return [program ?? shell ?? "bash", ...(option ? [option] : []), path];
}

/** The profile's lines run in the job's own environment, and then become the command. */
export function afterSetup({ setup }: Pick<JobRecord, "setup">, words: readonly string[]): string[] {
  if (setup.length === 0) return [...words];
  // A login shell would define `module`, but on some systems also reset the caller's PATH.
  const login =
    "command -v module >/dev/null || { allot_path=$PATH; . /etc/profile; PATH=$allot_path:$PATH; }";
  const lines = [...(setup.some((line) => /\b(module|ml)\b/.test(line)) ? [login] : []), ...setup];
  // The words are put aside, since a script that the lines source would see them as its own arguments.
  const script = ['allot_words=("$@"); set --', ...lines, 'exec "${allot_words[@]}"'].join("\n");
  return ["bash", "-c", script, "allot", ...words];
}
