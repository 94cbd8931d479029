// From what the user asked of a job's attempts to what its record holds.

import { readInventory } from "../cluster/inventory.js";
import { unsupported, usageError } from "../errors.js";
import type { Resources } from "../request/resources.js";
import { fullShapeOf } from "../request/shape.js";
import { parseSignal } from "../request/signal.js";
import { shown } from "../request/values.js";
import { FINISHERS } from "../schedulers/tables/finish.js";
import { formatMemory, parseMemory } from "../units/memory.js";
import { maxOf } from "../units/numbers.js";
import { TITLES } from "../units/scheduler.js";
import { parseTime } from "../units/time.js";
import type { Finishing } from "./record/format.js";
import type { FinishingChoices, JobSpec } from "./record/spec.js";
import type { OpenSpec } from "./spec.js";

/** Each attempt is listed in every later one's record. */
const MOST_ATTEMPTS = 1000;

/** `requests` are the distinct ones, and `outputs` the files that the job writes. What the user should know is added to `notes`. */
export async function finishingOf(
  open: OpenSpec,
  requests: readonly Resources[],
  outputs: readonly (string | null)[],
  notes: string[],
): Promise<Finishing | undefined> {
  const { scheduler, finishing: choices = {} } = open.spec;
  const [given] = Object.entries(choices).find(([key, value]) => key !== "retries" || value !== 0) ?? [];
  if (given === undefined) return undefined;
  if (choices.maxMemory !== undefined && scheduler !== "local" && !FINISHERS[scheduler])
    throw unsupported(
      `allot has no --max-memory on ${TITLES[scheduler]}, where every attempt is made from the same manifest`,
      "leave it out, and use --retry-failed with more --memory",
    );
  const retries = budgetOf(choices, "retries");
  const resume = budgetOf(choices, "resume");
  const stallSeconds =
    choices.stall === undefined ? undefined : Math.ceil(parseTime(String(choices.stall), "--stall"));
  if (stallSeconds === 0)
    throw usageError("--stall cannot be 0", "write a time such as 30m, or leave it out");
  const [output = null, errors = output] = outputs.map((path) => path ?? undefined);
  if (stallSeconds && output?.startsWith("/dev/") && errors?.startsWith("/dev/"))
    throw usageError(`--stall watches the job's output, which goes to ${output}`, "give --output a file");
  const maxMemoryBytes = await mostMemory(open, requests, notes);
  return { retries, resume, stallSeconds, maxMemoryBytes };
}

/** A script's own directive for a warning stays with its scheduler, unless allot must know of the warning to resume. */
export function timesWarning(spec: JobSpec, requests: readonly Resources[], notes: string[]): boolean {
  const { scheduler, script, fileRequest, finishing } = spec;
  const finisher = FINISHERS[scheduler];
  const isTimed = ({ signal }: Resources): boolean =>
    signal !== undefined && !(script && finisher?.warns && signal === fileRequest.signal);
  if (finishing?.resume === undefined && !requests.some(isTimed)) return false;
  for (const request of requests) {
    const { timeSeconds } = fullShapeOf(request);
    if (request.signal && timeSeconds && parseSignal(request.signal).seconds >= timeSeconds)
      notes.push(
        `the warning ${request.signal} would come before the job starts; give it a shorter time after the @`,
      );
  }
  return true;
}

function budgetOf(choices: FinishingChoices, key: "retries" | "resume"): number | undefined {
  const value = choices[key];
  if (value === undefined || (Number.isInteger(value) && value >= 0 && value <= MOST_ATTEMPTS)) return value;
  throw usageError(`--${key} cannot be ${shown(value)}`, `write a whole number up to ${MOST_ATTEMPTS}`);
}

async function mostMemory(
  open: OpenSpec,
  requests: readonly Resources[],
  notes: string[],
): Promise<number | undefined> {
  const { maxMemory } = open.spec.finishing ?? {};
  if (maxMemory === undefined) return undefined;
  const wanted = parseMemory(String(maxMemory), "--max-memory");
  const asked = requests.map((request) => fullShapeOf(request).memoryBytesPerNode ?? 0);
  if (asked.includes(0))
    throw usageError("--max-memory needs an amount to start from", "add --memory, such as --memory 4G");
  if (maxOf(asked) > wanted)
    throw usageError(
      `--max-memory ${formatMemory(wanted)} is less than the ${formatMemory(maxOf(asked))} that it starts with`,
      "give the most that a node may have",
    );
  if (open.spec.scheduler === "local") {
    notes.push("with no scheduler there is no limit to raise, so --max-memory is left out");
    return undefined;
  }
  const offered = await largestNode(open, requests);
  if (offered >= wanted) return Math.floor(wanted);
  notes.push(
    `no node that it can go to gives more than ${formatMemory(offered)}, so its memory grows no further`,
  );
  return Math.floor(offered);
}

/** Where the scheduler does not tell, its refusal of a larger request ends the growth instead. */
async function largestNode(
  { spec, profile, env, signal }: OpenSpec,
  requests: readonly Resources[],
): Promise<number> {
  const named = [...new Set(requests.flatMap(({ partition }) => partition ?? []))].join() || undefined;
  const inventory = await readInventory(spec.scheduler, named, { env, signal, profile }).catch(
    () => void signal?.throwIfAborted(),
  );
  const sizes = (inventory?.partitions ?? [])
    .filter((partition) => named !== undefined || partition.default)
    .flatMap(({ nodes, maxMemoryBytesPerNode }) =>
      nodes.map(({ memoryBytes }) => Math.min(memoryBytes ?? Infinity, maxMemoryBytesPerNode ?? Infinity)),
    );
  return sizes.length > 0 ? maxOf(sizes) : Infinity;
}
