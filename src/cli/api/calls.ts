// What `allot api` answers. The Python package in python/ is written against this file.
//
// Only what `allot api --help` names is public. `check`, `tidy`, `files` and `progress` are for that package alone,
// which always comes with its own allot, so they may change.

import { lchownSync, readdirSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { AllotError, usageError } from "../../errors.js";
import { leaseFor } from "../../lease/lease.js";
import { type Resources, resolveRequest } from "../../request/resources.js";
import { readText, shown } from "../../request/values.js";
import type { PreparedSubmission } from "../../submit/backends/backend.js";
import { backendFor } from "../../submit/backends/table.js";
import { cancelSelections } from "../../submit/follow/cancel.js";
import { saveOutputOf } from "../../submit/follow/logs.js";
import { untilEnded } from "../../submit/follow/poll.js";
import { resultsOf } from "../../submit/follow/results/rows.js";
import { statusOf } from "../../submit/follow/status/status.js";
import type { JobStatus } from "../../submit/follow/status/types.js";
import { selectJobs } from "../../submit/follow/unrecorded.js";
import { jobDirectory } from "../../submit/paths.js";
import { prepare } from "../../submit/prepare.js";
import { type Item, isDone, itemsIn, type Selection } from "../../submit/record/submission.js";
import { sendPrepared } from "../../submit/send.js";
import { attach, type Submission, specOfOptions } from "../../submit/submit.js";
import { tolerate } from "../../system/files.js";
import { procFile } from "../../system/process-id.js";
import { onAbort } from "../../system/timers.js";
import type { Env } from "../../units/env.js";
import { resultsJson } from "../views/results.js";
import type { Leftovers } from "./leftovers.js";
import { leaseOptionsOf, refuseOtherCount, submitOptionsOf } from "./options.js";

type Input = Record<string, unknown>;

export interface Caller {
  env: Env;
  /** Its input has ended. */
  hangUp: AbortSignal;
  leftovers: Leftovers;
  /** Sends an event ahead of the result. */
  tell(event: unknown): void;
}

interface ApiCall {
  /** The keys that it may have, beside `call` and `tag`. */
  takes: string[];
  run(input: Input, caller: Caller): Promise<unknown>;
}

/** A result that is JSON already, since its numbers must stay as they were written. */
export class JsonText {
  constructor(readonly text: string) {}
}

export const API_CALLS: ReadonlyMap<unknown, ApiCall> = new Map<unknown, ApiCall>([
  ["check", { takes: ["command", "options"], run: check }],
  ["submit", { takes: ["command", "options", "files"], run: submit }],
  ["status", { takes: ["id"], run: (input, caller) => attached(input, caller).status() }],
  ["wait", { takes: ["id", "progress"], run: wait }],
  ["logs", { takes: ["id", "follow", "tail", "failed"], run: logs }],
  ["results", { takes: ["id"], run: results }],
  ["cancel", { takes: ["id"], run: cancel }],
  ["tidy", { takes: ["files"], run: tidy }],
  ["lease", { takes: ["options"], run: hold }],
]);

/**
 * Refuses wrong options without a word to the scheduler. It tells where the job would run, and the
 * `items` that a client must make requests for, if its user gave a function.
 */
async function check({ command, options }: Input, { env }: Caller): Promise<object> {
  const { request = {}, ...rest } = submitOptionsOf(options);
  const items: unknown[] = [];
  const noting = (item: unknown): Resources => {
    items.push(item);
    return resolveRequest(request, item);
  };
  const { spec } = await specOfOptions(command as string[], { ...rest, request: noting, env });
  const { scheduler, directory } = spec;
  return {
    scheduler,
    directory: jobDirectory(directory),
    sharesFiles: backendFor(scheduler).sharesFiles,
    items,
  };
}

/**
 * `files` is a private directory of the caller's that the jobs read and write. A caller that has one
 * takes it away after an error, so then no part of a sweep is left in the queue.
 */
async function submit(input: Input, caller: Caller): Promise<object> {
  const open = await specOfOptions(input.command as string[], {
    ...submitOptionsOf(input.options),
    env: caller.env,
  });
  refuseOtherCount(input.options, open.spec);
  const prepared = await prepare(open);
  if (input.files !== undefined) handOver(readText(input.files, "files"), prepared);
  try {
    return { id: (await sendPrepared(prepared)).idOf(), notes: prepared.notes };
  } catch (error) {
    if (input.files === undefined || !(error instanceof AllotError)) throw error;
    const { scheduler, tag } = prepared.record;
    // There is no such job if nothing was sent.
    await cancel({ id: `${scheduler}:${tag}` }, caller).catch(() => {});
    const advice = error.hint?.split("\n").filter((line) => !line.includes("--retry-failed"));
    throw new AllotError(error.code, error.message, { hint: advice?.join("\n") || undefined });
  }
}

/** Where root's jobs run as another account, that one must own the files. */
function handOver(directory: string, { standIn }: PreparedSubmission): void {
  if (!standIn) return;
  // Running jobs rename theirs meanwhile.
  for (const name of readdirSync(directory))
    tolerate(() => lchownSync(join(directory, name), standIn.uid, standIn.gid));
  lchownSync(directory, standIn.uid, standIn.gid);
}

function attached({ id }: Input, { env }: Caller): Submission {
  return attach(readText(id, "id"), { env });
}

async function selected({ id }: Input, { env }: Caller): Promise<Selection> {
  return (await selectJobs([readText(id, "id")], env))[0] as Selection;
}

/** With `progress`, each event is a list of the items that have started or ended since the last, and the result lists none. */
async function wait(input: Input, caller: Caller): Promise<JobStatus> {
  const { progress } = input;
  const { hangUp, tell, leftovers } = caller;
  const selection = await selected(input, caller);
  const tellChanges = progress ? changeTeller(selection, tell) : undefined;
  leftovers.awaited.add(selection);
  await untilEnded(selection, hangUp, tellChanges);
  leftovers.awaited.delete(selection);
  // A lost item's grace may have run out within the last look.
  tellChanges?.();
  await saveOutputOf(selection, hangUp);
  return statusOf(selection, () => !progress);
}

function changeTeller(selection: Selection, tell: Caller["tell"]): () => void {
  const untold = new Set(itemsIn(selection));
  const started = new Set<Item>();
  return () => {
    const changed = new Set<number>();
    for (const item of untold) {
      if (isDone(selection.submission, item)) untold.delete(item);
      else if (item.outcome.state === "running" && !started.has(item)) started.add(item);
      else continue;
      changed.add(item.number);
    }
    if (changed.size === 0) return;
    const status = statusOf(selection, ({ number }) => changed.has(number));
    tell(status.items ?? [status]);
  };
}

/** The output comes as events of text. */
async function logs(input: Input, caller: Caller): Promise<void> {
  const decoder = new TextDecoder();
  const { id: _, ...wanted } = input;
  const options = { ...wanted, signal: input.follow ? caller.hangUp : undefined };
  for await (const chunk of attached(input, caller).logs(options))
    caller.tell(decoder.decode(chunk, { stream: true }));
  const rest = decoder.decode();
  if (rest) caller.tell(rest);
}

async function results(input: Input, caller: Caller): Promise<JsonText> {
  const rows = await resultsOf(await selected(input, caller));
  return new JsonText(resultsJson(rows, [...rows.keys()]).replaceAll("\n", ""));
}

/** `id` may be a list, which takes one call to the scheduler. */
async function cancel({ id }: Input, { env }: Caller): Promise<void> {
  const ids = [id].flat().map((one) => readText(one, "id"));
  await cancelSelections(await selectJobs(ids, env));
}

/** Names a directory to remove once the input and the awaited jobs have ended. Without `files`, it takes that back. */
async function tidy({ files }: Input, { leftovers }: Caller): Promise<void> {
  leftovers.files = undefined;
  if (files === undefined) return;
  const directory = resolve(readText(files, "files"));
  if (!basename(directory).startsWith(".allot-"))
    throw usageError(`${shown(files)} was not made for allot to remove`, "begin its name with .allot-");
  leftovers.files = directory;
}

/** Its events are `waiting`, with the reason, and then `held`. It lets go when the input ends. */
async function hold({ options }: Input, { env, hangUp, tell }: Caller): Promise<void> {
  const callersCommand = procFile(process.ppid, "cmdline", "utf8").split("\0").filter(Boolean);
  const held = await leaseFor(callersCommand, {
    ...leaseOptionsOf(options),
    env,
    signal: hangUp,
    onWait: (waiting) => tell({ waiting }),
  });
  tell({ held });
  await new Promise<void>((done) => onAbort(hangUp, done));
  await held.release();
}
