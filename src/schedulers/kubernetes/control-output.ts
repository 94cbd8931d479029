// What `kubectl get` says of a Job. How each attempt ended is in the reports of its pods, for as long as they are there.

import { groupBy } from "../../units/group.js";
import type { Report } from "../kit/control.js";
import { indicesIn, jsonFrom } from "../kit/control-steps.js";
import { POD_STATUS, type PodReport } from "../kit/pods.js";
import { HELD_LABEL, QUEUE_LABEL } from "./kueue.js";
import { conditionOf, type ListedObject, obstacleOf, podReportOf, TAG_LABEL, timeIn } from "./pod-status.js";

/** Reasons that an event may improve on. */
export const VAGUE_REASONS = {
  noPod: "no pod has been made yet",
  notStarted: "no container has started yet",
  letGo: "some of its pods did not start, so the rest let go",
  podGone: "its pod is gone, and with it the word of how it ended",
};

/** The kubelet tries these again for ever, while the pod holds its node. */
const BAD_IMAGE = /^(ErrImagePull|ImagePullBackOff|InvalidImageName|ErrImageNeverPull)$/;

/** How long after a pod's grace its node may take to report the end. */
const LATE_MS = 60_000;

type Verdict = Omit<Report, "id">;

interface ListedPod {
  object: ListedObject;
  report: PodReport;
}

/** `kubectl get jobs,pods -o json`. */
export function parseObjects(text: string): Report[] {
  const { items = [] } = jsonFrom<{ items?: ListedObject[] }>("kubectl", text);
  const pods = groupBy(
    items.filter(({ kind }) => kind === "Pod").map((object) => ({ object, report: podReportOf(object) })),
    ({ object }) => object.metadata.labels?.["job-name"],
  );
  return items.flatMap((job): Report[] => {
    if (job.kind !== "Job") return [];
    const { name: id, labels } = job.metadata;
    const own = pods.get(id) ?? [];
    if (job.metadata.deletionTimestamp && !own.some(isStopping)) return [];
    return (isSweep(job) ? eachIndex(job, own) : [whole(job, own)]).map((verdict) => ({
      id,
      tag: labels?.[TAG_LABEL] ?? "",
      held: labels?.[HELD_LABEL] === "true",
      ...verdict,
    }));
  });
}

/** A pod on a node that no longer answers stays for ever, but its time to stop has passed. */
function isStopping({ object, report }: ListedPod): boolean {
  const dueAt = timeIn(object.metadata.deletionTimestamp) ?? Infinity;
  return report.startedAt !== undefined && !report.end && Date.now() < dueAt + LATE_MS;
}

/** The indices of a Job of several nodes are those nodes. */
function isSweep({ metadata, spec }: ListedObject): boolean {
  return (spec.completions ?? 1) > 1 && spec.template?.spec?.subdomain !== metadata.name;
}

function whole(job: ListedObject, pods: ListedPod[]): Verdict {
  const known = { pods: pods.map(({ report }) => report) };
  if (conditionOf(job, "Complete")) return { ...known, state: "completed", exitCode: 0 };
  const failure = conditionOf(job, "Failed");
  // Deleting a Job fails its pods.
  if (!failure || job.metadata.deletionTimestamp) return { ...known, ...underWay(job, pods) };
  const { reason, message = "" } = failure;
  if (reason === "DeadlineExceeded") return { ...known, state: "timeout" };
  if (message.includes("DisruptionTarget") || message.includes(`exit code ${POD_STATUS.stopped} `))
    return { ...known, state: "preempted", reason: "its pod was evicted or deleted" };
  if (message.includes(`exit code ${POD_STATUS.letGo} `))
    return { ...known, state: "failed", reason: VAGUE_REASONS.letGo };
  return { ...known, state: "failed", reason: reason === "FailedIndexes" ? VAGUE_REASONS.podGone : message };
}

function eachIndex(job: ListedObject, pods: ListedPod[]): Verdict[] {
  const [good, bad] = [job.status?.completedIndexes, job.status?.failedIndexes].map(
    (list) => new Set(indicesIn(list || undefined)),
  );
  const byIndex = groupBy(pods, ({ report }) => report.index);
  const isOver = conditionOf(job, "Failed");
  return Array.from({ length: job.spec.completions ?? 0 }, (_, index): Verdict => {
    const own = byIndex.get(index) ?? [];
    const known = { index, pods: own.map(({ report }) => report) };
    if (good?.has(index)) return { ...known, state: "completed", exitCode: 0 };
    if ((bad?.has(index) || isOver) && !job.metadata.deletionTimestamp)
      return { ...known, state: "failed", reason: VAGUE_REASONS.podGone };
    return { ...known, ...underWay(job, own) };
  });
}

function underWay(job: ListedObject, pods: ListedPod[]): Verdict {
  const live = pods.filter(({ report }) => !report.end);
  const waiting = live.filter(({ report }) => report.startedAt === undefined).map(({ object }) => object);
  const started = live.length - waiting.length;
  if (started > 0 && waiting.length === 0) return { state: "running" };
  if (job.spec.suspend) {
    const queue = job.metadata.labels?.[HELD_LABEL] ? undefined : job.metadata.labels?.[QUEUE_LABEL];
    return {
      state: "pending",
      reason: queue ? `Kueue has not admitted it from the queue ${queue}` : "suspended",
    };
  }
  if (live.length === 0)
    return pods.length > 0 ? { state: "running" } : { state: "pending", reason: VAGUE_REASONS.noPod };

  const some = started > 0 ? `${started} of ${live.length} pods have started; ` : "";
  const blocked = waiting.find(obstacleOf);
  const obstacle = blocked && obstacleOf(blocked);
  if (blocked && obstacle) {
    const reason = some + [obstacle.reason, obstacle.message].filter(Boolean).join(": ");
    const stuckSince = BAD_IMAGE.test(obstacle.reason ?? "") ? timeIn(blocked.status?.startTime) : undefined;
    return { state: "pending", reason, stuckSince };
  }
  const nodes = [...new Set(waiting.flatMap(({ spec }) => spec.nodeName ?? []))].sort();
  const place =
    nodes.length > 0
      ? `scheduled onto ${nodes.join(", ")}; ${VAGUE_REASONS.notStarted}`
      : "not scheduled yet";
  return { state: "pending", reason: some + place };
}
