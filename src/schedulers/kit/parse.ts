// What every scheduler's parser fills in, and the steps that they share. `check` reports the same findings.

import { AllotError, badInput } from "../../errors.js";
import { type MutableRequest, readFields } from "../../request/fields.js";
import type { Profile } from "../../request/profile.js";
import type { Resources } from "../../request/resources.js";
import { formatMemory, parseMemory } from "../../units/memory.js";
import { parsePositive, parseWhole } from "../../units/numbers.js";
import type { Scheduler } from "../../units/scheduler.js";
import { quoted } from "../../units/words.js";

/** Something that the scheduler would refuse, or pass over in silence. */
export interface Finding {
  /** From 1; `null` if it is about the whole file. */
  line: number | null;
  message: string;
  hint?: string;
}

/** A slip on a directive's line that was read as meant, so that the line must be written again. */
export interface Mend {
  line: number;
  /** A value, and what replaces it. */
  typed?: string;
  meant?: string;
  /** The finding whose note must also say what was meant. */
  finding?: Finding;
}

export interface Reading {
  profile: Profile;
  /** Every scheduler's marker: another's is no misspelling of this one's. */
  markers: readonly string[];
  fields: MutableRequest;
  extras: Map<string, boolean | string[]>;
  /** The script leaves the number of nodes to the scheduler. */
  open: boolean;
  /** What the header's count of CPUs is for. Slots serve tasks and threads alike. */
  cpus: "unsaid" | "slots" | "for-tasks";
  /** Notes on what kind of file it is, and on how its amounts were read. */
  aboutFile: string[];
  notes: string[];
  findings: Finding[];
  /** What may be a fault, or right at the user's site. */
  remarks: Finding[];
  mends: Mend[];
  /** What keeps the request from being read. A `bad-input` is a finding too; the rest are allot's own limits. */
  failures: { line: number | null; error: AllotError }[];
}

/** One option of a directive. */
export interface Setting {
  line: number;
  key: string;
  /** `undefined` for a switch. */
  value: string | undefined;
}

/** Runs one step of reading. If it fails the rest still runs, so that `check` can list every fault. */
export function collectFailure<T>(reading: Reading, line: number | null, step: () => T): T | undefined {
  try {
    return step();
  } catch (error) {
    if (!(error instanceof AllotError)) throw error;
    reading.failures.push({ line, error });
    return undefined;
  }
}

/** Looking for what was meant is slow, and nobody reads past a hundred faults. */
export function worthGuessing({ findings, failures }: Reading): boolean {
  return findings.length + failures.length < 100;
}

/** Sets fields, checking each now, while its line is known. */
export function set(reading: Reading, fields: MutableRequest): void {
  Object.assign(reading.fields, readFields(fields));
}

/** Keeps an option that has no field. It replaces an earlier one unless it `repeats`. */
export function keep({ extras }: Reading, key: string, value: string | undefined, repeats = false): void {
  const before = extras.get(key);
  if (value !== undefined && repeats && Array.isArray(before)) before.push(value);
  else extras.set(key, value === undefined ? true : [value]);
}

/** Settings by key, where the last wins. `take` reads one and removes it. */
export class Settings {
  readonly left = new Map<string, Setting>();
  constructor(private readonly reading: Reading) {}

  add(setting: Setting): void {
    this.left.set(setting.key, setting);
  }

  take<T>(key: string | null | undefined, read: (value: string, setting: Setting) => T): T | undefined {
    const setting = this.left.get(key ?? "");
    if (!setting) return undefined;
    this.left.delete(setting.key);
    return collectFailure(this.reading, setting.line, () => read(setting.value ?? "", setting));
  }

  /** What was not taken, each as `key=value`. */
  rest(): string[] {
    return [...this.left.values()].map(({ key, value }) => (value === undefined ? key : `${key}=${value}`));
  }
}

/** `key=value`, or a bare key. */
export function item(text: string, line: number): Setting {
  const [, key = "", value] = /^([^=]*)(?:=(.*))?$/s.exec(text) ?? [];
  return { line, key: key.trim(), value: value?.trim() };
}

export function whole(text: string, what: string, least = 1): number {
  const value = parseWhole(text);
  if (value !== undefined && value >= least && value < 2 ** 31) return value;
  throw badInput(`${what} cannot be ${quoted(text)}`, `write a whole number, ${least} or more`);
}

export function yesOrNo(text: string, what: string): boolean {
  if (/^(y|yes|n|no)$/i.test(text)) return /^y/i.test(text);
  throw badInput(`${what} cannot be ${quoted(text)}`, "write y or n");
}

