// What every scheduler's scripts can say beside a request, in no scheduler's words.

import { badInput } from "../../errors.js";
import { quoted } from "../../units/words.js";

/** What a scheduler fills in. `id` is shared by an array's elements, and `job` is not. */
export type Fill = "id" | "job" | "index" | "name" | "user" | "host" | "home";

/** `width` pads a number with zeros. */
export type PathPart = string | { fill: Fill; width?: number };
export type Path = PathPart[];

export interface IndexRange {
  first: number;
  last: number;
  step: number;
}

export interface JobArray {
  ranges: IndexRange[];
  maxRunning?: number;
}

export type MailEvent = "begin" | "end" | "fail";

export interface Mail {
  events: MailEvent[];
  to?: string;
}

export interface Dependency {
  after: "start" | "success" | "failure" | "end";
  /** An id, or a name. */
  job: string;
}

export interface Exports {
  /** The job gets all of the submitter's variables. */
  all: boolean;
  /** `NAME=VALUE`, or a name whose value is the submitter's. */
  entries: string[];
}

export interface CommonOptions {
  array?: JobArray;
  input?: Path;
  output?: Path;
  errors?: Path;
  /** Errors go where the output goes. */
  joined: boolean;
  /** Output is added to a file that exists. */
  appends?: boolean;
  /** The same for errors, if that differs. */
  appendsErrors?: boolean;
  /** Where the job starts; unset, where it was submitted. */
  directory?: Path;
  /** One with a pattern in it is made for the job. */
  makesDirectory?: boolean;
  /** Relative paths start where the job was submitted, and not in `directory`. */
  pathsFromSubmission?: boolean;
  /** The job is told that it was submitted from `directory`. */
  movesSubmission?: boolean;
  /** The program that a directive names to read the script. */
  shell?: string;
  mail?: Mail;
  exports: Exports;
  held?: boolean;
  dependencies?: Dependency[];
  /** Conditions for starting that no other scheduler has, as they were typed. */
  otherConditions?: string[];
}

export const HOME: Path = [{ fill: "home" }];

/** `pattern` finds what the scheduler fills in, and `meaning` says what each match is. */
export function splitPath(
  text: string | undefined,
  pattern: RegExp,
  meaning: (match: RegExpExecArray) => PathPart | undefined,
): Path | undefined {
  if (!text) return undefined;
  // Few schedulers expand these, but they can mean nothing else.
  const home = /^(~|\$HOME|\$\{HOME\})(?=\/|$)/.exec(text)?.[0];
  const rest = text.slice(home?.length ?? 0);
  const path: Path = home ? [...HOME] : [];
  let from = 0;
  for (const match of rest.matchAll(pattern)) {
    const part = meaning(match);
    if (part === undefined) continue;
    path.push(rest.slice(from, match.index), part);
    from = match.index + match[0].length;
  }
  return [...path, rest.slice(from)].filter((part) => part !== "");
}

/** A `meaning` for `splitPath`, by the pattern's first group. */
export function fillsBy(
  fills: Readonly<Record<string, Fill>>,
): (match: RegExpExecArray) => PathPart | undefined {
  return ([, key = ""]) => (Object.hasOwn(fills, key) ? { fill: fills[key] as Fill } : undefined);
}

/** Its text, if nothing in it is filled in. */
export function plainPath(path: Path): string | undefined {
  return path.every((part) => typeof part === "string") ? path.join("") : undefined;
}

export function isRelative([first]: Path): boolean {
  return typeof first === "string" ? !first.startsWith("/") : first?.fill !== "home";
}

export function hasFill(path: Path, ...fills: Fill[]): boolean {
  return path.some((part) => typeof part !== "string" && fills.includes(part.fill));
}

