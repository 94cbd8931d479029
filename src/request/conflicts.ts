import { AllotError } from "../errors.js";
import { parseMemory } from "../units/memory.js";
import type { Field, RequestFields, Spell } from "./fields.js";
import { fullShapeOf } from "./shape.js";

/** Why these fields cannot stand together, if they cannot. */
export function conflictIn(fields: RequestFields, spell: Spell = String): AllotError | undefined {
  const { cpus, nodes, tasks, tasksPerNode, cpusPerNode, cpusPerTask, gpus, gpusPerNode } = fields;
  const is = (field: Field): string => `${spell(field)} ${fields[field]}`;
  const wrong = (message: string, hint = "change one of them, or leave it out"): AllotError =>
    new AllotError("bad-input", message, { hint });
  const shape = fullShapeOf({ ...fields, memory: undefined, memoryPerCpu: undefined, time: undefined });

  if (cpus && (nodes || shape.tasks > 1)) {
    const other = nodes ? "nodes" : tasks ? "tasks" : "tasksPerNode";
    return wrong(
      `${is("cpus")} is for a job of one task, and is ambiguous beside ${is(other)}`,
      `write ${spell("cpusPerTask")}, or ${spell("cpusPerNode")} with ${spell("nodes")}`,
    );
  }
  if (cpusPerNode && !nodes) {
    return wrong(
      `${spell("cpusPerNode")} needs ${spell("nodes")}`,
      `add ${spell("nodes")}, or write ${spell("cpus")} for a job of one task`,
    );
  }
  if (gpus && shape.nodes > 1) {
    return wrong(
      `${is("gpus")} is for one node, and is ambiguous on ${shape.nodes}`,
      `write ${spell("gpusPerNode")}`,
    );
  }
  if (cpus && cpusPerTask && cpus !== cpusPerTask)
    return wrong(`${is("cpus")} contradicts ${is("cpusPerTask")}`);
  if (gpus !== undefined && gpusPerNode !== undefined && gpus !== gpusPerNode) {
    return wrong(`${is("gpus")} contradicts ${is("gpusPerNode")}`);
  }
  if (fields.memory && fields.memoryPerCpu) {
    return wrong(`${is("memory")} and ${is("memoryPerCpu")} both say how much memory`, "keep one");
  }
  if (tasks && tasksPerNode && tasks !== shape.nodes * tasksPerNode) {
    const product = nodes ? `${is("nodes")} times` : "a multiple of";
    return wrong(`${is("tasks")} is not ${product} ${is("tasksPerNode")}`);
  }
  if (shape.tasks < shape.nodes) return wrong(`${is("tasks")} is too few for ${is("nodes")}`);
  const needed = shape.tasksPerNode * (cpusPerTask ?? 1);
  // With no task count, a framework may yet make the tasks that use the rest of the node's CPUs.
  const exact = cpusPerTask && (tasks || tasksPerNode);
  if (cpusPerNode && (exact ? cpusPerNode !== needed : cpusPerNode < needed)) {
    return wrong(`${is("cpusPerNode")} contradicts the ${needed} CPUs that a node's tasks ask for`);
  }
  const bytes = fields.memoryPerCpu ? parseMemory(fields.memoryPerCpu) * shape.cpusPerNode : 0;
  if (shape.nodes * shape.cpusPerNode >= 2 ** 31 || !Number.isSafeInteger(bytes)) {
    return wrong("the counts multiply to more than any scheduler can hold", "ask for less");
  }
  return undefined;
}
