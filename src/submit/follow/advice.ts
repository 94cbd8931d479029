// What to change in a request, from how its items ended and what they used. Pure.

import type { RequestFields } from "../../request/fields.js";
import type { FullShape } from "../../request/shape.js";
import { parseSignal } from "../../request/signal.js";
import { formatMemory, GiB, MiB, showMemory } from "../../units/memory.js";
import { maxOf, sum } from "../../units/numbers.js";
import { formatTime } from "../../units/time.js";
import type { GpuUsage } from "../../units/usage.js";
import { count } from "../../units/words.js";
import { getsCardsShare } from "../backends/local/fit.js";
import type { RunChoices } from "../record/format.js";
import type { Outcome } from "../record/journal/types.js";

/** A job that has ended, or the items of a sweep that have one request. */
export interface EndedWork {
  /** As the user spelt it, so that the advice names flags that go with it. */
  request: RequestFields;
  shape: FullShape;
  run: RunChoices;
  /** A script runs as it is, and takes no flags of `allot run`. */
  isScript: boolean;
  /** The local queue books memory, but does not enforce it. */
  isLocal: boolean;
  outcomes: readonly Outcome[];
}

/** A shorter run is mostly start-up, or a trial, and says little of the next. */
const SHORTEST_SECONDS = 60;
/** Too many threads show sooner, and to say so starves no job. */
const SHORTEST_SECONDS_FOR_THREADS = 10;
/** The share of a sweep's items that must have completed for them to speak for the rest. */
const LEAST_COMPLETED = 0.9;
/** The smallest savings that are worth a line. */
const LEAST_SAVING = { seconds: 30 * 60, memoryBytes: GiB, cpus: 2 };
/** What is advised, as a multiple of what was used. */
const MARGIN = { time: 2, memory: 1.5 };
/** A card under both of these held at most a driver's context. */
const IDLE_CARD = { utilization: 0.005, memoryBytes: 512 * MiB };

export function adviceFor(work: EndedWork): string[] {
  const more = [moreMemory(work), moreTime(work), fewerThreads(work)];
  const less = ranInFull(work) ? [fewerGpus(work), ...fewerCpusAndLessMemory(work), lessTime(work)] : [];
  return [...more, ...less].filter((line) => line !== undefined);
}

/** Only then is what it used also what it needs. */
function ranInFull({ outcomes }: EndedWork): boolean {
  const wasCutShort = outcomes.some(({ state, warned }) => warned || state === "timeout");
  const lackedMemory = outcomes.flatMap(withEarlier).some(({ state }) => state === "out-of-memory");
  const completed = completedOf(outcomes);
  const totalSeconds = (outcome: Outcome): number =>
    sum(withEarlier(outcome).map(({ seconds = 0 }) => seconds));
  return (
    !wasCutShort &&
    !lackedMemory &&
    completed.length >= LEAST_COMPLETED * outcomes.length &&
    completed.some((outcome) => totalSeconds(outcome) >= SHORTEST_SECONDS)
  );
}

function moreMemory(work: EndedWork): string | undefined {
  const { shape, outcomes, isLocal } = work;
  const killed = outcomes.filter(({ state }) => state === "out-of-memory");
  if (killed.length === 0) return undefined;
  const what = `${subject(killed, work)} ran out of memory`;
  if (isLocal) return outcomes.length > 1 ? `${what}; run fewer at once with --max-running` : undefined;
  const tooLittle = maxOf([shape.memoryBytesPerNode ?? 0, ...killed.map((each) => each.memoryBytes ?? 0)]);
  if (tooLittle === 0) return `${what}; ask for more with --memory`;
  return `${what}; ask for more, such as ${memoryFlag(work, 2 * tooLittle, shape.cpusPerNode)}`;
}

function moreTime(work: EndedWork): string | undefined {
  const stopped = work.outcomes.filter(({ state }) => state === "timeout");
  if (stopped.length === 0) return undefined;
  const what = `${subject(stopped, work)} ran out of time`;
  const tooLittle = work.shape.timeSeconds ?? maxOf(stopped.map(({ seconds = 0 }) => seconds));
  if (tooLittle === 0) return `${what}; ask for more with --time`;
  return `${what}; ask for more, such as --time ${roundTime(2 * tooLittle)}`;
}

