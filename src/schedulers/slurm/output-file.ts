// Where the output of a job went that allot did not submit.

import { existsSync, readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { readOrEmpty } from "../../system/files.js";
import { MiB } from "../../units/memory.js";

/** What sbatch's file name patterns stand for. */
export interface OutputOwner {
  id: string;
  index?: number;
  elementId: string | undefined;
  name: string;
  cwd: string;
  host: string | undefined;
  user: string;
}

/** What `%a` gives outside an array. */
const NO_INDEX = "4294967294";
const WIDEST = 10;

/** `shown` is squeue's word for it. Where none was asked for, that has `jobId` even for an element of an array. */
export function queuedOutput(shown: string, jobId: string, owner: OutputOwner): string | undefined {
  const isUsual = shown === "" || shown === `${owner.cwd}/slurm-${jobId}.out`;
  return filledPath(isUsual ? usualPattern(owner) : shown, owner);
}

/** The accounting keeps no path, and the script may have been edited since. So only a file that is there counts. */
export function outputFromSubmitLine(words: readonly string[], owner: OutputOwner): string | undefined {
  const script = scriptIn(words, owner.cwd);
  // What follows the script or --wrap is not sbatch's own, and may well have an -o too.
  const end = script?.at ?? words.findIndex((word) => /^--wrap|^[^-].*\.(sh|sbatch|slurm)$/.test(word));
  const options = end < 0 ? words : words.slice(0, end);
  const directives = script?.text.match(/^#SBATCH\s.*/gm) ?? [];
  const asked = [...directives, options.join(" ")].flatMap((line) => outputOption(line) ?? []).at(-1);
  const patterns = [...(asked === undefined ? [] : [asked]), usualPattern(owner)];
  return patterns.map((pattern) => filledPath(pattern, owner)).find((path) => path && existsSync(path));
}

function usualPattern({ index }: OutputOwner): string {
  return index === undefined ? "slurm-%j.out" : "slurm-%A_%a.out";
}

/** `undefined` while a part of it is not known, such as the node of a job that waits. */
function filledPath(pattern: string, owner: OutputOwner): string | undefined {
  const { id, index, elementId, name, cwd, host, user } = owner;
  // A backslash anywhere turns all the patterns off.
  if (pattern.includes("\\")) return resolve(cwd, pattern.replace(/\\(.?)/g, "$1"));
  const jobId = index === undefined ? id : elementId;
  const numbers: Record<string, string | undefined> = {
    A: id,
    a: index?.toString() ?? NO_INDEX,
    j: jobId,
    J: jobId,
    n: "0",
    t: "0",
  };
  const words: Record<string, string | undefined> = { N: host, s: "batch", u: user, x: name, "%": "%" };
  let isKnown = true;
  const path = pattern.replace(/%(\d*)([AajJntNsux%])/g, (_, width: string, letter: string) => {
    const value = numbers[letter]?.padStart(Math.min(WIDEST, Number(width)), "0") ?? words[letter];
    isKnown &&= value !== undefined;
    return value ?? "";
  });
  return isKnown ? resolve(cwd, path) : undefined;
}

function outputOption(line: string): string | undefined {
  return /\s(?:-o\s*|--output[=\s]\s*)["']?([^\s"']+)/.exec(line)?.[1];
}

/** The first word after the program that names a script. */
function scriptIn(words: readonly string[], cwd: string): { at: number; text: string } | undefined {
  for (const [at, word] of words.entries()) {
    if (word.startsWith("--wrap")) break;
    const text = at === 0 || word.startsWith("-") ? "" : textAt(resolve(cwd, word));
    if (text.startsWith("#!")) return { at, text };
  }
  return undefined;
}

function textAt(path: string): string {
  return readOrEmpty(() => {
    const stats = statSync(path);
    return stats.isFile() && stats.size < MiB ? readFileSync(path, "utf8") : "";
  });
}
