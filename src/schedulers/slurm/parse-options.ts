import { badInput, unsupported } from "../../errors.js";
import { isNearMiss, nearest, quoted } from "../../units/words.js";
import type { DirectiveRules } from "../kit/keep-directives.js";
import { collectFailure, type Reading, type Setting, worthGuessing } from "../kit/parse.js";
import { type Directive, noSuchOption, reportShellVariables, type Syntax } from "../kit/read-directives.js";
import { gnuOption } from "../kit/render.js";
import { longOptions, type SbatchOption, sbatchOptions, shortOption } from "./options.js";

export const SBATCH: Syntax = {
  program: "sbatch",
  marker: "#SBATCH",
  longOptions: true,
  escapes: true,
  comments: "unquoted",
};

export const SBATCH_RULES: DirectiveRules = {
  syntax: SBATCH,
  settings: sbatchSettings,
  subject({ key }) {
    if (/^(gres|gpus(-per-(node|task))?)$/.test(key)) return "gpus";
    return /^mem-per-/.test(key) ? "mem" : key.replace(/^no-requeue$/, "requeue");
  },
  amounts: /^(nodes|ntasks(-per-(node|gpu))?|cpus-per-(task|gpu)|mincpus|gpus|mem|tres-per-task)$/,
  option: ({ key, value }) => gnuOption(key, value),
  needsShebang: true,
};

/** Options that people expect, and what sbatch has instead. */
const INSTEAD = new Map([
  ["cpus", "--cpus-per-task"],
  ["cpus-per-node", "--cpus-per-task or --mincpus"],
  ["cores", "--cpus-per-task"],
  ["ncpus", "--cpus-per-task"],
  ["memory", "--mem"],
  ["mem-per-node", "--mem"],
  ["walltime", "--time"],
  ["time-limit", "--time"],
  ["email", "--mail-user"],
  ["queue", "--partition"],
  ["name", "--job-name"],
  ["gpu", "--gpus"],
]);

/** One directive's options under their full long names, as getopt_long reads them. */
export function sbatchSettings(reading: Reading, { line, words }: Directive): Setting[] {
  const settings: Setting[] = [];
  let at = 0;
  const add = ({ name, value: kind }: SbatchOption, attached: string | undefined): void => {
    const value = attached ?? (kind === "needed" ? words[at++] : undefined);
    if (kind === "needed" && value === undefined) throw badInput(`--${name} needs a value`);
    if (kind === "none" && value !== undefined) throw badInput(`--${name} takes no value`);
    if (kind === "needed" && (value === "=" || (value === "" && /^[^-]/.test(words[at] ?? "")))) {
      throw badInput(`--${name} has a space beside its =`, `write --${name}=${words[at] ?? "VALUE"}`);
    }
    settings.push({ line, key: name, value });
  };
  collectFailure(reading, line, () => {
    while (at < words.length) {
      const word = words[at++] ?? "";
      if (/^(hetjob|packjob|:)$/i.test(word)) {
        throw unsupported("a heterogeneous job is several requests", "give each part a file of its own");
      }
      const [, long, attached] = /^--([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
      if (long !== undefined) {
        add(
          longOption(reading, line, long, attached ?? (/^[^-]/.test(words[at] ?? "") ? "" : undefined)),
          attached,
        );
        continue;
      }
      if (!/^-[^-]/.test(word)) throw noSuchOption(word, SBATCH);
      // sbatch would take -mem=4G for -m with the value "em=4G".
      const name = word.slice(1).replace(/=.*/s, "");
      if (name.length > 2 && sbatchOptions().has(name))
        throw badInput(`${quoted(word)} has only one dash`, `write -${word}`);
      for (let letter = 1; letter < word.length; letter++) {
        const option = shortOption(word.charAt(letter));
        if (!option) throw noSuchOption(`-${word.charAt(letter)}`, SBATCH);
        add(option, option.value === "none" ? undefined : word.slice(letter + 1) || undefined);
        if (option.value !== "none") break;
      }
    }
  });
  for (const setting of settings) reportShellVariables(reading, setting, SBATCH);
  return settings;
}

function longOption(reading: Reading, line: number, typed: string, value: string | undefined): SbatchOption {
  if (typed === "workdir") {
    reading.findings.push({ line, message: "sbatch no longer has --workdir", hint: "write --chdir" });
    reading.mends.push({ line });
  }
  const [only, ...others] = longOptions(typed === "workdir" ? "chdir" : typed);
  if (only && others.length === 0) return only;
  const misses = worthGuessing(reading)
    ? [...sbatchOptions().keys()].filter((name) => isNearMiss(typed, name))
    : [];
  const close = nearest(typed, misses) ?? misses[0];
  const meant =
    INSTEAD.get(typed) ??
    (only ? [only, ...others].map(({ name }) => `--${name}`).join(" or ") : close && `--${close}`);
  const message = `sbatch ${only ? "has several options that start with" : "has no option"} ${quoted(`--${typed}`)}`;
  if (meant || !/^[a-z][\w.-]{1,60}$/i.test(typed))
    throw badInput(message, meant && `did you mean ${meant}?`);
  // Nothing is close to it, so it is no slip; a site's plug-ins can add options.
  reading.remarks.push({ line, message: `${message}, unless a plug-in at your site adds it` });
  return { name: typed, value: value === undefined ? "none" : "needed", short: undefined };
}
