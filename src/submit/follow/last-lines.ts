// The lines that explain why an item failed.

import { statSync } from "node:fs";
import { hasEnded } from "../../schedulers/kit/control.js";
import { readOrEmpty, tailOf } from "../../system/files.js";
import { isText, listOf } from "../../units/shape-check.js";
import { backendOf } from "../backends/table.js";
import type { Outcome } from "../record/journal/types.js";
import { outputPath } from "../record/output-path.js";
import { ofLastAttempt } from "../record/reaped.js";
import type { Item, SubmissionState } from "../record/submission.js";

const MOST_LINES = 10;
/** A file that was written this long after an item's end has been taken over by a later job. */
const LATE_WRITE_MS = 30_000;

/** The user knows why a cancelled job ended, and one that never started wrote nothing. */
export function needsExplaining({ state, startedAt, exitCode }: Outcome): boolean {
  const ran = startedAt !== undefined || exitCode !== undefined;
  return ran && hasEnded(state) && state !== "completed" && state !== "cancelled";
}

export function recordedLines(outcome: Outcome): string[] | null {
  const { lastLines = [] } = outcome;
  return needsExplaining(outcome) && listOf(isText)(lastLines) && lastLines.length > 0 ? lastLines : null;
}

/** For an item that recorded none: the end of its error file, or else of its output. */
export function linesFromFiles(submission: SubmissionState, { number, outcome }: Item): string[] | null {
  const { record, ownId } = submission;
  const { sharesFiles } = backendOf(submission);
  // A pod's output is saved after its end.
  const output = sharesFiles ? outcome.output : outputPath(record, ownId, number);
  if (output === undefined) return null;
  const errors = record.errors === null ? [] : [outputPath(record, ownId, number, record.errors)];
  const writtenBy = sharesFiles ? (endOf(outcome) ?? Infinity) + LATE_WRITE_MS : Infinity;
  for (const path of [...errors, output]) {
    const lines = lastLinesOf(path, writtenBy);
    if (lines.length > 0) return lines;
  }
  return null;
}

/** A lost item may have gone on writing long after its last sign of life. */
function endOf({ state, endedAt, startedAt, seconds }: Outcome): number | undefined {
  if (endedAt !== undefined || state === "lost" || !startedAt || seconds === undefined) return endedAt;
  return startedAt + seconds * 1000;
}

function lastLinesOf(path: string, writtenBy: number): string[] {
  const text = readOrEmpty(() => {
    const stats = statSync(path);
    // To open a pipe or a terminal would wait.
    return stats.isFile() && stats.mtimeMs <= writtenBy ? tailOf(path) : "";
  });
  // Of a progress bar that drew itself again and again, only the last state.
  const lines = ofLastAttempt(text)
    .split("\n")
    .map((line) => line.trimEnd().split("\r").at(-1) ?? "");
  return lines.filter((line) => line !== "").slice(-MOST_LINES);
}
