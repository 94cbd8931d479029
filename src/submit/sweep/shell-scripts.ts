// Finds the words of a command that a shell will read as a script.

import { basename } from "node:path";

export type Dialect = "sh" | "fish" | "csh";

export interface ShellScript {
  /** Which word of the command it is. */
  at: number;
  /** Where in the word it starts: after `--command=`, say. */
  from: number;
  dialect: Dialect;
  /** Others are joined to it, so it is not the whole script. */
  partial?: boolean;
}

type Found = Omit<ShellScript, "dialect">;

/** Is given the command, and the place of the word after the program. */
type Finder = (words: readonly string[], first: number) => Found[];

/** The options of a program that reads them with getopt. */
interface Options {
  /** The letters that take a script, and those that take any other value. */
  scriptLetters: string;
  valueLetters: string;
  /** The same for long options, which may be cut short. */
  scriptNames: string[];
  valueNames: string[];
  /** After this many operands, the rest is not the program's to read. */
  operands: number;
}

const FISH: Options = {
  scriptLetters: "cC",
  valueLetters: "dDfop",
  scriptNames: ["command", "init-command"],
  valueNames: ["debug", "debug-output", "debug-stack-frames", "features", "profile", "profile-startup"],
  operands: 0,
};
const FLOCK: Options = {
  scriptLetters: "c",
  valueLetters: "wE",
  scriptNames: ["command"],
  valueNames: ["timeout", "wait", "conflict-exit-code"],
  operands: 1,
};
const SU: Options = {
  scriptLetters: "c",
  valueLetters: "gGsw",
  scriptNames: ["command", "session-command"],
  valueNames: ["group", "supp-group", "shell", "whitelist-environment"],
  operands: 1,
};
const SCRIPT: Options = {
  scriptLetters: "c",
  valueLetters: "BEImoOT",
  scriptNames: ["command"],
  valueNames: ["log-in", "log-out", "log-io", "log-timing", "logging-format", "echo", "output-limit"],
  operands: 1,
};

const PROGRAMS: [RegExp, Dialect, Finder][] = [
  [/^(r?ba|da|a|ya|po|hu|r?z|(r|m|l|o|pd)?k)?sh(-?[\d.]+|-static)?$/, "sh", afterShellOptions],
  [/^fish$/, "fish", byOptions(FISH)],
  [/^(t|bsd-)?csh$/, "csh", afterCshFlag],
  [/^flock$/, "sh", byOptions(FLOCK)],
  [/^(su|runuser)$/, "sh", byOptions(SU)],
  [/^script$/, "sh", byOptions(SCRIPT)],
  [/^sg$/, "sh", afterGroup],
  [/^ssh$/, "sh", afterHost],
];

/** A shell may stand anywhere: behind env, timeout, conda run, a container's client or another shell. */
export function shellScriptsIn(words: readonly string[]): ShellScript[] {
  return words.flatMap((word, at) => {
    const name = basename(word.replace(/^--entrypoint=/, ""));
    const [, dialect, find] = PROGRAMS.find(([pattern]) => pattern.test(name)) ?? [];
    if (!dialect || !find) return [];
    // A container's entry point gets the words after the image's name.
    const isEntryPoint = word.startsWith("--entrypoint=") || words[at - 1] === "--entrypoint";
    const first = isEntryPoint ? words.findIndex((other, place) => place > at && hasFlagC(other)) : at + 1;
    return first < 0 ? [] : find(words, first).map((found) => ({ ...found, dialect }));
  });
}

function hasFlagC(word: string): boolean {
  return /^[-+][a-z]*$/i.test(word) && word.includes("c");
}

/** For sh and its kin, -c takes no value. It makes a script of the first word that is no option. */
function afterShellOptions(words: readonly string[], first: number): Found[] {
  let takesScript = false;
  let at = first;
  while (/^[-+]/.test(words[at] ?? "")) {
    const option = words[at++] ?? "";
    if (option === "--" || option === "-") break;
    // bash also takes its long options with one dash.
    if (/^--?(rcfile|init-file|emulate)$/.test(option)) at++;
    if (/^--|^-(rcfile|init-file|norc|noprofile|noediting|restricted|login|posix|verbose)$/.test(option))
      continue;
    takesScript ||= hasFlagC(option);
    // Shells differ in whether each o takes the next word. A setting's name could not hold a harmful value anyway.
    for (const _ of option.match(/o/gi) ?? []) if (/^\w[\w-]*$/.test(words[at] ?? "")) at++;
  }
  return takesScript ? [{ at, from: 0 }] : [];
}

function afterCshFlag(words: readonly string[], first: number): Found[] {
  for (let at = first; words[at]?.startsWith("-"); at++)
    if (hasFlagC(words[at] ?? "")) return [{ at: at + 1, from: 0 }];
  return [];
}

function byOptions(options: Options): Finder {
  return (words, first) => {
    const found: Found[] = [];
    let operands = 0;
    for (let at = first; at < words.length && operands <= options.operands; at++) {
      const word = words[at] ?? "";
      // su passes what follows to the shell. Where no operand is taken, it is the script's arguments.
      if (word === "--" && options.operands === 0) break;
      if (!word.startsWith("-")) operands++;
      const value = valueOfOption(word, options);
      if (!value) continue;
      if (value.from === 0) at++;
      if (value.isScript) found.push({ at, from: value.from });
    }
    return found;
  };
}

/** Where in `word` the option's value starts, or 0 if it is the next word. `undefined` if it takes none. */
function valueOfOption(word: string, options: Options): { isScript: boolean; from: number } | undefined {
  const [long, name = "", equals] = /^--([^=]+)(=)?/.exec(word) ?? [];
  if (long) {
    const isScript = options.scriptNames.some((each) => each.startsWith(name));
    if (!isScript && !options.valueNames.some((each) => each.startsWith(name))) return undefined;
    return { isScript, from: equals ? long.length : 0 };
  }
  const [short, letter = ""] =
    new RegExp(`^-[a-zA-Z]*?([${options.scriptLetters}${options.valueLetters}])`).exec(word) ?? [];
  if (!short) return undefined;
  return { isScript: options.scriptLetters.includes(letter), from: short === word ? 0 : short.length };
}

/** `sg [-] GROUP [-c] SCRIPT` */
function afterGroup(words: readonly string[], first: number): Found[] {
  const next = first + (words[first] === "-" ? 2 : 1);
  return [{ at: words[next] === "-c" ? next + 1 : next, from: 0 }];
}

/** ssh joins all the words after the host and its own options, and gives them to a shell there. */
function afterHost(words: readonly string[], first: number): Found[] {
  const pastOptions = (start: number): number => {
    let at = start;
    while (words[at]?.startsWith("-"))
      at += /^-[46AaCfGgKkMNnqsTtVvXxYy]*[BbcDEeFIiJLlmOoPpQRSWw]$/.test(words[at] ?? "") ? 2 : 1;
    return at;
  };
  const start = pastOptions(pastOptions(first) + 1);
  const joined = words.slice(start);
  return joined.map((_, index) => ({ at: start + index, from: 0, partial: joined.length > 1 }));
}
