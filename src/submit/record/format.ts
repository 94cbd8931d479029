// The format of job records. Each submission has one, a private directory under $XDG_STATE_HOME/allot.
//
// Later releases read all of it. Readers ignore keys and files that they do not know; a change that they could not
// ignore raises `version`, and an older allot then says that the record is from a later one. Times are milliseconds
// since 1970. No lock is taken: store.ts says why none is needed.
//
// Each file is described where it is named, in this file or at the path from src/submit/ on its right.
//
//   ids/SCHEDULER-ID             a link to the record                   record/store.ts
//   ended.json                   a cache of what has ended              follow/ended-index.ts
//   frozen/                      frozen code                            freeze/store.ts
//   jobs/TAG.N/, jobs/TAG.Nf/    records of sendings and follow-ups     record/store.ts
//   jobs/TAG/
//     record.json                what was submitted                     `JobRecord`
//     spec.json                  what the user asked for                record/spec.ts
//     notes/                     what commands did or learnt            record/journal/notes.ts
//     caller.json                how to submit again                    record/variables.ts
//     retries/N                  links to a sweep's retries             record/retries/links.ts
//     dispatcher.json            the local dispatcher's sign of life    record/journal/dispatcher-files.ts
//     traces.jsonl               its log of starts and ends             record/journal/dispatcher-files.ts
//     dispatchers/N              who is the Nth dispatcher              backends/local/succession.ts
//     pods/                      what is kept of each pod               backends/pods/kept.ts
//     logs/ROLE.log              errors of allot's detached processes   backends/detach.ts
//
// What the job itself reads and writes is in the spool, which is that same directory unless `spool` names another.
//
//     script, items.jsonl        copies of --file and --each            record/spec.ts, sweep/read.ts
//     environment.json           the caller's variables                 record/variables.ts
//     TAG-PART/NAME, node        batch scripts, and their call          backends/batch.ts
//     id.json                    the submission's id                    record/store.ts
//     logs/TAG-PART*             the scheduler's own messages, and allot's if it could not start
//     traces/ITEM.*              what the job has seen of an item       record/journal/traces.ts
//     traces/.meter-*            each node's measurements               record/reaped.ts
//     traces/.warning-*          an attempt's warning                   worker/warning/warning.ts
//     traces/.learned-*          what --learn last chose                sizing/learned-file.ts
//     traces/.samples-*          the last peaks, for --learn            sizing/learned-file.ts
//     traces/.frozen-*, frozen/  frozen code                            freeze/store.ts
//     results/                   what the user's command left           record/result-file.ts
//     claims/, due/              which worker has which item            backends/workers/claims.ts

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { AllotError, errno, messageOf } from "../../errors.js";
import type { PlanOptions } from "../../plan/types.js";
import type { RequestFields } from "../../request/fields.js";
import { fullShapeOf } from "../../request/shape.js";
import type { ProcessId } from "../../system/process-id.js";
import { sum } from "../../units/numbers.js";
import { SCHEDULERS, type Scheduler } from "../../units/scheduler.js";
import {
  type Check,
  firstInvalid,
  having,
  isFlag,
  isText,
  isTime,
  isWhole,
  listOf,
  oneOf,
  orAbsent,
  orNull,
  tableOf,
} from "../../units/shape-check.js";
import type { OutputValues } from "../sweep/output-names.js";
import type { EndedAttempt } from "./journal/types.js";

export const RECORD_VERSION = 1;
/** The same format, for only those records that have `steering`. A reader that ignored that key would take other jobs for its items. */
export const STEERED_VERSION = 2;

/** The options of `allot run` that a submission passes on, whole. */
export const RUN_CHOICES = ["framework", "finetune", "threads", "bind", "gpuNames"] as const;
export type RunChoices = Pick<PlanOptions, (typeof RUN_CHOICES)[number]>;

/**
 * Which of this machine's cards a job may get, beside the request's model. Only the local queue takes these.
 *
 * @example
 * const cards: CardChoices = { gpuIds: ["0", "1"], gpuMemory: "10G" };
 */
export interface CardChoices {
  /** Only these GPUs, by index or UUID; all of them unless the request has a count. */
  gpuIds?: string[];
  /** A share of each card, such as `10G`; one card unless the request has a count. */
  gpuMemory?: string;
}

