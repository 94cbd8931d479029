// From options as JSON to the library's. No compiler has seen them, so their types are checked here.

import { usageError } from "../../errors.js";
import { LEASE_OPTIONS, type LeaseOptions } from "../../lease/lease.js";
import { FIELDS } from "../../request/fields.js";
import { Resources, type ResourcesInput } from "../../request/resources.js";
import { camelCase, isTable, lowerWords, readTable, shown } from "../../request/values.js";
import { SUBMIT_OPTIONS, type SubmitOptions } from "../../submit/options.js";
import type { JobSpec } from "../../submit/record/spec.js";
import { refuseUnknownOptions } from "../../units/options.js";
import { type Check, isFlag, isText, listOf } from "../../units/shape-check.js";

type Options = Record<string, unknown>;
type Kind = [check: Check, wanted: string];

const TEXT: Kind = [isText, "text"];
const FLAG: Kind = [isFlag, "true or false"];
const IDS: Kind = [(value) => listOf(isText)([value].flat()), "a job's id, or a list of them"];

/** Those that the library takes on trust. */
const KINDS: Partial<Record<keyof SubmitOptions | keyof LeaseOptions, Kind>> = {
  to: TEXT,
  profile: TEXT,
  file: TEXT,
  output: TEXT,
  cwd: TEXT,
  gpuType: TEXT,
  cleanEnv: FLAG,
  bind: FLAG,
  wait: FLAG,
  after: IDS,
  afterAny: IDS,
  variables: [isTable, "names with their values"],
  gpuIds: [Array.isArray, "a list"],
  timeoutSeconds: [Number.isFinite, "a number"],
};

/** These belong to the calling process, or are no data. */
const NOT_PASSED = ["env", "signal", "onWait"];

/** A request's fields may stand among the options, where they are the defaults of `request`. That may be a list, with one for each item. */
export function submitOptionsOf(given: unknown): SubmitOptions {
  const entries = Object.entries(checked(given, [...passed(SUBMIT_OPTIONS), ...FIELDS]));
  const isField = ([key]: [string, unknown]): boolean => FIELDS.some((field) => field === key);
  const defaults = Resources.from(Object.fromEntries(entries.filter(isField)));
  const { request = {}, ...options } = Object.fromEntries(entries.filter((entry) => !isField(entry)));
  if (options.variables) options.variables = withNumbersAsText(options.variables);
  const whole = (one: unknown): Resources => Resources.from(one as ResourcesInput).withDefaults(defaults);
  if (!Array.isArray(request)) return { ...options, request: whole(request) };

  // The library asks once for each item, in order. `refuseOtherCount` finds a list that is too short.
  const requests = request.values();
  return { ...options, request: () => whole(requests.next().value) };
}

function withNumbersAsText(variables: object): Options {
  return Object.fromEntries(
    Object.entries(variables).map(([name, value]) => [name, typeof value === "number" ? `${value}` : value]),
  );
}

export function refuseOtherCount(given: unknown, { requests }: JobSpec): void {
  const { request } = Object(given);
  if (Array.isArray(request) && request.length !== requests.length)
    throw usageError("the requests are not one for each item", "give one request for all");
}

export function leaseOptionsOf(given: unknown): LeaseOptions {
  return checked(given, passed(LEASE_OPTIONS));
}

function passed(options: object): string[] {
  return Object.keys(options).filter((key) => !NOT_PASSED.includes(key));
}

/** In camelCase, less those that are `null`. */
function checked(given: unknown, known: readonly string[]): Options {
  const options: Options = {};
  for (const [typed, value] of Object.entries(readTable(given ?? {}, "the options"))) {
    const key = camelCase(typed);
    if (!known.includes(key))
      refuseUnknownOptions(
        { [typed]: value },
        Object.fromEntries(known.map((one) => [lowerWords(one, "_"), true])),
      );
    if (value === null) continue;
    if (key in options) throw usageError(`${typed} is given twice, in two spellings`, "keep one");
    const [check, wanted] = KINDS[key as keyof typeof KINDS] ?? [];
    if (check && !check(value)) throw usageError(`${typed} cannot be ${shown(value)}`, `write ${wanted}`);
    options[key] = value;
  }
  return options;
}
