// A sweep's failures, grouped by how they ended and by the last line that they wrote.

import { stripVTControlCharacters } from "node:util";
import type { JobStatus } from "../../submit/follow/status/types.js";
import { groupBy } from "../../units/group.js";
import { rangesOf } from "../../units/numbers.js";

export const MOST_GROUPS = 10;
const MOST_RANGES = 4;

export interface FailureGroup {
  items: JobStatus[];
  /** The first item's. */
  lastLine: string;
  /** The others' differ from it in their numbers, quotations or paths. */
  varies: boolean;
}

/** The largest first. Where nearly each item has a line of its own, lines that only name different things count as one. */
export function failureGroups(failed: readonly JobStatus[]): FailureGroup[] {
  const groupedBy = (keyOf: (item: JobStatus) => string): JobStatus[][] => [
    ...groupBy(failed, (item) => `${item.state} ${item.exitCode} ${keyOf(item)}`).values(),
  ];
  const exact = groupedBy(lastLineOf);
  const groups = exact.length > MOST_GROUPS ? groupedBy((item) => gistOf(lastLineOf(item))) : exact;
  return groups
    .sort((a, b) => b.length - a.length)
    .map((items) => {
      const [lastLine = "", ...others] = items.map(lastLineOf);
      return { items, lastLine, varies: others.some((line) => line !== lastLine) };
    });
}

/** One that wrote nothing, or never started, has only allot's reason. */
function lastLineOf({ lastLines, reason }: JobStatus): string {
  return stripVTControlCharacters(lastLines?.at(-1) ?? reason ?? "").trim();
}

function gistOf(line: string): string {
  const unquoted = line.replace(/'[^']*'|"[^"]*"/g, "0");
  return unquoted.replace(/\S+/g, (word) => (/[\d/]|\w\.[a-z]+:?$/.test(word) ? "0" : word));
}

/** "3, 7, 9-12". */
export function numbersText(items: readonly JobStatus[]): string {
  const ranges = rangesOf(items.map(({ id }) => Number(id.split("_").at(-1))));
  const texts = ranges
    .slice(0, MOST_RANGES)
    .map(([first, last]) => (first < last ? `${first}-${last}` : first));
  return [...texts, ...(ranges.length > MOST_RANGES ? ["..."] : [])].join(", ");
}
