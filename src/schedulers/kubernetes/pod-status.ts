// What `kubectl get` says of one pod.

import { parseWhole } from "../../units/numbers.js";
import { having, isWhole, oneOf, parseObject } from "../../units/shape-check.js";
import { STATES } from "../kit/control.js";
import { POD_STATUS, type PodEnd, type PodReport } from "../kit/pods.js";

export const TAG_LABEL = "allot-submission";
/** kubectl reads it too, to choose a container. */
export const MAIN_ANNOTATION = "kubectl.kubernetes.io/default-container";
export const MARKED_ANNOTATION = "allot-marks-log";

interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
}

export interface ContainerStep {
  reason?: string;
  message?: string;
  exitCode?: number;
  startedAt?: string;
  finishedAt?: string;
}

interface ContainerStatus {
  name: string;
  state?: Partial<Record<"waiting" | "running" | "terminated", ContainerStep>>;
}

/** The fields of a Job or a Pod that tell how it fares. */
export interface ListedObject {
  kind: string;
  metadata: {
    name: string;
    creationTimestamp?: string;
    deletionTimestamp?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
  };
  spec: {
    suspend?: boolean;
    nodeName?: string;
    completions?: number;
    template?: { spec?: { subdomain?: string } };
  };
  status?: ContainerStep & {
    phase?: string;
    startTime?: string;
    conditions?: Condition[];
    initContainerStatuses?: ContainerStatus[];
    containerStatuses?: ContainerStatus[];
    completedIndexes?: string;
    failedIndexes?: string;
  };
}

export function conditionOf({ status }: ListedObject, type: string, value = "True"): Condition | undefined {
  return status?.conditions?.find((each) => each.type === type && each.status === value);
}

export function podReportOf(pod: ListedObject): PodReport {
  const { name, annotations = {}, creationTimestamp, deletionTimestamp } = pod.metadata;
  const counted = (key: string): number => parseWhole(annotations[`batch.kubernetes.io/${key}`] ?? "") ?? 0;
  const isMarked = MARKED_ANNOTATION in annotations;
  const container = (isMarked && annotations[MAIN_ANNOTATION]) || "main";
  const { running, terminated } =
    pod.status?.containerStatuses?.find((each) => each.name === container)?.state ?? {};
  const told = parseObject<PodEnd>(terminated?.message ?? "");
  const isTold = having({ state: oneOf(STATES), attempt: isWhole })(told);
  const disruption = disruptionOf(pod);
  const again: unknown[] = [POD_STATUS.retry, POD_STATUS.resume];
  return {
    name,
    container,
    index: counted("job-completion-index"),
    attempt: counted("job-index-failure-count") + counted("job-index-ignored-failure-count") + 1,
    createdAt: timeIn(creationTimestamp) ?? 0,
    node: pod.spec.nodeName,
    startedAt: timeIn((running ?? terminated)?.startedAt),
    isMarked,
    isBeingDeleted: deletionTimestamp !== undefined || undefined,
    disruption,
    end: endOf(pod, isTold ? { ...terminated, message: undefined } : terminated, disruption),
    told: isTold ? told : undefined,
    asksAgain: (isTold && again.includes(terminated?.exitCode)) || undefined,
  };
}

/** The kubelet's own eviction, as for a full disk, may set no condition. */
function disruptionOf(pod: ListedObject): string | undefined {
  const { reason, message } = conditionOf(pod, "DisruptionTarget") ?? {};
  return pod.status?.reason === "Evicted" ? `evicted: ${pod.status.message?.trim()}` : (message ?? reason);
}

function endOf(
  pod: ListedObject,
  main: ContainerStep | undefined,
  disruption: string | undefined,
): PodEnd | undefined {
  const { phase, reason, message, initContainerStatuses = [] } = pod.status ?? {};
  if (!main && phase !== "Succeeded" && phase !== "Failed") return undefined;
  const known = {
    exitCode: main?.exitCode,
    startedAt: timeIn(main?.startedAt),
    endedAt: timeIn(main?.finishedAt),
  };
  // Also if it exited 0: one of its processes was killed, and the rest went on.
  if (main?.reason === "OOMKilled") return { ...known, state: "out-of-memory" };
  if (reason === "DeadlineExceeded") return { ...known, state: "timeout", reason: message };
  if (disruption) return { ...known, state: "preempted", reason: disruption };
  if (main ? main.exitCode === 0 : phase === "Succeeded")
    return { ...known, state: "completed", exitCode: 0 };
  const first = initContainerStatuses.find(({ state }) => state?.terminated?.exitCode);
  if (first) {
    const { exitCode, message: words } = first.state?.terminated ?? {};
    const cause = `its init container ${first.name} failed with status ${exitCode}`;
    return { state: "failed", reason: words ? `${cause}: ${words.trim()}` : cause };
  }
  const missing = /"allot".* not found/.test(main?.message ?? "") && "the image has no allot on its PATH";
  return { ...known, state: "failed", reason: missing || (main?.message ?? message)?.trim() };
}

/** What keeps a pod from starting, if anything is known to. */
export function obstacleOf(pod: ListedObject): ContainerStep | undefined {
  const { initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  const waits = [...initContainerStatuses, ...containerStatuses].flatMap(({ state }) => state?.waiting ?? []);
  return waits.find(({ message }) => message) ?? conditionOf(pod, "PodScheduled", "False");
}

export function timeIn(text: string | undefined): number | undefined {
  // A container that could not start has the year 1970 here.
  return text && text > "1971" ? Date.parse(text) : undefined;
}
