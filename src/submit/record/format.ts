// A record is a private directory. docs/records.md describes every file in it.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { AllotError, errno, messageOf } from "../../errors.js";
import type { RequestFields } from "../../request/fields.js";
import { fullShapeOf } from "../../request/shape.js";
import type { Target } from "../../schedulers/kit/control.js";
import type { ProcessId } from "../../system/process-id.js";
import { SCHEDULERS, type Scheduler } from "../../units/scheduler.js";

export const RECORD_VERSION = 1;

/** What was submitted. It is written once, before anything is sent. */
export interface JobRecord {
  version: number;
  /** Random, and the name of the record's directory. */
  tag: string;
  scheduler: Scheduler;
  submittedAt: number;
  submitter: ProcessId;
  /** With its placeholders. Empty for a script. */
  command: string[];
  /** The script's name; its copy is `script` in the spool. */
  script: string | null;
  shell: string | null;
  cwd: string;
  output: string | null;
  errors: string | null;
  framework: string | null;
  threads: string | null;
  profile: string | null;
  setup: string[];
  variables: Record<string, string>;
  cleanEnv: boolean;
  /** `array` is one that a script's own directive asked for. */
  kind: "job" | "sweep" | "array";
  /** `null` where items are plain lines. */
  columns: string[] | null;
  maxRunning: number | null;
  requests: RequestFields[];
  parts: Part[];
  after: { tag: string; id: string; item: number | null }[];
  site: { variables: Record<string, string>; clients: string | null; settings: Record<string, string> };
  /** Where the job's own files are, if not in the record's directory. */
  spool: string | null;
}

/** What goes to the scheduler in one call. */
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
  if (typeof data?.version === "number" && data.version > RECORD_VERSION) {
    throw new AllotError(
      "unsupported",
      `the record of ${name} is from a later allot (format ${data.version})`,
      {
        hint: "use that version, or a newer one, for this job",
      },
    );
  }
  const wrong = Object.entries(CHECKS).find(([key, check]) => !check(data?.[key as keyof JobRecord], data));
  if (wrong) throw damaged(`has no valid ${wrong[0]}`);
  return data as JobRecord;
}

const isText = (value: unknown): boolean => typeof value === "string";
const isTable = (value: unknown): boolean => typeof value === "object" && value !== null;
const isTextOrNull = (value: unknown): boolean => value === null || isText(value);
const listOf =
  <Each>(check: (each: Each) => boolean) =>
  (value: unknown): boolean =>
    Array.isArray(value) && value.every((each) => each !== null && check(each));

const CHECKS: { [Key in keyof JobRecord]?: (value: unknown, all: Partial<JobRecord> | null) => boolean } = {
  version: (value) => value === RECORD_VERSION,
  tag: isText,
  scheduler: (value) => SCHEDULERS.includes(value as Scheduler),
  submittedAt: (value) => typeof value === "number" && value >= 0 && value < 8e15,
  submitter: isTable,
  command: listOf(isText),
  script: isTextOrNull,
  cwd: isText,
  output: isTextOrNull,
  errors: isTextOrNull,
  spool: isTextOrNull,
  kind: (value) => value === "job" || value === "sweep" || value === "array",
  setup: listOf(isText),
  variables: isTable,
  requests: listOf(isRequest),
  parts: (value, all) =>
    listOf<Part>(
      ({ request, items }) =>
        isTable(all?.requests?.[request]) &&
        items?.length > 0 &&
        listOf<number[]>(([first = 1, last = 0]) => first <= last && last - first < 1e6)(items),
    )(value) && (value as Part[]).length > 0,
  after: listOf<{ tag: string }>(({ tag }) => isText(tag)),
  site: (_, all) => isTable(all?.site?.variables) && isTable(all?.site?.settings),
};

function isRequest(request: RequestFields): boolean {
  try {
    return isTable(request) && fullShapeOf(request).nodes > 0;
  } catch {
    return false;
  }
}

export function itemsOf({ items }: Part): number[] {
  return items.flatMap(([first, last]) => Array.from({ length: last - first + 1 }, (_, at) => first + at));
}

export function rangesOf(numbers: readonly number[]): Part["items"] {
  const ranges: Part["items"] = [];
  for (const number of numbers) {
    const last = ranges.at(-1);
    if (last?.[1] === number - 1) last[1] = number;
    else ranges.push([number, number]);
  }
  return ranges;
}

/** The array index of the item at `position` in its part. */
export function indexOf(
  { kind }: JobRecord,
  { array }: Part,
  [position, item]: [number, number],
  firstIndex: number,
): Target["index"] {
  if (kind === "array") return item;
  return array ? position + firstIndex : undefined;
}

export function partTag({ tag }: JobRecord, part: number): string {
  return `${tag}-${part}`;
}
