// A pod can write no trace, so one is made from what the cluster and the keeper know of an item's pods.

import { hasEnded, type Report } from "../../../schedulers/kit/control.js";
import type { PodEnd } from "../../../schedulers/kit/pods.js";
import { endOfAttempt, isPodOver, type KnownPod, podsByAttempt, UNSEEN_END } from "../../attempts/pods.js";
import { asLastAttempt } from "../../attempts/standing.js";
import { attemptEndedBy } from "../../record/journal/ended-attempt.js";
import type { EndedAttempt, Trace } from "../../record/journal/types.js";
import { type Item, unsureItems } from "../../record/submission.js";
import { readSentFiles } from "../scheduler/read-files.js";
import type { SchedulerView } from "../scheduler/view.js";
import { keptOutputPath, readKept, withPods } from "./kept.js";

/** What GNU's and BusyBox's `timeout` exit with, which keep the limit in a pod that has no allot to. */
const TIMEOUT_STATUSES = [124, 137, 143];

export function readPods(view: SchedulerView): void {
  const { submission } = view;
  const standings = unsureItems(submission).map((item) => ({ item, ...standingOf(view, item) }));
  for (const { item, trace } of standings) {
    if (trace) submission.journal.traces.set(item.number, trace);
    else submission.journal.traces.delete(item.number);
  }
  readSentFiles(view);
  for (const { item, earlier } of standings) {
    const { outcome } = item;
    if (hasEnded(outcome.state) || earlier.length === 0) continue;
    const isBetween = outcome.startedAt === undefined;
    const reason = [`attempt ${earlier.length + 1} is next`, outcome.reason].filter(Boolean).join(": ");
    item.outcome = isBetween ? { ...outcome, state: "pending", reason, earlier } : { ...outcome, earlier };
  }
}

function standingOf(view: SchedulerView, item: Item): { trace?: Trace; earlier: EndedAttempt[] } {
  const { submission } = view;
  const report = view.reportOf(view.queue, item);
  const attempts = podsByAttempt(withPods(readKept(submission, item.number).pods, report?.pods ?? []));
  const traces = attempts.map((pods) => traceOf(view, item, pods));
  const ended = traces.map((trace) => (trace?.state ? attemptEndedBy(trace) : { ...UNSEEN_END }));
  const [pods, last] = [attempts.at(-1) ?? [], traces.at(-1)];
  const earlier = ended.slice(0, -1);
  const common = { item: item.number, at: 0, earlier: earlier.length > 0 ? earlier : undefined };
  if (!last) return { earlier, trace: common.earlier && common };

  const id = submission.journal.ids.get(item.part) ?? "";
  const isOver = report ? hasEnded(report.state) : view.listedAt !== undefined && view.listed.has(id);
  const isStopped =
    last.state === undefined || last.state === "preempted" || last.state === "lost" || wasKilled(pods);
  if (isOver && !report && isStopped && !pods.some(({ disruption }) => disruption)) {
    // Its Job was deleted.
    const trace = { ...last, state: undefined, reason: undefined, lastLines: undefined, stopped: true };
    // With no word of its end, a start alone would read as a run of no time.
    const startedAt = last.endedAt === undefined ? undefined : last.startedAt;
    return { earlier, trace: { ...trace, startedAt, earlier: common.earlier } };
  }
  // The next attempt's pods are still to come, or came and went unseen.
  const asksAgain =
    pods.some(({ asksAgain }) => asksAgain) && pods.every((pod) => pod.asksAgain || pod.isGone);
  if (asksAgain) return { earlier: ended, trace: { ...common, earlier: ended, stopped: isOver && !report } };
  if (isOver) return { earlier, trace: { ...withWholeReason(view, last, report), earlier: common.earlier } };

  const { host, output, startedAt } = last;
  // An `endedAt` with no status has the cluster asked again soon.
  const endedAt = pods.every(isPodOver) && report ? last.endedAt : undefined;
  const hasAll =
    pods.length >= submission.shapeOf(item).nodes && pods.every((pod) => pod.startedAt !== undefined);
  if (!hasAll || (pods.every(isPodOver) && report?.state === "pending")) return { earlier, trace: common };
  return { earlier, trace: { ...common, host, output, startedAt, endedAt, at: Date.now() } };
}

/** For the last attempt of a job that is over. */
function withWholeReason({ submission }: SchedulerView, trace: Trace, report: Report | undefined): Trace {
  const { state } = trace;
  if (!state) return trace;
  // The Job of allot 0.1.0 kept the time limit, by deleting the pods.
  if (report?.state === "timeout") return { ...trace, state: "timeout", reason: undefined };
  if (report?.obstacle) return { ...trace, reason: `${trace.reason}: ${report.obstacle}` };
  if (trace.startedAt === undefined) return trace;
  const { reason } = asLastAttempt(submission.record.finishing ?? {}, { ...trace, state, certainty: "sure" });
  return { ...trace, reason };
}

/** With no allot in them to say that they were told to stop. */
function wasKilled(pods: readonly KnownPod[]): boolean {
  return pods.every(({ told, isBeingDeleted }) => !told && isBeingDeleted);
}

/** `undefined` if none of them has started or ended. */
function traceOf({ submission }: SchedulerView, item: Item, pods: readonly KnownPod[]): Trace | undefined {
  const starts = pods.flatMap(({ startedAt }) => startedAt ?? []);
  const end = endOfAttempt(pods);
  if (starts.length === 0 && !end) return undefined;
  const place = { item: item.number, host: pods[0]?.node, output: keptOutputPath(submission, item.number) };
  if (!end) return { ...place, at: Math.max(...starts), startedAt: Math.min(...starts) };
  const at = end.endedAt ?? Math.max(...pods.map(({ createdAt }) => createdAt));
  const ranSeconds = (at - (end.startedAt ?? at)) / 1000;
  const limit = submission.shapeOf(item).timeSeconds ?? Infinity;
  const isUntold = !pods.some(({ told }) => told);
  const state = isUntold && hasTimedOut(end, ranSeconds, limit) ? "timeout" : end.state;
  return { ...place, ...end, state, at, endedAt: at };
}

/** For a pod with no allot. The cluster's times are whole seconds. */
function hasTimedOut({ state, exitCode = 0 }: PodEnd, ranSeconds: number, limit: number): boolean {
  // BusyBox's `timeout` passes on the 0 of a command that saves its work when told to stop.
  if (state === "completed") return ranSeconds >= limit;
  return state === "failed" && TIMEOUT_STATUSES.includes(exitCode) && ranSeconds >= limit - 1;
}
