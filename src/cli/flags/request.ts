import { AllotError } from "../../errors.js";
import { FIELDS, type Field, readFields, setFields } from "../../request/fields.js";
import { type GivenRequest, givesAmounts, mergeRequest } from "../../request/given.js";
import { loadProfile, type Profile } from "../../request/profile.js";
import type { Resources, Separated } from "../../request/resources.js";
import { lowerWords } from "../../request/values.js";
import type { ParsedScript } from "../../schedulers/kit/parse.js";
import { parseScheduler, SCHEDULERS, type Scheduler } from "../../units/scheduler.js";
import { quoted } from "../../units/words.js";
import type { Call, Flag } from "../command.js";

/** The flags that describe a request. They mean the same in every command. */
export const REQUEST_FLAGS = {
  nodes: { value: "N", help: "how many machines" },
  tasks: { value: "N|gpu", help: "processes in the whole job, or one for each GPU" },
  "tasks-per-node": { value: "N", help: "processes on each node" },
  cpus: { value: "N", help: "CPUs (for a job of one task)" },
  "cpus-per-task": { value: "N", help: "CPUs for each task" },
  "cpus-per-node": { value: "N", help: "CPUs on each node" },
  gpus: { value: "N", help: "GPUs (for a job of one node)" },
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
  requeue: { help: "let the scheduler start it again after preemption or a failed node" },
  signal: { value: "SIG@TIME", help: "send it a signal before the time limit, such as USR1@2m" },
  image: { value: "IMAGE", help: "the container image" },
  extra: { value: "KEY=VALUE", help: "a scheduler's own option, such as slurm:mail-type=END", repeats: true },
  file: { value: "FILE", help: "read the request from TOML, YAML, JSON, a job script or a manifest" },
  profile: { value: "NAME", help: "a site's profile, by name or path" },
} satisfies Record<
  Separated<Exclude<Field, "extraArgs" | "parallelizationMode">, "-"> | "extra" | "file" | "profile",
  Flag
>;

/** Those that the help of `request`, `fit`, `submit` and `shell` keeps together. */
export const COMMON_FIELDS = ["gpus", "cpus", "memory", "time", "name", "partition"];
export const TASK_FIELDS = [
  "nodes",
  "gpus-per-node",
  "cpus-per-node",
  "tasks",
  "tasks-per-node",
  "cpus-per-task",
  "memory-per-cpu",
];
export const SITE_FIELDS = ["profile", "account", "qos", "constraint", "exclusive", "image", "extra"];

export const TO_FLAG: Record<string, Flag> = {
  to: { value: "NAME", help: "scheduler", choices: SCHEDULERS },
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

/** What the request's flags say, each checked by itself. */
export function givenRequest(call: Call): GivenRequest {
  const taskPerGpu = call.text("tasks") === "gpu";
  const typed = FIELDS.filter((field) => call.has(lowerWords(field)) && !(field === "tasks" && taskPerGpu));
  const values = typed.map((field) => [
    field,
    field === "exclusive" || field === "requeue" || call.text(lowerWords(field)),
  ]);
  const extraArgs = call.has("extra") ? extrasOf(call.all("extra")) : undefined;
  const fields = setFields(readFields({ ...Object.fromEntries(values), extraArgs }, asFlag));
  // As in allot run. A model from a profile or a file alone only says which GPUs, if any are asked for.
  return { fields, taskPerGpu, impliesGpu: call.has("gpu-type") };
}

/** The request that a command line describes. `writesScript`: a file is written again, and not only measured. */
export async function readRequest(call: Call, writesScript = false): Promise<RequestCall> {
  const given = givenRequest(call);
  const profile = loadProfile({ name: call.text("profile"), env: call.env });
  const to = schedulerOf(call, profile);
  const path = call.text("file");
  const file =
    path === undefined
      ? undefined
      : (await import("../../schedulers/parse.js")).parseFile(
          path,
          profile,
          to,
          writesScript && !givesAmounts(given),
        );
  const { request, own, notes } = mergeRequest(given, file?.request ?? {}, profile.defaults, asFlag);
  return { request, own, profile, to, file, notes: [...profile.notes, ...(file?.notes ?? []), ...notes] };
}

/** `--to`, else the profile's scheduler. */
export function schedulerOf(call: Call, profile: Profile): Scheduler | null {
  const to = call.text("to");
  return to === undefined ? profile.scheduler : parseScheduler(to, "--to");
}

export function asFlag(field: Field): string {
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
