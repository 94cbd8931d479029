// What every scheduler's renderer is given, what it gives back, and the steps that they share.

import { AllotError, unsupported } from "../../errors.js";
import type { Field } from "../../request/fields.js";
import type { Profile } from "../../request/profile.js";
import type { Resources } from "../../request/resources.js";
import { countsTasks, type FullShape, type Shape } from "../../request/shape.js";
import { shown } from "../../request/values.js";
import { formatMemory, MiB } from "../../units/memory.js";
import { type Scheduler, TITLES } from "../../units/scheduler.js";
import { formatTime } from "../../units/time.js";
import { quoted } from "../../units/words.js";
import type { PodTemplate } from "./pods.js";

/** What the job runs: a command, else a script's body. */
export interface Work {
  /** A program and its arguments, each passed exactly as it is. */
  command?: readonly string[];
  /** A script without directives, as `parseScript` gives it. */
  body?: string;
  /** The scheduler that `body` was written for. */
  from?: Scheduler | null;
  /** The whole script, as `parseScript` gives it. For its own scheduler, its directives then stay as they were typed. */
  original?: string;
}

export interface Context {
  scheduler: Scheduler;
  request: Resources;
  shape: FullShape;
  profile: Profile;
  work: Work;
  template?: PodTemplate | undefined;
  /** This scheduler's extra options. A renderer removes those that it treats specially. */
  extras: Map<string, boolean | string[]>;
  notes: string[];
}

export interface Written {
  /** For the scheduler's submit program; `null` for Kubernetes, which takes only objects. */
  args: string[] | null;
  /** Throws if a value that is fine as an argument cannot be put in a directive. */
  directives(): string;
  /** A whole script, submit file or manifest. */
  script(): string;
  /** Where the request is a list of options: those, and the way to write any as directives. */
  header?: { options: Option[]; write(options: readonly Option[]): string };
  /** HTCondor's submit commands for the request, ready to write, with no executable and no `queue`. */
  description?: [command: string, value: string][];
  /** Kubernetes' objects, in the order in which to create them. */
  objects?: Record<string, unknown>[];
}

/** Every form at once. Writing a script may add to `notes`. */
export interface Rendering extends Written {
  scheduler: Scheduler;
  request: Resources;
  shape: Shape;
  /** The profile's shell lines. A script and Kubernetes' objects hold them already. */
  setup: string[];
  /** The lines that a converted script starts with. */
  prelude: string[];
  notes: string[];
}

/** `noted`: it has no counterpart, and is left out with a note. `written`: `render` writes it, or says why not. */
export type FieldUses = Record<Field, "written" | "noted">;

export interface Renderer {
  /** A new field does not compile until each renderer has said what becomes of it. */
  fields: FieldUses;
  render(context: Context): Written;
  /** Those of its extra options that a parsed body holds too, so that they are not lost on the way to another. */
  inBody?: readonly string[];
}

/** What every renderer writes. `parallelizationMode` is for `allot run`, and asks nothing of a scheduler. */
export const USUAL_FIELDS = {
  cpus: "written",
  nodes: "written",
  cpusPerNode: "written",
  tasks: "written",
  tasksPerNode: "written",
  cpusPerTask: "written",
  gpus: "written",
  gpusPerNode: "written",
  gpuType: "written",
  memory: "written",
  memoryPerCpu: "written",
  time: "written",
  name: "written",
  extraArgs: "written",
  parallelizationMode: "written",
} as const satisfies Partial<FieldUses>;

/** One option as the words that it takes on a command line. */
export type Option = string[];

/** Notes each of these fields that is set, since the scheduler has nothing to match it. */
export function leaveOut({ request, scheduler, notes }: Context, fields: Field[], remedy?: string): void {
  for (const field of fields) {
    const value = request[field];
    if (value === undefined || (field === "exclusive" && !value)) continue;
    const what = value === true ? field : `${field} ${shown(value)}`;
    notes.push(
      `${what} has no counterpart on ${TITLES[scheduler]}, and is left out${remedy ? `; ${remedy}` : ""}`,
    );
  }
}

/** A field's text, if it can go inside one of the scheduler's lists without ending its own item. */
export function listSafe(context: Context, field: Field, pattern = /^\w[\w.+-]*$/): string | undefined {
  const text = context.request[field];
  if (text === undefined || pattern.test(String(text))) return text === undefined ? text : String(text);
  throw unsupported(
    `${TITLES[context.scheduler]} cannot take ${field} ${quoted(String(text))}`,
    "write one name, of letters, digits, dots, dashes and underscores",
  );
}

