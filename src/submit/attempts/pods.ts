// A job's attempts where each has pods of its own. Pure.

import { POD_STATUS, type PodEnd, type PodOrder, type PodReport } from "../../schedulers/kit/pods.js";
import { groupBy } from "../../units/group.js";
import type { EndedAttempt } from "../record/journal/types.js";
import { budgetFor } from "./policy.js";

/** How much of each budget the earlier attempts have used. */
export interface Spent {
  retries: number;
  resume: number;
}

/** What a pod exits with so that the cluster makes another; `undefined` after the last attempt. */
export function statusForNext(
  { finishing, request }: Pick<PodOrder, "finishing" | "request">,
  spent: Spent,
  end: PodEnd,
): number | undefined {
  if (request.requeue && (end.state === "preempted" || end.state === "lost")) return POD_STATUS.resume;
  const budget = budgetFor(finishing, end);
  if (budget !== "retries" && budget !== "resume") return undefined;
  if (spent[budget] >= (finishing[budget] ?? 0)) return undefined;
  return budget === "retries" ? POD_STATUS.retry : POD_STATUS.resume;
}

/** A pod that may have gone from the cluster. */
export interface KnownPod extends PodReport {
  isGone?: boolean | undefined;
}

export function isPodOver({ end, isGone }: KnownPod): boolean {
  return Boolean(end || isGone);
}

/** One item's pods, for each attempt in turn. An attempt whose pods came and went unseen has none. */
export function podsByAttempt<Pod extends KnownPod>(pods: readonly Pod[]): Pod[][] {
  const attempts: Pod[][] = [];
  const inOrder = pods.toSorted((a, b) => a.createdAt - b.createdAt || a.attempt - b.attempt);
  for (const ofIndex of groupBy(inOrder, ({ index }) => index).values()) {
    let number = 0;
    for (const pod of ofIndex) {
      // The cluster counts from the start again after a job has been suspended.
      number = Math.max(number + 1, pod.told?.attempt ?? pod.attempt);
      while (attempts.length < number) attempts.push([]);
      attempts[number - 1]?.push(pod);
    }
  }
  return attempts.map((each) => each.sort((a, b) => a.index - b.index));
}

/** For an attempt that left no word. Only a pod that has been taken away leaves none. */
export const UNSEEN_END: EndedAttempt = { state: "preempted", reason: "its pod is gone" };

/** What the pods of one attempt say of its end, by their own allot's word and the cluster's. */
export function endOfAttempt(pods: readonly KnownPod[]): PodEnd | undefined {
  // They agree, but for one that got its node just as the rest let go, and was deleted at once.
  const teller = pods.find((pod) => pod.told && !pod.isBeingDeleted) ?? pods.find((pod) => pod.told);
  const { attempt: _attempt, ...told } = teller?.told ?? { state: undefined };
  // The first to fail is the cause.
  const ends = pods.flatMap(({ end }) => end ?? []).sort((a, b) => (a.endedAt ?? 0) - (b.endedAt ?? 0));
  const killed = ends.find(({ state }) => state === "out-of-memory");
  const disruption = pods.find((pod) => pod.disruption)?.disruption;
  if (told.state === undefined) {
    if (killed || !disruption) return killed ?? ends.find(({ state }) => state !== "completed") ?? ends[0];
    return { ...ends[0], state: "preempted", reason: disruption };
  }
  if (killed && told.state !== "out-of-memory" && told.state !== "preempted") {
    const exitCode = told.exitCode ?? killed.exitCode;
    return { ...told, state: "out-of-memory", exitCode, reason: undefined, lowerBound: true };
  }
  if (told.state !== "preempted" && told.state !== "lost") return told;
  // It knows only that it was told to stop, or that another pod fell silent.
  if (disruption) return { ...told, state: "preempted", reason: disruption };
  const silent = pods.find((pod) => !pod.told && pod.end)?.end;
  const cause = ends.find(({ state }) => state === "timeout") ?? silent;
  return cause
    ? {
        ...told,
        state: cause.state === "completed" ? "lost" : cause.state,
        reason: cause.reason ?? told.reason,
      }
    : told;
}
