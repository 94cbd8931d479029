/** Digits and nothing else, within the range that a number holds exactly. */
export function parseWhole(text: string): number | undefined {
  const value = /^\s*\d+\s*$/.test(text) ? Number(text) : Number.NaN;
  return Number.isSafeInteger(value) ? value : undefined;
}

export function parsePositive(text: string): number | undefined {
  return parseWhole(text) || undefined;
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** `total` in `parts` whole shares that differ by at most one, the larger first. */
export function divide(total: number, parts: number): number[] {
  return Array.from({ length: parts }, (_, index) => shareOf(total, parts, index));
}

/** One entry of `divide(total, parts)`. */
export function shareOf(total: number, parts: number, index: number): number {
  return Math.floor(total / parts) + (index < total % parts ? 1 : 0);
}

/** As `Math.max`, for more values than a call can take. */
export function maxOf(values: readonly number[]): number {
  return values.reduce((most, value) => Math.max(most, value), -Infinity);
}

/** Runs of numbers that follow each other, as their first and last. */
export function rangesOf(numbers: readonly number[]): [number, number][] {
  const ranges: [number, number][] = [];
  for (const number of numbers) {
    const last = ranges.at(-1);
    if (last?.[1] === number - 1) last[1] = number;
    else ranges.push([number, number]);
  }
  return ranges;
}
