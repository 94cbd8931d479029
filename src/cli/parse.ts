import { AllotError } from "../errors.js";
import type { Env } from "../units/env.js";
import { parseWhole } from "../units/numbers.js";
import { nearest, quoted } from "../units/words.js";
import type { Call, Command, Flag } from "./command.js";

// Not cac, which turns `--name 007` into the number 7, and not util.parseArgs, which cannot stop
// at the user's command and takes a fifth of the start-up budget to load.
export function parseCall(name: string, command: Command, words: readonly string[], env: Env): Call {
  const flags: Record<string, Flag> = { ...command.flags, help: { help: "", short: "h" } };
  const wrong = (message: string, hint = `see allot ${name} --help`): AllotError =>
    new AllotError("usage", message, { hint });
  const given = new Map<string, string[]>();
  const args: string[] = [];
  const rest = [...words];

  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    if (!word.startsWith("-") || word === "-" || word === "--") {
      if (word !== "--") args.push(word);
      if (word === "--" || command.takesCommand) break;
      continue;
    }
    const [, typed = word, attached] = /^(--[^=]*)=(.*)$/s.exec(word) ?? [];
    const entry = Object.entries(flags).find(
      ([key, { short }]) => typed === `--${key}` || typed === `-${short}`,
    );
    if (!entry) {
      const meant = nearest(typed.replace(/^-+/, ""), Object.keys(flags));
      throw wrong(`${name} has no flag ${typed}`, meant && `did you mean --${meant}?`);
    }
    const [key, flag] = entry;
    if (!flag.value && attached !== undefined) throw wrong(`--${key} takes no value`);
    const value = flag.value ? (attached ?? (rest[0]?.startsWith("--") ? undefined : rest.shift())) : "";
    if (value === undefined) throw wrong(`--${key} needs a value`, `write --${key} ${flag.value}`);
    if (flag.choices && !flag.choices.includes(value)) {
      const meant = nearest(value, flag.choices);
      const choices = `choose from ${flag.choices.join(", ")}`;
      throw wrong(`--${key} cannot be ${quoted(value)}`, meant ? `did you mean ${meant}?` : choices);
    }
    given.set(key, [...(given.get(key) ?? []), value]);
  }

  const all = args.concat(rest);
  const extra = command.takesCommand ? undefined : all[command.maxArgs ?? 0];
  if (extra !== undefined && !given.has("help")) {
    throw wrong(`${name} did not expect ${quoted(extra)}`, `write allot ${name} ${command.usage}`);
  }
  const text = (flag: string): string | undefined => given.get(flag)?.at(-1);
  return {
    args: all,
    env,
    text,
    has: (flag) => given.has(flag),
    all: (flag) => given.get(flag) ?? [],
    whole(flag, least = 1) {
      const typed = text(flag);
      if (typed === undefined) return undefined;
      const value = parseWhole(typed);
      if (value !== undefined && value >= least) return value;
      throw wrong(`--${flag} cannot be ${quoted(typed)}`, `write a whole number, ${least} or more`);
    },
  };
}
