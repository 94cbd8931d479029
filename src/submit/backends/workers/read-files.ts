// Where the items of a sweep in workers stand: from their traces and claims, and from what has become of the workers.
// An item has no job of its own there, so the scheduler knows nothing of it.

import { tolerate } from "../../../system/files.js";
import { attemptsInWorkers, type Interruption, nextInWorkers } from "../../attempts/in-worker.js";
import { type NextAttempt, rulesOf } from "../../attempts/policy.js";
import { asLastAttempt, betweenAttempts } from "../../attempts/standing.js";
import { behindTrial, type TrialVerdict, trialItems, verdictOn } from "../../attempts/trial.js";
import type { EndedAttempt, Trace } from "../../record/journal/types.js";
import { factsOf, type ItemState } from "../../record/outcome.js";
import { reapedEnd } from "../../record/reaped.js";
import { type Item, isSure, type SubmissionState } from "../../record/submission.js";
import type { Sendings } from "../attempts/sendings.js";
import type { Backend } from "../backend.js";
import { Claims, type DueTurn } from "./claims.js";
import { endText, type Worker, wasRequeued, workersOf } from "./workers.js";

/** A worker that its scheduler has given up may live on. It gets this long to see that its item is to run again. */
const GIVEN_UP_MS = 3000;

/** What is left to do, as of one look. */
export interface Backlog {
  workers: Worker[];
  verdict: TrialVerdict;
  /** How many items a worker has, and how many wait for their first turn and may take it. */
  running: number;
  unclaimed: number;
  due: DueTurn[];
}

interface Look {
  whole: SubmissionState;
  claims: Claims;
  latest: Map<number, number>;
  workers: Map<string, Worker>;
  waitsFor: string;
  backlog: Backlog;
}

export function readWorkers(sendings: Sendings, inner: Backend): Backlog {
  const { whole } = sendings;
  for (const { submission } of sendings.all) {
    if (submission.items.every(isSure)) continue;
    submission.journal.readNotes();
    inner.readFiles(submission);
  }
  // In this order, so that all is seen that a worker wrote before its end.
  const workers = workersOf(sendings);
  const claims = new Claims(whole.spool);
  const latest = claims.latest();
  whole.journal.readTraces();

  const backlog: Backlog = { workers, verdict: "passed", running: 0, unclaimed: 0, due: [] };
  const byName = new Map(workers.map((worker) => [worker.name, worker]));
  const look = { whole, claims, latest, workers: byName, waitsFor: whyNoWorker(sendings, workers), backlog };
  const trial = trialItems(whole.record, whole.items);
  // The scheduler should be asked soon.
  const isDue =
    workers.every(({ isOver }) => isOver) || workers.some(({ job }) => job.outcome.certainty === "due");
  for (const [at, item] of whole.items.entries()) {
    if (at === trial.length) backlog.verdict = verdictOn(whole);
    if (isSure(item)) continue;
    const state = standingOf(look, item);
    item.shape = {
      ...whole.shapeOf(item),
      ...(state.askedMemoryBytes && { memoryBytesPerNode: state.askedMemoryBytes }),
    };
    whole.settleAndKeep(item, isDue && state.certainty === "open" ? { ...state, certainty: "due" } : state);
  }
  // Workers that wait for the trial may leave.
  if (backlog.verdict === "failed") tolerate(() => claims.mark("cancel-all"));
  return backlog;
}

function whyNoWorker({ obstacle }: Sendings, workers: readonly Worker[]): string {
  const jobs = workers.flatMap(({ job, isOver }) => (isOver ? [] : job.outcome));
  const isQueued = jobs.every(({ state }) => state === "pending");
  const why = isQueued ? (jobs[0]?.reason ?? obstacle?.message) : undefined;
  return `waiting for a worker${why ? `: ${why}` : ""}`;
}

