// From what the user asked with --trial, --learn and --workers to what the record holds.

import { unsupported, usageError } from "../../errors.js";
import type { Profile } from "../../request/profile.js";
import { fullShapeOf } from "../../request/shape.js";
import { lowerWords, shown } from "../../request/values.js";
import { CONTROLS } from "../../schedulers/tables/control.js";
import { FINISHERS } from "../../schedulers/tables/finish.js";
import type { Env } from "../../units/env.js";
import { showMemory } from "../../units/memory.js";
import { TITLES } from "../../units/scheduler.js";
import { formatTime, parseTime } from "../../units/time.js";
import { count } from "../../units/words.js";
import { leastWorkerSeconds } from "../attempts/in-worker.js";
import type { Steering } from "../record/format.js";
import type { JobSpec, SteeringChoices } from "../record/spec.js";
import { learnedText } from "../sizing/learned-file.js";
import { learnedMemory } from "../sizing/rule.js";
import { workKey } from "../sizing/samples.js";
import { earlierRuns, type WorkIdentity } from "./earlier-runs.js";

/** Without --worker-time, a worker starts items for this long. */
const USUAL_WORKER_SECONDS = 3600;
/** They go to the scheduler as one array. */
const MOST_WORKERS = 1000;

interface SteeringInput {
  spec: JobSpec;
  profile: Profile;
  env: Env;
  signal: AbortSignal | undefined;
}

/** `work` has the distinct requests. What the user should know is added to `notes`. */
export async function steeringOf(
  input: SteeringInput,
  work: WorkIdentity,
  notes: string[],
): Promise<Steering | undefined> {
  const { spec } = input;
  const choices = spec.steering ?? {};
  const [given] = Object.keys(choices);
  if (given === undefined) return undefined;
  if (spec.scheduler !== "local" && CONTROLS[spec.scheduler].kind !== "batch")
    throw unsupported(
      `--${lowerWords(given)} needs nodes that see your files, and a job on ${TITLES[spec.scheduler]} does not`,
      "leave it out",
    );
  const trial = countOf(spec, "trial");
  const steering = {
    // With no item after it, a trial holds nothing back.
    trial: trial && trial < ((spec.sweep?.only ?? spec.sweep?.entries)?.length ?? 0) ? trial : undefined,
    workers: workersOf(spec, work, notes),
    learn: await learningOf(input, work, notes),
  };
  return Object.values(steering).some(Boolean) ? steering : undefined;
}

/** With no scheduler there are no jobs to save, and --workers is one more cap. */
export function capOf({ scheduler, steering, maxRunning }: JobSpec): number | null {
  const workers = scheduler === "local" ? steering?.workers : undefined;
  return workers === undefined ? maxRunning : Math.min(workers, maxRunning ?? Infinity);
}

function countOf({ steering, sweep }: JobSpec, key: keyof SteeringChoices): number | undefined {
  const value = steering?.[key];
  if (value === undefined) return undefined;
  if (!sweep) throw usageError(`--${key} is for a sweep`, "add --each FILE or --grid NAME=VALUES");
  if (typeof value === "number" && Number.isSafeInteger(value) && value > 0) return value;
  throw usageError(`--${key} cannot be ${shown(value)}`, "write a whole number, 1 or more");
}

function workersOf(spec: JobSpec, { requests }: WorkIdentity, notes: string[]): Steering["workers"] {
  const { scheduler, maxRunning } = spec;
  const wanted = countOf(spec, "workers");
  const { workerTime } = spec.steering ?? {};
  if (wanted === undefined) {
    if (workerTime === undefined) return undefined;
    throw usageError("--worker-time is how long each worker lasts", "add --workers N");
  }
  const given = workerTime === undefined ? undefined : parseTime(String(workerTime), "--worker-time");
  if (scheduler === "local") {
    notes.push(`with no scheduler there are no workers; at most ${count(wanted, "item")} will run at once`);
    return undefined;
  }
  if (wanted > MOST_WORKERS) throw usageError(`--workers cannot be more than ${MOST_WORKERS}`, "give fewer");
  if (requests.length > 1)
    throw unsupported(
      "a worker is the size of one item, but these items' requests differ",
      "submit a sweep for each request, or leave out --workers",
    );
  const { timeSeconds, nodes } = fullShapeOf(requests[0] ?? {});
  if (nodes > 1 && FINISHERS[scheduler]?.startsOnEachNode)
    throw unsupported(`on ${TITLES[scheduler]} a worker has one node`, "leave out --workers");
  const least = leastWorkerSeconds(timeSeconds ?? 0);
  const seconds = Math.ceil(given ?? USUAL_WORKER_SECONDS + 60 * Math.ceil((timeSeconds ?? 0) / 60));
  if (seconds < least)
    throw usageError(
      `--worker-time ${formatTime(seconds)} is too short for ${timeSeconds ? `an item of --time ${formatTime(timeSeconds)}` : "a worker to start and leave"}`,
      `give it at least ${formatTime(least)}`,
    );
  return { count: Math.min(wanted, maxRunning ?? Infinity), seconds };
}

async function learningOf(
  { spec, profile, env, signal }: SteeringInput,
  work: WorkIdentity,
  notes: string[],
): Promise<Steering["learn"]> {
  const { learn } = spec.steering ?? {};
  if (learn === undefined) return undefined;
  if (learn !== true) throw usageError(`learn cannot be ${shown(learn)}`, "write true or false");
  const ceilings = work.requests.map((request) => fullShapeOf(request).memoryBytesPerNode ?? 0);
  if (ceilings.includes(0))
    throw usageError("--learn needs the most that it may ask for", "add --memory, such as --memory 32G");
  const limit = FINISHERS[spec.scheduler]?.addressSpaceLimit?.(profile);
  if (limit) {
    notes.push(
      `--learn is left out, since ${limit} limits address space, of which memory in use says little`,
    );
    return undefined;
  }
  const earlier = await earlierRuns(work, env, signal);
  const [request = {}, other] = work.requests;
  const [ceiling = 0] = ceilings;
  const samples = earlier[workKey(request)] ?? [];
  const learned = learnedMemory(samples, ceiling);
  const why = learnedMemory(samples, Infinity) ? "earlier runs needed about that" : "too few runs are known";
  const start = learned ? learnedText(learned) : `your ${showMemory(ceiling)}, since ${why}`;
  if (!other) notes.push(`--learn ${spec.sweep ? "starts with" : "asks for"} ${start}`);
  return earlier;
}
