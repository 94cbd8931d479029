import { usageError } from "../../errors.js";
import { parseWhole } from "../../units/numbers.js";
import { quoted } from "../../units/words.js";
import type { Call } from "../command.js";

/** A flag such as `--gpus N|all`. */
export function countOrWord<Word extends string>(
  call: Call,
  flag: string,
  least: number,
  words: readonly Word[],
): number | Word | undefined {
  const typed = call.text(flag);
  const word = words.find((known) => known === typed);
  if (typed === undefined || word) return word;
  if ((parseWhole(typed) ?? -1) >= least) return Number(typed);
  const namesCards = flag === "gpus" && typed.includes(",");
  const hint = namesCards
    ? `to name cards, give run or reserve --gpu-ids ${typed}`
    : `write a whole number, ${least} or more, or ${words.join(" or ")}`;
  throw usageError(`--${flag} cannot be ${quoted(typed)}`, hint);
}
