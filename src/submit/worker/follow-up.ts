// What a follow-up job runs: it follows its submission, as `allot wait` would, until another follow-up has taken over.

import { existsSync, writeSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { fullShapeOf } from "../../request/shape.js";
import { FINISHERS } from "../../schedulers/tables/finish.js";
import { readJson, tolerate } from "../../system/files.js";
import { identify } from "../../system/process-id.js";
import type { Env } from "../../units/env.js";
import { sendingsOf } from "../backends/attempts/sendings.js";
import { refresh, watch } from "../follow/poll.js";
import { type JobRecord, readRecord } from "../record/format.js";
import { writeTrace } from "../record/journal/traces.js";
import type { Trace } from "../record/journal/types.js";
import { wholeTag } from "../record/store.js";
import { isOver, openAt, type SubmissionState } from "../record/submission.js";
import { CALLER_FILE, type StoredCaller } from "../record/variables.js";

/** It ends this long before its time limit, since a scheduler's kill may look like a cancel. */
const MARGIN_SECONDS = 30;

export async function runFollowUp(spool: string, env: Env): Promise<void> {
  const tag = basename(spool);
  const started: Trace = { item: 0, at: Date.now(), startedAt: Date.now(), host: identify().host };
  // With no word of a start, it would be taken for cancelled once its scheduler has forgotten it.
  tolerate(() => writeTrace(spool, started));
  const whole = openAsCaller(join(dirname(spool), wholeTag(tag)), env);
  const sendings = sendingsOf(whole);
  const isReplaced = (): boolean => (sendings.followUpOf(sendings.newest)?.record.tag ?? tag) !== tag;
  const deadline = deadlineOf(readRecord(spool));
  let said: string | undefined;
  const sayObstacle = (): void => {
    const message = whole.problem?.message ?? sendings.obstacle?.message;
    if (message && message !== said) tolerate(() => writeSync(2, `allot: ${message}\n`));
    said = message;
  };
  const leaveEnd = (end: Pick<Trace, "exitCode" | "stopped">): void =>
    tolerate(() => writeTrace(spool, { ...started, at: Date.now(), endedAt: Date.now(), ...end }));
  // Its cancellation is the job's, and not every scheduler tells of one.
  process.on("SIGTERM", () => {
    leaveEnd({ exitCode: 143, stopped: true });
    process.exit(143);
  });
  let exitCode = 1;
  try {
    await watch(whole, undefined, () => {
      sayObstacle();
      return (
        Date.now() > deadline ||
        !existsSync(spool) ||
        isReplaced() ||
        isOver({ submission: whole, item: null })
      );
    });
    // For the jobs that are held until this one has ended.
    whole.journal.readNotes();
    await refresh([whole]);
    exitCode = 0;
  } finally {
    leaveEnd({ exitCode });
  }
}

/** The submitter's variables lead to the scheduler's clients, and a job may have been given next to none. */
export function openAsCaller(directory: string, env: Env): SubmissionState {
  const caller = readJson<StoredCaller>(join(directory, CALLER_FILE));
  return openAt(directory, { ...env, ...caller?.env });
}

/** One that runs beside its scheduler follows the whole sending, and has no limit. */
function deadlineOf({ scheduler, requests: [request = {}] }: JobRecord): number {
  const limit = FINISHERS[scheduler]?.atServer ? null : fullShapeOf(request).timeSeconds;
  return Date.now() + ((limit ?? Infinity) - MARGIN_SECONDS) * 1000;
}