/** `[1-9:2,20]%4`, as every scheduler writes an array. `cap` is one that has an option of its own. */
export function readArray(text: string | undefined, cap?: string): JobArray | undefined {
  if (text === undefined) return undefined;
  const [list = "", most = cap] = text.replace(/[[\]\s]/g, "").split("%");
  const wrong = (): Error =>
    badInput(`the array ${quoted(text)} cannot be read`, "write numbers, such as 1-10 or 0-99:3");
  const ranges = list.split(",").map((range): IndexRange => {
    const [, from, to = from, by = "1"] = /^(\d{1,9})(?:-(\d{1,9})(?::(\d{1,9}))?)?$/.exec(range) ?? [];
    const [first, end, step] = [Number(from), Number(to), Number(by)];
    if (!(end >= first && step > 0)) throw wrong();
    return { first, last: end - ((end - first) % step), step };
  });
  if (most !== undefined && !/^\d{1,9}$/.test(most)) throw wrong();
  return { ranges, maxRunning: Number(most) || undefined };
}

export function rangesText(ranges: readonly IndexRange[]): string {
  const one = ({ first, last, step }: IndexRange): string =>
    first === last ? `${first}` : `${first}-${last}${step > 1 ? `:${step}` : ""}`;
  return ranges.map(one).join(",");
}

/** `%4`, or nothing. */
export function capText({ maxRunning }: JobArray): string {
  return maxRunning ? `%${maxRunning}` : "";
}

export function arraySize({ ranges }: JobArray): number {
  return ranges.reduce((total, { first, last, step }) => total + (last - first) / step + 1, 0);
}

/** Its range, if it has just one. */
export function onlyRange({ ranges }: JobArray): IndexRange | undefined {
  return ranges.length === 1 ? ranges[0] : undefined;
}

const MAIL_LETTERS: Record<MailEvent, string> = { begin: "b", end: "e", fail: "a" };

/** The letters that both kinds of qsub take: b, e and a. */
export function mailByLetters(letters: string, to: string | undefined): Mail {
  const events = (Object.keys(MAIL_LETTERS) as MailEvent[]).filter((event) =>
    letters.includes(MAIL_LETTERS[event]),
  );
  return { events, to };
}

export function mailLetters({ events }: Mail): string | undefined {
  return events.map((event) => MAIL_LETTERS[event]).join("") || undefined;
}

/** Splits `A=1,B='x,y'` at the commas outside quotes. */
export function splitEntries(list: string): string[] {
  return list.match(/(?:[^,'"]+|'[^']*'|"[^"]*"|['"])+/g) ?? [];
}

/** The entries of such lists, without the quotes round their values. */
export function variableEntries(lists: readonly string[]): string[] {
  return lists
    .flatMap(splitEntries)
    .map((entry) => entry.trim().replace(/^(\w+=)(['"])(.*)\2$/, "$1$3"))
    .filter(Boolean);
}

const AFTER_WORDS: Record<Dependency["after"], string> = {
  start: "after",
  success: "afterok",
  failure: "afternotok",
  end: "afterany",
};

/** Conditions such as `afterok:1:2`, which several schedulers share. */
export function readAfterWords(
  conditions: readonly string[],
): Pick<CommonOptions, "dependencies" | "otherConditions"> {
  const dependencies: Dependency[] = [];
  const otherConditions: string[] = [];
  for (const condition of conditions) {
    const [word = "", ...jobs] = condition.split(":");
    const kinds = Object.keys(AFTER_WORDS) as Dependency["after"][];
    const after = kinds.find((kind) => AFTER_WORDS[kind] === word.replace(/array$/, ""));
    if (after && jobs.length > 0 && !/[?+]/.test(condition)) {
      // The server's name, and the brackets of an array, are no part of the number.
      for (const job of jobs) dependencies.push({ after, job: job.replace(/^(\d+)(\[\])?(\..*)?$/, "$1") });
    } else otherConditions.push(condition);
  }
  return { dependencies, otherConditions };
}

/** `undefined` if a job is given by its name. */
export function afterWords(dependencies: readonly Dependency[]): string[] | undefined {
  if (!dependencies.every(({ job }) => /^\d+$/.test(job))) return undefined;
  // A job that names another twice never starts on some schedulers.
  return [...new Set(dependencies.map(({ after, job }) => `${AFTER_WORDS[after]}:${job}`))];
}