/** `record.json`: what was made of a spec, and submitted. It is written once, before anything is sent. */
export interface JobRecord {
  version: number;
  /** Twelve random letters and digits, and the name of the record's directory. */
  tag: string;
  scheduler: Scheduler;
  submittedAt: number;
  submitter: ProcessId;
  /** With its placeholders. Empty for a script. */
  command: string[];
  /** The script's name; its copy is `script` in the spool. */
  script: string | null;
  /** The one that the script's directives name. */
  shell: string | null;
  cwd: string;
  /** Paths with their placeholders, as output-path.ts fills them in; `null` for the usual. */
  output: string | null;
  errors: string | null;
  /** Its script has these two added to. */
  appends?: boolean;
  /** The options for `allot run`. Read these three through `runChoicesOf`: an older record has only the first two. */
  framework: string | null;
  threads: string | null;
  run?: RunChoices;
  cards?: CardChoices | undefined;
  profile: string | null;
  setup: string[];
  variables: Record<string, string>;
  cleanEnv: boolean;
  /** `array` is one that a script's own directive asked for. */
  kind: "job" | "sweep" | "array";
  /** The names of a table's columns; `null` where items are plain lines. */
  columns: string[] | null;
  maxRunning: number | null;
  /** The distinct ones, as `Resources` writes them. */
  requests: RequestFields[];
  parts: Part[];
  after: AwaitedJob[];
  /** How to reach the scheduler again. `clients` is the directory of its programs. */
  site: { variables: Record<string, string>; clients: string | null; settings: Record<string, string> };
  /** Where the job's own files are, if not in the record's directory: a job that runs as another account cannot enter that. */
  spool: string | null;
  /** `null` outside a git tree. An older record has none. */
  code?: CodeVersion | null;
  /** With `--freeze`. */
  frozen?: FrozenPlace | undefined;
  finishing?: Finishing | undefined;
  steering?: Steering | undefined;
  /** allot's own timer gives the warning. Otherwise the scheduler alone does. */
  timesWarning?: boolean | undefined;
  /** Only in the record of a later sending, and of a steered submission's first. */
  resends?: Resends;
  /** It is the record of a follow-up job. */
  followsUp?: boolean;
  /** Only in a `--retry-failed` sweep. One that has none numbers its items from 1, and stands alone. */
  retryOf?: RetryLink | undefined;
  /** Only if `output` names columns. */
  outputValues?: OutputValues | undefined;
}

export interface RetryLink {
  /** The first sweep's, also in a retry of a retry. */
  tag: string;
  /** Its place among that sweep's retries, from 1. */
  number: number;
}

export interface AwaitedJob {
  tag: string;
  id: string;
  item: number | null;
  /** `--after-any`: any end of it will do. */
  any?: boolean | undefined;
  /** Its attempts are several of the scheduler's jobs, so the scheduler cannot wait for it, and this one is held. */
  runsAgain?: boolean | undefined;
}

/** What is done when an attempt does not finish. A release that does not know this key shows the first attempt alone. */
export interface Finishing {
  retries?: number | undefined;
  resume?: number | undefined;
  /** For each node. It is no more than the partition has. */
  maxMemoryBytes?: number | undefined;
  stallSeconds?: number | undefined;
}

/** How a submission chooses what to send, from how its first items went. */
export interface Steering {
  /** How many items go first. It is fewer than all. */
  trial?: number | undefined;
  /** With `--learn`: the peaks of earlier jobs, oldest first, by `workKey`. */
  learn?: Record<string, { bytes: number; lowerBound: boolean }[]> | undefined;
  /** The most that there are at once, and each one's time limit. A sending's items are then the workers. */
  workers?: { count: number; seconds: number } | undefined;
}

export interface Resends {
  /** The whole submission's id, without its scheduler, and its spool. A first sending has an empty id, since it gives that itself. */
  id: string;
  spool: string;
  /** Each item's attempts so far. */
  earlier: Record<number, EndedAttempt[]>;
  /** The nodes that have failed them. */
  avoid: string[];
}

/** The state of a job's git tree at submission. */
export interface CodeVersion {
  /** `null` before the first commit. */
  commit: string | null;
  /** It had uncommitted edits or new files; `null` if git did not say in time. */
  edited: boolean | null;
  /** The job runs the code as it was then. */
  frozen: boolean;
}

export interface FrozenPlace {
  /** The real tree. */
  root: string;
  /** The job's directory, from `root`. */
  directory: string;
  /** Where its working copies are made: `allot-frozen` in the git directory, or in the spool if the job cannot write there. */
  copies: string;
}

/** The items that go to the scheduler in one call. */
export interface Part {
  /** Its place in `requests`. */
  request: number;
  /** Its items' numbers, as ranges. A plain job has the one item 0. */
  items: [first: number, last: number][];
  array: boolean;
  maxRunning: number | null;
  /** The part that must end first, so that the whole sweep keeps its cap. */
  behind: number | null;
}

