// Between two items, a worker now and then does what `allot status` would. That replaces the workers that have gone,
// and gives their items to others, without waiting for the follow-up job.

import { writeSync } from "node:fs";
import { messageOf } from "../../../errors.js";
import { FINISHERS } from "../../../schedulers/tables/finish.js";
import { tolerate } from "../../../system/files.js";
import type { Env } from "../../../units/env.js";
import { followingBytes, SMALL_BYTES } from "../../backends/attempts/follow-up.js";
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

/** A round's memory comes out of the items', so a worker makes none that takes more than this share. */
const MEMORY_SHARE = 0.1;

export class Rounds {
  private span = spanNow();
  private submission: SubmissionState | undefined;
  /**
   * Where its jobs cannot reach the scheduler, or the records, a process outside them follows the sweep all along.
   * Where a worker is too small, the follow-up job does, once all workers have ended.
   */
  private readonly isOthers: boolean;

  constructor(
    private readonly whole: Whole,
    private readonly claims: Claims,
    private readonly worker: { name: string; memoryBytes: number | undefined },
    private readonly env: Env,
  ) {
    const { record } = whole;
    const isTooSmall =
      followingBytes(record) > Math.max(SMALL_BYTES, MEMORY_SHARE * (worker.memoryBytes ?? Infinity));
    this.isOthers =
      isTooSmall || record.spool !== null || FINISHERS[record.scheduler]?.atServer !== undefined;
  }

  async ifDue(): Promise<void> {
    if (this.isOthers || spanNow() === this.span) return;
    this.span = spanNow();
    if (this.claims.win(`round-${this.span}`, this.worker.name)) await this.now();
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
