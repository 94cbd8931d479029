import { badInput } from "../../errors.js";
import { MiB } from "../../units/memory.js";
import { sum } from "../../units/numbers.js";
import { count } from "../../units/words.js";
import { codeLines, mpiCommand } from "../kit/body.js";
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
  /** Whether it gives a count of CPUs, and one of tasks. */
  namesCpus: boolean;
  namesTasks: boolean;
  gpus: number;
  bytes: number;
  /** Whatever else it asks for. */
  rest: string[];
}

/** Nodes, tasks, CPUs, GPUs and memory, from `select`, from `nodes`, or from totals for the whole job. */
export function readPlacement(
  reading: Reading,
  resources: Settings,
  ours: Map<string, number>,
  body: string,
): void {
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
  const mpi = mpiCommand(body);
  const readsHosts = codeLines(body).some(({ code }) => code.includes("PBS_NODEFILE"));
  if (chunks) {
    if (select) takeCpusForRanks(reading, chunks, mpi, readsHosts);
    else takeLooseCpus(resources, chunks);
    spread(reading, chunks, select ? place : undefined, { ours, hasRanks: Boolean(mpi) || readsHosts });
    if (chunks.some(({ namesCpus }) => namesCpus))
      reading.cpus = chunks.some(({ threads }) => threads) ? "for-tasks" : "slots";
    else if (chunks.every(({ namesTasks }) => !namesTasks)) readUncounted(reading, select, mpi);
  } else readCpuTotals(reading, resources, mpi);
  readTotals(reading, resources);
}

