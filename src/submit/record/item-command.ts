// The words that an item starts with, on every scheduler and on none.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { RequestFields } from "../../request/fields.js";
import type { JobRecord } from "./format.js";

export const SCRIPT_FILE = "script";

export function threadsOf(record: Pick<JobRecord, "threads">, request: RequestFields): string | undefined {
  return record.threads ?? (request.parallelizationMode === "external" ? "1x1" : undefined);
}

/** What follows `allot`, up to the user's command. `counts` are for a job that has no scheduler to tell them. */
export function runWords(
  record: Pick<JobRecord, "threads" | "framework">,
  request: RequestFields,
  counts: readonly string[] = [],
): string[] {
  const threads = threadsOf(record, request);
  return [
    "run",
    ...counts,
    ...(record.framework ? ["--framework", record.framework] : []),
    ...(threads ? ["--threads", threads] : []),
    "--",
  ];
}

/** By its interpreter, as the kernel would, since a home directory may forbid running files. */
export function scriptWords({ shell }: JobRecord, spool: string): string[] {
  const path = join(spool, SCRIPT_FILE);
  const [, program, option] =
    /^#![ \t]*(\S+)[ \t]*(.*?)[ \t]*$/m.exec(readFileSync(path, "utf8").split("\n", 1)[0] ?? "") ?? [];
  return [program ?? shell ?? "bash", ...(option ? [option] : []), path];
}

/** The profile's lines run in the job's own environment, and then become the command. */
export function afterSetup({ setup }: JobRecord, words: readonly string[]): string[] {
  if (setup.length === 0) return [...words];
  // A login shell would define `module`, but on some systems also reset the caller's PATH.
  const login =
    "command -v module >/dev/null || { allot_path=$PATH; . /etc/profile; PATH=$allot_path:$PATH; }";
  const lines = [...(setup.some((line) => /\b(module|ml)\b/.test(line)) ? [login] : []), ...setup];
  // The words are put aside, since a script that the lines source would see them as its own arguments.
  const script = ['allot_words=("$@"); set --', ...lines, 'exec "${allot_words[@]}"'].join("\n");
  return ["bash", "-c", script, "allot", ...words];
}
