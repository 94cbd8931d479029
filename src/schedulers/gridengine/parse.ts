import { badInput } from "../../errors.js";
import type { MutableRequest } from "../../request/fields.js";
import type { Profile } from "../../request/profile.js";
import { MiB, showMemory } from "../../units/memory.js";
import { formatTime } from "../../units/time.js";
import { quoted } from "../../units/words.js";
import { mpiCommand } from "../kit/body.js";
import { type DirectiveRules, keepDirectives } from "../kit/keep-directives.js";
import {
  collectFailure,
  item,
  keep,
  memoryText,
  mendedSize,
  noteGuess,
  type Reading,
  recordedTasks,
  type Setting,
  Settings,
  set,
  splitVariables,
  whole,
  yesOrNo,
} from "../kit/parse.js";
import type { Parser } from "../kit/parser.js";
import { type Directive, type Syntax, scanHeader, wordOptions } from "../kit/read-directives.js";
import { sized } from "../kit/render.js";
import { QSUB_VALUED, qsubArity, qsubOption } from "./options.js";
import { mendName } from "./render.js";

const QSUB: Syntax = {
  program: "qsub",
  marker: "#$",
  scansAll: true,
  comments: "always",
  pathVariables: /^(HOME|USER|JOB_ID|JOB_NAME|HOSTNAME|TASK_ID)$/,
};

const MEMORY_COMPLEXES = [
  "h_vmem",
  "m_mem_free",
  "mem_free",
  "mf",
  "virtual_free",
  "vf",
  "h_rss",
  "h_data",
  "mem",
  "tmem",
];

const RULES: DirectiveRules = {
  syntax: QSUB,
  settings: qsubSettings,
  pieces: (setting) =>
    /^[lv]$/.test(setting.key)
      ? (setting.value ?? "").split(",").map((value) => ({ ...setting, value }))
      : [setting],
  subject({ key, value = "" }) {
    if (!/^[lv]$/.test(key)) return key;
    const { key: name } = item(value, 0);
    return key === "l" && isMemory(name, value) ? "l memory" : `${key} ${name}`;
  },
  amounts: /^(pe|l memory|l \w*gpu\w*|v ALLOT_\w+)$/,
  option: ({ key, value }) => qsubOption(key, value),
};

