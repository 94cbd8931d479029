import { badInput } from "../../errors.js";
import { MiB } from "../../units/memory.js";
import { sum } from "../../units/numbers.js";
import { count } from "../../units/words.js";
import {
  counts,
  item,
  keep,
  memoryText,
  mendedSize,
  type Reading,
  recordedTasks,
  type Setting,
  Settings,
  set,
  whole,
} from "../kit/parse.js";
import { sized } from "../kit/render.js";

/** Some number of like chunks, or of Torque's like nodes. */
interface Chunk {
  count: number;
  cpus: number;
  tasks: number;
  threads?: number;
  gpus: number;
  bytes: number;
  /** Whatever else it asks for. */
  rest: string[];
}

/** Nodes, tasks, CPUs, GPUs and memory, from `select`, from `nodes`, or from totals for the whole job. */
export function readPlacement(reading: Reading, resources: Settings, ours: Map<string, number>): void {
  const place = resources.take("place", (value) => value.split(":")) ?? [];
  if (place.some((word) => /^excl(host)?$/.test(word))) set(reading, { exclusive: true });
  for (const word of place) if (!/^(scatter|excl(host)?)$/.test(word)) keep(reading, "place", word, true);
  const select = resources.left.has("select");
  for (const key of select ? ["nodes", "ncpus", "mem"] : []) {
    resources.take(key, () => {
      throw badInput(
        `qsub refuses ${key} beside select`,
        key === "nodes" ? "keep one" : `put ${key} inside select`,
      );
    });
  }
  const chunks = resources.take(select ? "select" : "nodes", (value, { line }) =>
    value.split("+").map((text) => readChunk(reading, text, line, select)),
  );
  if (chunks) spread(reading, chunks, select ? place : undefined, ours);
  readTotals(reading, resources, chunks !== undefined);
}

function readChunk(reading: Reading, text: string, line: number, select: boolean): Chunk {
  const { gpuResource, gpuTypeResource } = reading.profile.pbs;
  const parts = text.split(":");
  const amount = /^(\d+$|\$|$)/.test(parts[0] ?? "")
    ? whole(parts.shift() ?? "", `the count in ${select ? "select" : "nodes"}`)
    : 1;
  const settings = new Settings(reading);
  for (const part of parts.filter(Boolean)) settings.add(item(part, line));
  const number = (key: string, least = 1): number | undefined =>
    settings.take(key, (value) => whole(value, key, least));
  settings.take(gpuTypeResource, (gpuType) => set(reading, { gpuType }));
  const cpus = number(select ? "ncpus" : "ppn") ?? 1;
  return {
    count: amount,
    cpus,
    tasks: select ? number("mpiprocs", 0) || 1 : cpus,
    threads: number("ompthreads"),
    gpus: number(select ? gpuResource : "gpus", 0) ?? 0,
    bytes: settings.take("mem", (_, setting) => size(reading, setting)) ?? 0,
    rest: settings.rest(),
  };
}

/** `place` is absent in Torque's form. */
function spread(
  reading: Reading,
  chunks: Chunk[],
  place: string[] | undefined,
  ours: Map<string, number>,
): void {
  const total = (of: (chunk: Chunk) => number): number => sum(chunks.map((chunk) => chunk.count * of(chunk)));
  const packed = place?.includes("pack");
  const onNode = (of: (chunk: Chunk) => number): number => (packed ? total(of) : Math.max(...chunks.map(of)));
  const nodes = packed ? 1 : total(() => 1);
  const cpusPerNode = onNode(({ cpus }) => cpus);
  if (
    !packed &&
    new Set(chunks.map(({ cpus, tasks, gpus, bytes }) => `${cpus} ${tasks} ${gpus} ${bytes}`)).size > 1
  ) {
    reading.notes.push(
      "the nodes asked for differ, and a request has one kind, so each gets the most that any asks for",
    );
  }
  if (place && nodes > 1 && !place.includes("scatter")) {
    reading.notes.push(
      `without place=scatter, chunks may share a node; ${nodes} chunks are read as ${nodes} nodes`,
    );
    if (!place.some((word) => /^(free|vscatter)$/.test(word))) keep(reading, "place", "free", true);
  }
  const tasks = total((chunk) => chunk.tasks);
  const division = tasks === nodes ? {} : tasks % nodes === 0 ? { tasksPerNode: tasks / nodes } : { tasks };
  let fields = counts({ nodes, ...division, cpusPerNode, cpusPerTask: chunks[0]?.threads });
  // Torque counts processors. On one node they are mostly for threads, and on several for MPI.
  if (!place) {
    const recorded = recordedTasks(reading, ours, nodes, cpusPerNode);
    fields = recorded ?? (nodes === 1 ? { nodes, cpusPerTask: cpusPerNode } : fields);
    if (!recorded && nodes > 1 && tasks > nodes)
      reading.notes.push(`ppn is read as a task for each processor: ${count(tasks, "task")}`);
  }
  set(reading, {
    ...fields,
    gpusPerNode: onNode(({ gpus }) => gpus) || undefined,
    memory: memoryText(onNode(({ bytes }) => bytes)),
  });
  const rest = [...new Set(chunks.flatMap((chunk) => chunk.rest))];
  if (rest.length > 0) keep(reading, "select", rest.join(":"));
}

/** `mem` and `ncpus` outside a chunk are for the whole job, and `pmem` is for each processor. */
function readTotals(reading: Reading, resources: Settings, placed: boolean): void {
  const nodes = reading.fields.nodes ?? 1;
  if (!placed) {
    resources.take("ncpus", (value) => set(reading, { cpusPerTask: whole(value, "ncpus") }));
    resources.take("procs", (value) => {
      set(reading, { tasks: whole(value, "procs") });
      reading.open = Number(value) > 1;
    });
  }
  for (const key of [reading.profile.pbs.gpuResource, "gpus"]) {
    resources.take(key, (value) => set(reading, { gpusPerNode: Math.ceil(whole(value, key, 0) / nodes) }));
  }
  resources.take("mem", (_, setting) => set(reading, { memory: memoryText(size(reading, setting) / nodes) }));
  if (reading.fields.memory) return;
  resources.take("pmem", (_, setting) => set(reading, { memoryPerCpu: memoryText(size(reading, setting)) }));
}

/** A whole number of bytes or 8-byte words, with a binary prefix. */
function size(reading: Reading, setting: Setting): number {
  const [, amount, prefix = "", unit = ""] =
    /^(\d+)([kmgtp]?)([bw]?)$/.exec(setting.value?.toLowerCase() ?? "") ?? [];
  if (amount === undefined)
    return mendedSize(reading, setting, (bytes) => sized(Math.ceil(bytes / MiB), ["mb", "gb"]));
  return Number(amount) * 1024 ** (prefix ? "kmgtp".indexOf(prefix) + 1 : 0) * (unit === "w" ? 8 : 1);
}