export function readRecord(directory: string, name = directory): JobRecord {
  const path = join(directory, "record.json");
  const damaged = (why: string, cause?: unknown): AllotError =>
    new AllotError("failed", `the record of ${name} is damaged: ${path} ${why}`, {
      hint: `the job itself is not affected; remove ${directory} to forget it`,
      cause,
    });
  let data: Partial<JobRecord> | null;
  try {
    data = JSON.parse(readFileSync(path, "utf8"));
  } catch (error) {
    if (error instanceof SyntaxError) throw damaged("is not JSON", error);
    throw damaged(errno(error) === "ENOENT" ? "is missing" : `cannot be read (${messageOf(error)})`, error);
  }
  if (typeof data?.version === "number" && data.version > STEERED_VERSION) {
    throw new AllotError(
      "unsupported",
      `the record of ${name} is from a later allot (format ${data.version})`,
      {
        hint: "use that version, or a newer one, for this job",
      },
    );
  }
  const wrong = firstInvalid(CHECKS, data) ?? (partsHaveRequests(data as JobRecord) ? undefined : "parts");
  if (wrong) throw damaged(`has no valid ${wrong}`);
  return data as JobRecord;
}

const isRange: Check = (value) => {
  const [first, last] = Array.isArray(value) ? value : [];
  return isWhole(first) && isWhole(last) && first <= last && last - first < 1e6;
};

const isStoredRequest: Check = (request) => {
  try {
    return having({})(request) && fullShapeOf(request as RequestFields).nodes > 0;
  } catch {
    return false;
  }
};

export const isSample = having({ bytes: isTime, lowerBound: isFlag });

const CHECKS = {
  version: oneOf([RECORD_VERSION, STEERED_VERSION]),
  tag: isText,
  scheduler: oneOf(SCHEDULERS),
  submittedAt: isTime,
  submitter: having({}),
  command: listOf(isText),
  script: orNull(isText),
  cwd: isText,
  output: orNull(isText),
  errors: orNull(isText),
  spool: orNull(isText),
  kind: oneOf(["job", "sweep", "array"]),
  setup: listOf(isText),
  variables: tableOf(isText),
  requests: listOf(isStoredRequest),
  parts: listOf(having({ request: isWhole, items: listOf(isRange) })),
  after: listOf(having({ tag: isText })),
  site: having({ variables: tableOf(isText), settings: tableOf(isText) }),
  code: (value) => value == null || having({ commit: orNull(isText), frozen: isFlag })(value),
  frozen: (value) =>
    value === undefined || having({ root: isText, directory: isText, copies: isText })(value),
  finishing: (value) => value === undefined || tableOf(isTime)(value),
  steering: orAbsent(
    having({
      trial: orAbsent(isWhole),
      learn: orAbsent(tableOf(listOf(isSample))),
      workers: orAbsent(having({ count: isWhole, seconds: isWhole })),
    }),
  ),
  retryOf: (value) => value === undefined || having({ tag: isText, number: isWhole })(value),
  outputValues: (value) => value === undefined || tableOf(listOf(isText))(value),
  resends: (value) =>
    value === undefined ||
    having({ id: isText, spool: isText, earlier: tableOf(listOf(having({}))), avoid: listOf(isText) })(value),
} satisfies Partial<Record<keyof JobRecord, Check>>;

function partsHaveRequests({ parts, requests }: JobRecord): boolean {
  return (
    parts.length > 0 && parts.every(({ request, items }) => request < requests.length && items.length > 0)
  );
}

/** Its place in `parts`, or -1. */
export function partOfItem({ parts }: JobRecord, item: number): number {
  return parts.findIndex(({ items }) => items.some(([first, last]) => first <= item && item <= last));
}

/** The place of a part's request in `requests`. */
export function requestPlaceOf({ parts }: JobRecord, part: number): number {
  return parts[part]?.request ?? 0;
}

export function requestOfPart(record: JobRecord, part: number): RequestFields {
  return record.requests[requestPlaceOf(record, part)] ?? {};
}

export function itemCount({ parts }: JobRecord): number {
  return sum(parts.flatMap(({ items }) => items.map(([first, last]) => last - first + 1)));
}

/** The scheduler numbers its elements as its items are numbered. A later sending goes by their places. */
export function isOwnArray({ kind, resends }: JobRecord): boolean {
  return kind === "array" && !resends?.id;
}

export function runChoicesOf({ run, framework, threads }: JobRecord): RunChoices {
  return run ?? ({ ...(framework && { framework }), ...(threads && { threads }) } as RunChoices);
}

export function itemsOf({ items }: Part): number[] {
  return items.flatMap(([first, last]) => Array.from({ length: last - first + 1 }, (_, at) => first + at));
}

export function partTag({ tag }: JobRecord, part: number): string {
  return `${tag}-${part}`;
}
