import { AllotError } from "../errors.js";
import { parseScheduler, SCHEDULERS, type Scheduler } from "../units/scheduler.js";
import { quoted } from "../units/words.js";
import { isTable, readLine, readTable } from "./values.js";

/** `true` is an option with no value, `false` leaves the option out, and a list repeats it. */
export type ExtraValue = string | number | boolean | readonly (string | number)[];
export type Extras = Readonly<Record<string, ExtraValue>>;

/**
 * A scheduler's own options, without their dashes. Those under a scheduler's name go only to it.
 *
 * @example
 * const extraArgs: ExtraArgs = { slurm: { "mail-type": "END" }, gridengine: { m: "e" } };
 */
export type ExtraArgs = Readonly<Record<string, ExtraValue | Extras>>;

/** A checked and frozen copy, or `undefined` if it holds nothing. */
export function readExtras(input: unknown, what: string): ExtraArgs | undefined {
  const entries = Object.entries(readTable(input, what)).flatMap(([key, value]): [string, unknown][] => {
    if (!isTable(value)) return readOption(key, value, what);
    const scheduler = parseScheduler(key, `in ${what}, the key`);
    const options = Object.entries(value).flatMap(([name, each]) => readOption(name, each, what));
    return options.length > 0 ? [[scheduler, Object.freeze(Object.fromEntries(options))]] : [];
  });
  return entries.length > 0 ? (Object.freeze(Object.fromEntries(entries)) as ExtraArgs) : undefined;
}

/** All of `under` and `over`; where both have an option, the value in `over`. */
export function mergeExtras(under: ExtraArgs = {}, over: ExtraArgs = {}): ExtraArgs {
  const merged: Record<string, ExtraValue | Extras> = { ...under, ...over };
  for (const scheduler of SCHEDULERS) {
    const [old, fresh] = [under[scheduler], over[scheduler]];
    if (!isTable(old)) continue;
    // A keyed option beats a plain one, so an old keyed one must give way to a fresh plain one here.
    const kept = Object.entries(old).filter(([key]) => !Object.hasOwn(over, key));
    merged[scheduler] = { ...Object.fromEntries(kept), ...(fresh as Extras | undefined) };
  }
  return merged;
}

/** The options that go to one scheduler, by name: a switch, or the values. */
export function extrasFor(extraArgs: ExtraArgs = {}, scheduler: Scheduler): Map<string, boolean | string[]> {
  const plain = Object.entries(extraArgs).filter(([, value]) => !isTable(value));
  const all = [...plain, ...Object.entries(extraArgs[scheduler] ?? {})];
  return new Map(
    all.map(([key, value]) => [key, typeof value === "boolean" ? value : [value].flat().map(String)]),
  );
}

function readOption(typed: string, value: unknown, what: string): [string, ExtraValue][] {
  const key = typed.replace(/^--?/, "");
  if (!/^[+a-z\d][\w./-]{0,252}$/i.test(key) || SCHEDULERS.some((scheduler) => scheduler === key)) {
    throw new AllotError("bad-input", `${quoted(typed)} in ${what} is not the name of an option`, {
      hint: "write the name alone, such as mail-type, and give its value apart",
    });
  }
  if (value === undefined || value === null) return [];
  const one = (each: unknown): string | number => {
    const text = readLine(each, `${key} in ${what}`);
    return typeof each === "number" ? each : text;
  };
  if (Array.isArray(value)) return [[key, Object.freeze(value.map(one))]];
  return [[key, typeof value === "boolean" ? value : one(value)]];
}
