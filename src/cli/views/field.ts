import { AllotError } from "../../errors.js";
import { nearest, quoted } from "../../units/words.js";
import { print, printJson, say } from "../output.js";

/** Prints one field of a report for a script, and returns the exit status: 1 where it has no value. */
export function printField(report: object, typed: string, json: boolean): number {
  const plain = (name: string): string => name.toLowerCase().replace(/[-_]/g, "");
  const names = Object.keys(report);
  const name = names.find((key) => plain(key) === plain(typed));
  if (name === undefined) {
    const meant = nearest(typed, names);
    throw new AllotError("usage", `there is no field ${quoted(typed)}`, {
      hint: meant ? `did you mean ${meant}?` : `choose from ${names.join(", ")}`,
    });
  }
  const value: unknown = Reflect.get(report, name);
  const items = Array.isArray(value) ? value : [value];
  if (json || items.some((item) => item !== null && typeof item === "object")) printJson(value);
  else if (value === null) say(`${name} has no value here`);
  // Ids are joined as the visibility variables take them; anything else gets a line each.
  else if (name.startsWith("gpu")) print(`${items.join(",")}\n`);
  else print(items.map((item) => `${item}\n`).join(""));
  return value === null && !json ? 1 : 0;
}
