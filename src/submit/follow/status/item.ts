// The status of a plain job, or of one item of a sweep.

import { backendOf } from "../../backends/table.js";
import { requestOfPart } from "../../record/format.js";
import { filledCommand } from "../../record/item-command.js";
import { freshOutputPath, outputPath } from "../../record/output-path.js";
import { type ItemRun, lastRunOf, type StandingItem } from "../../record/retries/standing.js";
import type { Item, SubmissionState } from "../../record/submission.js";
import { storedEntries } from "../../sweep/read.js";
import type { Entry } from "../../sweep/sweep.js";
import { askedOf, attemptsOf, isoTime, usedBy } from "../attempts.js";
import { needsExplaining, recordedLines } from "../last-lines.js";
import type { JobStatus } from "./types.js";

export function itemStatus(
  submission: SubmissionState,
  item: StandingItem,
  entryOf: (item: number) => Entry | undefined,
): JobStatus {
  const last = lastRunOf(submission, item);
  const { record } = last.submission;
  const { outcome } = item;
  const entry = entryOf(item.number);
  return {
    id: submission.idOf(item.number),
    scheduler: record.scheduler,
    state: outcome.state,
    exitCode: outcome.exitCode ?? null,
    reason: outcome.reason ?? null,
    name: requestOfPart(record, last.item.part).name ?? null,
    command: [...(record.script ? [record.script] : []), ...filledCommand(record.command, entry)],
    output: submission.isRecorded ? outputOf(last.submission, last.item) : (outcome.output ?? null),
    host: outcome.host ?? null,
    submittedAt: new Date(submission.record.submittedAt).toISOString(),
    expectedStartAt: isoTime(expectedStartOf(item)),
    startedAt: isoTime(firstStartOf(item)),
    endedAt: isoTime(outcome.endedAt),
    asked: askedOf(submission.shapeOf(item)),
    used: usedBy(submission, item),
    attempts: attemptsOf(submission, item),
    warned: outcome.warned ?? false,
    lastLines: recordedLines(outcome),
    failedRank: needsExplaining(outcome) ? (outcome.failedRank ?? null) : null,
    advice: [],
    code: record.code ?? null,
    warning: warningOf(last),
    retriedBy: item.runs?.slice(1).map((run) => run.submission.idOf()) ?? [],
  };
}

export function warningOf({ submission: { problem }, item }: ItemRun): string | null {
  return problem && item.outcome.certainty !== "sure" ? problem.message : null;
}

export function expectedStartOf({ outcome }: Item): number | undefined {
  return outcome.state === "pending" ? outcome.expectedStartAt : undefined;
}

export function firstStartOf({ outcome, runs }: StandingItem): number | undefined {
  if (runs) return runs.map(({ item }) => firstStartOf(item)).find(Boolean);
  return outcome.earlier?.find(({ startedAt }) => startedAt)?.startedAt ?? outcome.startedAt;
}

/** A damaged copy of the items costs only their commands. */
export function entriesOf({ record, spool }: SubmissionState): (item: number) => Entry | undefined {
  let stored: ((item: number) => Entry) | undefined;
  return (item) => {
    try {
      if (record.kind === "sweep") stored ??= storedEntries(spool);
      return stored?.(item);
    } catch {
      return undefined;
    }
  };
}

function outputOf(submission: SubmissionState, { number, outcome }: Item): string {
  const { record, ownId } = submission;
  if (outcome.output) return outcome.output;
  if (outcome.state !== "pending" || !backendOf(submission).sharesFiles)
    return outputPath(record, ownId, number);
  // It may have started since the last look, so a file that is newer than the submission is its own.
  return freshOutputPath(record, ownId, number, record.submittedAt);
}