/** The job's name as `mend` makes it acceptable, with a note if that changes it. */
export function jobName(
  { request, scheduler, notes }: Context,
  mend: (name: string) => string,
): string | undefined {
  const name = request.name && mend(request.name);
  if (name && name !== request.name) {
    notes.push(
      `${TITLES[scheduler]} cannot take the name ${quoted(String(request.name))}, so it is ${quoted(name)}`,
    );
  }
  return name;
}

/** The GPU model, unless there are no GPUs for it to describe. */
export function gpuModel({ request, shape }: Context): string | undefined {
  return shape.gpusPerNode > 0 ? request.gpuType : undefined;
}

/** One of `parts` shares of `bytes` in whole MiB, rounded up, with a note if that adds any. */
export function mebibytes({ notes }: Context, bytes: number, parts = 1): number {
  const each = Math.ceil(bytes / parts / MiB);
  const total = each * parts * MiB;
  if (total !== bytes) notes.push(`memory ${formatMemory(bytes)} is rounded up to ${formatMemory(total)}`);
  return each;
}

/** MiB as GiB where that is whole, with the scheduler's own two suffixes. */
export function sized(mib: number, [mega, giga]: readonly [string, string] = ["M", "G"]): string {
  return mib % 1024 === 0 ? `${mib / 1024}${giga}` : `${mib}${mega}`;
}

export function minutes({ notes }: Context, seconds: number, what = "time"): number {
  const whole = Math.ceil(seconds / 60);
  if (seconds % 60 > 0)
    notes.push(`${what} ${formatTime(seconds)} is rounded up to ${formatTime(whole * 60)}`);
  return whole;
}

/** `HH:MM:SS`, with as many hours as it takes. */
export function clock(seconds: number): string {
  const parts = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60];
  return parts.map((part) => String(part).padStart(2, "0")).join(":");
}

/** For a scheduler that counts only CPUs: how they divide into tasks, as `NAME=VALUE` for the job to read. */
export function taskCountVariables({ request, shape }: Context): string[] {
  const tasks = countsTasks(request) ? [`ALLOT_TASKS=${shape.tasks}`] : [];
  return [...tasks, `ALLOT_CPUS_PER_TASK=${shape.cpusPerTask}`];
}

/** For a scheduler that gives every node the same: notes the CPUs that uneven tasks leave idle. */
export function noteUneven({ shape, notes }: Context): void {
  const { nodes, tasks, tasksPerNode } = shape;
  if (tasks % nodes > 0) {
    notes.push(
      `${tasks} tasks do not divide among ${nodes} nodes, so every node gets CPUs for ${tasksPerNode}`,
    );
  }
}

/** Removes one extra option, and gives its values. */
export function takeExtra({ extras }: Context, key: string): string[] {
  const values = extras.get(key);
  extras.delete(key);
  return Array.isArray(values) ? values : [];
}

/** The remaining extras, each value as one option. One that allot already wrote is refused. */
export function extraOptions(
  context: Context,
  written: readonly string[],
  write: (key: string, value?: string) => Option,
): Option[] {
  return [...context.extras].flatMap(([key, values]) => {
    if (values === false) return [];
    refuseTwice(context, written, key);
    return values === true ? [write(key)] : values.map((value) => write(key, value));
  });
}

export function refuseTwice({ scheduler }: Context, written: readonly string[], key: string): void {
  if (!written.includes(key)) return;
  throw new AllotError(
    "bad-input",
    `the extra option ${key} sets what the request already sets on ${TITLES[scheduler]}`,
    {
      hint: "leave it out, and use the request's own field",
    },
  );
}

/** `--key=value`, or `-k value`. */
export function gnuOption(key: string, value?: string): Option {
  if (key.length === 1) return dashOption(key, value);
  return [value === undefined ? `--${key}` : `--${key}=${value}`];
}

export function dashOption(key: string, value?: string): Option {
  return value === undefined ? [`-${key}`] : [`-${key}`, value];
}

/** An option for each pair whose value is set; `true` is a switch. */
export function optionsFrom(
  pairs: readonly [key: string, value: string | number | boolean | null | undefined][],
  write: (key: string, value?: string) => Option,
): Option[] {
  return pairs.flatMap(([key, value]) =>
    value ? [write(key, value === true ? undefined : String(value))] : [],
  );
}

/** The names of options, without dashes or values. */
export function keysOf(options: readonly Option[]): string[] {
  return options.map(([first = ""]) => first.replace(/^-+|=.*/g, ""));
}
