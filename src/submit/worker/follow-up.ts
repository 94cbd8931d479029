// What a follow-up job runs: it follows its submission, as `allot wait` would, until another follow-up has taken over.

import { basename, dirname } from "node:path";
import { tolerate } from "../../system/files.js";
import { identify } from "../../system/process-id.js";
import type { Env } from "../../units/env.js";
import { sendingsOf } from "../backends/attempts/sendings.js";
import { refresh, watch } from "../follow/poll.js";
import { type Trace, writeTrace } from "../record/journal.js";
import { wholeTag } from "../record/store.js";
import { isOver, SubmissionState } from "../record/submission.js";

export async function runFollowUp(spool: string, env: Env): Promise<void> {
  const tag = basename(spool);
  const started: Trace = { item: 0, at: Date.now(), startedAt: Date.now(), host: identify().host };
  // With no word of a start, it would be taken for cancelled once its scheduler has forgotten it.
  tolerate(() => writeTrace(spool, started));
  const whole = new SubmissionState(dirname(dirname(spool)), wholeTag(tag), env);
  const sendings = sendingsOf(whole);
  const isReplaced = (): boolean => (sendings.followUpOf(sendings.newest)?.record.tag ?? tag) !== tag;
  let exitCode = 1;
  try {
    await watch(whole, undefined, () => isReplaced() || isOver({ submission: whole, item: null }));
    // For the jobs that are held until this one has ended.
    whole.journal.readNotes();
    await refresh([whole]);
    exitCode = 0;
  } finally {
    tolerate(() => writeTrace(spool, { ...started, at: Date.now(), endedAt: Date.now(), exitCode }));
  }
}
