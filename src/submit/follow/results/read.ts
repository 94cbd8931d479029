import { closeSync, constants, fstatSync, openSync, readFileSync } from "node:fs";
import { errno, messageOf } from "../../../errors.js";
import { decodeText } from "../../../host/user-file.js";
import { showMemory } from "../../../units/memory.js";
import { isTypedObject, parseTypedJson, type TypedObject } from "../../../units/typed-json.js";
import { withVisibleControls } from "../../../units/words.js";
import { MAX_RESULT_BYTES } from "../../record/result-file.js";

export interface ReadResult {
  result: TypedObject | null;
  problem: string | null;
}

export const MISSING = "missing";

/** Whatever is at `path`, it gives a result or says why there is none. */
export function readResult(path: string): ReadResult {
  let fd: number | undefined;
  try {
    // A pipe must not be waited for. A link could lead to another attempt's file, or to one that only its reader may see.
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
    const stats = fstatSync(fd);
    if (!stats.isFile()) return malformed("it is not a plain file");
    if (stats.size > MAX_RESULT_BYTES) return malformed(`it is larger than ${showMemory(MAX_RESULT_BYTES)}`);
    return parseResult(readFileSync(fd));
  } catch (error) {
    if (errno(error) === "ENOENT") return { result: null, problem: MISSING };
    if (errno(error) === "ELOOP") return malformed("it is a link, not a plain file");
    return { result: null, problem: `unreadable: ${messageOf(error)}` };
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

function parseResult(bytes: Uint8Array): ReadResult {
  let text = "";
  try {
    text = decodeText(bytes, "it").text.trim();
    if (text === "") return malformed("it is empty");
    const result = parseTypedJson(text);
    return isTypedObject(result)
      ? { result, problem: null }
      : malformed(`it is not an object: ${startOf(text)}`);
  } catch (error) {
    if (error instanceof RangeError) return malformed(`it is ${error.message}`);
    return malformed(
      error instanceof SyntaxError ? `${whyNotJson(text)}: ${startOf(text)}` : messageOf(error),
    );
  }
}

function whyNotJson(text: string): string {
  if (text.startsWith("{") && !text.includes("}")) return "it is cut short";
  if (/\}\s*\{/.test(text)) return "it is more than one object";
  return "it is not JSON";
}

function startOf(text: string): string {
  const line = text.replace(/\s+/g, " ");
  return withVisibleControls(line.length > 60 ? `${line.slice(0, 57)}...` : line);
}

function malformed(why: string): ReadResult {
  return { result: null, problem: `malformed: ${why}` };
}
