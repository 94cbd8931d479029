import { badInput } from "../../errors.js";
import { formatTime } from "../../units/time.js";
import { quoted } from "../../units/words.js";
import { type DirectiveRules, keepDirectives } from "../kit/keep-directives.js";
import {
  collectFailure,
  item,
  keep,
  type Reading,
  type Setting,
  Settings,
  set,
  splitVariables,
  yesOrNo,
} from "../kit/parse.js";
import type { Parser } from "../kit/parser.js";
import {
  type Directive,
  noSuchOption,
  reportShellVariables,
  type Syntax,
  scanHeader,
} from "../kit/read-directives.js";
import { dashOption } from "../kit/render.js";
import { PBS_OPTIONS } from "./options.js";
import { readPlacement } from "./parse-chunks.js";

const QSUB: Syntax = {
  program: "qsub",
  marker: "#PBS",
  indented: true,
  continues: true,
  // Torque fills these in.
  pathVariables: /^(PBS_\w+|HOME)$/,
};

const RULES: DirectiveRules = {
  syntax: QSUB,
  settings: letterOptions,
  pieces: (setting) =>
    setting.key === "l"
      ? (setting.value ?? "").split(",").map((value) => ({ ...setting, value }))
      : [setting],
  subject({ key, value = "" }) {
    const resource = value.replace(/=.*/, "");
    if (key !== "l") return key;
    return /^p?v?mem$/.test(resource) ? "l mem" : `l ${resource}`;
  },
  amounts: /^l (select|nodes|ppn|ncpus|procs|size|mpp\w+|mem|n?gpus|place)$|^v$/,
  option: ({ key, value }) => dashOption(key, value),
};

export const pbsParser: Parser = {
  marker: { text: QSUB.marker, pattern: /^[ \t\u00a0]*#PBS\b/m },
  parse: parsePbs,
  home: {
    keep: (own) => keepDirectives(own, RULES),
    profileFor: (original, profile) =>
      /^[ \t]*#PBS.*\bppn=/m.test(original)
        ? { ...profile, pbs: { ...profile.pbs, dialect: "torque" } }
        : profile,
  },
  crlf: "refused",
};

/** Reads `#PBS` lines, in PBS Pro's form or Torque's, and returns the script's body. */
function parsePbs(reading: Reading, text: string): string {
  const { directives, body } = scanHeader(reading, text, QSUB);
  const [options, resources] = [new Settings(reading), new Settings(reading)];
  const variables: string[] = [];
  for (const setting of directives.flatMap((directive) => letterOptions(reading, directive))) {
    const { line, key, value = "" } = setting;
    if (key === "l") for (const each of value.split(",").filter(Boolean)) resources.add(item(each, line));
    else if (key === "W") keep(reading, key, value, true);
    else if (key === "v") variables.push(...value.split(","));
    else options.add(setting);
  }
  options.take("N", (name) => set(reading, { name }));
  options.take("q", (partition) => set(reading, { partition }));
  options.take("A", (account) => set(reading, { account }));
  options.take("r", (value) => set(reading, { requeue: yesOrNo(value, "-r") }));
  for (const key of ["n", "E"]) options.take(key, () => set(reading, { exclusive: true }));
  resources.take("qos", (qos) => set(reading, { qos }));
  resources.take("walltime", (value) => {
    const seconds = walltime(value);
    set(reading, { time: seconds > 0 ? formatTime(seconds) : undefined });
  });
  const { ours, others } = splitVariables(variables);
  if (others.length > 0) keep(reading, "v", others.join(","));
  collectFailure(reading, null, () => readPlacement(reading, resources, ours, body));
  for (const rest of resources.rest()) keep(reading, "l", rest, true);
  for (const { key, value } of options.left.values()) keep(reading, key, value);
  return body;
}

/** As getopt reads them: a value may touch its letter, and switches may share a dash. */
function letterOptions(reading: Reading, { line, words }: Directive): Setting[] {
  const settings: Setting[] = [];
  collectFailure(reading, line, () => {
    for (let at = 0; at < words.length; ) {
      const word = words[at++] ?? "";
      if (!/^-[a-z]/i.test(word)) throw noSuchOption(word, QSUB);
      for (let letter = 1; letter < word.length; letter++) {
        const key = word.charAt(letter);
        if (key === ":" || !PBS_OPTIONS.includes(key)) throw noSuchOption(`-${key}`, QSUB);
        const valued = PBS_OPTIONS.includes(`${key}:`);
        const value = valued ? word.slice(letter + 1) || words[at++] : undefined;
        if (valued && value === undefined) throw badInput(`-${key} needs a value`);
        settings.push({ line, key, value });
        if (valued) break;
      }
    }
  });
  for (const setting of settings) reportShellVariables(reading, setting, QSUB);
  return settings;
}

/** Seconds, M:S or H:M:S; Torque also takes D:H:M:S. */
function walltime(text: string): number {
  if (!/^\d{1,9}(:\d{1,9}){0,3}(\.\d+)?$/.test(text)) {
    throw badInput(`walltime cannot be ${quoted(text)}`, "write seconds, or H:MM:SS");
  }
  const [seconds = 0, minutes = 0, hours = 0, days = 0] = text.split(":").map(Number).reverse();
  return ((days * 24 + hours) * 60 + minutes) * 60 + seconds;
}
