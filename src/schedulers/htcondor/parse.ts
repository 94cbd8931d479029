import { badInput, unsupported } from "../../errors.js";
import { parseMemory } from "../../units/memory.js";
import { formatTime } from "../../units/time.js";
import { quoted } from "../../units/words.js";
import {
  collectFailure,
  keep,
  memoryText,
  mendedSize,
  type Reading,
  recordedTasks,
  type Setting,
  Settings,
  set,
  splitVariables,
  whole,
} from "../kit/parse.js";
import type { Parser } from "../kit/parser.js";
import { sized } from "../kit/render.js";
import { keepCommands } from "./keep.js";
import { expandMacros, submitCommands } from "./parse-commands.js";
import { readProgram } from "./parse-program.js";

/** The job attributes that may stand for a command. */
const SPELLINGS = new Map([
  ["requestcpus", "request_cpus"],
  ["requestgpus", "request_gpus"],
  ["requestmemory", "request_memory"],
  ["jobbatchname", "batch_name"],
  ["allowedjobduration", "allowed_job_duration"],
  ["allowedexecuteduration", "allowed_execute_duration"],
]);

export const htcondorParser: Parser = {
  recognises: (text) =>
    /^[ \t]*(queue([ \t]+[^\s=:]|[ \t]*$)|(executable|universe|request_\w{1,20})[ \t]*=)/im.test(text),
  parse: parseHtcondor,
  home: { keep: keepCommands },
  crlf: "read",
};

/** Reads a submit file as condor_submit does, and returns what it runs, as a script. */
function parseHtcondor(reading: Reading, text: string): string {
  const commands = submitCommands(reading, text);
  const settings = new Settings(reading);
  for (const [name, setting] of commands)
    settings.add({ ...setting, key: SPELLINGS.get(name.replace(/^(\+|my\.)/, "")) ?? name });
  const take = <T>(key: string, read: (value: string, setting: Setting) => T): T | undefined =>
    settings.take(key, (typed, setting) => {
      const value = expandMacros(typed, commands);
      return value === "" ? undefined : read(value, { ...setting, value });
    });
  const number = (key: string, least = 1): number | undefined =>
    take(key, (_, setting) => whole(`${product(constant(reading, setting))}`, key, least));
  const peek = (key: string): string => settings.left.get(key)?.value ?? "";

  const nodes = /^parallel$/i.test(peek("universe"))
    ? take("universe", () => number("machine_count"))
    : undefined;
  const cpus = number("request_cpus");
  if (cpus) reading.cpus = "slots";
  const recorded = readEnvironment(reading, settings, nodes ?? 1, cpus ?? 1);
  const seconds = number("allowed_execute_duration") ?? number("allowed_job_duration");
  collectFailure(reading, null, () => {
    set(reading, recorded ?? { nodes, cpusPerTask: cpus });
    set(reading, { gpusPerNode: number("request_gpus", 0), time: seconds ? formatTime(seconds) : undefined });
  });
  take("request_memory", (_, setting) => set(reading, { memory: memoryText(size(reading, setting)) }));
  // A name that holds a macro of the job's stays as it was typed.
  if (!/\$\((?!DOLLAR)/.test(peek("batch_name")))
    take("batch_name", (name) => set(reading, { name: name.replace(/^"(.*)"$/, "$1") }));
  take("accounting_group", (account) => set(reading, { account }));
  for (const key of ["container_image", "docker_image"]) {
    take(key, (image) => set(reading, { image: image.replace(/^docker:\/\//, "") }));
  }
  const gpuType = /^regexp\("(\w[\w. -]*)", DeviceName, "i"\)$/.exec(peek("require_gpus"))?.[1];
  if (gpuType) take("require_gpus", () => set(reading, { gpuType }));
  if (/^vanilla$/i.test(peek("universe"))) settings.left.delete("universe");
  if (/^1?$/.test(peek("queue"))) settings.left.delete("queue");

  const body = collectFailure(reading, commands.get("arguments")?.line ?? null, () =>
    readProgram(reading, settings, commands),
  );
  for (const { key, value } of settings.left.values()) keep(reading, commands.get(key)?.key ?? key, value);
  return body ?? "";
}

/** A value that must be a number, less the slips that condor_submit does not forgive. */
function constant(reading: Reading, { line, key, value = "" }: Setting): string {
  const [before = "", comment] = value.split("#");
  const text = before.trim().replace(/^["“](.*)["”]$/, "$1");
  if (text !== value) reading.mends.push({ line, typed: value, meant: text });
  if (comment !== undefined) {
    reading.findings.push({
      line,
      message: `condor_submit takes the comment for part of ${key}`,
      hint: "put it on a line of its own",
    });
  } else if (text !== value) {
    reading.findings.push({
      line,
      message: `in quotes, ${key} is text, and the job would never start`,
      hint: "remove them",
    });
  }
  if (/\$[a-z_{]/i.test(text) && !text.includes("("))
    throw badInput(`condor_submit does not expand ${quoted(text)}`, "write $ENV(NAME)");
  if (/[(?]/.test(text) || /^[a-z]/i.test(text)) {
    throw unsupported(
      `${key} is the expression ${quoted(text)}, which only HTCondor can work out`,
      "write a number",
    );
  }
  return text;
}

/** People write `2 * 1024`. Anything else comes back as it is. */
function product(text: string): number | string {
  const factors = text.split("*").map((factor) => factor.trim());
  return factors.every((factor) => /^\d+$/.test(factor))
    ? factors.reduce((total, factor) => total * Number(factor), 1)
    : text;
}

function size(reading: Reading, setting: Setting): number {
  const value = `${product(constant(reading, setting))}`;
  if (/^\d+(\.\d+)?$/.test(value)) return parseMemory(`${value}M`);
  if (/^\d+(\.\d+)?\s*[kmgt]b?$/i.test(value)) return parseMemory(value);
  return mendedSize(reading, { ...setting, value }, (bytes) =>
    sized(Math.ceil(bytes / 1024 ** 2), ["MB", "GB"]),
  );
}

/** Takes allot's own variables out of `environment`. */
function readEnvironment(
  reading: Reading,
  settings: Settings,
  nodes: number,
  cpus: number,
): ReturnType<typeof recordedTasks> {
  const setting = settings.left.get("environment");
  const found: string[] = [];
  const value = setting?.value?.replace(
    /(?:[ ;]|(?<=^"?))(ALLOT_(?:TASKS|CPUS_PER_TASK)=\d+)(?=[ ;"]|$)/g,
    (_, entry: string) => {
      found.push(entry);
      return "";
    },
  );
  if (setting && value && value !== '""') settings.add({ ...setting, value });
  else settings.left.delete("environment");
  return recordedTasks(reading, splitVariables(found).ours, nodes, cpus);
}
