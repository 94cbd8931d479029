import { usageError } from "../errors.js";
import { conflictIn } from "./conflicts.js";
import { type Field, type RequestFields, readFields, type Spell, setFields } from "./fields.js";
import { inherit } from "./merge.js";
import { Resources } from "./resources.js";
import { countsTasks, fullShapeOf } from "./shape.js";

/** A request as someone gave it: it may need a file or a profile in order to make sense. Plain JSON. */
export interface GivenRequest {
  fields: RequestFields;
  /** One task for each GPU, however many those turn out to be. */
  taskPerGpu?: boolean;
  /** One GPU, unless something gives a count. */
  impliesGpu?: boolean;
}

export interface MergedRequest {
  /** What was given, over the file, over the defaults. */
  request: Resources;
  /** The same with no defaults. */
  own: Resources;
  notes: string[];
}

export function mergeRequest(
  given: GivenRequest,
  file: RequestFields,
  defaults: RequestFields,
  spell?: Spell,
): MergedRequest {
  const merge = (typed: RequestFields): MergedRequest => {
    // A flag may need the file to make sense, as --cpus-per-node needs a node count.
    const { fields, dropped } = inherit(typed, file);
    const conflict = conflictIn(fields, spell);
    if (conflict) throw conflictIn(typed, spell) ?? conflict;
    const own = new Resources(fields);
    const request = own.withDefaults(defaults);
    const oneGpu = given.impliesGpu && (request.gpus ?? request.gpusPerNode) === undefined;
    return {
      request: oneGpu ? request.update({ gpusPerNode: 1 }) : request,
      own,
      notes: droppedNotes("the file's", file, dropped),
    };
  };
  const merged = merge(given.fields);
  return given.taskPerGpu ? merge(withTaskPerGpu(given.fields, merged.request)) : merged;
}

/** Whether it says anything of the nodes, tasks, CPUs, GPUs or memory. */
export function givesAmounts({ fields, taskPerGpu }: GivenRequest): boolean {
  return (
    Boolean(taskPerGpu) || Object.keys(fields).some((field) => /^(nodes|tasks|cpus|gpu|memory)/.test(field))
  );
}

/** `old`, as if `changes` had been given in place of whatever answered the same questions. */
export function changeRequest(
  old: GivenRequest,
  changes: GivenRequest,
  file: RequestFields,
): { given: GivenRequest; notes: string[] } {
  const { tasks: _total, tasksPerNode: _each, ...uncounted } = old.fields;
  const kept = changes.taskPerGpu ? uncounted : old.fields;
  const { fields, dropped } = inherit(changes.fields, kept, (typed) =>
    conflictIn(inherit(typed, file).fields),
  );
  const given = {
    fields: setFields(readFields(fields)),
    taskPerGpu: Boolean(changes.taskPerGpu || (old.taskPerGpu && !countsTasks(changes.fields))),
    impliesGpu: Boolean(changes.impliesGpu || old.impliesGpu),
  };
  return { given, notes: droppedNotes("the old request's", kept, dropped) };
}

function droppedNotes(whose: string, fields: RequestFields, dropped: readonly Field[]): string[] {
  return dropped
    .filter((field) => fields[field] !== 1 || !/^(nodes|tasks)/.test(field))
    .map((field) => `${whose} ${field} ${fields[field]} conflicts with the flags, and is dropped`);
}

/** `merged` has the GPU count, wherever it came from. */
function withTaskPerGpu(fields: RequestFields, merged: Resources): RequestFields {
  const { gpusPerNode } = fullShapeOf(merged);
  if (gpusPerNode === 0) throw usageError("--tasks gpu needs GPUs", "add --gpus or --gpus-per-node");
  if ((fields.tasksPerNode ?? gpusPerNode) !== gpusPerNode) {
    throw usageError(
      `--tasks gpu is ${gpusPerNode} on each node, not ${fields.tasksPerNode}`,
      "leave out --tasks-per-node",
    );
  }
  return { ...fields, tasksPerNode: gpusPerNode };
}
