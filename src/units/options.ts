import { usageError } from "../errors.js";
import { nearest, quoted } from "./words.js";

/** Every key of a type of options. The compiler refuses a list that lacks one. */
export type OptionKeys<Options> = Record<keyof Options, true>;

/** JavaScript callers have no compiler to find a misspelt option, and it must not be passed over. */
export function refuseUnknownOptions(options: object, keys: object, otherwise?: string): void {
  const known = Object.keys(keys);
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  const meant = optionForFlag(unknown, known) ?? nearest(unknown, known);
  const hint = meant ? `did you mean ${meant}?` : (otherwise ?? `choose from ${known.join(", ")}`);
  throw usageError(`there is no option ${quoted(unknown)}`, hint);
}

/** Where an option is not its flag in camelCase: a time has its unit in its name, and `--no-wait` is a value. */
function optionForFlag(flag: string, known: readonly string[]): string | undefined {
  if (flag === "noWait" && known.includes("wait")) return "wait: false";
  return known.find((key) => key === `${flag}Seconds`);
}