function fewerThreads({ request, shape, run, isScript, isLocal, outcomes }: EndedWork): string | undefined {
  // With the whole node, or its cards' share of this machine, it has more CPUs than it asked for.
  if (request.exclusive || (isLocal && getsCardsShare(request))) return undefined;
  const measured = outcomes.filter(({ seconds = 0 }) => seconds >= SHORTEST_SECONDS_FOR_THREADS);
  const sorted = measured.flatMap(({ busyThreads }) => busyThreads ?? []).sort((a, b) => a - b);
  const busy = Math.round(sorted[Math.floor(sorted.length / 2)] ?? 0);
  const { cpusPerNode, cpusPerTask } = shape;
  if (busy < 2 * cpusPerNode || busy < cpusPerNode + 2) return undefined;

  const what = `${busy} threads were busy on ${count(cpusPerNode, "CPU")}`;
  // Where a job is not pinned, joblib counts the whole machine's CPUs, unless allot has set its variable.
  const forJoblib =
    isScript || run.threads === "off" ? ` (for joblib, --env LOKY_MAX_CPU_COUNT=${cpusPerTask})` : "";
  const workers = `start at most ${count(cpusPerTask, "worker")}${forJoblib}`;
  if (run.threads === "language" || cpusPerTask === 1) return `${what}; ask for more CPUs, or ${workers}`;
  const language = isScript ? "start it with allot run --threads language" : "add --threads language";
  const advice = `${what}; if it starts workers of its own, as joblib does, ${language}`;
  // One worker for each CPU, each with a thread for each CPU, explains no more than this.
  return busy > 1.25 * cpusPerNode * cpusPerTask ? `${advice}, and ${workers}` : advice;
}

function fewerGpus({ request, shape, run, isScript, outcomes }: EndedWork): string | undefined {
  const asked = shape.nodes * shape.gpusPerNode;
  const used = peakOf(outcomes, ({ gpus }) =>
    gpus?.length === asked ? gpus.filter((card) => !isIdle(card)).length : undefined,
  );
  // Cards are not told apart by node, so an uneven use gives no count to ask for.
  if (used === undefined || used === asked || used % shape.nodes !== 0) return undefined;
  const flag = `${request.gpus === undefined ? "--gpus-per-node" : "--gpus"} ${used / shape.nodes}`;
  if (used === 0) {
    const what = asked === 1 ? "its GPU was not used" : `none of ${asked} GPUs was used`;
    return `${what}; check that the program can use one, or ask for ${flag}`;
  }
  const what = `${used} of ${asked} GPUs ${used === 1 ? "was" : "were"} used`;
  const countsOwnTasks = (request.tasks ?? 1) > shape.nodes || (request.tasksPerNode ?? 1) > 1;
  if (countsOwnTasks && used / shape.nodes < shape.tasksPerNode)
    return `${what}; check that each task uses its own, or ask for ${flag} and as many tasks`;
  const cpus = request.cpus ?? request.cpusPerNode ?? Infinity;
  const hasTaskCount = request.tasks !== undefined || request.tasksPerNode !== undefined;
  const canSpread = !isScript && !run.framework && !hasTaskCount && cpus >= shape.gpusPerNode;
  return `${what}; ask for ${flag}${canSpread ? ", or start a task on each with --framework torch" : ""}`;
}

function isIdle({ utilization, memoryBytes }: GpuUsage): boolean {
  if (utilization === null || memoryBytes === null) return false;
  return utilization < IDLE_CARD.utilization && memoryBytes < IDLE_CARD.memoryBytes;
}

/** Together, since memory that is counted by the CPU shrinks with them. */
function fewerCpusAndLessMemory(work: EndedWork): string[] {
  const { request, shape, outcomes, isLocal } = work;
  // It is given whole nodes whatever it asks for.
  if (request.exclusive) return [];
  const fewer = fewerCpus(work);
  const cpus = fewer?.cpusPerNode ?? shape.cpusPerNode;
  const asked = shape.memoryBytesPerNode;
  const peak = peakOf(outcomes, ({ memoryBytes }) => memoryBytes);
  const enough = peak === undefined ? undefined : roundMemory(peak * MARGIN.memory);

  if (peak !== undefined && enough && asked && isWorthSaving(asked, enough, LEAST_SAVING.memoryBytes)) {
    const what = `${most(work)}${showMemory(peak)} of ${showMemory(asked)} was used`;
    const flag = memoryFlag(work, enough, cpus);
    if (!fewer) return [`${what}; ask for ${flag}`];
    if (request.memoryPerCpu) return [`${fewer.what}, and ${what}; ask for ${fewer.flags} ${flag}`];
    return [`${fewer.what}; ask for ${fewer.flags}`, `${what}; ask for ${flag}`];
  }
  if (!fewer) return [];
  // With no memory in the request, many sites give it by the CPU too.
  const toKeep = request.memory || isLocal ? undefined : (asked ?? enough);
  return [`${fewer.what}; ask for ${fewer.flags}${toKeep ? ` ${memoryFlag(work, toKeep, cpus)}` : ""}`];
}