function standingOf(look: Look, item: Item): ItemState {
  const { whole, claims, backlog } = look;
  const { journal, record, spool } = whole;
  const ended = journal.ended.get(item.number);
  if (ended) return { ...ended, certainty: "sure" };
  const trace = journal.traces.get(item.number);
  const claim = Math.max(look.latest.get(item.number) ?? 0, trace?.claim ?? 0);
  if (claim === 0) return unclaimed(look, item);

  const isStarted = trace?.claim === claim;
  const owner =
    isStarted && trace.endedAt !== undefined ? undefined : claims.ownerOf({ item: item.number, claim });
  const worker = owner === undefined ? undefined : look.workers.get(owner);
  if (owner !== undefined && !worker?.isOver) {
    backlog.running++;
    if (isStarted) return { ...factsOf(trace), state: "running", certainty: "open" };
    const earlier = trace && attemptsInWorkers(trace, undefined);
    return { state: "pending", reason: "starting", output: trace?.output, earlier, certainty: "open" };
  }

  const last = trace && isStarted && worker ? (completedUnseen(spool, trace, worker) ?? trace) : trace;
  const interruption = worker && interruptionBy(worker);
  const attempts = last ? attemptsInWorkers(last, interruption) : [];
  const next = nextOf(whole, item, attempts);
  if (last && !next) return asLastAttempt(record.finishing ?? {}, endOf(last, attempts));
  const stopped = stopOf(whole, item);
  if (stopped || !next) return withAttempts(stopped as ItemState, attempts);
  const mayLive = worker && (worker.job.outcome.state === "lost" || wasRequeued(worker));
  backlog.due.push({
    item: item.number,
    claim: claim + 1,
    notBefore: mayLive ? Date.now() + GIVEN_UP_MS : next.notBefore,
    memoryBytes: next.memoryBytes,
    interruption,
  });
  return betweenAttempts(attempts, next, look.waitsFor);
}

/** None, if it would need more memory than the scheduler has taken. */
function nextOf(
  { record, journal }: SubmissionState,
  { part }: Item,
  attempts: readonly EndedAttempt[],
): NextAttempt | undefined {
  if (attempts.length === 0) return { number: 1, notBefore: 0 };
  const next = nextInWorkers(rulesOf(record, part), attempts);
  return journal.isRefusedMemory(next?.memoryBytes) ? undefined : next;
}

function unclaimed({ whole, backlog, waitsFor }: Look, item: Item): ItemState {
  const stopped = stopOf(whole, item);
  if (stopped) return stopped;
  if (backlog.verdict !== "passed") return behindTrial(whole.record, backlog.verdict);
  backlog.unclaimed++;
  return { state: "pending", reason: waitsFor, certainty: "open" };
}

/** For an item that would otherwise still run. */
function stopOf({ journal }: SubmissionState, { number }: Item): ItemState | undefined {
  if (journal.halted) return { state: "failed", reason: journal.halted.reason, certainty: "sure" };
  const cancel = journal.cancelOf(number);
  return cancel && { state: "cancelled", reason: cancel.cancelled?.reason, certainty: "sure" };
}

/** An attempt that a cancel cut short is the cancelled one itself. */
function withAttempts(end: ItemState, attempts: EndedAttempt[]): ItemState {
  const { requeued, ...last } = attempts.at(-1) ?? {};
  if (requeued && end.state === "cancelled") return { ...last, ...end, earlier: attempts.slice(0, -1) };
  return { ...end, output: attempts.at(-1)?.output, earlier: attempts };
}

function endOf(trace: Trace, attempts: readonly EndedAttempt[]): ItemState {
  const { state, reason } = attempts.at(-1) as EndedAttempt;
  return { ...factsOf(trace), state, reason, certainty: "sure" };
}

/** Its worker was killed between its end and the writing of that. */
function completedUnseen(spool: string, trace: Trace, worker: Worker): Trace | undefined {
  const { state } = worker.job.outcome;
  // Where the scheduler ended the worker, the item may have been told to stop, and have exited 0 for that.
  if (trace.stopped || trace.warned || state !== "failed") return undefined;
  const end = reapedEnd(spool, trace);
  return end?.exitCode === 0 && !end.state ? end : undefined;
}

function interruptionBy(worker: Worker): Interruption {
  const state = worker.job.outcome.state === "out-of-memory" ? "out-of-memory" : "lost";
  return { state, reason: `its worker ${endText(worker)}` };
}
