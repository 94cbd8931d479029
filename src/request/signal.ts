import { AllotError } from "../errors.js";
import { parseTime } from "../units/time.js";
import { quoted } from "../units/words.js";

/** The signals that can serve as a warning, with their numbers on Linux. */
export const WARNING_SIGNALS: Readonly<Record<string, number>> = {
  HUP: 1,
  INT: 2,
  QUIT: 3,
  ABRT: 6,
  USR1: 10,
  USR2: 12,
  ALRM: 14,
  TERM: 15,
  CONT: 18,
  URG: 23,
  XCPU: 24,
};

export interface Warning {
  /** Without `SIG`. */
  name: string;
  /** How long before the time limit it comes. */
  seconds: number;
}

/** `USR1@2m`. With no time it is a minute, as in Slurm. */
export function parseSignal(text: string, what = "signal"): Warning {
  const [, typed = "", before = "1m"] = /^([^@]*)(?:@(.*))?$/s.exec(text) ?? [];
  const name = signalName(typed);
  if (name) return { name, seconds: Math.ceil(parseTime(before, `the time in ${what}`)) };
  throw new AllotError("bad-input", `${what} ${quoted(text)} does not start with a signal that can warn`, {
    hint: `write one like USR1@2m, with ${Object.keys(WARNING_SIGNALS).join(", ")}`,
  });
}

/** `SIGUSR1`, `usr1` or `10` as `USR1`. */
export function signalName(text: string): string | undefined {
  const word = text.trim().toUpperCase().replace(/^SIG/, "");
  return Object.entries(WARNING_SIGNALS).find(([name, number]) => word === name || word === `${number}`)?.[0];
}
