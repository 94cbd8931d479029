// What `--learn` last chose for one of a submission's requests, and from what. Whoever sizes items writes it, and the last one wins.

import { join } from "node:path";
import { readJson, tolerate, writeAtomically } from "../../system/files.js";
import { showMemory } from "../../units/memory.js";
import { having, isWhole, listOf } from "../../units/shape-check.js";
import { count } from "../../units/words.js";
import { isSample } from "../record/format.js";
import { type Learned, SAMPLES_KEPT, type Sample } from "./rule.js";

const isLearned = having({ bytes: isWhole, runs: isWhole, largestBytes: isWhole });

const pathOf = (spool: string, request: number): string => join(spool, "traces", `.learned-${request}`);

/** `undefined` stands for the user's own request. */
export function readLearned(spool: string, request: number): Learned | undefined {
  const stored = readJson<Learned>(pathOf(spool, request));
  return isLearned(stored) ? stored : undefined;
}

export function writeLearned(spool: string, request: number, learned: Learned | undefined): void {
  // It only informs. Jobs that run as another account read it too.
  tolerate(() => writeAtomically(pathOf(spool, request), JSON.stringify(learned ?? {}), { mode: 0o644 }));
}

/** "3.6 GiB, from 14 runs, the largest 3.1 GiB". */
export function learnedText({ bytes, runs, largestBytes }: Learned): string {
  return `${showMemory(bytes)}, from ${count(runs, "run")}, the largest ${showMemory(largestBytes)}`;
}

const samplesPath = (spool: string, request: number): string => join(spool, "traces", `.samples-${request}`);

/**
 * The submission's last samples, so that a job which has just ended need not read every other's trace.
 * Of two jobs that add theirs at once, one may be lost.
 */
export function readRecentSamples(spool: string, request: number): Sample[] {
  const stored = readJson<Sample[]>(samplesPath(spool, request));
  return stored && listOf(isSample)(stored) ? stored : [];
}

export function writeRecentSamples(spool: string, request: number, samples: readonly Sample[]): void {
  // Without it, less is learned.
  tolerate(() => writeAtomically(samplesPath(spool, request), JSON.stringify(samples.slice(-SAMPLES_KEPT))));
}
