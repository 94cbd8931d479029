// JSON whose numbers stay as they were typed. Through a double, a long seed would become another, and 1.0 would become 1.

/** A number's own text. It may be `NaN`, `Infinity` or `-Infinity`, which Python writes although JSON has none. */
export class TypedNumber {
  constructor(readonly text: string) {}

  /** A whole number that no double holds is a bigint. */
  get value(): number | bigint {
    const value = Number(this.text);
    return Number.isSafeInteger(value) || !/^-?\d+$/.test(this.text) ? value : BigInt(this.text);
  }
}

export type TypedJson = null | boolean | string | TypedNumber | TypedJson[] | TypedObject;

export interface TypedObject {
  [key: string]: TypedJson;
}

/** What is walked by recursion must not be able to overflow the stack. */
const MAX_DEPTH = 100;

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|[{}[\]]|NaN|-?Infinity|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/** Throws a `SyntaxError` for what is not JSON, and a `RangeError` for what is nested too deeply. */
export function parseTypedJson(text: string): TypedJson {
  const numbers: TypedNumber[] = [];
  let depth = 0;
  // Each number gives way to its place in the list, so that the checking is still all `JSON.parse`'s.
  const numbered = text.replace(TOKEN, (token) => {
    if (token.startsWith('"')) return token;
    if (token === "{" || token === "[") depth++;
    else if (token === "}" || token === "]") depth--;
    else return ` ${numbers.push(new TypedNumber(token)) - 1} `;
    if (depth > MAX_DEPTH) throw new RangeError(`nested more than ${MAX_DEPTH} deep`);
    return token;
  });
  return JSON.parse(numbered, (_, value) => (typeof value === "number" ? numbers[value] : value));
}

export function isTypedObject(value: TypedJson | undefined): value is TypedObject {
  return (
    typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof TypedNumber)
  );
}

/** Strict JSON on one line. The numbers that it lacks become the strings that `float()` and `Number()` read. */
export function typedJsonText(value: TypedJson): string {
  if (value instanceof TypedNumber) return /\d/.test(value.text) ? value.text : `"${value.text}"`;
  if (Array.isArray(value)) return `[${value.map(typedJsonText).join(",")}]`;
  if (!isTypedObject(value)) return JSON.stringify(value);
  const pairs = Object.entries(value).map(([key, each]) => `${JSON.stringify(key)}:${typedJsonText(each)}`);
  return `{${pairs.join(",")}}`;
}

/** With JavaScript's own numbers. */
export function plainObject(object: TypedObject): Record<string, unknown> {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, plainValue(value)]));
}

function plainValue(value: TypedJson): unknown {
  if (value instanceof TypedNumber) return value.value;
  if (Array.isArray(value)) return value.map(plainValue);
  return isTypedObject(value) ? plainObject(value) : value;
}
