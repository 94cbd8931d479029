// Weighs what the job's supervisor, the scheduler and the user's own commands say of one item. Pure.
import type { FullShape } from "../../request/shape.js";
import { hasEnded, type JobState, type Report } from "../../schedulers/kit/control.js";
import { mayChange, needsAccount, usageAtEnd, withSteps } from "./accounts.js";
import { attemptEndedBy } from "./journal/ended-attempt.js";
import type { EndedAttempt, Note, Outcome, Trace } from "./journal/types.js";

export interface Evidence {
  shape: FullShape;
  trace: Trace | undefined;
  /** From the scheduler's queue, else from its accounting. */
  report: Report | undefined;
  /**
   * Set while the accounting may yet know better. `awaited`: its answer is a moment away, so an end
   * that it could change is not told. `late`: the end is told, but is not kept.
   */
  accounts?: "awaited" | "late";
  /** When the scheduler last listed its jobs; `undefined` if it has not answered. */
  listedAt: number | undefined;
  cancel: Note | undefined;
  /** It may put itself back in the queue and exit 0, so only the scheduler knows whether it is over. */
  mayRequeue: boolean;
  /** allot's timer gave its warning, which therefore does not show that the scheduler was about to end it. */
  timesWarning?: boolean | undefined;
  /** A job that it waited for and that did not succeed. */
  failedBefore: string | undefined;
  /** The scheduler's own messages for it, and the end that they tell of. */
  messages(): { text: string; end: JobState | undefined };
}

export interface ItemState extends Outcome {
  /** `sure` is for good. `due` has ended as far as its files tell, so the scheduler should be asked soon. */
  certainty: "sure" | "open" | "due";
  /** While it waits, in milliseconds since 1970. */
  expectedStartAt?: number | undefined;
}

type Facts = Omit<Outcome, "state">;

/** Schedulers start their clock before the job's first command, and check it only now and then. */
const slack = (limit: number): number => Math.min(60, 2 + limit / 20);

const NOT_LAUNCHED =
  "its node could not start it, as when that cannot see allot's records; set XDG_STATE_HOME to a directory that all nodes share";

export function decideState(evidence: Evidence): ItemState {
  const { trace, report, shape, accounts } = evidence;
  const decided = weigh(evidence);
  if (!hasEnded(decided.state)) return decided;
  const end = withSteps({ ...decided, ...usageAtEnd(trace, report) }, report, shape);
  if (!accounts || !needsAccount(trace, report)) return end;
  if (accounts === "awaited" && trace && mayChange(end.state))
    return { ...notOver(decided, "running"), reason: undefined, certainty: "due" };
  return { ...end, certainty: "due" };
}

function weigh(evidence: Evidence): ItemState {
  const { trace, listedAt, shape } = evidence;
  const report = believed(evidence);
  const facts = factsOf(trace, report);
  const over = trace?.endedAt !== undefined;
  if (over && trace.state) return { ...facts, state: trace.state, certainty: "sure" };
  // A command that saves its work and exits 0 when told to stop has not completed, nor has one that requeued itself.
  const doubted = evidence.mayRequeue || trace?.warned || trace?.stopped || report?.state === "out-of-memory";
  if (over && trace.exitCode === 0 && !doubted && !ranOut(trace, shape)) {
    return { ...facts, state: "completed", certainty: "sure" };
  }
  if (report?.notLaunched && !trace) return { state: "failed", reason: NOT_LAUNCHED, certainty: "sure" };
  if (report?.blank) {
    const end = forgotten(evidence);
    // Not kept, since the trace of a run may be on its way through a network file system.
    return { ...facts, ...(end.state === "lost" && !trace ? { state: "cancelled", certainty: "due" } : end) };
  }
  if (report && hasEnded(report.state)) return { ...facts, ...reported(evidence, report), certainty: "sure" };

  if (report) return stillListed(evidence, report, facts);
  if (listedAt !== undefined) return { ...facts, ...forgotten(evidence) };
  // The scheduler is silent, which ends no job. Only one that ended by itself is known to be over.
  if (endedAlone(trace) && Number(trace.exitCode) < 128)
    return { ...facts, ...byStatus(trace), certainty: "due" };
  return notOver(facts, trace ? "running" : "pending");
}

/** The scheduler's report, as far as the trace does not contradict it. */
function believed({ trace, report }: Evidence): Report | undefined {
  if (report?.guess && (trace || hasEnded(report.state))) return undefined;
  // The batch script never exits 0 after it was told to stop, whatever status the scheduler has for it.
  return report?.state === "completed" && trace?.stopped
    ? { ...report, state: "cancelled", vague: true }
    : report;
}

function stillListed({ trace, listedAt }: Evidence, report: Report, facts: Facts): ItemState {
  // A trace that is older than the listing is from a run that the scheduler has since requeued.
  const waits = report.state === "pending" && !(trace && trace.at > (listedAt ?? 0));
  if (waits) {
    const earlier = trace?.startedAt ? [...(trace.earlier ?? []), requeuedAttempt(trace)] : undefined;
    const { reason, expectedStartAt } = report;
    return { state: "pending", reason, expectedStartAt, output: trace?.output, earlier, certainty: "open" };
  }
  return { ...notOver(facts, "running"), reason: report.state === "running" ? report.reason : undefined };
}

/** From the last trace of a run that its scheduler has put back in the queue. */
export function requeuedAttempt(trace: Trace): EndedAttempt {
  const reason = [trace.reason, "the scheduler requeued it"].filter(Boolean).join("; ");
  return { ...attemptEndedBy(trace), reason, requeued: true };
}

