import { badInput } from "../../errors.js";
import { shellQuote } from "../../units/shell.js";
import type { Reading, Setting, Settings } from "../kit/parse.js";
import { expandMacros } from "./parse-commands.js";
import { PROGRAM, UNPACK } from "./render.js";

/** The macros that differ from job to job, and the variables that stand for them in a script. */
export const JOB_VARIABLES: Record<string, string> = {
  cluster: "CONDOR_CLUSTER",
  clusterid: "CONDOR_CLUSTER",
  process: "CONDOR_PROCESS",
  procid: "CONDOR_PROCESS",
  step: "CONDOR_PROCESS",
};

/** What a submit file runs, as a script. What differs from job to job is read from a variable. */
export function readProgram(
  reading: Reading,
  settings: Settings,
  commands: ReadonlyMap<string, Setting>,
): string {
  // A NUL can stand in no file, so it marks a variable's name until the words are quoted.
  const marks = Object.entries(JOB_VARIABLES).map(([key, name]): [string, Setting] => [
    key,
    { line: 0, key, value: `\0${name}\0` },
  ]);
  const macros = new Map([...marks, ...commands]);
  const [executable = "", , typed = ""] = PROGRAM.map((key) =>
    expandMacros(commands.get(key)?.value ?? "", macros),
  );
  if (executable === "") return "";
  const args = splitArguments(typed);
  const written =
    commands.get("arguments")?.value?.match(/\$(?:\$|[A-Z_a-z]{1,20})?\((?!DOLLAR\))[^()]{1,80}\)/g) ?? [];
  const macro = written.slice(0, 100).find((each) => typed.includes(each));
  if (macro)
    reading.notes.push(`only HTCondor fills in ${macro} in the arguments; elsewhere, write its value`);
  const varies = macro !== undefined || typed.includes("\0");
  // The two forms that allot writes come back as what was given.
  const packed = executable === "/bin/sh" && args[1] === UNPACK;
  if (packed || (executable === "/usr/bin/env" && !varies))
    for (const key of PROGRAM) settings.left.delete(key);
  if (packed) {
    const script = (args[3] ?? "").replace(/\\0([0-7]{3})/g, (_, octal: string) =>
      String.fromCharCode(Number.parseInt(octal, 8)),
    );
    return `#!${args.slice(4).join(" ")}\n${script}`;
  }
  if (executable === "/usr/bin/env" && !/^-|=/.test(args[0] ?? "-")) return commandLine(args);
  // HTCondor looks for a bare name in the submit directory, and not on PATH.
  const moves = commands.has("initialdir") || commands.has("initial_dir");
  if (moves && !executable.startsWith("/"))
    return commandLine([`\0CONDOR_SUBMIT_DIR\0/${executable}`, ...args]);
  return commandLine([executable.includes("/") ? executable : `./${executable}`, ...args]);
}

function commandLine(words: readonly string[]): string {
  const part = (text: string, at: number): string => (at % 2 === 1 ? `"$${text}"` : text && shellQuote(text));
  return `${words.map((word) => word.split("\0").map(part).join("") || "''").join(" ")}\n`;
}

/** In double quotes, single quotes group and a doubled quote is itself. Without them, white space alone splits. */
export function splitArguments(text: string): string[] {
  if (!text.startsWith('"')) return text.replaceAll('\\"', '"').split(/\s+/).filter(Boolean);
  const inner = text.slice(1, -1);
  if (!text.endsWith('"') || inner.replaceAll('""', "").includes('"') || inner.split("'").length % 2 === 0) {
    throw badInput(
      "a quote in arguments is not closed",
      'put double quotes round the whole, and write "" for one inside',
    );
  }
  const words = inner.replaceAll('""', '"').match(/(?:[^\s']+|'[^']*')+/g) ?? [];
  return words.map((word) =>
    word.replace(/(?:'[^']*')+/g, (group) => group.slice(1, -1).replaceAll("''", "'")),
  );
}
