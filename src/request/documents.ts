import { AllotError, messageOf } from "../errors.js";
import { decodeText, MAX_FILE_BYTES } from "../host/user-file.js";
import { showMemory } from "../units/memory.js";
import { type Data, isData, MAX_DEPTH, malformed, pastedHint, TOO_DEEP } from "./data.js";
import { parseJsonDocuments } from "./json.js";
import { parseYamlDocuments } from "./yaml.js";

export type DocumentFormat = "yaml" | "json" | "toml";

/** JSON is read much faster than the others, and `kubectl get -o json` prints a lot of it. */
export const MAX_JSON_BYTES = 32 * MAX_FILE_BYTES;

export interface DocumentOptions {
  /** What messages call the text. If it is a path, its extension tells the format. */
  name?: string;
  format?: DocumentFormat;
}

/** YAML, JSON or TOML as plain data, one entry for each document that is not empty. */
export function parseDocuments(source: string, options: DocumentOptions = {}): unknown[] {
  const { name = "the input" } = options;
  const { text } = decodeText(source, name);
  const format = options.format ?? formatOf(text, name);
  const limit = format === "json" ? MAX_JSON_BYTES : MAX_FILE_BYTES;
  if (text.length > limit) {
    const problem = `it is larger than ${showMemory(limit)}, the most ${format.toUpperCase()} that allot reads`;
    throw malformed(name, undefined, problem, format === "json" ? undefined : "give it as JSON");
  }
  if (format === "toml") return [parseToml(text, name)];
  if (format === "yaml") return parseYamlDocuments(text, name);
  try {
    return parseJsonDocuments(text, name).filter((document) => document !== null);
  } catch (error) {
    // `{cpus: 4}` is YAML that only looks like JSON. With a quoted first key, JSON was meant.
    if (/^[\s[{]*["“]/.test(text) && !/^---/m.test(text)) throw error;
    if (/\.json$/i.test(name) || options.format || text.length > MAX_FILE_BYTES) throw error;
    return parseYamlDocuments(text, name);
  }
}

/** By the name's extension, else by the first line that is not a comment. */
export function formatOf(text: string, name = ""): DocumentFormat {
  const extension = /\.(toml|json)$/i.exec(name)?.[1]?.toLowerCase();
  if (extension) return extension as DocumentFormat;
  const first = /^[ \t]*([^\s#].{0,500})/m.exec(text)?.[1] ?? "";
  const toml = /^(\[\[? *[a-z][\w. "-]*\]\]?\s*(#|$)|[\w."'-]+\s*=)/i.test(first);
  if (toml && !/\.ya?ml$/i.test(name)) return "toml";
  return /^([[{]|\/[/*])/.test(first) ? "json" : "yaml";
}

function parseToml(text: string, name: string): Data {
  const { parse, TomlError } = require("smol-toml") as typeof import("smol-toml");
  const plain = (value: unknown, depth: number): unknown => {
    // `time = 02:00:00` is a time of day to TOML.
    if (value instanceof Date) return value.toISOString().replace(/\.000(?!\d)/, "");
    if (typeof value !== "object") return value;
    if (depth >= MAX_DEPTH) throw malformed(name, undefined, TOO_DEEP);
    if (!isData(value)) return (value as unknown[]).map((item) => plain(item, depth + 1));
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, plain(item, depth + 1)]));
  };
  try {
    return plain(parse(text, { maxDepth: MAX_DEPTH }), 0) as Data;
  } catch (error) {
    if (error instanceof AllotError || !(error instanceof TomlError)) throw error;
    const problem = messageOf(error).split("\n")[0]?.replace("Invalid TOML document: ", "") ?? "";
    if (/nested/.test(problem)) throw malformed(name, error.line, TOO_DEEP);
    const line = text.split("\n", error.line).at(-1)?.slice(0, 200) ?? "";
    const [, key, bare] = /^\s*([\w.-]+)\s*=\s*([^\s"'[{#][^#]*)/.exec(line) ?? [];
    const unquoted =
      bare && !/redefine/.test(problem) ? `put text in quotes: ${key} = "${bare.trim()}"` : undefined;
    throw malformed(name, error.line, `not valid TOML: ${problem}`, pastedHint(line) ?? unquoted);
  }
}
