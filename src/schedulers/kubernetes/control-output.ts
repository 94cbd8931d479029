import { parseWhole } from "../../units/numbers.js";
import type { Report } from "../kit/control.js";
import { indicesIn, jsonFrom } from "../kit/control-steps.js";

export const TAG_LABEL = "allot-submission";
/** Tells a Job that allot suspended from one that its user did. */
export const HELD_LABEL = "allot-held";

interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
}

interface Step {
  reason?: string;
  message?: string;
  exitCode?: number;
  startedAt?: string;
  finishedAt?: string;
}

/** The fields of a Job or a Pod that tell how it fares. */
interface Item {
  kind: string;
  metadata: { name: string; creationTimestamp?: string } & Partial<
    Record<"labels" | "annotations", Record<string, string>>
  >;
  spec: { suspend?: boolean; nodeName?: string; completions?: number; backoffLimitPerIndex?: number };
  status?: Step & {
    phase?: string;
    conditions?: Condition[];
    containerStatuses?: { name: string; state?: { waiting?: Step; terminated?: Step } }[];
    completedIndexes?: string;
    failedIndexes?: string;
  };
}

type Verdict = Omit<Report, "id">;

/** `kubectl get jobs,pods -o json`. */
export function parseObjects(text: string): Report[] {
  const { items = [] } = jsonFrom<{ items?: Item[] }>("kubectl", text);
  const pods = grouped(
    items.filter(({ kind }) => kind === "Pod"),
    ({ metadata }) => metadata.labels?.["job-name"],
  );
  return items.flatMap((job): Report[] => {
    if (job.kind !== "Job") return [];
    const { name: id, labels } = job.metadata;
    const own = pods.get(id) ?? [];
    const verdicts = job.spec.backoffLimitPerIndex === undefined ? [whole(job, own)] : eachIndex(job, own);
    return verdicts.map((verdict) => ({
      id,
      tag: labels?.[TAG_LABEL] ?? "",
      held: labels?.[HELD_LABEL] === "true",
      ...verdict,
    }));
  });
}

function whole(job: Item, pods: Item[]): Verdict {
  const failure = condition(job, "Failed") ?? condition(job, "FailureTarget");
  if (condition(job, "Complete")) return succeeded(pods);
  if (!failure) return underWay(job, pods);
  return failure.reason === "DeadlineExceeded" ? { state: "timeout" } : failed(pods, failure.message);
}

function eachIndex(job: Item, pods: Item[]): Verdict[] {
  const [good, bad] = [job.status?.completedIndexes, job.status?.failedIndexes].map(
    (list) => new Set(indicesIn(list || undefined)),
  );
  const byIndex = grouped(pods, ({ metadata }) =>
    parseWhole(metadata.annotations?.["batch.kubernetes.io/job-completion-index"] ?? ""),
  );
  const over = condition(job, "Failed");
  return Array.from({ length: job.spec.completions ?? 0 }, (_, index) => {
    const own = byIndex.get(index) ?? [];
    if (good?.has(index)) return { index, ...succeeded(own) };
    return { index, ...(bad?.has(index) || over ? failed(own) : underWay(job, own)) };
  });
}

function underWay(job: Item, pods: Item[]): Verdict {
  if (job.spec.suspend) return { state: "pending", reason: "suspended" };
  const live = pods.filter(({ status }) => status?.phase !== "Failed");
  const waiting = live.filter(({ status }) => status?.phase === "Pending");
  if (pods.length === 0) return { state: "pending", reason: "no pod has been made yet" };
  if (waiting.length === 0) return { state: "running" };
  const obstacle = waiting
    .map((pod) => main(pod)?.waiting ?? condition(pod, "PodScheduled", "False"))
    .find(Boolean);
  if (obstacle)
    return { state: "pending", reason: [obstacle.reason, obstacle.message].filter(Boolean).join(": ") };
  const nodes = [...new Set(waiting.flatMap(({ spec }) => spec.nodeName ?? []))].sort();
  const reason =
    nodes.length > 0
      ? `scheduled onto ${nodes.join(", ")}; no container has started yet`
      : "not scheduled yet";
  return { state: "pending", reason };
}

function succeeded(pods: Item[]): Verdict {
  return { state: "completed", exitCode: 0, seconds: secondsOf(pods.at(-1)) };
}

/** The first pod to fail is the cause: the Job ends the others. */
function failed(pods: Item[], otherwise?: string): Verdict {
  const when = (pod: Item): string => main(pod)?.terminated?.finishedAt ?? "~";
  const [pod] = pods
    .filter(({ status }) => status?.phase === "Failed")
    .sort((a, b) => (when(a) < when(b) ? -1 : 1));
  const end = pod && main(pod)?.terminated;
  const known = { exitCode: end?.exitCode, seconds: secondsOf(pod), reason: pod?.status?.message };
  if (end?.reason === "OOMKilled") return { ...known, state: "out-of-memory" };
  if (pod?.status?.reason === "DeadlineExceeded") return { ...known, state: "timeout" };
  const disruption = pod && condition(pod, "DisruptionTarget");
  if (disruption) return { ...known, state: "preempted", reason: disruption.message };
  const missing = /"allot".* not found/.test(end?.message ?? "") && "the image has no allot on its PATH";
  return { ...known, state: "failed", reason: missing || (end ? end.message : (known.reason ?? otherwise)) };
}

function secondsOf(pod: Item | undefined): number | undefined {
  const { startedAt = "", finishedAt = "" } = (pod && main(pod)?.terminated) ?? {};
  // A container that could not start has the year 1970 here.
  return startedAt > "1971" && finishedAt
    ? (Date.parse(finishedAt) - Date.parse(startedAt)) / 1000
    : undefined;
}

function main({ status }: Item): { waiting?: Step; terminated?: Step } | undefined {
  return status?.containerStatuses?.find(({ name }) => name === "main")?.state;
}

function condition({ status }: Item, type: string, value = "True"): Condition | undefined {
  return status?.conditions?.find((each) => each.type === type && each.status === value);
}

function grouped<Key>(items: Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}
