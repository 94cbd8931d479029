import { AllotError } from "../../errors.js";
import { extrasFor } from "../../request/extras.js";
import { FIELDS, type RequestFields } from "../../request/fields.js";
import type { Dialects } from "../../request/profile-format.js";
import { fullShapeOf } from "../../request/shape.js";
import { parseSignal } from "../../request/signal.js";
import { GiB, MiB } from "../../units/memory.js";
import { type FieldUses, USUAL_FIELDS } from "../kit/render.js";

const FIELD_USES: FieldUses = {
  ...USUAL_FIELDS,
  partition: "written",
  account: "written",
  qos: "written",
  constraint: "written",
  exclusive: "written",
  requeue: "written",
  signal: "written",
  image: "noted",
};

/** A request as the keywords of submitit's `AutoExecutor.update_parameters`. */
export function submititParameters(
  request: RequestFields,
  { slurm }: Dialects,
): { parameters: Record<string, unknown>; notes: string[] } {
  const {
    nodes,
    tasks,
    tasksPerNode,
    cpusPerTask,
    cpusPerNode,
    gpusPerNode,
    memoryBytesPerNode,
    timeSeconds,
  } = fullShapeOf(request);
  if (tasks !== nodes * tasksPerNode) {
    throw new AllotError("unsupported", `submitit cannot put ${tasks} tasks on ${nodes} nodes`, {
      hint: "it needs the same number on each; write --tasks-per-node",
    });
  }
  const type = gpusPerNode > 0 ? request.gpuType : undefined;
  const asGres = type !== undefined && slurm.gpuTypeAs === "gres";
  const mebibytes = memoryBytesPerNode === null ? undefined : Math.ceil(memoryBytesPerNode / MiB);
  // Some releases take only a whole mem_gb, and rounding up would ask for more than the share.
  const wholeGiB = mebibytes !== undefined && (mebibytes * MiB) % GiB === 0;
  const warning = request.signal ? parseSignal(request.signal) : undefined;

  const extras = new Map<string, unknown>();
  const notes: string[] = [];
  if (cpusPerNode > tasksPerNode * cpusPerTask) extras.set("mincpus", cpusPerNode);
  if (request.requeue !== undefined) extras.set(request.requeue ? "requeue" : "no-requeue", true);
  for (const [key, value] of extrasFor(request.extraArgs, "slurm")) {
    if (value) extras.set(key, value === true || value.at(-1));
    if (Array.isArray(value) && value.length > 1)
      notes.push(`submitit takes ${key} once, so only its last value is kept`);
  }
  if (warning && warning.name !== "USR2")
    notes.push(`submitit warns with a signal of its own, not ${warning.name}`);
  for (const field of FIELDS)
    if (FIELD_USES[field] === "noted" && request[field])
      notes.push(`submitit has no parameter for the ${field}`);
  if (timeSeconds === null) notes.push("with no time, submitit asks for 5 minutes");

  const parameters = {
    name: request.name,
    nodes,
    tasks_per_node: tasksPerNode,
    cpus_per_task: cpusPerTask,
    gpus_per_node: gpusPerNode > 0 && !asGres ? gpusPerNode : undefined,
    mem_gb: wholeGiB ? mebibytes / 1024 : undefined,
    timeout_min: timeSeconds === null ? undefined : Math.ceil(timeSeconds / 60),
    slurm_partition: request.partition,
    slurm_gres: asGres ? `gpu:${type}:${gpusPerNode}` : undefined,
    slurm_mem: mebibytes === undefined || wholeGiB ? undefined : `${mebibytes}M`,
    slurm_account: request.account,
    slurm_qos: request.qos,
    slurm_constraint: [request.constraint, asGres ? undefined : type].filter(Boolean).join("&") || undefined,
    slurm_exclusive: request.exclusive || undefined,
    slurm_signal_delay_s: warning?.seconds,
    slurm_additional_parameters: extras.size > 0 ? Object.fromEntries(extras) : undefined,
  };
  return {
    parameters: Object.fromEntries(Object.entries(parameters).filter(([, value]) => value !== undefined)),
    notes,
  };
}
