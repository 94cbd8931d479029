import { badInput, unsupported } from "../../errors.js";
import { signalName } from "../../request/signal.js";
import { formatTime } from "../../units/time.js";
import { count, isNearMiss, quoted } from "../../units/words.js";
import { type DirectiveRules, keepDirectives } from "../kit/keep-directives.js";
import {
  collectFailure,
  keep,
  type Reading,
  recordedTasks,
  type Setting,
  Settings,
  set,
  splitVariables,
  whole,
  worthGuessing,
} from "../kit/parse.js";
import type { Parser } from "../kit/parser.js";
import { type Directive, noSuchOption, type Syntax, scanHeader } from "../kit/read-directives.js";
import { gnuOption } from "../kit/render.js";

const BATCH: Syntax = {
  program: "flux batch",
  marker: "# flux:",
  spellings: /^#[ \t]*(flux|FLUX):/,
  longOptions: true,
  escapes: true,
  comments: "unquoted",
};

const VALUED = `nodes nslots cores-per-slot gpus-per-slot time-limit queue bank job-name urgency requires signal env
env-remove env-file rlimit input output error cwd dependency begin-time setattr setopt flags conf broker-opts add-file`;
const SWITCHES = "exclusive label-io unbuffered wrap dump quiet verbose debug dry-run";
const SHORT: Record<string, string> = {
  N: "nodes",
  n: "nslots",
  c: "cores-per-slot",
  g: "gpus-per-slot",
  t: "time-limit",
  q: "queue",
  B: "bank",
  S: "setattr",
  o: "setopt",
  x: "exclusive",
  l: "label-io",
  u: "unbuffered",
  v: "verbose",
};
const REPEATING = /^(env.*|rlimit|dependency|setattr|setopt|flags|conf|broker-opts|add-file)$/;
const TEXTS = { "job-name": "name", queue: "partition", bank: "account" } as const;
const UNIT_SECONDS: Record<string, number> = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400 };

const RULES: DirectiveRules = {
  syntax: BATCH,
  settings: batchSettings,
  subject: ({ key, value = "" }) => (key === "env" ? `env ${value.replace(/=.*/, "")}` : key),
  amounts: /^(nodes|nslots|cores-per-slot|gpus-per-slot|exclusive|env ALLOT_\w+)$/,
  option: ({ key, value }) => gnuOption(key, value),
  needsShebang: true,
};

