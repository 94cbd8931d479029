import { AllotError } from "../../errors.js";
import { conflictIn } from "../../request/conflicts.js";
import { FIELDS, type Field, type MutableRequest, readFields, setFields } from "../../request/fields.js";
import { inherit } from "../../request/merge.js";
import { loadProfile, type Profile } from "../../request/profile.js";
import { Resources } from "../../request/resources.js";
import { fullShapeOf } from "../../request/shape.js";
import { lowerWords } from "../../request/values.js";
import type { ParsedScript } from "../../schedulers/parsed.js";
import { parseScheduler, SCHEDULERS, type Scheduler } from "../../units/scheduler.js";
import { quoted } from "../../units/words.js";
import type { Call, Flag } from "../command.js";

/** The flags that describe a request. They mean the same in every command. */
export const REQUEST_FLAGS = {
  nodes: { value: "N", help: "machines" },
  tasks: { value: "N|gpu", help: "processes in the whole job, or one for each GPU" },
  "tasks-per-node": { value: "N", help: "processes on each node" },
  cpus: { value: "N", help: "CPUs, for a job of one task" },
  "cpus-per-task": { value: "N", help: "CPUs for each task" },
  "cpus-per-node": { value: "N", help: "CPUs on each node" },
  gpus: { value: "N", help: "GPUs, for a job of one node" },
  "gpus-per-node": { value: "N", help: "GPUs on each node" },
  "gpu-type": { value: "MODEL", help: "the GPUs' model, such as a100" },
  memory: { value: "SIZE", help: "memory on each node, such as 16G" },
  "memory-per-cpu": { value: "SIZE", help: "memory for each CPU" },
  time: { value: "TIME", help: "the time limit, such as 90m, 2h30m or 1-12:00:00" },
  name: { value: "NAME", help: "the job's name" },
  partition: { value: "NAME", help: "the partition or queue" },
  account: { value: "NAME", help: "the account or project to charge" },
  qos: { value: "NAME", help: "the quality of service" },
  constraint: { value: "TEXT", help: "features that the nodes must have" },
  exclusive: { help: "share the nodes with no other job" },
  requeue: { help: "start the job again if it is preempted or a node fails" },
  signal: { value: "SIG@TIME", help: "a warning before the time limit, such as USR1@2m" },
  image: { value: "IMAGE", help: "the container image" },
  extra: { value: "SCHEDULER:KEY=VALUE", help: "one of a scheduler's own options", repeats: true },
  file: { value: "FILE", help: "read the request from TOML, YAML, JSON, a job script or a manifest" },
  profile: { value: "NAME", help: "a site's profile, by name or path" },
} satisfies Record<string, Flag>;

export const TO_FLAG: Record<string, Flag> = {
  to: { value: "SCHEDULER", help: "the scheduler", choices: SCHEDULERS },
};

export interface RequestCall {
  /** Flags over the file, over the profile's defaults. */
  request: Resources;
  /** Flags over the file, with no defaults. */
  own: Resources;
  profile: Profile;
  /** `--to`, else the profile's scheduler. */
  to: Scheduler | null;
  /** What `--file` held. */
  file: ParsedScript | undefined;
  /** From the profile, the file and their merging. */
  notes: string[];
}

/** The request that a command line describes. */
export async function readRequest(call: Call): Promise<RequestCall> {
  const perGpu = call.text("tasks") === "gpu";
  const has = (flag: string): boolean => call.has(flag) && !(flag === "tasks" && perGpu);
  const given = FIELDS.filter((field) => has(lowerWords(field))).map((field) => {
    return [field, field === "exclusive" || field === "requeue" || call.text(lowerWords(field))];
  });
  const extraArgs = has("extra") ? extrasOf(call.all("extra")) : undefined;
  const flags = setFields(readFields({ ...Object.fromEntries(given), extraArgs }, asFlag));
  const profile = loadProfile({ name: call.text("profile"), env: call.env });
  const to = schedulerOf(call, profile);
  const path = has("file") ? call.text("file") : undefined;
  const file =
    path === undefined ? undefined : (await import("../../schedulers/parse.js")).parseFile(path, profile, to);

  const merge = (typed: MutableRequest): { request: Resources; own: Resources; dropped: Field[] } => {
    // A flag may need the file to make sense, as --cpus-per-node needs a node count.
    const { fields, dropped } = inherit(typed, file?.request ?? {});
    const conflict = conflictIn(fields, asFlag);
    if (conflict) throw conflictIn(typed, asFlag) ?? conflict;
    const own = new Resources(fields);
    const request = own.withDefaults(profile.defaults);
    // As in allot run. A model from a profile or a file alone only says which GPUs, if any are asked for.
    const oneGpu = has("gpu-type") && (request.gpus ?? request.gpusPerNode) === undefined;
    return { request: oneGpu ? request.update({ gpusPerNode: 1 }) : request, own, dropped };
  };
  const { request, own, dropped } = merge(perGpu ? taskForEachGpu(flags, merge(flags).request) : flags);
  return {
    request,
    own,
    profile,
    to,
    file,
    notes: [
      ...profile.notes,
      ...(file?.notes ?? []),
      ...dropped
        .filter((field) => file?.request[field] !== 1 || !/^(nodes|tasks)/.test(field))
        .map(
          (field) => `the file's ${field} ${file?.request[field]} conflicts with the flags, and is dropped`,
        ),
    ],
  };
}

/** `merged` has the GPU count, wherever it came from. */
function taskForEachGpu(flags: MutableRequest, merged: Resources): MutableRequest {
  const { gpusPerNode } = fullShapeOf(merged);
  if (gpusPerNode === 0)
    throw new AllotError("usage", "--tasks gpu needs GPUs", { hint: "add --gpus or --gpus-per-node" });
  if ((flags.tasksPerNode ?? gpusPerNode) !== gpusPerNode) {
    throw new AllotError("usage", `--tasks gpu is ${gpusPerNode} on each node, not ${flags.tasksPerNode}`, {
      hint: "leave out --tasks-per-node",
    });
  }
  return { ...flags, tasksPerNode: gpusPerNode };
}

/** `--to`, else the profile's scheduler. */
export function schedulerOf(call: Call, profile: Profile): Scheduler | null {
  const to = call.text("to");
  return to === undefined ? profile.scheduler : parseScheduler(to, "--to");
}

function asFlag(field: Field): string {
  return field === "extraArgs" ? "--extra" : `--${lowerWords(field)}`;
}

/** `slurm:mail-type=END`. With no scheduler it goes to any; with no value it is a switch. */
function extrasOf(typed: string[]): Record<string, unknown> {
  const groups = new Map<string, Map<string, true | string | string[]>>();
  for (const text of typed) {
    const [, scheduler, key, value] = /^(?:([^:=]+):)?([^=]+)(?:=(.*))?$/s.exec(text) ?? [];
    if (key === undefined) {
      throw new AllotError("usage", `--extra cannot be ${quoted(text)}`, {
        hint: "write slurm:mail-type=END",
      });
    }
    const name = scheduler === undefined ? "" : parseScheduler(scheduler, "in --extra,");
    const group = groups.get(name) ?? new Map();
    const before = group.get(key);
    groups.set(
      name,
      group.set(key, value === undefined || (before && before !== true ? [before, value].flat() : value)),
    );
  }
  return Object.fromEntries(
    [...groups].flatMap(([name, group]): [string, unknown][] =>
      name ? [[name, Object.fromEntries(group)]] : [...group],
    ),
  );
}
