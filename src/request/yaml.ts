import type { Document, ParsedNode } from "yaml";
import { lineAt } from "../host/user-file.js";
import { quoted } from "../units/words.js";
import { type Data, isData, MAX_DEPTH, malformed, numberOrText, pastedHint, put, TOO_DEEP } from "./data.js";

/** The most values that a text's aliases may stand for, all together. */
export const MAX_ALIASED_VALUES = 100_000;

type Fail = (offset: number, problem: string, hint?: string) => never;
/** A value, with the number of values and of levels in it once its aliases are written out. */
type Sized = { value: unknown; size: number; height: number };

export function parseYamlDocuments(source: string, name: string): unknown[] {
  // YAML forbids tabs as indentation, but where nothing is indented by spaces their meaning is plain.
  const text = /^ +[^\s#]/m.test(source)
    ? source
    : source.replace(/^\t+/gm, (tabs) => "  ".repeat(tabs.length));
  const fail: Fail = (offset, problem, hint) => {
    const line = lineAt(text, offset);
    throw malformed(name, line, problem, hint ?? pastedHint(text.split("\n", line).at(-1) ?? ""));
  };
  const budget = { left: MAX_ALIASED_VALUES };
  const documents: unknown[] = [];
  for (const { errors, contents } of compose(text, fail)) {
    const [error] = errors;
    if (error?.code === "TAB_AS_INDENT")
      fail(error.pos[0], "a tab is used as indentation", "indent with spaces");
    if (error) fail(error.pos[0], `not valid YAML: ${error.message}`);
    documents.push(plainData(contents, budget, fail));
  }
  return documents.filter((document) => document !== null);
}

/** Drives the parser by hand, to stop at the depth limit and not after reading everything. */
function* compose(text: string, fail: Fail): Generator<Document.Parsed> {
  const { Composer, Lexer, Parser } = require("yaml") as typeof import("yaml");
  // The core schema, even under `%YAML 1.1`, which reads 2:00:00 as 7200 and `no` as false.
  const composer = new Composer({ schema: "core", resolveKnownTags: false, merge: false, uniqueKeys: false });
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      if (token.type === "error") fail(token.offset, `not valid YAML: ${token.message}`);
      yield* composer.next(token);
    }
    if (parser.stack.length > MAX_DEPTH + 2) fail(parser.offset, TOO_DEEP);
  }
  for (const token of parser.end()) yield* composer.next(token);
  yield* composer.end(true, text.length);
}

/** Not the library's toJS, whose checks of keys and aliases take quadratic time. */
function plainData(root: ParsedNode | null, budget: { left: number }, fail: Fail): unknown {
  const { isAlias, isScalar, isSeq } = require("yaml") as typeof import("yaml");
  const anchors = new Map<string, Sized>();
  return visit(root).value;

  function visit(node: ParsedNode | null): Sized {
    if (!node) return { value: null, size: 1, height: 0 };
    const [start] = node.range;
    if (isAlias(node)) {
      const target =
        anchors.get(node.source) ?? fail(start, `the alias *${node.source} has no anchor before it`);
      budget.left -= target.size;
      if (budget.left < 0) fail(start, `its aliases stand for more than ${MAX_ALIASED_VALUES} values`);
      return target;
    }
    const sized: Sized = { value: null, size: 1, height: 0 };
    const child = (item: ParsedNode | null): unknown => {
      const { value, size, height } = visit(item);
      sized.size += size;
      sized.height = Math.max(sized.height, height + 1);
      return value;
    };
    if (isScalar(node)) {
      sized.value = typeof node.value === "number" ? numberOrText(node.source, node.value) : node.value;
    } else if (isSeq(node)) {
      sized.value = node.items.map(child);
    } else {
      const data: Data = {};
      const merged: unknown[] = [];
      for (const pair of node.items) {
        const at = pair.key?.range[0] ?? start;
        const [key, value] = [child(pair.key), child(pair.value)];
        if (typeof key === "object" && key)
          fail(at, "a key is a list or a map", "fill in any {{ template }} first");
        if (Object.hasOwn(data, String(key))) fail(at, `the key ${quoted(String(key))} is given twice`);
        if (key === "<<") merged.push(value);
        else put(data, String(key), value);
      }
      for (const other of merged.flat()) {
        if (!isData(other)) fail(start, "<< merges something that is not a map");
        for (const key of Object.keys(other)) if (!Object.hasOwn(data, key)) put(data, key, other[key]);
      }
      sized.value = data;
    }
    if (sized.height > MAX_DEPTH) fail(start, TOO_DEEP);
    if (node.anchor) anchors.set(node.anchor, sized);
    return sized;
  }
}
