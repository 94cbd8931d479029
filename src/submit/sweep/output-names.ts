// An item's own values in the name of its output.

import { nearest, quoted, TERMINAL_CONTROLS } from "../../units/words.js";
import type { Sweep } from "./sweep.js";
import { isColumnName } from "./template.js";

export const OUTPUT_PLACEHOLDER = /\{([^{}]*)\}/g;
/** These keep their meaning beside a column of the same name. */
const RESERVED = ["id", "index"];
const ALSO_KNOWN = ["job", "name", "user", "host"];

/** For each placeholder, "" for `{}`, what stands for it in the output of item 1, item 2 and so on. */
export type OutputValues = Record<string, string[]>;

/** What stands between braces in `--output`, less what no column can stand for. */
export function namesInOutput(output: string | null | undefined): string[] {
  const names = [...(output ?? "").matchAll(OUTPUT_PLACEHOLDER)].map(([, name = ""]) => name);
  return [...new Set(names)].filter((name) => !RESERVED.includes(name));
}

/** `undefined` if the output names no column. What was changed or left is added to `notes`. */
export function outputValuesOf(
  output: string | null,
  { columns, entries }: Omit<Sweep, "notes">,
  notes: string[],
): OutputValues | undefined {
  for (const name of RESERVED.filter((each) => columns?.includes(each) && output?.includes(`{${each}}`)))
    notes.push(`in --output, {${name}} is allot's own, and not the column; rename that to use it`);
  const pairs = namesInOutput(output).flatMap((name): [string, string[]][] => {
    const isKnown = name === "" ? entries.some(({ text }) => text !== undefined) : columns?.includes(name);
    if (!isKnown) {
      const meant = nearest(name, columns ?? []);
      if (isColumnName(name) && !ALSO_KNOWN.includes(name))
        notes.push(
          `in --output, {${name}} is no column, and stays as it is${meant ? `; did you mean {${meant}}?` : ""}`,
        );
      return [];
    }
    const typed = entries.map(({ text, cells }) => (name === "" ? text : cells?.[name]) ?? "");
    const changed = typed.find((value) => asFileName(value) !== value);
    if (changed !== undefined)
      notes.push(
        `in --output, a value is part of one name, so ${quoted(changed)} is written ${quoted(asFileName(changed))}`,
      );
    return [[name, typed.map(asFileName)]];
  });
  return pairs.length > 0 ? Object.fromEntries(pairs) : undefined;
}

/** No value can lead into another directory, or drive the terminal that lists the file. */
function asFileName(value: string): string {
  if (/^\.*$/.test(value)) return "_".repeat(value.length || 1);
  return value.replaceAll("/", "_").replace(TERMINAL_CONTROLS, "_");
}
