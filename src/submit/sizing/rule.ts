import { MiB } from "../../units/memory.js";

/** The peak memory of one earlier run of the same work. */
export interface Sample {
  bytes: number;
  /** A run that was killed needed at least this much. */
  lowerBound: boolean;
}

export interface Learned {
  bytes: number;
  /** How many runs it rests on. Lower bounds are not among them. */
  runs: number;
  largestBytes: number;
}

/** The rule looks no further back. */
export const SAMPLES_KEPT = 100;
const LEAST_RUNS = 3;
/** Peaks are sampled, and the same work needs a little more on one day than on another. */
const HEADROOM = 1.1;
/** For small work, whose peak is mostly the chance of what was loaded and cached. */
const FLAT_BYTES = 64 * MiB;
/** A few runs that differ widely say little of the next; many runs, or like ones, say much. */
const SPREAD_FACTOR = 8;

/** A peak is the work's alone. PBS, which adds up resident memory, counts 80 MiB more for allot's supervisor. */
const LEAST_MARGIN_BYTES = 128 * MiB;

const wholeMiB = (bytes: number): number => Math.ceil(bytes / MiB) * MiB;
const largestOf = (samples: readonly Sample[]): number => Math.max(0, ...samples.map(({ bytes }) => bytes));

/**
 * From three runs on, ask for the largest peak of the last hundred, plus a tenth, plus 64 MiB, plus eight
 * times its lead over the median divided by the number of runs, and at least 128 MiB more than it.
 *
 * `samples` are oldest first. Undefined where there are too few, or the answer would not be under the ceiling.
 */
export function learnedMemory(samples: readonly Sample[], ceilingBytes: number): Learned | undefined {
  const recent = samples.slice(-SAMPLES_KEPT);
  const peaks = recent.filter(({ lowerBound }) => !lowerBound).map(({ bytes }) => bytes);
  if (peaks.length < LEAST_RUNS) return undefined;
  const largestBytes = largestOf(recent);
  const median = peaks.sort((a, b) => a - b)[Math.floor(peaks.length / 2)] as number;
  const spread = largestBytes - median;
  const wanted = largestBytes * HEADROOM + FLAT_BYTES + (SPREAD_FACTOR * spread) / peaks.length;
  const bytes = wholeMiB(Math.max(wanted, largestBytes + LEAST_MARGIN_BYTES));
  return bytes < ceilingBytes ? { bytes, runs: peaks.length, largestBytes } : undefined;
}

/**
 * For an item that ran out of a learned amount, which is under the ceiling: twice as much, or the largest
 * peak and a tenth if runs have since shown that to be a real step up.
 */
export function memoryAfterShortage(
  givenBytes: number,
  samples: readonly Sample[],
  ceilingBytes: number,
): number {
  const seen = largestOf(samples.slice(-SAMPLES_KEPT)) * HEADROOM;
  // Smaller steps could cost many attempts.
  const bytes = seen >= givenBytes * 1.25 ? seen : givenBytes * 2;
  return Math.min(wholeMiB(bytes), ceilingBytes);
}
