import { type RequestLike, Resources, type ResourcesInput, resolveRequest } from "../request/resources.js";
import { isTable } from "../request/values.js";
import type { Env } from "../units/env.js";
import { plainObject } from "../units/typed-json.js";
import { cancelSelections } from "./follow/cancel.js";
import { type LogOptions, logsOf, saveOutputOf } from "./follow/logs.js";
import { refresh, untilEnded } from "./follow/poll.js";
import { type ItemResult, resultsOf } from "./follow/results/rows.js";
import { statusOf } from "./follow/status/status.js";
import type { JobStatus } from "./follow/status/types.js";
import { selectJobs, unrecordedId } from "./follow/unrecorded.js";
import { checkSubmit, type SubmitOptions } from "./options.js";
import { prepare } from "./prepare.js";
import { type Selection, select } from "./record/submission.js";
import { retryOf } from "./retry.js";
import { sendPrepared } from "./send.js";
import { type OpenSpec, specOf } from "./spec.js";
import { combinationsOf, type Grid, withGrid } from "./sweep/grid.js";
import { gridOf, sweepOf } from "./sweep/read.js";

/**
 * A submitted job or sweep. Dropping it, or aborting a wait, leaves the job as it is.
 *
 * @example
 * const job: Submission = await submit(["./solve"], { request: { cpus: 4 } });
 * for await (const chunk of job.logs({ follow: true })) process.stdout.write(chunk);
 */
export interface Submission {
  /** Such as `slurm:81`. `attach` takes it in any later process. */
  readonly id: string;
  /** What was rounded up, left out or not enforced. */
  readonly notes: readonly string[];
  status(options?: { signal?: AbortSignal }): Promise<JobStatus>;
  /** Resolves however the job ends; `state` says how. All waits in a process share their calls to the scheduler. */
  wait(options?: { signal?: AbortSignal }): Promise<JobStatus>;
  /** Its output so far; with `follow`, until it ends. */
  logs(options?: LogOptions): AsyncIterable<Uint8Array>;
  /** A row for each item, or the one of a plain job, with what it wrote to `ALLOT_RESULT`. It does not wait. */
  results(options?: { signal?: AbortSignal }): Promise<ItemResult[]>;
  cancel(options?: { signal?: AbortSignal }): Promise<void>;
  /** Submits what has not completed again, under the same numbers, with `request` over what it asked for. `null` if everything completed. */
  retryFailed(options?: { request?: ResourcesInput; signal?: AbortSignal }): Promise<Submission | null>;
}

/**
 * Sends a command to the scheduler, or to this machine's own queue where there is none.
 *
 * @example
 * const sweep = await submit(["python", "train.py", "--lr", "{lr}"], {
 *   each: [{ lr: 0.1, gpus: 1 }, { lr: 0.01, gpus: 2 }],
 *   request: ({ gpus }) => ({ gpus, time: "2h" }),
 * });
 * const { counts } = await sweep.wait();
 */
export async function submit<Item = undefined, Point = unknown>(
  command: readonly string[],
  options: SubmitOptions<Item, Point> = {},
): Promise<Submission> {
  return submitSpec(await specOfOptions(command, options));
}

export async function specOfOptions<Item, Point>(
  command: readonly string[],
  options: SubmitOptions<Item, Point>,
): Promise<OpenSpec> {
  checkSubmit(command, options);
  const { request = {}, each, grid = {}, env = process.env, ...rest } = options;
  const items: Item[] = [];
  const values: Grid<unknown> = Object.entries<unknown[]>(grid);
  const { sweep, command: words } = withGrid(each && sweepOf(noting(each, items)), gridOf(values), command);
  const perItem = typeof request === "function" ? timesGrid(each ? items : [undefined], values) : [undefined];
  const requests = perItem.map((item) => ({ fields: resolveRequest(request as RequestLike, item).toJSON() }));
  return specOf(words, { ...rest, sweep, requests, env });
}

/** What a request's function is given, with the caller's own values and not their text. */
function timesGrid(items: readonly unknown[], grid: Grid<unknown>): readonly unknown[] {
  if (grid.length === 0) return items;
  const points = combinationsOf(grid);
  return items.flatMap((item) => {
    const own = item === undefined || isTable(item) ? item : { input: item };
    return points.map((point) => ({ ...own, ...point }));
  });
}

/**
 * A job that allot submitted earlier, from any process of this user; on Slurm, any job of this user.
 * An unknown id throws `not-found`: at once, or from each method where Slurm has to be asked.
 *
 * @example
 * const { state, exitCode } = await attach("slurm:81").wait();
 */
export function attach(id: string, options: { env?: Env } = {}): Submission {
  const env = options.env ?? process.env;
  const unrecorded = unrecordedId(String(id), env);
  if (unrecorded === undefined) {
    const selection = select(String(id), env);
    return submissionOf(selection.submission.idOf(selection.item), () => selection, []);
  }
  let found: Selection | undefined;
  const find: Finder = async (signal) => {
    found ??= (await selectJobs([unrecorded], env, signal))[0] as Selection;
    return found;
  };
  return submissionOf(unrecorded, find, []);
}

/** Gives the job, which for one with no record takes a call to its scheduler. */
type Finder = (signal: AbortSignal | undefined) => Selection | Promise<Selection>;

function* noting<Item>(items: Iterable<Item>, seen: Item[]): Generator<Item> {
  for (const item of items) {
    seen.push(item);
    yield item;
  }
}

async function submitSpec(open: OpenSpec): Promise<Submission> {
  const prepared = await prepare(open);
  const submission = await sendPrepared(prepared);
  return submissionOf(submission.idOf(), () => ({ submission, item: null }), prepared.notes);
}

function submissionOf(id: string, find: Finder, notes: readonly string[]): Submission {
  return {
    id,
    notes,
    async status({ signal } = {}) {
      const selection = await find(signal);
      await refresh([selection.submission], signal);
      return statusOf(selection);
    },
    async wait({ signal } = {}) {
      const selection = await find(signal);
      await untilEnded(selection, signal);
      await saveOutputOf(selection, signal);
      return statusOf(selection);
    },
    async *logs(options = {}) {
      yield* logsOf(await find(options.signal), options);
    },
    async results({ signal } = {}) {
      const rows = await resultsOf(await find(signal), signal);
      return rows.map((row) => ({ ...row, result: row.result && plainObject(row.result) }));
    },
    cancel: async ({ signal } = {}) => void (await cancelSelections([await find(signal)], signal)),
    async retryFailed({ request, signal } = {}) {
      const open = await retryOf(
        await find(signal),
        { request: { fields: Resources.from(request).toJSON() } },
        signal,
      );
      return open ? submitSpec(open) : null;
    },
  };
}
