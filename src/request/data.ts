import { AllotError } from "../errors.js";

/** The deepest nesting that a document may have. Kubernetes' own objects reach about 30. */
export const MAX_DEPTH = 100;
export const TOO_DEEP = `it is nested more than ${MAX_DEPTH} levels deep`;

export type Data = Record<string, unknown>;

export function isData(value: unknown): value is Data {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** `data[key] = value`, also where the key is `__proto__`. */
export function put(data: Data, key: string, value: unknown): void {
  if (key !== "__proto__") data[key] = value;
  else Object.defineProperty(data, key, { value, enumerable: true, writable: true, configurable: true });
}

/** A number stays text where its digits would be lost: the account `007`, the name `1.10`. */
export function numberOrText(source: string, value: number): number | string {
  return Number.isFinite(value) && String(value) === source.replace(/\.0$/, "") ? value : source;
}

export function malformed(
  name: string,
  line: number | undefined,
  problem: string,
  hint?: string,
): AllotError {
  return new AllotError("bad-input", `${name}${line ? `, line ${line}` : ""}: ${problem}`, { hint });
}

/** A hint for a line that went through a word processor or a web page. */
export function pastedHint(line: string): string | undefined {
  if (line.startsWith("`")) return "the line is a Markdown fence; delete it";
  if (/[‘’“”]/.test(line)) return "the line has curly quotes; write straight ones";
  return line.includes("\u00a0") ? "the line has a non-breaking space; write a plain one" : undefined;
}
