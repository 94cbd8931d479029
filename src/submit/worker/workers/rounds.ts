// Between two items, a worker now and then does what `allot status` would. That replaces the workers that have gone,
// and gives their items to others, without waiting for the follow-up job.

import { writeSync } from "node:fs";
import { messageOf } from "../../../errors.js";
import { FINISHERS } from "../../../schedulers/tables/finish.js";
import { tolerate } from "../../../system/files.js";
import type { Env } from "../../../units/env.js";
import { backendOf } from "../../backends/table.js";
import type { Claims } from "../../backends/workers/claims.js";
import { readFiles, round } from "../../follow/round.js";
import { isSure, type SubmissionState } from "../../record/submission.js";
import type { Whole } from "../batch/job.js";
import { openAsCaller } from "../follow-up.js";

/** In each such span, the first worker to come makes a round. */
const EVERY_MS = 60_000;
/** A scheduler that does not answer holds a worker up no longer than this. */
const PATIENCE_MS = 20_000;

export class Rounds {
  private span = spanNow();
  private submission: SubmissionState | undefined;
  /** Where its jobs cannot reach the scheduler, or the records, a process outside them follows the sweep all along. */
  private readonly isOthers: boolean;

  constructor(
    private readonly whole: Whole,
    private readonly claims: Claims,
    private readonly name: string,
    private readonly env: Env,
  ) {
    const { record } = whole;
    this.isOthers = record.spool !== null || FINISHERS[record.scheduler]?.atServer !== undefined;
  }

  async ifDue(): Promise<void> {
    if (this.isOthers || spanNow() === this.span) return;
    this.span = spanNow();
    if (this.claims.win(`round-${this.span}`, this.name)) await this.now();
  }

  now(): Promise<void> {
    return this.guarded((submission, signal) => round([submission], { signal }));
  }

  /** Also when all items have ended, since workers and the follow-up job may still be queued. */
  atLeaving(): Promise<void> {
    return this.guarded(async (submission, signal) => {
      readFiles(submission);
      if (!submission.items.every(isSure) || submission.journal.awaitedBy.size > 0)
        await round([submission], { signal });
      if (!submission.items.every(isSure)) return;
      const backend = backendOf(submission);
      await backend.ask([submission], { signal });
      await backend.release([submission], { signal });
      submission.save();
    });
  }

  /** What fails here is left to the next round, or to the follow-up job. */
  private async guarded(
    work: (submission: SubmissionState, signal: AbortSignal) => Promise<void>,
  ): Promise<void> {
    if (this.isOthers) return;
    try {
      this.submission ??= openAsCaller(this.whole.spool, this.env);
      await work(this.submission, AbortSignal.timeout(PATIENCE_MS));
    } catch (error) {
      tolerate(() => writeSync(2, `allot: ${messageOf(error)}\n`));
    }
  }
}

function spanNow(): number {
  return Math.floor(Date.now() / EVERY_MS);
}
