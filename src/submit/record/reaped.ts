// What an item's reapers wrote of its end.
import { join } from "node:path";
import { tailOf } from "../../system/files.js";
import { type NodeLog, readNodeLog } from "../../system/meter/log.js";
import { firstFailure, totalUsage } from "../../system/meter/total.js";
import type { Failure, Trace } from "./journal/types.js";

const LAST_LINES = { lines: 8, characters: 1000 };
/** A task's failure explains an item's only if the item ended soon after. */
const FAILURE_MS = 60_000;

/**
 * The log of the node where the item's command runs; a further node's has `@NODE` added. Each has that node's reapers'
 * and sampler's lines, and is removed once the end is in a trace. The dot keeps it out of the list of traces.
 */
export function meterLogOf(spool: string, item: number): string {
  return join(spool, "traces", `.meter-${item}`);
}

/** For an item that outlived whatever started it. `undefined` if its reaper left no word. */
export function reapedEnd(spool: string, started: Trace): Trace | undefined {
  const log = readNodeLog(meterLogOf(spool, started.item));
  const end = log.ends.find(({ kind }) => kind === "item");
  if (!end) return undefined;
  const { endedAt, status, timedOut } = end;
  // Nothing sampled it, so processes that ran side by side were not added up.
  return {
    ...started,
    ...totalUsage([log]),
    lowerBound: true,
    at: endedAt,
    endedAt,
    exitCode: status,
    state: timedOut ? "timeout" : undefined,
  };
}

/** What explains a failure: the errors of the first rank to fail, else the end of `errorsFile`. */
export function failureOf(logs: readonly NodeLog[], errorsFile: string): Failure {
  const first = firstFailure(logs);
  const task = first && Date.now() - first.endedAt < FAILURE_MS ? first : undefined;
  const own = lastLinesOf(Buffer.from(task?.errors ?? "", "hex").toString());
  const lastLines = own.length > 0 ? own : lastLinesOf(ofLastAttempt(tailOf(errorsFile)));
  return { failedRank: task?.rank, lastLines: lastLines.length > 0 ? lastLines : undefined };
}

/** Of a line that a progress bar redrew, only what it showed last. */
function lastLinesOf(text: string): string[] {
  const shown = text.split("\n").map((line) => line.split("\r").findLast((part) => part.trim() !== "") ?? "");
  const lines = shown.filter((line) => line !== "").slice(-LAST_LINES.lines);
  while (lines.length > 1 && lines.join("").length > LAST_LINES.characters) lines.shift();
  return lines.map((line) => line.trimEnd().slice(0, LAST_LINES.characters));
}

/** What follows the last line between two attempts. */
export function ofLastAttempt(output: string): string {
  return output.split(/^allot: attempt \d+ starts; .*$/m).at(-1) ?? "";
}
