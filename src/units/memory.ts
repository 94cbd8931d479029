import { AllotError } from "../errors.js";
import { quoted } from "./words.js";

export const KiB = 1024;
export const MiB = 1024 ** 2;
export const GiB = 1024 ** 3;

const PREFIXES = "BKMGTP";

/** A number and a unit, as bytes, rounded up. Every unit is binary, as Slurm reads them. */
export function parseMemory(text: string, what = "memory"): number {
  const match = /^(\d+\.?\d*|\.\d+)\s*(b|[kmgtp](?:i?b?))$/i.exec(text.trim());
  const [, amount, unit] = match ?? [];
  if (amount === undefined || unit === undefined) {
    const bare = /^[\d.]+$/.test(text.trim());
    const problem = bare ? "has no unit, and schedulers disagree on what that means" : "is not a size";
    throw new AllotError("bad-input", `${what} ${quoted(text)} ${problem}`, {
      hint: "write a number and a unit from B to P, such as 500M, 16G or 1.5GiB",
    });
  }
  const bytes = Math.ceil(Number(amount) * 1024 ** PREFIXES.indexOf(unit.charAt(0).toUpperCase()));
  if (!Number.isSafeInteger(bytes)) {
    throw new AllotError("bad-input", `${what} ${quoted(text)} is too large`, { hint: "write less than 8P" });
  }
  return bytes;
}

/** For a person: "15.6 GiB". */
export function showMemory(bytes: number): string {
  let power = 0;
  while (power < PREFIXES.length - 1 && bytes >= 1024 ** (power + 1)) power++;
  return power === 0 ? `${bytes} B` : `${Number((bytes / 1024 ** power).toFixed(1))} ${PREFIXES[power]}iB`;
}

/** Exact, in the largest unit that divides it: "1536M". `parseMemory` reads it back. */
export function formatMemory(bytes: number): string {
  let power = 0;
  while (power < PREFIXES.length - 1 && bytes > 0 && bytes % 1024 ** (power + 1) === 0) power++;
  return `${bytes / 1024 ** power}${PREFIXES[power]}`;
}
