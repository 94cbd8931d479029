import { badInput, unsupported } from "../../errors.js";
import { signalName } from "../../request/signal.js";
import { parseMemory } from "../../units/memory.js";
import { formatTime } from "../../units/time.js";
import { quoted } from "../../units/words.js";
import { splitEntries } from "../kit/common-options.js";
import { type DirectiveRules, keepDirectives } from "../kit/keep-directives.js";
import {
  collectFailure,
  item,
  keep,
  memoryText,
  noteGuess,
  type Reading,
  recordedTasks,
  type Setting,
  Settings,
  set,
  splitVariables,
  whole,
} from "../kit/parse.js";
import type { Parser } from "../kit/parser.js";
import { type Directive, type Syntax, scanHeader, wordOptions } from "../kit/read-directives.js";
import { dashOption } from "../kit/render.js";
import { BSUB_VALUED, bsubArity } from "./options.js";

const BSUB: Syntax = { program: "bsub", marker: "#BSUB", scansAll: true };

/** The parts of every `-R` string. */
interface Requirements {
  span: Settings;
  rusage: Settings;
  /** From `affinity[core(N)]`. */
  cores?: number;
}

const RULES: DirectiveRules = {
  syntax: BSUB,
  settings: bsubSettings,
  pieces(setting) {
    if (setting.key !== "R") return [setting];
    const sections = (setting.value ?? "").split(/\b((?:span|rusage|affinity) ?\[[^[\]]*\])/);
    return sections.filter((text) => text.trim() !== "").map((text) => ({ ...setting, value: text.trim() }));
  },
  subject({ key, value = "" }) {
    if (key === "R") return /^(span|rusage|affinity)\b/.exec(value)?.[0] ?? key;
    return { nnodes: "n", rn: "r" }[key] ?? key;
  },
  amounts: /^(n|span|rusage|affinity|gpu|M|env)$/,
  option: ({ key, value }) => dashOption(key, value),
};

