import { badInput, unsupported } from "../../errors.js";
import type { MutableRequest } from "../../request/fields.js";
import { signalName } from "../../request/signal.js";
import { MiB, parseMemory } from "../../units/memory.js";
import { sum } from "../../units/numbers.js";
import { formatTime } from "../../units/time.js";
import { count, quoted } from "../../units/words.js";
import { keepDirectives } from "../kit/keep-directives.js";
import {
  collectFailure,
  counts,
  keep,
  memoryText,
  mendedSize,
  type Reading,
  type Setting,
  Settings,
  set,
  whole,
} from "../kit/parse.js";
import type { Parser } from "../kit/parser.js";
import { scanHeader } from "../kit/read-directives.js";
import { sized } from "../kit/render.js";
import { gpuEntry } from "./options.js";
import { SBATCH, SBATCH_RULES, sbatchSettings } from "./parse-options.js";

interface Gpus {
  count: number;
  entries: string[];
}

const TEXTS = {
  "job-name": "name",
  partition: "partition",
  account: "account",
  qos: "qos",
  constraint: "constraint",
} as const;

export const slurmParser: Parser = {
  marker: { text: SBATCH.marker, pattern: /^[ \t\u00a0]*#(SBATCH\b|sbatch[ \t]+-)/m },
  parse: parseSlurm,
  home: { keep: (own) => keepDirectives(own, SBATCH_RULES) },
  crlf: "refused",
  openNodes: { nodes: false },
};

/** Reads `#SBATCH` lines as sbatch does, and returns the script's body. */
function parseSlurm(reading: Reading, text: string): string {
  const { directives, body } = scanHeader(reading, text, SBATCH);
  if (!text.startsWith("#!")) {
    reading.findings.push({
      line: 1,
      message: "sbatch refuses a script whose first line is not #!",
      hint: "start it with #!/bin/bash",
    });
  }
  const settings = new Settings(reading);
  const mailTypes: string[] = [];
  for (const setting of directives.flatMap((directive) => sbatchSettings(reading, directive))) {
    if (setting.key.endsWith("requeue")) reading.fields.requeue = setting.key === "requeue";
    else if (setting.key === "tres-per-task") for (const part of splitTres(setting)) settings.add(part);
    else if (setting.key === "mail-type") mailTypes.push(setting.value ?? "");
    else settings.add(setting);
  }
  // Unlike any other option, a later one adds to the earlier.
  if (mailTypes.length > 0) keep(reading, "mail-type", mailTypes.join(","));
  reading.cpus = cpusCounted(settings, body);
  for (const [key, field] of Object.entries(TEXTS))
    settings.take(key, (value) => set(reading, { [field]: value || undefined }));
  settings.take("time", (value) => {
    const seconds = slurmTime(value);
    if (seconds > 0) set(reading, { time: formatTime(seconds) });
    else keep(reading, "time", "0");
  });
  // With a value, such as user, the nodes are still shared.
  if (settings.left.get("exclusive")?.value === undefined)
    settings.take("exclusive", () => set(reading, { exclusive: true }));
  settings.take("signal", (value) => readSignal(reading, value));
  collectFailure(reading, null, () => readAmounts(reading, settings));
  for (const { key, value } of settings.left.values()) keep(reading, key, value);
  return body;
}

/** A count of nodes, or a step that names its own CPUs, is how scripts look where nodes are given whole. */
function cpusCounted({ left }: Settings, body: string): Reading["cpus"] {
  if (["cpus-per-task", "mincpus", "cpus-per-gpu"].some((key) => left.has(key))) return "for-tasks";
  const stepHasCpus = body.includes("srun") && /\s(-c ?[\d$"]|--cpus-per-task)/.test(body);
  return left.has("ntasks") && !left.has("nodes") && !stepHasCpus ? "for-tasks" : "unsaid";
}

/** `--tres-per-task=cpu=4,gres/gpu:a100=1` as the older options that mean the same, and what is left of it. */
function splitTres({ line, key, value = "" }: Setting): Setting[] {
  const lists = new Map<string, string[]>();
  for (const entry of value.split(",")) {
    const [, cpus, gpus] = /^(?:cpu[=:](.*)|gres[/:]gpu[=:](.*))$/.exec(entry) ?? [];
    const name = cpus ? "cpus-per-task" : gpus ? "gpus-per-task" : key;
    const list = lists.get(name) ?? [];
    list.push(cpus || gpus?.replace("=", ":") || entry);
    lists.set(name, list);
  }
  return [...lists].map(([name, list]) => ({ line, key: name, value: list.join(",") }));
}

/** The ways in which a script may ask for GPUs. */
interface GpuOptions {
  onEach: Gpus | undefined;
  perJob: Gpus | undefined;
  perTask: Gpus | undefined;
}

type Counts = Pick<MutableRequest, "nodes" | "tasks" | "tasksPerNode">;

function readAmounts(reading: Reading, settings: Settings): void {
  const gpus = (key: string): Gpus | undefined => settings.take(key, (value) => gpuList(reading, key, value));
  const [perNode, gres, perJob, perTask] = ["gpus-per-node", "gres", "gpus", "gpus-per-task"].map(gpus);
  if (settings.left.has("gpus-per-socket")) {
    throw unsupported("--gpus-per-socket gives no count for a node", "write --gpus-per-node");
  }
  const gpuOptions = { onEach: perNode ?? gres, perJob, perTask };
  const { nodes, tasks, tasksPerNode } = settleCounts(reading, readCounts(reading, settings, gpuOptions));
  const cpusPerTask = takeNumber(settings, "cpus-per-task");
  const onNode = tasksPerNode ?? Math.ceil((tasks ?? 1) / (nodes ?? 1));
  const { gpusPerNode, gpuType } = gpusOnNode(reading, gpuOptions, nodes ?? 1, onNode);
  const forGpus = (takeNumber(settings, "cpus-per-gpu") ?? 0) * (gpusPerNode ?? 0);
  const least = Math.max(takeNumber(settings, "mincpus") ?? 0, forGpus);
  if (!nodes && onNode > 1 && !tasksPerNode) {
    reading.open = !gpusPerNode && !settings.left.has("mem");
    if (gpuOptions.onEach || !(perJob ?? perTask)) reading.extras.set("nodes", false);
  }
  const cpusPerNode = least > onNode * (cpusPerTask ?? 1) ? least : undefined;
  set(reading, { ...counts({ nodes, tasks, tasksPerNode, cpusPerTask, cpusPerNode }), gpusPerNode, gpuType });
  readMemory(reading, settings, gpusPerNode ?? 0);
}

function takeNumber(settings: Settings, key: string): number | undefined {
  return settings.take(key, (value) => whole(value, `--${key}`));
}

/** The counts that the script gives, and those that its GPUs imply. */
function readCounts(reading: Reading, settings: Settings, { onEach, perJob, perTask }: GpuOptions): Counts {
  let nodes = settings.take("nodes", (value) => nodeCount(reading, value));
  let tasks = takeNumber(settings, "ntasks");
  const tasksPerNode = takeNumber(settings, "ntasks-per-node");
  const tasksPerGpu = takeNumber(settings, "ntasks-per-gpu");
  if (!nodes && perJob && onEach?.count) nodes = Math.ceil(perJob.count / onEach.count);
  if (tasksPerGpu)
    tasks ??= tasksPerGpu * (perJob?.count ?? (onEach?.count ?? 1) * (nodes ?? 1)) || undefined;
  if (!tasksPerNode && perJob && perTask?.count)
    tasks ??= Math.ceil(perJob.count / perTask.count) || undefined;
  return { nodes, tasks, tasksPerNode };
}

/** What sbatch makes of counts that overlap. */
function settleCounts(reading: Reading, { nodes, tasks, tasksPerNode }: Counts): Counts {
  if (!tasks) return { nodes, tasksPerNode };
  // Beside --ntasks, --ntasks-per-node is only a ceiling.
  if (tasksPerNode) {
    nodes ??= Math.ceil(tasks / tasksPerNode);
    if (tasks > nodes * tasksPerNode)
      throw badInput(`${count(nodes, "node")} with ${tasksPerNode} on each cannot hold ${tasks} tasks`);
  }
  if (!nodes || tasks >= nodes) return { nodes, tasks };
  reading.findings.push({
    line: null,
    message: `sbatch gives ${count(tasks, "task")} only ${count(tasks, "node")}, not ${nodes}`,
    hint: "raise --ntasks",
  });
  return { nodes: tasks, tasks };
}

function gpusOnNode(
  reading: Reading,
  { onEach, perJob, perTask }: GpuOptions,
  nodes: number,
  tasksOnNode: number,
): Pick<MutableRequest, "gpusPerNode" | "gpuType"> {
  const source = onEach ?? perJob ?? perTask;
  if (!source) return { gpusPerNode: undefined, gpuType: undefined };
  let gpusPerNode = source.count;
  if (!onEach) {
    gpusPerNode = perJob ? Math.ceil(source.count / nodes) : source.count * tasksOnNode;
    reading.notes.push(
      `--${perJob ? "gpus" : "gpus-per-task"} is read as ${count(gpusPerNode, "GPU")} on each of ${count(nodes, "node")}`,
    );
  }
  const types = new Set(source.entries.map((entry) => gpuEntry(entry)?.type));
  if (types.size > 1) for (const entry of source.entries) keep(reading, "gres", entry, true);
  return { gpusPerNode, gpuType: types.size === 1 ? [...types][0] : undefined };
}

function readMemory(reading: Reading, settings: Settings, gpusPerNode: number): void {
  const [first, second] = ["mem", "mem-per-cpu", "mem-per-gpu"].flatMap(
    (key) => settings.left.get(key) ?? [],
  );
  settings.take(second?.key, () => {
    throw badInput(`sbatch refuses --${second?.key} beside --${first?.key}`, "keep one");
  });
  settings.take(first?.key, (_, setting) => {
    const bytes = slurmSize(reading, setting);
    if (bytes === 0) {
      keep(reading, "mem", "0");
      reading.notes.push(`--${setting.key}=0 asks for all of a node's memory, which is no fixed amount`);
    } else if (setting.key === "mem-per-cpu") set(reading, { memoryPerCpu: memoryText(bytes) });
    else if (setting.key === "mem") set(reading, { memory: memoryText(bytes) });
    else if (gpusPerNode > 0) set(reading, { memory: memoryText(bytes * gpusPerNode) });
    else keep(reading, setting.key, setting.value);
  });
}

function slurmSize(reading: Reading, setting: Setting): number {
  const { value = "" } = setting;
  if (/^\d+$/.test(value)) return parseMemory(`${value}M`);
  if (/^\d+[kmgt]b?$/i.test(value)) return parseMemory(value);
  return mendedSize(reading, { ...setting, key: `--${setting.key}` }, (bytes) =>
    sized(Math.ceil(bytes / MiB)),
  );
}

/** Minutes, M:S or H:M:S; after `D-`, hours, H:M or H:M:S. 0 is no limit. */
function slurmTime(text: string): number {
  if (/^(infinite|unlimited|-1)$/i.test(text)) return 0;
  const [, days, clock] = /^(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})$/.exec(text) ?? [];
  if (clock === undefined) {
    throw badInput(`--time cannot be ${quoted(text)}`, "write minutes, H:MM:SS or D-HH:MM:SS");
  }
  const parts = clock.split(":").map(Number);
  const [hours = 0, minutes = 0, seconds = 0] =
    days === undefined && parts.length < 3 ? [0, ...parts] : parts;
  return ((Number(days ?? 0) * 24 + hours) * 60 + minutes) * 60 + seconds;
}

/** A number or a range; from 23.02 also `2,4,8` and `2-8:2`. */
function nodeCount(reading: Reading, text: string): number {
  const ranges = text.split(",").map((part) => {
    const [, low = part, high, step = "1"] = /^(\d+)-(\d+)(?::(\d+))?$/.exec(part) ?? [];
    const first = whole(low, "--nodes");
    whole(step, "the step of --nodes");
    return { first, last: high === undefined ? first : whole(high, "the end of --nodes", first) };
  });
  const least = ranges.reduce((fewest, { first }) => Math.min(fewest, first), Infinity);
  if (ranges.some(({ last }) => last > least)) {
    keep(reading, "nodes", text);
    reading.notes.push(`--nodes=${text} is read as its least, ${least}`);
  }
  return least;
}

/** Other generic resources in the list are kept. */
function gpuList(reading: Reading, key: string, text: string): Gpus | undefined {
  const entries = text.split(",").flatMap((typed) => {
    const entry = key === "gres" ? typed : `gpu:${typed.replace(/^gpu:/, "")}`;
    if (gpuEntry(entry) && (key === "gres" || /(^|:)\d+$/.test(typed)) && !entry.includes("$"))
      return [entry];
    if (/^gpu\b(?![-.])/.test(entry)) {
      throw badInput(
        `--${key} cannot be ${quoted(text)}`,
        `write ${key === "gres" ? "gpu:2 or gpu:a100:2" : "2 or a100:2"}`,
      );
    }
    if (entry !== "") keep(reading, "gres", entry, true);
    return [];
  });
  return entries.length > 0
    ? { entries, count: sum(entries.map((entry) => gpuEntry(entry)?.count ?? 0)) }
    : undefined;
}

function readSignal(reading: Reading, text: string): void {
  const [, target = "", typed, seconds = "60"] = /^([RB]{1,2}:)?(\w+)(?:@(\d+))?$/i.exec(text) ?? [];
  if (typed === undefined || Number(seconds) > 65535) {
    throw badInput(`--signal cannot be ${quoted(text)}`, "write B:USR1@120, with at most 65535 seconds");
  }
  const name = Number(seconds) > 0 ? signalName(typed) : undefined;
  if (name) set(reading, { signal: `${name}@${formatTime(Number(seconds))}` });
  if (!name || target !== "B:") keep(reading, "signal", name ? `${target}${name}@${Number(seconds)}` : text);
}