export const fluxParser: Parser = {
  marker: { text: BATCH.marker, pattern: /^#[ \t]*(flux|FLUX):[ \t]*-/m },
  parse: parseFlux,
  home: { keep: (own) => keepDirectives(own, RULES) },
  crlf: "passed-on",
};

/** Reads the directives of `flux batch`, and returns the script's body. */
function parseFlux(reading: Reading, text: string): string {
  if (/^#[ \t]*(flux|FLUX):.*("""|''')/m.test(text))
    throw unsupported("allot does not read a directive in three quotes", "write it on one line");
  const { directives, body } = scanHeader(reading, text, BATCH);
  const settings = new Settings(reading);
  const variables: string[] = [];
  const requirements: string[] = [];
  for (const setting of directives.flatMap((directive) => batchSettings(reading, directive))) {
    const { key, value = "" } = setting;
    if (key === "env") variables.push(value);
    else if (key === "requires") requirements.push(value);
    else if (REPEATING.test(key)) keep(reading, key, value, true);
    else settings.add(setting);
  }
  for (const [key, field] of Object.entries(TEXTS))
    settings.take(key, (value) => set(reading, { [field]: value }));
  settings.take("exclusive", () => set(reading, { exclusive: true }));
  settings.take("time-limit", (value) => set(reading, { time: duration(value, "--time-limit", "m") }));
  settings.take("signal", (value) => readSignal(reading, value));
  const { ours, others } = splitVariables(variables);
  for (const variable of others) keep(reading, "env", variable, true);
  collectFailure(reading, null, () => {
    set(reading, { constraint: requirements.join(" ") || undefined });
    readSlots(reading, settings, ours);
  });
  for (const { key, value } of settings.left.values()) keep(reading, key, value);
  return body;
}

/** One directive's options under their full long names. Any start of a name that fits only one is taken. */
function batchSettings(reading: Reading, { line, words }: Directive): Setting[] {
  const valued = VALUED.split(/\s+/);
  const names = [...valued, ...SWITCHES.split(" ")];
  const settings: Setting[] = [];
  collectFailure(reading, line, () => {
    for (let at = 0; at < words.length; ) {
      const word = words[at++] ?? "";
      const [, long, attached, letter = "", rest] = /^--([^=]+)(?:=(.*))?$|^-(\w)=?(.+)?$/s.exec(word) ?? [];
      const fitting = long ? names.filter((name) => name.startsWith(long)) : [];
      const known = SHORT[letter] ?? fitting.find((name) => name === long || fitting.length === 1);
      if (!known) {
        const isSlip =
          !long ||
          fitting.length > 0 ||
          !worthGuessing(reading) ||
          names.some((name) => isNearMiss(long, name));
        if (isSlip)
          throw noSuchOption(
            word.replace(/=.*/s, ""),
            BATCH,
            names.map((name) => `--${name}`),
          );
        reading.remarks.push({
          line,
          message: `flux batch has no option --${long}, unless a plug-in at your site adds it`,
        });
      }
      const key = known ?? String(long);
      const value = attached ?? rest ?? (valued.includes(key) ? words[at++] : undefined);
      if (valued.includes(key) && value === undefined) throw badInput(`--${key} needs a value`);
      settings.push({ line, key, value });
    }
  });
  return settings;
}

/** A slot is what one task gets. */
function readSlots(reading: Reading, settings: Settings, ours: Map<string, number>): void {
  const number = (key: string, least = 1): number | undefined =>
    settings.take(key, (value) => whole(value, `--${key}`, least));
  const [nodes, slots, cores, gpus] = [
    number("nodes"),
    number("nslots"),
    number("cores-per-slot"),
    number("gpus-per-slot", 0),
  ];
  if (cores ?? slots) reading.cpus = cores ? "for-tasks" : "slots";
  // With a count of nodes and none of slots, Flux gives whole nodes.
  if (nodes && !slots) set(reading, { exclusive: true });
  const onNode = Math.ceil((slots ?? nodes ?? 1) / (nodes ?? 1));
  if (!nodes && onNode > 1) reading.open = true;
  const recorded = onNode === 1 ? recordedTasks(reading, ours, nodes ?? 1, cores ?? 1) : undefined;
  set(reading, recorded ?? { nodes, tasks: onNode > 1 ? slots : undefined, cpusPerTask: cores });
  if (gpus && onNode > 1)
    reading.notes.push(
      `--gpus-per-slot is read as ${count(gpus * onNode, "GPU")} on each of ${count(nodes ?? 1, "node")}`,
    );
  set(reading, { gpusPerNode: gpus && gpus * onNode });
}

function readSignal(reading: Reading, text: string): void {
  const [typed = "", before = ""] = text.split("@");
  const name = signalName(typed || "USR1");
  if (!name) throw badInput(`--signal cannot be ${quoted(text)}`, "write USR1@2m");
  set(reading, { signal: `${name}@${duration(before || "60", "--signal", "s") ?? "1m"}` });
}

/** One number and one unit. 0 and inf are no limit. */
function duration(text: string, what: string, bareUnit: string): string | undefined {
  if (/^inf(inity)?$/i.test(text)) return undefined;
  const [, amount, unit = bareUnit] = /^(\d{1,9}(?:\.\d*)?|\.\d+)(ms|[smhd])?$/.exec(text) ?? [];
  if (amount === undefined)
    throw badInput(`${what} cannot be ${quoted(text)}`, "write one number and one unit, such as 90m");
  const seconds = Math.ceil(Number(amount) * (UNIT_SECONDS[unit] ?? 1));
  return seconds > 0 ? formatTime(seconds) : undefined;
}