/** With no mpiprocs a chunk is one rank, but a script that starts more than that means its CPUs. */
function takeCpusForRanks(
  reading: Reading,
  chunks: Chunk[],
  mpi: string | undefined,
  readsHosts: boolean,
): void {
  const ranks = /\s--?(?:np|n)[ =]+["']?(\d+|[$`])/.exec(mpi ?? "")?.[1];
  if (ranks === undefined || chunks.some(({ namesTasks }) => namesTasks)) return;
  const isMore = /\d/.test(ranks) ? Number(ranks) > sum(chunks.map((chunk) => chunk.count)) : !readsHosts;
  if (!isMore || chunks.every(({ cpus }) => cpus === 1)) return;
  for (const chunk of chunks) chunk.tasks = Math.max(1, Math.floor(chunk.cpus / (chunk.threads ?? 1)));
  reading.notes.push(
    "ncpus is read as tasks, since the script starts MPI ranks on them; mpiprocs can say otherwise",
  );
}

/** `nodes=2,ppn=8` and `nodes=1,ncpus=8`, with a comma where the colon belongs. */
function takeLooseCpus(resources: Settings, chunks: Chunk[]): void {
  if (chunks.some(({ namesCpus }) => namesCpus)) return;
  const nodes = sum(chunks.map((chunk) => chunk.count));
  const cpus =
    resources.take("ppn", (value) => whole(value, "ppn")) ??
    resources.take("ncpus", (value) => Math.ceil(whole(value, "ncpus") / nodes));
  for (const chunk of cpus ? chunks : []) Object.assign(chunk, { cpus, tasks: cpus, namesCpus: true });
}

/** Nodes with no count of CPUs are one CPU each to PBS, but whole at the sites where scripts are written so. */
function readUncounted(reading: Reading, select: boolean, mpi: string | undefined): void {
  const { nodes = 1, exclusive } = reading.fields;
  if (exclusive || (nodes === 1 && !mpi)) return;
  const isWhole = select || /\baprun\b/.test(mpi ?? "");
  if (isWhole) set(reading, { exclusive: true });
  reading.notes.push(
    isWhole
      ? "the script counts nodes and no CPUs, which is read as whole nodes; ncpus can say otherwise"
      : "the script counts nodes and no CPUs, which is read as one CPU on each; for whole nodes give --exclusive",
  );
}

/** Counts for the whole job: PBS Pro's `ncpus`, Torque's `procs`, and Cray's `size` and `mppwidth`. */
function readCpuTotals(reading: Reading, resources: Settings, mpi: string | undefined): void {
  const number = (key: string): number | undefined => resources.take(key, (value) => whole(value, key));
  const cpus = number("ncpus");
  const tasks = number("procs") ?? number("mppwidth") ?? number("size");
  if (cpus ?? tasks) reading.cpus = "slots";
  if (tasks) {
    const onNode = number("mppnppn");
    const nodes = onNode && Math.ceil(tasks / onNode);
    set(reading, { nodes, tasks, cpusPerTask: number("mppdepth") ?? cpus });
    reading.open = !nodes && tasks > 1;
  } else if (cpus && cpus > 1 && mpi) {
    set(reading, { tasks: cpus });
    reading.open = true;
    reading.notes.push(`ncpus is read as ${cpus} tasks, since the script starts MPI ranks on them`);
  } else set(reading, { cpusPerTask: cpus });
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
  const cpus = select ? number("ncpus") : (number("ppn") ?? number("ncpus"));
  const tasks = select ? number("mpiprocs", 0) : cpus;
  const memoryKey = settings.left.has("mem") ? "mem" : "vmem";
  return {
    count: amount,
    cpus: cpus ?? 1,
    tasks: tasks || 1,
    namesCpus: cpus !== undefined,
    namesTasks: tasks !== undefined,
    threads: number("ompthreads"),
    gpus: number(gpuResource, 0) ?? number("gpus", 0) ?? 0,
    bytes: settings.take(memoryKey, (_, setting) => size(reading, setting)) ?? 0,
    rest: settings.rest(),
  };
}

/** `place` is absent in Torque's form. */
function spread(
  reading: Reading,
  chunks: Chunk[],
  place: string[] | undefined,
  { ours, hasRanks }: { ours: Map<string, number>; hasRanks: boolean },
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
  // Torque counts processors. On one node they are for threads, unless the script starts ranks.
  if (!place) {
    const recorded = recordedTasks(reading, ours, nodes, cpusPerNode);
    fields = recorded ?? (nodes === 1 && !hasRanks ? { nodes, cpusPerTask: cpusPerNode } : fields);
    if (!recorded && (nodes > 1 || hasRanks) && tasks > nodes)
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

/** `mem` and `vmem` outside a chunk are for the whole job, and `pmem` and `pvmem` are for each processor. */
function readTotals(reading: Reading, resources: Settings): void {
  const nodes = reading.fields.nodes ?? 1;
  for (const key of [reading.profile.pbs.gpuResource, "gpus"]) {
    resources.take(key, (value) => set(reading, { gpusPerNode: Math.ceil(whole(value, key, 0) / nodes) }));
  }
  const key = ["mem", "pmem", "vmem", "pvmem"].find((name) => resources.left.has(name));
  if (key === "mem" || !reading.fields.memory) {
    resources.take(key, (_, setting) => {
      const bytes = size(reading, setting);
      set(
        reading,
        key?.startsWith("p") ? { memoryPerCpu: memoryText(bytes) } : { memory: memoryText(bytes / nodes) },
      );
      if (key?.endsWith("vmem"))
        reading.notes.push(`${key}, a limit on virtual memory, is taken as the memory`);
    });
  }
  if (reading.fields.memory ?? reading.fields.memoryPerCpu) return;
  const items = [...resources.rest(), ...String(reading.extras.get("select") ?? "").split(":")];
  for (const other of items.filter((each) => /^\w{0,20}mem\w{0,20}=\d/i.test(each)))
    reading.notes.push(`${other} is a site's own resource, and is not counted as memory; give --memory`);
}

/** A whole number of bytes or 8-byte words, with a binary prefix. */
function size(reading: Reading, setting: Setting): number {
  const [, amount, prefix = "", unit = ""] =
    /^(\d+)([kmgtp]?)([bw]?)$/.exec(setting.value?.toLowerCase() ?? "") ?? [];
  if (amount === undefined)
    return mendedSize(reading, setting, (bytes) => sized(Math.ceil(bytes / MiB), ["mb", "gb"]));
  return Number(amount) * 1024 ** (prefix ? "kmgtp".indexOf(prefix) + 1 : 0) * (unit === "w" ? 8 : 1);
}
