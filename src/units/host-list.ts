import { AllotError } from "../errors.js";
import { sum } from "./numbers.js";

export const MAX_HOSTS = 1_000_000;

interface Range {
  first: number;
  last: number;
  width: number;
}
/** Literal text, or one pair of brackets. */
type Piece = string | Range[];

/**
 * Slurm's "node[01-03,7],gpu1" as names, in order. `undefined` if it is malformed.
 * Throws, before expanding anything, if it names more than `MAX_HOSTS`.
 */
export function parseHostList(text: string, what = "the host list"): string[] | undefined {
  const patterns = parsePatterns(text.trim());
  if (!patterns) return undefined;
  const size = (piece: Piece): number =>
    typeof piece === "string" ? 1 : sum(piece.map(({ first, last }) => last - first + 1));
  if (sum(patterns.map((pieces) => pieces.reduce((all, piece) => all * size(piece), 1))) > MAX_HOSTS) {
    throw new AllotError("bad-input", `${what} names more than ${MAX_HOSTS} hosts`, {
      hint: "look for a mistyped range",
    });
  }
  return patterns.flatMap((pieces) =>
    pieces.map(expand).reduce((heads, tails) => heads.flatMap((head) => tails.map((tail) => head + tail))),
  );
}

function parsePatterns(text: string): Piece[][] | undefined {
  const patterns: Piece[][] = [[]];
  const token = /([^\s,[\]]+)|\[([^[\]]*)\]|[\s,]+/y;
  while (token.lastIndex < text.length) {
    const match = token.exec(text);
    if (!match) return undefined;
    const piece = match[2] === undefined ? match[1] : parseRanges(match[2]);
    if (piece) patterns.at(-1)?.push(piece);
    else if (match[2] === undefined) patterns.push([]);
    else return undefined;
  }
  const named = patterns.filter((pieces) => pieces.length > 0);
  return named.length > 0 ? named : undefined;
}

function parseRanges(text: string): Range[] | undefined {
  const ranges: Range[] = [];
  for (const part of text.split(",")) {
    const [, from, to = from] = /^(\d{1,15})(?:-(\d{1,15}))?$/.exec(part) ?? [];
    if (from === undefined || Number(from) > Number(to)) return undefined;
    ranges.push({ first: Number(from), last: Number(to), width: from.length });
  }
  return ranges;
}

function expand(piece: Piece): string[] {
  if (typeof piece === "string") return [piece];
  return piece.flatMap(({ first, last, width }) =>
    Array.from({ length: last - first + 1 }, (_, offset) => String(first + offset).padStart(width, "0")),
  );
}

/** Slurm's per-node counts, "24(x2),8", one for each node. `undefined` if they are malformed. */
export function parseRunLengths(text: string): number[] | undefined {
  const counts: number[] = [];
  for (const part of text.trim().split(",")) {
    const [, value, times = "1"] = /^(\d{1,9})(?:\(x([1-9]\d*)\))?$/.exec(part) ?? [];
    if (value === undefined || counts.length + Number(times) > MAX_HOSTS) return undefined;
    for (let left = Number(times); left > 0; left--) counts.push(Number(value));
  }
  return counts;
}

/** Whether two names are one host: equal, or one is the other's short form. */
export function sameHost(a: string, b: string): boolean {
  const [x, y] = [a.toLowerCase(), b.toLowerCase()];
  const shortens = (short: string, full: string): boolean =>
    full.startsWith(`${short}.`) && !/^[\d.]+$/.test(full);
  return x === y || shortens(x, y) || shortens(y, x);
}