function fewerCpus(work: EndedWork): { what: string; flags: string; cpusPerNode: number } | undefined {
  const { request, shape, run, outcomes } = work;
  // A split such as 4x5 needs all of its CPUs.
  if (/^\d/.test(run.threads ?? "")) return undefined;
  const busy = peakOf(outcomes, ({ cpuSeconds, seconds, busyThreads = 0 }) => {
    if (cpuSeconds === undefined || seconds === undefined) return undefined;
    return Math.max(busyThreads, cpuSeconds / Math.max(1, seconds) / shape.nodes);
  });
  if (busy === undefined) return undefined;
  // One busy thread measures a little over 1.
  const perTask = Math.max(1, Math.ceil(busy / shape.tasksPerNode - 0.1));
  const cpusPerNode = perTask * shape.tasksPerNode;
  if (!isWorthSaving(shape.cpusPerNode, cpusPerNode, LEAST_SAVING.cpus)) return undefined;
  const flags = [
    request.cpus && `--cpus ${cpusPerNode}`,
    request.cpusPerTask && `--cpus-per-task ${perTask}`,
    request.cpusPerNode && `--cpus-per-node ${cpusPerNode}`,
  ];
  const where = shape.nodes > 1 ? " on a node" : "";
  const atMost = outcomes.flatMap(withEarlier).length > 1 ? "at most " : "";
  return {
    what: `${atMost}${Number(busy.toFixed(1))} of ${shape.cpusPerNode} CPUs${where} were busy`,
    flags: flags.filter(Boolean).join(" "),
    cpusPerNode,
  };
}

function lessTime(work: EndedWork): string | undefined {
  const { request, shape, outcomes } = work;
  // An attempt that went on from another did only part of the work.
  if (outcomes.some(({ earlier }) => earlier?.length)) return undefined;
  if (completedOf(outcomes).some(({ seconds }) => seconds === undefined)) return undefined;
  const longest = maxOf(outcomes.map(({ seconds = 0 }) => seconds));
  // It must be done before its warning comes.
  const enough = longest * MARGIN.time + (request.signal ? parseSignal(request.signal).seconds : 0);
  if (!shape.timeSeconds || !isWorthSaving(shape.timeSeconds, enough, LEAST_SAVING.seconds)) return undefined;
  const what = `${most(work)}${formatTime(Math.round(longest))} of ${formatTime(shape.timeSeconds)} was used`;
  return `${what}; ask for --time ${roundTime(enough)}`;
}

/** The most that any attempt used. `undefined` unless each item that completed has it in full, for all its attempts. */
function peakOf(
  outcomes: readonly Outcome[],
  figureOf: (outcome: Outcome) => number | undefined,
): number | undefined {
  const isKnown = (attempt: Outcome): boolean =>
    attempt.state !== "lost" && !attempt.lowerBound && figureOf(attempt) !== undefined;
  if (!completedOf(outcomes).flatMap(withEarlier).every(isKnown)) return undefined;
  return maxOf(outcomes.flatMap(withEarlier).map((attempt) => figureOf(attempt) ?? 0));
}

function withEarlier(outcome: Outcome): Outcome[] {
  return [...(outcome.earlier ?? []), outcome];
}

function completedOf(outcomes: readonly Outcome[]): Outcome[] {
  return outcomes.filter(({ state }) => state === "completed");
}

function isWorthSaving(asked: number, enough: number, leastSaving: number): boolean {
  return enough <= asked / 2 && asked - enough >= leastSaving;
}

function subject(some: readonly Outcome[], { outcomes }: EndedWork): string {
  return outcomes.length > 1 ? count(some.length, "item") : "it";
}

function most({ outcomes }: EndedWork): string {
  return outcomes.length > 1 ? "at most " : "";
}

function memoryFlag({ request }: EndedWork, bytesPerNode: number, cpusPerNode: number): string {
  if (request.memoryPerCpu)
    return `--memory-per-cpu ${formatMemory(roundMemory(bytesPerNode / cpusPerNode))}`;
  return `--memory ${formatMemory(roundMemory(bytesPerNode))}`;
}

/** Up, to a size that a person would type. */
function roundMemory(bytes: number): number {
  const step = bytes > 1000 * MiB ? GiB : 100 * MiB;
  return Math.max(1, Math.ceil(bytes / step)) * step;
}

/** Up, to a time that a person would type. */
function roundTime(seconds: number): string {
  const minutes = seconds > 2 * 3600 ? 60 : seconds > 600 ? 5 : 1;
  return formatTime(Math.ceil(seconds / 60 / minutes) * minutes * 60);
}