export const lsfParser: Parser = {
  marker: { text: BSUB.marker, pattern: /^[ \t\u00a0]*#BSUB\b/m },
  parse: parseLsf,
  home: { keep: (own) => keepDirectives(own, RULES) },
  crlf: "passed-on",
  openNodes: { span: false },
};

/** Reads `#BSUB` lines as bsub does, and returns the script's body. That bsub ignores an indented one is a guess. */
function parseLsf(reading: Reading, text: string): string {
  const { directives, body } = scanHeader(reading, text, BSUB);
  const options = new Settings(reading);
  const needs: Requirements = { span: new Settings(reading), rusage: new Settings(reading) };
  for (const setting of directives.flatMap((directive) => bsubSettings(reading, directive))) {
    const { line, key, value } = setting;
    if (key === "R") collectFailure(reading, line, () => readRequirement(reading, needs, setting));
    else if (key === "r" || key === "rn") reading.fields.requeue = key === "r";
    else if (key === "f" || key === "data") keep(reading, key, value, true);
    else options.add(setting);
  }
  options.take("J", (value) => {
    const at = value.includes("[") ? value.indexOf("[") : value.length;
    set(reading, { name: value.slice(0, at) || undefined });
    if (at < value.length) keep(reading, "array", value.slice(at));
  });
  options.take("q", (value) => set(reading, { partition: value.trim().split(/\s+/).join(",") }));
  options.take("P", (account) => set(reading, { account }));
  options.take("x", () => set(reading, { exclusive: true }));
  options.take("W", (value) => set(reading, { time: duration(value, "-W") }));
  const warning = signalName(options.left.get("wa")?.value ?? "");
  if (warning && options.left.has("wt")) {
    options.left.delete("wa");
    options.take("wt", (value) => set(reading, { signal: `${warning}@${duration(value, "-wt") ?? "1m"}` }));
  }
  collectFailure(reading, null, () => {
    const perHost = readCounts(reading, options, needs);
    readGpus(reading, options, needs, perHost);
    readMemory(reading, options, needs, perHost);
  });
  for (const rest of needs.span.rest()) keep(reading, "span", rest);
  for (const rest of needs.rusage.rest()) keep(reading, "rusage", rest, true);
  for (const { key, value } of options.left.values()) keep(reading, key, value);
  return body;
}

/** `-n4` and `-R"span[hosts=1]"` are two words each. */
function bsubSettings(reading: Reading, directive: Directive): Setting[] {
  const { line } = directive;
  const split = (word: string): string[] =>
    /^-([nWM]\d|R\w+\[)/.test(word) ? [word.slice(0, 2), word.slice(2)] : [word];
  const words = directive.words.flatMap(split);
  // Scripts that are in use have `-N ADDRESS`, so it is no fault.
  const [first = "", second = ""] = words;
  if (words.length === 2 && /^-[NB] [^@]+@.+$/.test(`${first} ${second}`)) {
    reading.remarks.push({
      line,
      message: `${first} takes no value, so ${quoted(second)} is passed over; an address goes after -u`,
    });
    words.pop();
  }
  return wordOptions(reading, { ...directive, words }, BSUB, bsubArity, BSUB_VALUED);
}

function readRequirement(reading: Reading, needs: Requirements, { line, value = "" }: Setting): void {
  if (/[{}]/.test(value)) {
    throw unsupported("a compound or alternative -R asks for several kinds of node", "write one requirement");
  }
  const rest = value.replace(
    /\b(span|rusage|affinity) ?\[([^[\]]*)\]/g,
    (all, section: string, inside: string) => {
      if (section === "affinity") {
        const cores = /^\s*(?:core|thread)\((\d+)/.exec(inside)?.[1];
        if (cores === undefined) return all;
        needs.cores = whole(cores, "the count in affinity");
        reading.notes.push(`${all} is read as ${cores} CPUs for each task, with no binding`);
        return "";
      }
      if (inside.includes("||")) throw unsupported(`${quoted(all)} has alternatives`, "write one");
      for (const part of inside.split(/[:,]/))
        needs[section === "span" ? "span" : "rusage"].add(item(part, line));
      return "";
    },
  );
  if (rest.split("[").length !== rest.split("]").length)
    throw badInput(`the brackets in ${quoted(value)} do not match`);
  if (rest.trim() !== "") keep(reading, "R", rest.trim(), true);
}

/** Returns how many of what LSF calls tasks are on one host. */
function readCounts(reading: Reading, options: Settings, { span, cores }: Requirements): number {
  const slots = options.take("n", (value) => {
    const [least = "", most = least] = value.split(",");
    if (most !== least) reading.notes.push(`-n ${value} is read as its least, ${least}`);
    return whole(least, "-n");
  });
  const entries = options.take("env", (value) => splitEntries(value).map((entry) => entry.trim()));
  const { ours, others } = splitVariables(entries ?? []);
  if (entries && String(others) !== "all") keep(reading, "env", others.join(", ") || "none");
  const ptile = /^['"]?!/.test(span.left.get("ptile")?.value ?? "")
    ? undefined
    : span.take("ptile", (value) => whole(value, "ptile"));
  const oneHost = span.left.get("hosts")?.value === "1" && span.left.delete("hosts");
  const machines = options.take("nnodes", (value) => whole(value, "-nnodes"));
  if (machines) set(reading, { exclusive: true });
  if (slots) reading.cpus = cores || ours.size > 0 ? "for-tasks" : "slots";
  const nodes = machines ?? (ptile ? Math.ceil((slots ?? 1) / ptile) : oneHost ? 1 : undefined);
  const perHost = Math.ceil((slots ?? 1) / (nodes ?? 1));
  if (nodes === undefined && perHost > 1) {
    reading.open = true;
    if (span.left.size === 0) reading.extras.set("span", false);
  }
  const recorded = cores ? undefined : recordedTasks(reading, ours, nodes ?? 1, (slots ?? 1) / (nodes ?? 1));
  set(reading, recorded ?? { nodes, tasks: slots && Math.max(slots, nodes ?? 1), cpusPerTask: cores });
  return perHost;
}

function readGpus(reading: Reading, options: Settings, { rusage }: Requirements, perHost: number): void {
  const count = (value: string): void => {
    const [amount, factor] = scoped(value, reading.profile.lsf.gpusPerTask, perHost);
    if (amount === value && perHost > 1 && !reading.profile.lsf.gpusPerTask && amount !== "0")
      noteGuess(
        reading,
        "lsf.gpus_per_task",
        `the count of GPUs, ${amount}, is read as for each host, and not for each of its ${perHost} tasks`,
      );
    set(reading, { gpusPerNode: whole(amount, "the number of GPUs", 0) * factor });
  };
  for (const key of ["ngpus_physical", "ngpus_excl_p"]) rusage.take(key, count);
  rusage.take("gmodel", (gpuType) => set(reading, { gpuType }));
  options.take("gpu", (value, { line }) => {
    const settings = new Settings(reading);
    // With no number, as in `-gpu -`, it is one.
    for (const part of ["num=1", ...value.split(":")])
      if (part !== "-" && part !== "") settings.add(item(part, line));
    settings.take("num", count);
    settings.take("gmodel", (gpuType) => set(reading, { gpuType }));
    const others = [...settings.rest()];
    // Cards of its own are what every request gets, unless it names a mode.
    const implied = others.some((rest) => rest.startsWith("mode=")) ? undefined : "j_exclusive=yes";
    for (const rest of others) if (rest !== implied) keep(reading, "gpu", rest, true);
  });
}

/** The reservation if there is one, else the limit. */
function readMemory(reading: Reading, options: Settings, { rusage }: Requirements, perHost: number): void {
  const { memoryUnit, memoryPerTask } = reading.profile.lsf;
  const read = (value: string, what: string, usualUnit: string): void => {
    const [amount, factor] = scoped(value, memoryPerTask, perHost);
    const bare = /^[\d.]+$/.test(amount);
    if (bare && !memoryUnit) {
      reading.notes.push(
        `${what} ${amount} has no unit, and is read as ${usualUnit}; a profile's memory_unit can say otherwise`,
      );
    }
    if (amount === value && perHost > 1 && !memoryPerTask)
      noteGuess(
        reading,
        "lsf.memory_per_task",
        `${what} ${amount} is read as for each host, and not for each of its ${perHost} tasks`,
      );
    const bytes = parseMemory(bare ? amount + (memoryUnit ?? usualUnit) : amount, what);
    const perCpu = factor > 1 && (reading.fields.cpusPerTask ?? 1) === 1;
    const nodes = value.endsWith("/job") ? (reading.fields.nodes ?? 1) : 1;
    set(
      reading,
      perCpu ? { memoryPerCpu: memoryText(bytes) } : { memory: memoryText((bytes * factor) / nodes) },
    );
  };
  if (rusage.left.has("mem")) rusage.take("mem", (value) => read(value, "rusage's mem", "MB"));
  else {
    options.take("M", (value) => {
      read(value.replace(/!$/, ""), "-M", "KB");
      keep(reading, "M", value);
    });
  }
}

/** An amount that may end in `/task`, `/host` or `/job`, and how many of it one host holds. */
function scoped(text: string, perTask: boolean, perHost: number): [amount: string, factor: number] {
  const [, amount = text, scope] = /^(.*)\/(task|host|job)$/.exec(text) ?? [];
  return [amount, (scope ? scope === "task" : perTask) ? perHost : 1];
}

/** Minutes, or H:M. A host after a slash scales it by that host's speed. */
function duration(text: string, what: string): string | undefined {
  const [, hours = "0", minutes] = /^(?:(\d{1,6}):)?(\d{1,8})(?:\/\S+)?$/.exec(text) ?? [];
  if (minutes === undefined)
    throw badInput(`${what} cannot be ${quoted(text)}`, "write minutes, or H:MM with no seconds");
  const seconds = (Number(hours) * 60 + Number(minutes)) * 60;
  return seconds > 0 ? formatTime(seconds) : undefined;
}