export const gridengineParser: Parser = {
  marker: { text: QSUB.marker, pattern: /^[ \t\u00a0]*#\$[ \t\u00a0]*[-‐-―−]{1,2}[a-z@]/im },
  parse: parseGridEngine,
  home: { keep: (own) => keepDirectives(own, RULES), profileFor },
  crlf: "passed-on",
};

/** Reads `#$` lines as Grid Engine's qsub does, and returns the script's body. */
function parseGridEngine(reading: Reading, text: string): string {
  const site = reading.profile.gridengine;
  const { all, body } = allSettings(reading, text);
  const [options, complexes] = [new Settings(reading), new Settings(reading)];
  const lists = { v: [] as string[], q: [] as string[] };
  for (const setting of all) {
    const { line, key, value = "" } = setting;
    if (key === "l")
      for (const each of value.split(/[,\s]+/).filter(Boolean)) complexes.add(item(each, line));
    else if (key === "v" || key === "q") lists[key].push(...value.split(","));
    else if (/^(soft-.|hold_jid|ac|M|m)$/.test(key)) keep(reading, key, value, true);
    else options.add(setting);
  }
  options.take("N", (name, { line }) => {
    set(reading, { name });
    if (mendName(name) === name) return;
    reading.mends.push({ line, typed: name, meant: mendName(name) });
    reading.findings.push({
      line,
      message: `qsub refuses the name ${quoted(name)}`,
      hint: `write ${mendName(name)}`,
    });
  });
  options.take(site.accountAs === "project" ? "P" : "A", (account) => set(reading, { account }));
  options.take("r", (value) => set(reading, { requeue: yesOrNo(value, "-r") }));
  options.take("t", (range) => {
    if (!/^0*[1-9]\d*(-\d+(:\d+)?)?$/.test(range))
      throw badInput(`-t cannot be ${quoted(range)}`, "write a range from 1, such as 1-10");
    keep(reading, "t", range);
  });
  const { ours, others } = splitVariables(lists.v);
  if (others.length > 0) keep(reading, "v", others.join(","));
  const division = options.take("pe", (value) => readSlots(reading, value, ours, body)) ?? {
    fields: {},
    slots: 1,
  };
  collectFailure(reading, null, () =>
    set(reading, { ...division.fields, partition: lists.q.join(",") || undefined }),
  );
  readComplexes(reading, complexes, division.slots / (division.fields.nodes ?? 1));
  for (const { key, value } of options.left.values()) keep(reading, key, value);
  // Grid Engine starts the shell that -S names, so such a script needs no #! line.
  const shell = options.left.get("S")?.value;
  return shell && /^\/[\w./-]+$/.test(shell) && !body.startsWith("#!") ? `#!${shell}\n${body}` : body;
}

/** Those after the last `-clear`. */
function allSettings(reading: Reading, text: string): { all: Setting[]; body: string } {
  const { directives, body } = scanHeader(reading, text, QSUB);
  const all = directives.flatMap((directive) => qsubSettings(reading, directive));
  return { all: all.slice(all.findLastIndex(({ key }) => key === "clear") + 1), body };
}

function qsubSettings(reading: Reading, directive: Directive): Setting[] {
  const { line, words } = directive;
  if (!words[0]?.startsWith("-")) {
    const message = "qsub takes this comment for a directive, and refuses it";
    reading.findings.push({ line, message, hint: "put a space between # and $" });
    reading.mends.push({ line });
    return [];
  }
  const arity = (name: string, next = ""): number | undefined =>
    name === "binding" && /^(env|pe|set)$/.test(next) ? 2 : qsubArity(name);
  // -soft lasts to the end of its line.
  let soft = false;
  return wordOptions(reading, directive, QSUB, arity, QSUB_VALUED).flatMap((setting) => {
    if (setting.key !== "soft" && setting.key !== "hard")
      return soft && /^[lq]$/.test(setting.key) ? { ...setting, key: `soft-${setting.key}` } : setting;
    soft = setting.key === "soft";
    return [];
  });
}

/** Only the site knows how a parallel environment spreads its slots, so this goes by its name. */
function readSlots(
  reading: Reading,
  text: string,
  ours: Map<string, number>,
  body: string,
): { fields: MutableRequest; slots: number } {
  const { singleNodePe, multiNodePe } = reading.profile.gridengine;
  const [name = "", range = ""] = text.split(" ");
  reading.cpus = ours.size > 0 ? "for-tasks" : "slots";
  const [, low = range, high] = /^(\d*)-(\d*)$/.exec(range) ?? [];
  const slots = whole(low === "" && high ? "1" : low, "the slot count of -pe");
  if (high !== undefined && Number(high) !== slots)
    reading.notes.push(`-pe ${text} is read as its least, ${slots}`);

  const [before = "", after] = multiNodePe.split("{slots}");
  const fixed =
    after !== undefined && name.startsWith(before) && name.endsWith(after)
      ? Number(name.slice(before.length, name.length - after.length))
      : 0;
  const nodes =
    Number.isInteger(fixed) && fixed > 0 && slots % fixed === 0 ? slots / fixed : (ours.get("NODES") ?? 1);
  const recorded = recordedTasks(reading, ours, nodes, slots / nodes);
  const usual =
    (recorded || fixed) && nodes > 1 ? multiNodePe.replace("{slots}", `${slots / nodes}`) : singleNodePe;
  if (name !== usual) keep(reading, "pe", name);
  if (recorded) return { fields: recorded, slots };
  if (fixed * nodes === slots) return { fields: { nodes, tasksPerNode: fixed }, slots };
  if (name !== singleNodePe && (name === multiNodePe || /mpi|orte|mvapich|distrib/i.test(name))) {
    reading.open = slots > 1;
    return { fields: { tasks: slots }, slots };
  }
  if (name !== singleNodePe && !/smp|omp|openmp|shm|shared|thread/i.test(name)) {
    reading.notes.push(
      `parallel environment ${name} is taken to be for one node; a profile's multi_node_pe can say otherwise`,
    );
  }
  if (slots === 1 || !mpiCommand(body)) return { fields: { cpusPerTask: slots }, slots };
  reading.notes.push(`the ${slots} slots are read as tasks, since the script starts MPI ranks on them`);
  return { fields: { nodes: 1, tasks: slots }, slots };
}

/** A change of memory goes to the complex that the script uses, unless a profile names one. */
function profileFor(original: string, profile: Profile): Profile {
  const words = (original.match(/^#\$.*/gm) ?? [])
    .filter((line) => /-l\s/.test(line))
    .flatMap((line) => line.split(/[\s,]/));
  const used = words.map((word) => item(word, 0)).filter(({ key, value }) => value && isMemory(key, value));
  const { memoryComplex } = profile.gridengine;
  if (
    !used[0] ||
    used.some(({ key }) => key === memoryComplex) ||
    profile.settled.includes("gridengine.memory_complex")
  )
    return profile;
  return { ...profile, gridengine: { ...profile.gridengine, memoryComplex: used[0].key } };
}

/** One of the usual complexes, or a site's own whose name says so and whose value is a size. */
function isMemory(name: string, value = ""): boolean {
  return MEMORY_COMPLEXES.includes(name) || (/mem|^ram|rss/i.test(name) && /\d[kmgt]i?b?$/i.test(value));
}

function readComplexes(reading: Reading, complexes: Settings, slotsPerNode: number): void {
  const site = reading.profile.gridengine;
  complexes.take(site.gpuComplex, (value, setting) => {
    // Where the complex is a boolean, it asks for one.
    if (setting.value === undefined || /^(true|false)$/i.test(value))
      return set(reading, { gpusPerNode: /^f/i.test(value) ? 0 : 1 });
    if (!/^(\d+\.?\d*|\.\d+)$/.test(value))
      throw badInput(`${setting.key} cannot be ${quoted(value)}`, "write a number");
    const gpusPerNode = Math.ceil(Number(value) * (site.gpuPerSlot ? slotsPerNode : 1));
    if (gpusPerNode > Number(value) && Number(value) >= 1) {
      noteGuess(
        reading,
        "gridengine.gpu_per_slot",
        `${setting.key}=${value} is counted per slot, which makes ${gpusPerNode} GPUs`,
      );
    }
    set(reading, { gpusPerNode });
  });
  complexes.take(site.gpuTypeComplex, (gpuType) => set(reading, { gpuType }));
  complexes.take(site.exclusiveComplex, (value) => set(reading, { exclusive: !/^(false|0)$/i.test(value) }));
  const memory =
    [site.memoryComplex, ...MEMORY_COMPLEXES].find((name) => complexes.left.has(name)) ??
    [...complexes.left.values()].find(({ key, value }) => isMemory(key, value))?.key;
  complexes.take(memory, (_, setting) => {
    if (memory !== site.memoryComplex)
      reading.notes.push(`${memory} is taken as the memory; a profile's memory_complex can say otherwise`);
    const bytes = size(reading, setting);
    if (site.memoryPerSlot && slotsPerNode > 1 && bytes > 0) {
      const guess = `${memory}=${setting.value} is counted per slot, which makes ${showMemory(bytes * slotsPerNode)}`;
      noteGuess(reading, "gridengine.memory_per_slot", guess);
    }
    set(reading, { [site.memoryPerSlot ? "memoryPerCpu" : "memory"]: memoryText(bytes) });
  });
  const [hard, soft] = ["h_rt", "s_rt"].map((key) => complexes.take(key, (value) => seconds(key, value)));
  const limit = hard || soft;
  if (limit) reading.fields.time = formatTime(limit);
  if (hard && soft && soft < hard) reading.fields.signal = `USR1@${formatTime(hard - soft)}`;
  for (const name of complexes.left.keys()) {
    if (/^(n|num_?)?gpus?(_cards?)?$/.test(name)) {
      reading.notes.push(
        `${name} is not counted as GPUs, since the complex for them is ${site.gpuComplex}; a profile's gpu_complex can say otherwise`,
      );
    }
  }
  for (const rest of complexes.rest()) keep(reading, "l", rest, true);
}

/** Bytes, where `k` is 1000 and `K` is 1024. 0 is no limit. */
function size(reading: Reading, setting: Setting): number {
  const [, amount, unit = ""] = /^(\d+\.?\d*|\.\d+)([kmgt]?)$/i.exec(setting.value ?? "") ?? [];
  if (/^infinity$/i.test(setting.value ?? "")) return 0;
  if (amount === undefined) return mendedSize(reading, setting, (bytes) => sized(Math.ceil(bytes / MiB)));
  const power = unit ? "kmgt".indexOf(unit.toLowerCase()) + 1 : 0;
  return /[a-z]/.test(unit) ? Number(`${amount}e${3 * power}`) : Number(amount) * 1024 ** power;
}

/** Seconds, or three fields of which any may be empty. 0 is no limit. */
function seconds(key: string, text: string): number {
  if (/^infinity$/i.test(text)) return 0;
  if (!/^(\d{1,9}|\d{0,5}:\d{0,7}:\d{0,9})$/.test(text)) {
    throw badInput(`${key} cannot be ${quoted(text)}`, "write seconds, or all three fields of H:MM:SS");
  }
  return text.split(":").reduce((total, part) => total * 60 + Number(part), 0);
}
