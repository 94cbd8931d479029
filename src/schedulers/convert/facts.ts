import { MiB } from "../../units/memory.js";
import { arraySize, type JobArray, onlyRange } from "../kit/common-options.js";
import { type ConvertedJob, type Facts, repeated, type TargetDialect } from "../kit/convert.js";

/** Text to stand between a shell's double quotes. A backtick would end a C shell's own. */
export function inQuotes(text: string): string {
  return text.replace(/[\\"$]/g, "\\$&").replaceAll("`", "$(printf '\\140')");
}

/**
 * What the new scheduler tells a job, else what the request says; empty where neither does.
 * `firstIndex` is where the array's new numbers start, if it has new ones.
 */
export function allFacts(
  { request, shape }: ConvertedJob,
  { facts: told }: TargetDialect,
  array: JobArray | undefined,
  firstIndex: number | undefined,
): Facts {
  const { nodes, tasks, tasksPerNode, cpusPerTask, cpusPerNode, memoryBytesPerNode } = shape;
  const wholeNodes = request.exclusive && cpusPerNode === 1;
  const mebibytes = (parts: number): string =>
    memoryBytesPerNode ? `${Math.ceil(memoryBytesPerNode / parts / MiB)}` : "";
  const id = told.id ?? "$$";
  const listTaskHosts = told.listTaskHosts ?? repeated("uname -n", tasksPerNode);
  return {
    id,
    job: array && told.index ? `${id}_${told.index}` : id,
    index: "",
    name: inQuotes(request.name ?? "job"),
    user: "$(id -un)",
    host: "$(uname -n)",
    home: "${HOME}",
    firstIndex: `${array?.ranges[0]?.first ?? ""}`,
    lastIndex: `${array?.ranges.at(-1)?.last ?? ""}`,
    indexStep: `${array?.ranges[0]?.step ?? ""}`,
    arraySize: array ? `${arraySize(array)}` : "",
    submitDirectory: "${PWD}",
    directory: told.submitDirectory ?? "${PWD}",
    submitHost: "$(uname -n)",
    queue: inQuotes(request.partition ?? "default"),
    account: inQuotes(request.account ?? ""),
    nodes: `${nodes}`,
    tasks: `${tasks}`,
    tasksPerNode: `${tasksPerNode}`,
    cpusPerTask: `${cpusPerTask}`,
    cpusPerNode: wholeNodes ? "$(getconf _NPROCESSORS_ONLN)" : `${cpusPerNode}`,
    cpus: `${nodes * cpusPerNode}`,
    gpusPerNode: `${shape.gpusPerNode}`,
    mebibytesPerNode: mebibytes(1),
    mebibytesPerCpu: mebibytes(cpusPerNode),
    // Never the shared /tmp itself, which a script may well empty as it ends.
    scratch: "$(mktemp -d)",
    listTaskHosts,
    listCpuHosts: repeated(listTaskHosts, cpusPerTask),
    ...told,
    ...(array && firstIndex !== undefined && { index: oldIndex(array, told.index ?? "", firstIndex) }),
  };
}

/** An element's old number, from its new one. */
function oldIndex(array: JobArray, index: string, firstIndex: number): string {
  const { first = 0, step = 1 } = array.ranges[0] ?? {};
  if (arraySize(array) === 1) return `${first}`;
  const place = firstIndex === 0 ? index : `${index} - ${firstIndex}`;
  if (onlyRange(array)) {
    const offset = step === 1 ? place : `(${place}) * ${step}`;
    return first === 0 ? `$((${offset}))` : `$((${first} + ${offset}))`;
  }
  const lists = array.ranges.map((range) =>
    range.first === range.last ? `echo ${range.first}` : `seq ${range.first} ${range.step} ${range.last}`,
  );
  return `$({ ${lists.join("; ")}; } | sed -n $((${place} + 1))p)`;
}