/** A size that the scheduler refuses, but whose meaning is plain, is read and reported. */
export function mendedSize(
  reading: Reading,
  { line, key, value = "" }: Setting,
  write: (bytes: number) => string,
): number {
  if (!/^[\d.]+\s*[kmgtp]i?b?$/i.test(value)) {
    throw badInput(`${key} cannot be ${quoted(value)}`, `write a size such as ${write(16 * 1024 ** 3)}`);
  }
  const bytes = parseMemory(value, key);
  const meant = write(bytes);
  const finding = { line, message: `the size ${quoted(value)} would be refused`, hint: `write ${meant}` };
  reading.mends.push({ line, typed: value, meant, finding });
  reading.findings.push(finding);
  return bytes;
}

/** Notes a guess that changes an amount, unless a profile has settled it. `key` is as in `lsf.memory_unit`. */
export function noteGuess({ profile, notes }: Reading, key: string, guess: string): void {
  if (!profile.settled.includes(key))
    notes.push(`${guess}; a profile's ${key.replace(/.*\./, "")} can say otherwise`);
}

/** Bytes as a request's text; none if they are 0. */
export function memoryText(bytes: number | undefined): string | undefined {
  if (bytes && !Number.isSafeInteger(Math.ceil(bytes)))
    throw badInput("the memory is too large", "write less than 8P");
  return bytes ? formatMemory(Math.ceil(bytes)) : undefined;
}

/** Counts as a scheduler gives them, in the fields that a request allows together. */
export function counts(
  given: Pick<MutableRequest, "nodes" | "tasks" | "tasksPerNode" | "cpusPerTask" | "cpusPerNode">,
): MutableRequest {
  const { cpusPerNode, cpusPerTask, ...rest } = given;
  const { nodes = 1, tasks = nodes * (given.tasksPerNode ?? 1) } = given;
  const onNode = Math.ceil(tasks / nodes);
  if (!cpusPerNode || cpusPerNode <= onNode * (cpusPerTask ?? 1)) {
    return {
      ...rest,
      cpusPerTask: cpusPerNode ? Math.max(1, Math.floor(cpusPerNode / onNode)) : cpusPerTask,
    };
  }
  if (onNode === 1 && cpusPerTask) return { nodes, cpusPerNode, cpusPerTask };
  return cpusPerNode % onNode === 0
    ? { ...rest, cpusPerTask: cpusPerNode / onNode }
    : { ...rest, nodes, cpusPerNode };
}

/** Splits `NAME=VALUE` entries into the task counts that allot wrote and the user's own. */
export function splitVariables(entries: readonly string[]): { ours: Map<string, number>; others: string[] } {
  const ours = new Map<string, number>();
  const others = entries.filter((entry) => {
    const [, name, value = ""] = /^ALLOT_(TASKS|CPUS_PER_TASK|NODES)=(.*)$/.exec(entry) ?? [];
    const count = parsePositive(value);
    if (name && count) ours.set(name, count);
    return entry !== "" && !(name && count);
  });
  return { ours, others };
}

/** How allot's variables divide a node's CPUs. The scheduler's own numbers win if an edit made them disagree. */
export function recordedTasks(
  reading: Reading,
  ours: ReadonlyMap<string, number>,
  nodes: number,
  cpusPerNode: number,
): MutableRequest | undefined {
  const [tasks, cpusPerTask] = [ours.get("TASKS") ?? nodes, ours.get("CPUS_PER_TASK")];
  if (!cpusPerTask) return undefined;
  if (
    Number.isInteger(cpusPerNode) &&
    tasks >= nodes &&
    Math.ceil(tasks / nodes) * cpusPerTask <= cpusPerNode
  ) {
    return counts({ nodes, tasks: tasks > nodes ? tasks : undefined, cpusPerTask, cpusPerNode });
  }
  reading.notes.push(
    "ALLOT_TASKS and ALLOT_CPUS_PER_TASK do not fit the CPUs asked for, and are passed over",
  );
  return undefined;
}

/**
 * What a job script, submit file, manifest or request file asks for.
 *
 * @example
 * const { request, notes, body }: ParsedScript = parseScript("#!/bin/sh\n#SBATCH -c 4\n./run\n");
 */
export interface ParsedScript {
  request: Resources;
  /** What was assumed, and what has no place in a request. */
  notes: string[];
  /** The commands, as a script without directives, after its `#!` line if it has one. Empty if there are none. */
  body: string;
  /** Whose dialect the text is in; `null` for a request file, or a script with no directives. */
  scheduler: Scheduler | null;
  /** The whole text of a job script or submit file. */
  original?: string;
}
