// A cluster keeps a pod's log and status only as long as the pod. So a process on the submitting machine, the keeper,
// copies both into the record as they come. It is the only writer of these files, and any later allot replaces a dead one.
//
//   pods/keepers/N   a link that names the Nth keeper's process; only one can make it, and its time is a sign of life
//   pods/ITEM.json   a KeptItem
//   pods/ITEM.out    the item's output, if its own file cannot be written or is a device

import { existsSync, lstatSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { namesIn, readJson, readOrEmpty } from "../../../system/files.js";
import { type ProcessId, processLives } from "../../../system/process-id.js";
import { maxOf } from "../../../units/numbers.js";
import { parseObject } from "../../../units/shape-check.js";
import type { KnownPod } from "../../attempts/pods.js";
import { outputPath } from "../../record/output-path.js";
import { SILENCE_MS, type SubmissionState } from "../../record/submission.js";
import { detach } from "../detach.js";

export interface KeptPod extends KnownPod {
  copied?: CopiedLog;
}

/** How far a pod's log is in its item's output. */
export interface CopiedLog {
  /** The cluster's time for the last line, and how many lines had that time. */
  stamp?: string | undefined;
  atStamp: number;
  lines: number;
  /** The output already says that a part is gone. */
  hasGap?: boolean;
  /** There is nothing more to copy. */
  isOver?: boolean;
  /** As in `LogEnd`. */
  result?: string | undefined;
}

export interface KeptItem {
  pods: KeptPod[];
  /** The last attempt that has its heading in the output; 0 while that has not been opened. */
  attempt: number;
  /** The keeper that last copied all that there was. */
  keeper?: number;
  /** The item has ended, and all has been copied that ever can be. */
  isWhole?: boolean;
  /** Why the last keeper gave up. */
  problem?: string | undefined;
}

export function keptPath({ directory }: SubmissionState, name: string): string {
  return join(directory, "pods", name);
}

export function readKept(submission: SubmissionState, item: number): KeptItem {
  const kept = readJson<KeptItem>(keptPath(submission, `${item}.json`));
  return Array.isArray(kept?.pods) ? kept : { pods: [], attempt: 0 };
}

export function keptOutputPath(submission: SubmissionState, item: number): string {
  const spare = keptPath(submission, `${item}.out`);
  return existsSync(spare) ? spare : outputPath(submission.record, submission.ownId, item);
}

/** The latest keeper's number, 0 before the first, and whether it is at work. */
export function keeperOf(submission: SubmissionState): { number: number; lives: boolean } {
  const number = Math.max(0, maxOf(namesIn(keptPath(submission, "keepers")).map(Number)));
  const link = keptPath(submission, `keepers/${number}`);
  const owner = parseObject<ProcessId>(readOrEmpty(() => readlinkSync(link)));
  if (!owner) return { number, lives: false };
  return { number, lives: processLives(owner) ?? Date.now() - lstatSync(link).mtimeMs < SILENCE_MS };
}

/** If another process starts one at the same moment, one of the two ends at once. */
export async function ensureKeeper(submission: SubmissionState): Promise<void> {
  const { number, lives } = keeperOf(submission);
  if (!lives) await detach("keep", submission, submission.env, number + 1);
}

/** A pod's status only moves on, so whichever of two accounts is the older, what either knows holds. */
export function withPods<Pod extends KnownPod>(
  known: readonly Pod[],
  news: readonly KnownPod[],
): (Pod | KnownPod)[] {
  const pods = new Map<string, Pod | KnownPod>(known.map((pod) => [pod.name, pod]));
  for (const pod of news) {
    const before = pods.get(pod.name);
    const facts = Object.entries(pod).filter(([, value]) => value !== undefined);
    // Once its container has been removed, the cluster makes up an end.
    const end = before?.end?.endedAt ? before.end : (pod.end ?? before?.end);
    pods.set(pod.name, { ...before, ...Object.fromEntries(facts), end } as KnownPod);
  }
  return [...pods.values()];
}
