import { usageError } from "../errors.js";
import type { RequestLike } from "../request/resources.js";
import { isTable } from "../request/values.js";
import type { Env } from "../units/env.js";
import { type OptionKeys, refuseUnknownOptions } from "../units/options.js";
import type { Scheduler } from "../units/scheduler.js";
import { quoted } from "../units/words.js";
import type { CardChoices, RunChoices } from "./record/format.js";
import type { FinishingChoices, SteeringChoices } from "./record/spec.js";

type GridItem<Item> = Item extends undefined ? unknown : Item extends object ? Item : { input: Item };

/**
 * What a job asks for, where it goes, and what it is given.
 *
 * @example
 * const options: SubmitOptions = { request: { gpus: 1, time: "2h" }, framework: "torch" };
 */
export interface SubmitOptions<Item = unknown, Point = unknown>
  extends RunChoices,
    CardChoices,
    FinishingChoices,
    SteeringChoices {
  /** With `each` or `grid`, it may be a function of the item. Beside a grid, an item that is no object is `input`. */
  request?: RequestLike<unknown extends Point ? Item : Point & GridItem<Item>>;
  /** By default the profile's scheduler, else the one that this machine is set up for, else `local`. */
  to?: Scheduler;
  /** A profile's name or path, to read after the usual ones. */
  profile?: string;
  /** A job script to run once, as it is. Its directives are the request's defaults, and the command is its arguments. */
  file?: string;
  /** One job for each item. `{}` in the command stands for the item, and `{NAME}` for one of its fields. */
  each?: Iterable<Item>;
  /** One job for each combination of these values, the last name fastest, and for each item of `each`. */
  grid?: { readonly [Name in keyof Point]: readonly Point[Name][] };
  /** The most items that run at once. */
  maxRunning?: number;
  /** The ids of jobs that must complete first. */
  after?: string | readonly string[];
  /** The ids of jobs that must have ended first, however they end. */
  afterAny?: string | readonly string[];
  /** The file for the job's output, in which `{id}`, `{index}` and a sweep's columns are filled in. */
  output?: string;
  /** Run the git tree's code as it is now, whatever is edited while the job waits or runs. */
  freeze?: boolean;

  /** Variables to add to the job's. */
  variables?: Readonly<Record<string, string>>;
  /** Give the job only the basic variables, and not the caller's. */
  cleanEnv?: boolean;
  cwd?: string;
  env?: Env;
  signal?: AbortSignal;
}

export const SUBMIT_OPTIONS: OptionKeys<SubmitOptions> = {
  request: true,
  to: true,
  profile: true,
  file: true,
  each: true,
  grid: true,
  maxRunning: true,
  after: true,
  afterAny: true,
  retries: true,
  resume: true,
  maxMemory: true,
  stall: true,
  trial: true,
  learn: true,
  workers: true,
  workerTime: true,
  output: true,
  freeze: true,
  framework: true,
  finetune: true,
  threads: true,
  bind: true,
  gpuNames: true,
  gpuIds: true,
  gpuMemory: true,
  variables: true,
  cleanEnv: true,
  cwd: true,
  env: true,
  signal: true,
};

export function checkSubmit<Item, Point>(command: unknown, options: SubmitOptions<Item, Point>): void {
  if (!Array.isArray(command) || !command.every((word) => typeof word === "string")) {
    throw usageError("the command is not a list of words", 'write ["python", "train.py"]');
  }
  refuseUnknownOptions(options, SUBMIT_OPTIONS, 'cpus, time and the like go in "request"');
  const { each, grid, maxRunning } = options;
  if (each !== undefined && (typeof each !== "object" || each === null || !(Symbol.iterator in each))) {
    throw usageError("each is not a list of items", 'write each: ["a", "b"], or each: [{ lr: 0.1 }]');
  }
  if (
    grid !== undefined &&
    !(isTable(grid) && Object.keys(grid).length > 0 && Object.values(grid).every(Array.isArray))
  )
    throw usageError(
      "grid is not names with a list of values each",
      "write grid: { lr: [0.1, 0.01], seed: [0, 1] }",
    );
  if (options.gpuIds !== undefined && !(Array.isArray(options.gpuIds) && options.gpuIds.length > 0))
    throw usageError("gpuIds is not a list of GPUs", 'write gpuIds: ["0", "1"]');
  if (options.freeze !== undefined && typeof options.freeze !== "boolean")
    throw usageError(`freeze cannot be ${quoted(String(options.freeze))}`, "write true or false");
  if (maxRunning !== undefined && !(Number.isSafeInteger(maxRunning) && maxRunning > 0)) {
    throw usageError(`maxRunning cannot be ${quoted(String(maxRunning))}`, "write a whole number, 1 or more");
  }
}
