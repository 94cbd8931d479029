import { AllotError } from "../../errors.js";
import { type Data, isData } from "../../request/data.js";
import { parseWhole } from "../../units/numbers.js";
import { quoted } from "../../units/words.js";

/** The value at a dotted path, or `undefined` where any step is missing or null. */
export function field(value: unknown, path: string): unknown {
  return path.split(".").reduce((data, key) => (isData(data) ? data[key] : undefined), value) ?? undefined;
}

export function textAt(value: unknown, path: string): string | undefined {
  const found = field(value, path);
  return typeof found === "string" || typeof found === "number" ? String(found) : undefined;
}

export function mapAt(value: unknown, path: string, where: string): Data {
  const found = field(value, path) ?? {};
  if (isData(found)) return found;
  throw wrongField(where, `${path} must be a map of names to values`);
}

export function listAt(value: unknown, path: string, where: string): Data[] {
  const found = field(value, path) ?? [];
  if (Array.isArray(found) && found.every(isData)) return found;
  throw wrongField(where, `${path} must be a list of maps`, "begin each entry with a dash");
}

export function wholeAt(value: unknown, path: string, where: string): number | undefined {
  const found = field(value, path);
  if (found === undefined) return undefined;
  const text = textAt(value, path) ?? JSON.stringify(found);
  const whole = parseWhole(text);
  if (whole === undefined) throw wrongField(where, `${path} is ${quoted(text)}, which is not a whole number`);
  return whole;
}

export function wrongField(where: string, problem: string, hint?: string): AllotError {
  return new AllotError("bad-input", `${where}: ${problem}`, { hint });
}

export function sortedEntries(data: Data): [string, unknown][] {
  return Object.entries(data).sort(([a], [b]) => (a < b ? -1 : 1));
}
