import { AllotError } from "../errors.js";
import { parseMemory } from "../units/memory.js";
import { parseTime } from "../units/time.js";
import { conflictIn } from "./conflicts.js";
import { type ExtraArgs, mergeExtras } from "./extras.js";
import { FIELDS, type Field, type MutableRequest, type RequestFields, setFields } from "./fields.js";
import { fullShapeOf } from "./shape.js";
import { parseSignal } from "./signal.js";
import { isTable, shown } from "./values.js";

/** Fields that answer one question. A request that has one of them takes no default for the others. */
const ALTERNATIVES: readonly (readonly Field[])[] = [
  ["tasks", "tasksPerNode"],
  ["cpus", "cpusPerTask", "cpusPerNode"],
  ["gpus", "gpusPerNode"],
  ["memory", "memoryPerCpu"],
];

/** `own`, with each default that does not conflict. `dropped` lists those that nothing in `own` replaces. */
export function inherit(
  own: RequestFields,
  defaults: RequestFields,
  conflicts: (fields: RequestFields) => unknown = conflictIn,
): { fields: MutableRequest; dropped: Field[] } {
  const answered = (field: Field): boolean =>
    (ALTERNATIVES.find((group) => group.includes(field)) ?? [field]).some((key) => own[key] !== undefined);
  const open = FIELDS.filter((field) => defaults[field] !== undefined && !answered(field));
  const base = { ...setFields(own), extraArgs: mergeExtras(defaults.extraArgs, own.extraArgs) };
  const taking = (keys: Field[]): MutableRequest => ({
    ...Object.fromEntries(keys.map((key) => [key, defaults[key]])),
    ...base,
  });
  // Some defaults hold only together, so all are tried at once before any is tried alone.
  if (!conflicts(taking(open))) return { fields: taking(open), dropped: [] };
  const kept: Field[] = [];
  for (const field of open) if (!conflicts(taking([...kept, field]))) kept.push(field);
  return { fields: taking(kept), dropped: open.filter((field) => !kept.includes(field)) };
}

/** The largest of each field. */
export function largest(requests: readonly RequestFields[]): MutableRequest {
  const most: Record<string, unknown> = {};
  for (const request of requests) {
    for (const [field, value] of Object.entries(setFields(request))) {
      most[field] = most[field] === undefined ? value : larger(field as Field, most[field], value);
    }
  }
  const fields: MutableRequest = most;
  if (fields.memory && fields.memoryPerCpu) {
    throw incomparable(`memory ${fields.memory} and memoryPerCpu ${fields.memoryPerCpu}`);
  }
  const nodes = requests.reduce((top, request) => Math.max(top, fullShapeOf(request).nodes), 1);
  return reconciled(fields, nodes);
}

export function sameFields(a: RequestFields, b: RequestFields): boolean {
  return FIELDS.every((field) => meaning(field, a[field]) === meaning(field, b[field]));
}

function larger(field: Field, first: unknown, last: unknown): unknown {
  if (field === "partition") return last;
  if (field === "extraArgs") return mergeExtras(last as ExtraArgs, first as ExtraArgs);
  if (field === "exclusive") return first || last;
  const [a, b] = [meaning(field, first), meaning(field, last)];
  if (a === b) return first;
  if (typeof a === "number" && typeof b === "number") return a > b ? first : last;
  if (field === "signal") {
    const [one, other] = [parseSignal(String(first)), parseSignal(String(last))];
    if (one.name === other.name) return one.seconds > other.seconds ? first : last;
  }
  throw incomparable(`${field} ${shown(first)} and ${shown(last)}`);
}

/** Counts from different requests may contradict each other. Raises them until they agree. */
function reconciled(fields: MutableRequest, nodes: number): MutableRequest {
  if (fields.nodes || nodes > 1) fields.nodes = nodes;
  if (fields.tasks) fields.tasks = Math.max(fields.tasks, nodes);
  if (fields.tasks && fields.tasksPerNode) {
    fields.tasksPerNode = Math.max(fields.tasksPerNode, Math.ceil(fields.tasks / nodes));
    fields.tasks = nodes * fields.tasksPerNode;
  }
  const counted = fields.tasks ?? fields.tasksPerNode;
  if (fields.cpus && (fields.nodes || counted || fields.cpusPerTask)) {
    fields.cpusPerTask = Math.max(fields.cpus, fields.cpusPerTask ?? 1);
    fields.cpus = undefined;
  }
  if (fields.gpus !== undefined && (nodes > 1 || fields.gpusPerNode !== undefined)) {
    fields.gpusPerNode = Math.max(fields.gpus, fields.gpusPerNode ?? 0);
    fields.gpus = undefined;
  }
  if (fields.cpusPerNode) {
    const { tasksPerNode } = fullShapeOf(fields);
    if (counted && fields.cpusPerTask) {
      fields.cpusPerTask = Math.max(fields.cpusPerTask, Math.ceil(fields.cpusPerNode / tasksPerNode));
    }
    fields.cpusPerNode = Math.max(fields.cpusPerNode, tasksPerNode * (fields.cpusPerTask ?? 1));
  }
  return fields;
}

/** A field's value in a form that `===` compares: `1G` is `1024M`, and the order of keys is nothing. */
function meaning(field: Field, value: unknown): unknown {
  if (value === undefined) return value;
  if (field === "memory" || field === "memoryPerCpu") return parseMemory(String(value));
  if (field === "time") return parseTime(String(value));
  if (field === "signal") return JSON.stringify(parseSignal(String(value)));
  if (field !== "extraArgs") return value;
  return JSON.stringify(value, (_, each: unknown) => {
    if (!isTable(each)) return typeof each === "number" ? String(each) : each;
    return Object.fromEntries(Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1)));
  });
}

function incomparable(what: string): AllotError {
  return new AllotError("bad-input", `${what} cannot be compared`, {
    hint: "make the requests agree on it, or leave it out of all but one",
  });
}