function notOver(facts: Facts, state: "pending" | "running"): ItemState {
  const certainty = facts.endedAt === undefined ? "open" : "due";
  return { ...facts, exitCode: undefined, endedAt: undefined, state, certainty };
}

/** The scheduler's end, made more exact by what else is known. */
function reported(evidence: Evidence, report: Report): Pick<ItemState, "state" | "reason"> {
  const { trace, shape, cancel, failedBefore } = evidence;
  const { state, reason = trace?.reason, orMemory, seconds = 0 } = report;
  if (state === "timeout" && orMemory !== undefined && shape.memoryBytesPerNode) {
    const limit = shape.timeSeconds;
    const early = limit ? seconds < limit - slack(limit) : orMemory > 0.9 * shape.memoryBytesPerNode;
    return { state: early && !trace?.warned ? "out-of-memory" : "timeout", reason };
  }
  if (state !== "completed" && state !== "failed" && state !== "cancelled") return { state, reason };
  if (!trace && failedBefore) return { state: "cancelled", reason: `${failedBefore} did not succeed` };
  // The batch script's own status may stand for one that the scheduler would take as an order.
  if (endedAlone(trace) && (state !== "cancelled" || Number(trace.exitCode) < 128)) return byStatus(trace);
  if (cancel && state !== "completed") return { state: "cancelled", reason: cancel.cancelled?.reason };
  if (wasKilledAtLimit(evidence, report)) return { state: "timeout" };
  const limit = report.vague && (evidence.messages().end ?? (trace && ranOut(trace, shape) && "timeout"));
  if (limit) return { state: limit };
  return { state, reason: state === "failed" ? whyFailed(evidence, report) : reason };
}

function whyFailed(evidence: Evidence, { reason, exitCode }: Report): string | undefined {
  const { trace } = evidence;
  if (!trace) return reason ?? lastWords(evidence);
  const wasKilled = trace.endedAt === undefined && exitCode === 137;
  return wasKilled ? "allot's own process in the job was killed" : (reason ?? trace.reason);
}

/** Neither the queue nor the accounting knows it. */
function forgotten(evidence: Evidence): Pick<ItemState, "state" | "reason" | "certainty"> {
  const { trace, shape, cancel, failedBefore } = evidence;
  const sure = (state: JobState, reason?: string): ItemState => ({ state, reason, certainty: "sure" });
  const { end } = evidence.messages();
  if (end) return sure(end);
  const killed = trace?.exitCode === 137 || trace?.exitCode === 143;
  if (endedAlone(trace) && !killed) return { ...byStatus(trace), certainty: "sure" };
  if (cancel) return sure("cancelled", cancel.cancelled?.reason);
  if ((trace && ranOut(trace, shape)) || wasDue(evidence)) return sure("timeout");
  if (trace?.stopped) return sure("cancelled");
  if (endedAlone(trace)) return { ...byStatus(trace), certainty: "sure" };
  if (!trace && failedBefore) return sure("cancelled", `${failedBefore} did not succeed`);
  const words = trace ? undefined : lastWords(evidence);
  if (words) return sure("failed", words);
  const reason = `the scheduler no longer knows it, and it left no word of ${trace ? "its end" : "a start"}`;
  return { state: "lost", reason, certainty: "due" };
}

/** The scheduler itself had warned it of its limit. */
function wasDue({ trace, timesWarning }: Evidence): boolean {
  return Boolean(trace?.warned && !timesWarning);
}

function wasKilledAtLimit(evidence: Evidence, { state, vague }: Report): boolean {
  const wasCancelled = state === "cancelled" && !vague;
  return wasDue(evidence) && evidence.trace?.endedAt === undefined && !wasCancelled;
}

function endedAlone(trace: Trace | undefined): trace is Trace & { endedAt: number } {
  return trace?.endedAt !== undefined && !trace.stopped;
}

export function byStatus({ exitCode, reason }: Trace): Pick<ItemState, "state" | "reason"> {
  return { state: exitCode === 0 ? "completed" : "failed", reason };
}

function ranOut({ startedAt, at }: Trace, { timeSeconds }: FullShape): boolean {
  return Boolean(timeSeconds && startedAt && (at - startedAt) / 1000 >= timeSeconds - slack(timeSeconds));
}

/** A job that failed before its supervisor started, as when the node cannot see allot. */
function lastWords(evidence: Evidence): string | undefined {
  const line = evidence.messages().text.trim().split("\n").at(-1);
  return line ? `allot did not start in the job: ${line}` : undefined;
}

export function factsOf(trace: Trace | undefined, report?: Report): Facts {
  const until = trace?.endedAt ?? (report && hasEnded(report.state) ? undefined : trace?.at);
  const own = trace?.startedAt && until ? (until - trace.startedAt) / 1000 : undefined;
  return {
    reason: trace?.reason,
    exitCode: trace?.exitCode ?? report?.exitCode,
    seconds: own ?? report?.seconds ?? (trace?.startedAt && (trace.at - trace.startedAt) / 1000),
    cpuSeconds: trace?.cpuSeconds ?? report?.cpuSeconds,
    memoryBytes: trace?.memoryBytes ?? report?.memoryBytes,
    lowerBound: trace?.lowerBound,
    busyThreads: trace?.busyThreads,
    gpus: trace?.gpus,
    warned: trace?.warned,
    lastLines: trace?.lastLines,
    failedRank: trace?.failedRank,
    host: trace?.host,
    output: trace?.output,
    startedAt: trace?.startedAt,
    endedAt: trace?.endedAt,
    earlier: trace?.earlier,
    node: trace?.node,
    arrayVariables: trace?.arrayVariables,
    jobId: trace?.jobId,
    askedMemoryBytes: trace?.askedMemoryBytes,
  };
}
