// Checks of what allot itself stored. A schema library would take longer to load than a lease takes to grant.

export type Check = (value: unknown) => boolean;

export const isText: Check = (value) => typeof value === "string";
export const isFlag: Check = (value) => typeof value === "boolean";
export const isWhole: Check = (value) => Number.isSafeInteger(value) && (value as number) >= 0;
/** Milliseconds since 1970, within what a `Date` holds. */
export const isTime: Check = (value) => isWhole(value) && (value as number) < 8e15;

export function orNull(check: Check): Check {
  return (value) => value === null || check(value);
}

export function orAbsent(check: Check): Check {
  return (value) => value === undefined || check(value);
}

export function oneOf(choices: readonly unknown[]): Check {
  return (value) => choices.includes(value);
}

export function listOf(check: Check): Check {
  return (value) => Array.isArray(value) && value.every(check);
}

/** An object with any keys, whose values all pass. */
export function tableOf(check: Check): Check {
  return (value) => isObject(value) && Object.values(value).every(check);
}

/** Keys that are not listed are ignored, so that later releases can add some. */
export function having(fields: Record<string, Check>): Check {
  return (value) => isObject(value) && firstInvalid(fields, value) === undefined;
}

export function firstInvalid(fields: Record<string, Check>, value: unknown): string | undefined {
  return Object.entries(fields).find(([name, check]) => !check(Object(value)[name]))?.[0];
}

function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}

/** Text that is empty or damaged says nothing. */
export function parseObject<Shape>(text: string): Shape | undefined {
  try {
    const data = text && JSON.parse(text);
    return typeof data === "object" && data !== null ? data : undefined;
  } catch {
    return undefined;
  }
}
