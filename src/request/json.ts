import { lineAt } from "../host/user-file.js";
import { quoted } from "../units/words.js";
import { type Data, MAX_DEPTH, malformed, numberOrText, pastedHint, put, TOO_DEEP } from "./data.js";

const BLANK = /\s+|(?:\/\/|#).*|\/\*[\s\S]*?\*\//y;
const WORD = /true|false|null|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const WORDS: Record<string, unknown> = { true: true, false: false, null: null };

/**
 * One JSON value or several in a row, as `jq` prints them, with comments and trailing commas allowed.
 * Not JSON.parse, which names no line and silently keeps the last of two equal keys.
 */
export function parseJsonDocuments(text: string, name: string): unknown[] {
  let at = 0;
  const documents: unknown[] = [];
  while (peek()) documents.push(value(0));
  return documents;

  function value(depth: number): unknown {
    const first = peek();
    if (first === '"') return string();
    if (first === "{" || first === "[") {
      if (depth >= MAX_DEPTH) fail(TOO_DEEP);
      return first === "{" ? object(depth + 1) : list(depth + 1);
    }
    WORD.lastIndex = at;
    const word = WORD.exec(text)?.[0] ?? expected("a value");
    at += word.length;
    return word in WORDS ? WORDS[word] : numberOrText(word, Number(word));
  }

  function object(depth: number): Data {
    const data: Data = {};
    for (at++; peek() !== "}"; separator("}")) {
      const key = peek() === '"' ? string() : expected("a key in double quotes");
      if (Object.hasOwn(data, key)) fail(`the key ${quoted(key)} is given twice`);
      if (peek() !== ":") expected("a colon");
      at++;
      put(data, key, value(depth));
    }
    at++;
    return data;
  }

  function list(depth: number): unknown[] {
    const items: unknown[] = [];
    for (at++; peek() !== "]"; separator("]")) items.push(value(depth));
    at++;
    return items;
  }

  function separator(close: string): void {
    if (peek() === ",") at++;
    else if (peek() !== close) expected(`a comma or ${close}`);
  }

  function string(): string {
    let end = at + 1;
    let plain = true;
    for (let code = text.charCodeAt(end); code !== 0x22; code = text.charCodeAt(++end)) {
      if (code === 0x0a || end >= text.length) fail("a string has no closing quote");
      if (code === 0x5c) [end, plain] = [end + 1, false];
    }
    try {
      const read = plain ? text.slice(at + 1, end) : (JSON.parse(text.slice(at, end + 1)) as string);
      at = end + 1;
      return read;
    } catch {
      return fail("a string has a backslash or a character that JSON does not allow");
    }
  }

  /** The next character that counts; "" at the end. */
  function peek(): string {
    for (; ; at = BLANK.lastIndex) {
      let code = text.charCodeAt(at);
      while (code === 0x20 || code === 0x0a) code = text.charCodeAt(++at);
      if (code === 0x22 || (code > 0x2f && code < 0x7f) || code === 0x2c) return text.charAt(at);
      BLANK.lastIndex = at;
      if (!BLANK.test(text)) return text.charAt(at);
    }
  }

  function expected(what: string): never {
    const found = text.slice(at, at + 20).split("\n")[0];
    return fail(`expected ${what}, but ${found ? `found ${quoted(found)}` : "the text ends"}`);
  }

  function fail(problem: string): never {
    throw malformed(name, lineAt(text, at), problem, pastedHint(text.charAt(at)));
  }
}
