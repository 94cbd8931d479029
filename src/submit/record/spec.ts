import { join } from "node:path";
import type { RequestFields } from "../../request/fields.js";
import type { GivenRequest } from "../../request/given.js";
import type { FileOptions } from "../../schedulers/convert/for-submit.js";
import type { PodTemplate } from "../../schedulers/kit/pods.js";
import { readJson } from "../../system/files.js";
import { SCHEDULERS, type Scheduler } from "../../units/scheduler.js";
import {
  type Check,
  having,
  isFlag,
  isText,
  isWhole,
  listOf,
  oneOf,
  orAbsent,
  orNull,
  tableOf,
} from "../../units/shape-check.js";
import type { Sweep } from "../sweep/sweep.js";
import type { CardChoices, RunChoices } from "./format.js";

/** A `StoredSpec`, written once. A retry starts from it, or else from `record.json`. */
export const SPEC_FILE = "spec.json";
/** A copy of the `--file` script. */
export const SCRIPT_FILE = "script";

/** What the user asked for. It is plain JSON, and no later step rewrites it. */
export interface JobSpec {
  /** As it was typed. With a script, its arguments. */
  command: string[];
  script: { name: string; text: string } | null;
  sweep: Omit<Sweep, "notes"> | null;
  /** One for all, or one for each item. They go over `fileRequest`, which goes over the profile's `defaults`. */
  requests: GivenRequest[];
  /** The request in `--file`. */
  fileRequest: RequestFields;
  /** What a script in another scheduler's dialect says of the things that allot does itself. */
  fileOptions?: FileOptions;
  /** All that a manifest says of its pods, if it goes to its own scheduler. */
  template?: PodTemplate;
  defaults: RequestFields;
  run: RunChoices;
  cards?: CardChoices;
  scheduler: Scheduler;
  profile: string | null;
  /** Where it was submitted from. A script's own directive may move the job on from there. */
  directory: string;
  output: string | null;
  after: string[];
  variables: Record<string, string>;
  cleanEnv: boolean;
  maxRunning: number | null;
  freeze?: boolean;
  afterAny?: string[];
  finishing?: FinishingChoices;
  steering?: SteeringChoices;
}

/** What becomes of an attempt that does not finish. Each holds for every item of a sweep by itself. */
export interface FinishingChoices {
  /** How many more times to run after a failure; without `resume`, also after preemption or a lost node. */
  retries?: number;
  /** How many more times to continue after a time limit, preemption or a lost node. */
  resume?: number;
  /** After running out of memory, it runs again with twice as much, up to this for each node, such as `64G`. */
  maxMemory?: string;
  /** An attempt that writes no output for this long, such as `30m`, is ended as failed. */
  stall?: string;
}

export const FINISHING_CHOICES = ["retries", "resume", "maxMemory", "stall"] as const;

/** How a sweep is tried, sized and packed. */
export interface SteeringChoices {
  /** Run this many items first. If none of them completes, the rest never start. */
  trial?: number;
  /** Ask for the memory that earlier runs of the same work needed, up to the request's own. */
  learn?: boolean;
  /** Run the items inside at most this many of the scheduler's jobs at a time, each the size of one item. */
  workers?: number;
  /** How long each worker lasts, such as `4h`. By default an hour more than one item may take. */
  workerTime?: string;
}

export const STEERING_CHOICES = ["trial", "learn", "workers", "workerTime"] as const;

/** The script's text and the sweep's items have files of their own, which the job reads. */
export type StoredSpec = Omit<JobSpec, "script" | "sweep">;

export function specText({ script: _script, sweep: _sweep, ...stored }: JobSpec): string {
  return `${JSON.stringify(stored)}\n`;
}

const isStoredSpec = having({
  command: listOf(isText),
  requests: listOf(having({ fields: having({}) })),
  fileRequest: having({}),
  fileOptions: (value) => value === undefined || having({})(value),
  template: orAbsent(having({ spec: having({}), main: isText, amounts: having({}) })),
  defaults: having({}),
  run: having({}),
  cards: orAbsent(having({ gpuIds: orAbsent(listOf(isText)), gpuMemory: orAbsent(isText) })),
  scheduler: oneOf(SCHEDULERS),
  profile: orNull(isText),
  directory: isText,
  output: orNull(isText),
  after: listOf(isText),
  variables: tableOf(isText),
  cleanEnv: isFlag,
  maxRunning: orNull(isWhole),
  freeze: (value) => value === undefined || isFlag(value),
  afterAny: (value) => value === undefined || listOf(isText)(value),
  finishing: (value) => value === undefined || having({})(value),
  steering: orAbsent(having({})),
} satisfies Record<keyof StoredSpec, Check>);

/** `undefined` for a record that has none, or a damaged one. */
export function readSpec(directory: string): StoredSpec | undefined {
  const data = readJson<StoredSpec>(join(directory, SPEC_FILE));
  return isStoredSpec(data) ? data : undefined;
}
