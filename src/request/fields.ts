import { AllotError } from "../errors.js";
import { parseMemory } from "../units/memory.js";
import { parseWhole } from "../units/numbers.js";
import { parseTime } from "../units/time.js";
import { type ExtraArgs, readExtras } from "./extras.js";
import { parseSignal } from "./signal.js";
import { camelCase, readSwitch, readTable, readText, shown, unknownKey } from "./values.js";

/**
 * What a request can hold. Every field may be left out.
 *
 * @example
 * const fields: RequestFields = { nodes: 2, gpusPerNode: 4, memory: "64G", time: "4h" };
 */
export interface RequestFields {
  /** CPUs for a job of one task. */
  readonly cpus?: number;
  readonly nodes?: number;
  readonly cpusPerNode?: number;
  /** Tasks in the whole job. */
  readonly tasks?: number;
  readonly tasksPerNode?: number;
  readonly cpusPerTask?: number;
  /** GPUs for a job of one node; may be 0. */
  readonly gpus?: number;
  readonly gpusPerNode?: number;
  readonly gpuType?: string;
  /** For each node, such as `16G`. Every unit is binary. */
  readonly memory?: string;
  readonly memoryPerCpu?: string;
  /** Such as `90m`, `2h30m` or `1-12:00:00`. */
  readonly time?: string;
  readonly name?: string;
  readonly partition?: string;
  readonly account?: string;
  readonly qos?: string;
  readonly constraint?: string;
  readonly exclusive?: boolean;
  readonly requeue?: boolean;
  /** A warning before the time limit, such as `USR1@2m`. */
  readonly signal?: string;
  readonly image?: string;
  /** A scheduler's own options. */
  readonly extraArgs?: ExtraArgs;
  /** `external` if something else spreads the work, so that the thread budget is 1. Unset is `internal`. */
  readonly parallelizationMode?: "internal" | "external";
}

export type Field = keyof RequestFields;
export type MutableRequest = { -readonly [Key in Field]?: RequestFields[Key] };

/** How a message names a field: as a key, or as a flag. */
export type Spell = (field: Field) => string;

/** Schedulers hold counts in 32 bits. */
const MOST = 2 ** 31 - 1;

const READERS: { [Key in Field]-?: (value: unknown, what: string) => RequestFields[Key] } = {
  cpus: readCount,
  nodes: readCount,
  cpusPerNode: readCount,
  tasks: readCount,
  tasksPerNode: readCount,
  cpusPerTask: readCount,
  gpus: (value, what) => readCount(value, what, 0),
  gpusPerNode: (value, what) => readCount(value, what, 0),
  gpuType: readText,
  memory: (value, what) => readAmount(value, what, parseMemory),
  memoryPerCpu: (value, what) => readAmount(value, what, parseMemory),
  time: (value, what) => readAmount(value, what, parseTime),
  name: readText,
  partition: readText,
  account: readText,
  qos: readText,
  constraint: readText,
  exclusive: readSwitch,
  requeue: readSwitch,
  signal: (value, what) => readAmount(value, what, (text) => parseSignal(text, what).seconds),
  image: readText,
  extraArgs: readExtras,
  parallelizationMode(value, what) {
    if (value === "internal" || value === "external") return value;
    throw new AllotError("bad-input", `${what} cannot be ${shown(value)}`, {
      hint: "write internal or external",
    });
  },
};

export const FIELDS = Object.keys(READERS) as Field[];

/** Checks each field by itself. A key that is given as `null` or `undefined` comes back `undefined`. */
export function readFields(input: unknown, spell: Spell = String): MutableRequest {
  const given = new Map<Field, unknown>();
  for (const [key, value] of Object.entries(readTable(input, "a request"))) {
    const field = FIELDS.find((known) => known === camelCase(key));
    if (!field) throw unknownKey("a request", key, FIELDS);
    if (given.get(field) !== undefined) {
      if (value === undefined || value === null) continue;
      throw new AllotError("bad-input", `${spell(field)} is given twice, in two spellings`, {
        hint: "keep one",
      });
    }
    given.set(field, value === undefined || value === null ? undefined : READERS[field](value, spell(field)));
  }
  return Object.fromEntries(given);
}

/** The fields that are set, always in the same order. */
export function setFields(fields: RequestFields): MutableRequest {
  return Object.fromEntries(FIELDS.flatMap((key) => (fields[key] === undefined ? [] : [[key, fields[key]]])));
}

function readCount(value: unknown, what: string, least = 1): number {
  const count = typeof value === "string" ? parseWhole(value) : value;
  if (typeof count === "number" && Number.isInteger(count) && count >= least && count <= MOST)
    return count + 0;
  throw new AllotError("bad-input", `${what} cannot be ${shown(value)}`, {
    hint: `write a whole number, ${typeof count === "number" && count > MOST ? `at most ${MOST}` : `${least} or more`}`,
  });
}

function readAmount(value: unknown, what: string, parse: (text: string, what: string) => number): string {
  const text = readText(value, what);
  if (parse(text, what) > 0) return text;
  // Slurm takes zero to mean "all of it", and others to mean "none".
  throw new AllotError("bad-input", `${what} cannot be ${shown(value)}`, {
    hint: "write more than zero, or leave it out",
  });
}
