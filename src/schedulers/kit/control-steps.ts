// The steps that every scheduler's control shares: asking a client, and reading its options and figures.

import { AllotError } from "../../errors.js";
import type { Captured } from "../../system/capture.js";
import { userName } from "../../system/user.js";
import { quoted } from "../../units/words.js";
import { clientFailure, tryClient } from "./client.js";
import type { ExtraOptions, Site, Target } from "./control.js";

export { clockSeconds, sizeBytes } from "./figures.js";

/** A client's output. A failure whose every line is `harmless`, such as a job that has just gone, is none. */
export async function ask(
  site: Site,
  command: string,
  args: readonly string[],
  harmless?: RegExp,
): Promise<string> {
  const { env, signal, mostSeconds } = site;
  const result = await tryClient(command, args, { env, signal, mostSeconds });
  if (result.status === 0 || (harmless && excused(result, harmless))) return result.stdout;
  throw clientFailure(command, result, site.unreachable);
}

function excused({ stdout, stderr }: Captured, harmless: RegExp): boolean {
  const lines = (stderr.trim() || stdout.trim()).split("\n").filter((line) => line.trim());
  return lines.length > 0 && lines.every((line) => harmless.test(line));
}

export function jsonFrom<Shape>(command: string, text: string): Shape {
  try {
    return JSON.parse(text) as Shape;
  } catch (cause) {
    throw new AllotError("scheduler", `${command} printed ${quoted(text.trim())}, not JSON`, { cause });
  }
}

/** The last value of the first of these options that has one. */
export function lastValue(extras: ExtraOptions, ...keys: string[]): string | undefined {
  return keys
    .map((key) => extras.get(key))
    .find(Array.isArray)
    ?.at(-1);
}

/** The names in an option's lists of NAME=VALUE. */
export function namesSet(values: boolean | string[] | undefined): string[] {
  return Array.isArray(values) ? (values.join(" ").match(/(?<=^|[\s,;"])\w+(?==)/g) ?? []) : [];
}

export function idsOf(targets: readonly Target[]): string {
  return targets.map(({ id }) => id).join();
}

/** `12.3`: the element 3 of the array 12. */
export function dottedId(typed: string): { id: string; index: number } | undefined {
  const [, id, index] = /^(\d+)\.(\d+)$/.exec(typed) ?? [];
  return id === undefined ? undefined : { id, index: Number(index) };
}

export const MAX_ITEMS = 100_000;

/** `1-9:2,20%4`, as every scheduler writes an array's range. */
export function indicesIn(text: string | undefined): number[] | undefined {
  if (text === undefined) return undefined;
  const indices = new Set<number>();
  for (const range of text.replace(/%\d+$|[[\]]/g, "").split(",")) {
    const [, first, last = first, step = "1"] = /^(\d+)(?:-(\d+)(?::([1-9]\d*))?)?$/.exec(range.trim()) ?? [];
    const size = (Number(last) - Number(first)) / Number(step) + 1;
    if (!(size >= 1 && indices.size + size <= MAX_ITEMS)) {
      throw new AllotError("bad-input", `the array range ${quoted(text)} cannot be read, or is too large`, {
        hint: `write one like 1-10 or 0-99:3, with at most ${MAX_ITEMS} elements`,
      });
    }
    for (let index = Number(first); index <= Number(last); index += Number(step)) indices.add(index);
  }
  return [...indices].sort((a, b) => a - b);
}

/** Gives each of a scheduler's file-name patterns allot's own spelling. */
export function respell(path: string | undefined, ...pairs: [RegExp, string][]): string | undefined {
  return path && pairs.reduce((text, [pattern, ours]) => text.replace(pattern, ours), path);
}

/** As a scheduler's clients take it. */
export function userOf({ env }: Pick<Site, "env">): string {
  return userName(env) ?? `${process.getuid?.()}`;
}
