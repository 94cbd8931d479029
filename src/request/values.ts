import { AllotError } from "../errors.js";
import { nearest, quoted } from "../units/words.js";

const LONGEST_TEXT = 65_536;

/** One line of text. A number is taken too, since YAML and TOML read `account = 1234` as one. */
export function readText(value: unknown, what: string): string {
  const text = readLine(value, what).trim();
  if (text !== "") return text;
  throw new AllotError("bad-input", `${what} is empty`, { hint: "give it a value, or leave it out" });
}

/** As `readText`, but kept exactly, and it may be empty. */
export function readLine(value: unknown, what: string): string {
  if (typeof value !== "string" && !Number.isFinite(value)) {
    throw new AllotError("bad-input", `${what} cannot be ${shown(value)}`, { hint: "write text, in quotes" });
  }
  const text = String(value);
  if (text.length > LONGEST_TEXT) {
    throw new AllotError("bad-input", `${what} is longer than ${LONGEST_TEXT} characters`, {
      hint: "shorten it",
    });
  }
  if (!/[\p{Cc}\p{Cs}\u2028\u2029]/u.test(text.replaceAll("\t", ""))) return text;
  throw new AllotError("bad-input", `${what} ${quoted(text)} holds a line break or a control character`, {
    hint: "write it on one line",
  });
}

export function readSwitch(value: unknown, what: string): boolean {
  const word = typeof value === "string" || typeof value === "boolean" ? String(value).trim() : "";
  if (/^(true|yes)$/i.test(word)) return true;
  if (/^(false|no)$/i.test(word)) return false;
  throw new AllotError("bad-input", `${what} cannot be ${shown(value)}`, { hint: "write true or false" });
}

export function isTable(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]";
}

export function readTable(value: unknown, what: string): Record<string, unknown> {
  if (isTable(value)) return value;
  throw new AllotError("bad-input", `${what} cannot be ${shown(value)}`, { hint: "write keys with values" });
}

export function unknownKey(where: string, key: string, keys: readonly string[]): AllotError {
  const meant = nearest(key, keys) ?? nearest(camelCase(key), keys);
  return new AllotError("bad-input", `${where} has no key ${quoted(key)}`, {
    hint: `${meant ? `did you mean ${meant}? ` : ""}the keys are ${keys.join(", ")}`,
  });
}

/** Files that users keep carry `version = 1`, or no version, which means the same. */
export function checkVersion(version: unknown): void {
  if (version === undefined || version === 1 || version === "1") return;
  throw new AllotError("bad-input", `version ${shown(version)} is not one that this allot reads`, {
    hint: "write version 1, or upgrade allot",
  });
}

/** Runs `read`, and puts `place` (a file, a line) before the message of a refusal. */
export function within<T>(place: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof AllotError) || error.message.startsWith(place)) throw error;
    throw new AllotError(error.code, `${place}: ${error.message}`, { hint: error.hint, cause: error });
  }
}

export function shown(value: unknown): string {
  if (typeof value === "string") return quoted(value);
  if (Array.isArray(value)) return "a list";
  if (typeof value === "function") return "a function";
  if (value instanceof Date) return "a date";
  return typeof value === "object" && value !== null ? "a table" : String(value);
}

export function camelCase(key: string): string {
  return key.replace(/[_-]([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

/** `cpusPerTask` as `cpus-per-task`, or with another `joint`. */
export function lowerWords(key: string, joint = "-"): string {
  return key.replace(/[A-Z]/g, (letter) => joint + letter.toLowerCase());
}
