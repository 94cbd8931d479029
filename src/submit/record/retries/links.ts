// A retry of a sweep is a submission of its own, in which the items keep their numbers. The first sweep's record has
// a link for each of its retries, `retries/N`. Only one process can make the next, so no two retries run one item.

import { existsSync, readlinkSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { AllotError, errno } from "../../../errors.js";
import { makePrivateDirectories, namesIn, readOrEmpty } from "../../../system/files.js";
import { maxOf } from "../../../units/numbers.js";
import type { JobRecord, RetryLink } from "../format.js";
import { recordDirectory } from "../store.js";
import { SubmissionState } from "../submission.js";

interface KnownRetries {
  /** By their numbers. */
  opened: Map<number, SubmissionState>;
  /** The link that the next retry is to make. */
  next: RetryLink;
  /** Why one of them cannot be read. */
  damage?: AllotError;
}

const known = new WeakMap<SubmissionState, KnownRetries>();
/** Those that were opened for an earlier submission, which knows of all the later ones itself. */
const openedAsRetry = new WeakSet<SubmissionState>();

function linksDirectory(state: string, tag: string): string {
  return join(recordDirectory(state, tag), "retries");
}

/** The same for a sweep and all of its retries. */
export function firstSweepTag({ retryOf, tag }: JobRecord): string {
  return retryOf?.tag ?? tag;
}

/** Finds the retries that were sent after this submission, oldest first. */
export function lookForRetries(submission: SubmissionState): SubmissionState[] {
  const { record, state, env, isRecorded } = submission;
  if (record.kind !== "sweep" || !isRecorded || openedAsRetry.has(submission)) return [];
  // If the first sweep's record was removed by hand, this one takes its place.
  const first =
    record.retryOf && existsSync(recordDirectory(state, record.retryOf.tag)) ? record.retryOf : undefined;
  const { tag, number: own } = first ?? { tag: record.tag, number: 0 };
  const directory = linksDirectory(state, tag);
  const numbers = namesIn(directory).map(Number).filter(Number.isInteger);
  const now: KnownRetries = { opened: new Map(), next: { tag, number: maxOf([own, ...numbers]) + 1 } };
  for (const number of numbers.filter((each) => each > own).sort((a, b) => a - b)) {
    const retryTag = basename(readOrEmpty(() => readlinkSync(join(directory, `${number}`))));
    // One that its scheduler refused has no record any more.
    if (!retryTag || !existsSync(recordDirectory(state, retryTag))) continue;
    try {
      const retry = known.get(submission)?.opened.get(number) ?? new SubmissionState(state, retryTag, env);
      openedAsRetry.add(retry);
      now.opened.set(number, retry);
    } catch (error) {
      if (!(error instanceof AllotError)) throw error;
      now.damage = error;
    }
  }
  known.set(submission, now);
  return retriesOf(submission);
}

/** As of the last look. */
export function retriesOf(submission: SubmissionState): SubmissionState[] {
  return [...(known.get(submission)?.opened.values() ?? [])];
}

/** For a retry that goes by the last look. It throws if that did not see what all earlier retries have run. */
export function nextRetryLink(submission: SubmissionState): RetryLink | undefined {
  const retries = known.get(submission);
  if (retries?.damage) throw retries.damage;
  return retries?.next;
}

/** Once the retry's record is written, and before any of it is sent. */
export function linkRetry(state: string, { tag, number }: RetryLink, retryTag: string): void {
  const directory = linksDirectory(state, tag);
  makePrivateDirectories(directory);
  try {
    symlinkSync(`../../${retryTag}`, join(directory, `${number}`));
  } catch (cause) {
    if (errno(cause) !== "EEXIST") throw cause;
    throw new AllotError("busy", "another retry of this sweep has just been sent, so this one was not", {
      hint: "allot status shows it",
      cause,
    });
  }
}
