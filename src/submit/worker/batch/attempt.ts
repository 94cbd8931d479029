// Which attempt of its item a scheduler's job is, and whether it may still run.

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { FINISHERS } from "../../../schedulers/tables/finish.js";
import { readJson } from "../../../system/files.js";
import { sleep } from "../../../system/timers.js";
import { startWatchdog } from "../../../system/watchdog.js";
import { type Env, pickVariables } from "../../../units/env.js";
import { mayRunAgain } from "../../attempts/policy.js";
import { isOwnArray, type JobRecord } from "../../record/format.js";
import { Journal } from "../../record/journal/journal.js";
import { tracePath } from "../../record/journal/traces.js";
import type { EndedAttempt, Trace } from "../../record/journal/types.js";
import { requeuedAttempt } from "../../record/outcome.js";
import { nextSendingTag } from "../../record/store.js";

/** How often an attempt looks whether it has been given up, and how long the next one allows for that. */
const GIVEN_UP_MS = { look: 2000, wait: 6000 };
/** A trace that is this new, and has no end, is that of the first node of this same run. */
const SAME_RUN_MS = 30_000;

export interface BatchAttempt {
  /** All before this one. */
  earlier: EndedAttempt[];
  /** Those of them that this same job had, before its scheduler requeued it. */
  requeued: EndedAttempt[];
}

/** An `extra` copy runs on a further node, and may come before or after the first node's. */
export function attemptOf(record: JobRecord, spool: string, item: number, extra: boolean): BatchAttempt {
  const trace = readJson<Trace>(tracePath(spool, item));
  const isThisRun = extra && trace?.endedAt === undefined && Date.now() - (trace?.at ?? 0) < SAME_RUN_MS;
  const requeued = [
    ...(trace?.earlier ?? []),
    ...(trace?.startedAt && !isThisRun ? [requeuedAttempt(trace)] : []),
  ];
  return { earlier: [...(record.resends?.earlier[item] ?? []), ...requeued], requeued };
}

/** What tells an element of a script's own array which one it is. Only its first attempt has that from the scheduler. */
export function arrayVariablesOf(
  record: JobRecord,
  item: number,
  { earlier }: BatchAttempt,
  env: Env,
): Env | undefined {
  const names = FINISHERS[record.scheduler]?.arrayVariables;
  if (record.kind !== "array" || !names || !mayRunAgain(record)) return undefined;
  if (isOwnArray(record)) return pickVariables(env, (name) => names.all.test(name));
  const first = earlier.find(({ arrayVariables }) => arrayVariables)?.arrayVariables;
  return first ?? Object.fromEntries(names.index.map((name) => [name, `${item}`]));
}

/** For a cancel that came while this attempt was being sent. */
export function isCancelled({ resends }: JobRecord, item: number): boolean {
  if (!resends) return false;
  const journal = new Journal(resends.spool, resends.spool);
  journal.readNotes();
  return journal.cancelOf(item) !== undefined;
}

/** A node that its scheduler has given up may still be running. The next sending is made only after that. */
export function isGivenUp(record: JobRecord, spool: string): boolean {
  return mayRunAgain(record) && existsSync(join(dirname(spool), nextSendingTag(record.tag)));
}

/**
 * Sees that an attempt never runs beside the next: `onGivenUp` is to end it, and a watchdog does if this process is killed,
 * since not every scheduler finds what that leaves behind. Returns the way to stop both.
 */
export function guardAttempt(
  record: JobRecord,
  spool: string,
  stopFile: string,
  onGivenUp: () => void,
): () => void {
  if (!mayRunAgain(record)) return () => {};
  const timer = setInterval(() => isGivenUp(record, spool) && onGivenUp(), GIVEN_UP_MS.look);
  const watchdog = startWatchdog({ mark: stopFile, roots: [] }, undefined);
  return () => {
    clearInterval(timer);
    watchdog.dismiss();
  };
}

/** If the last attempt left no word of its end, gives it time to see that it has been given up. */
export async function outwaitLastAttempt({ resends, submittedAt }: JobRecord, item: number): Promise<void> {
  const last = resends?.earlier[item]?.at(-1);
  if (last?.startedAt === undefined || last.endedAt !== undefined) return;
  await sleep(Math.min(GIVEN_UP_MS.wait, submittedAt + GIVEN_UP_MS.wait - Date.now()));
}
