import { type Data, isData } from "../../../request/data.js";
import { parseWhole } from "../../../units/numbers.js";
import { field, sortedEntries, wholeAt } from "../fields.js";

/** What one map above a pod template says about the number of its pods. */
interface Copies {
  copies: number;
  /** Whether an autoscaler may add more. */
  mayGrow: boolean;
  /** A key that looks like a count, and that allot has no rule for. */
  unread?: string;
}

/** Kubernetes' own kinds, of which every field is known. */
export const BUILT_IN = /^(Pod|Job|CronJob|JobSet|Deployment|(Stateful|Replica|Daemon)Set)$/;

/** What Kueue, the Flux operator and Katib write for `replicas`. */
const REPLICAS_KEY = new Map([
  ["Workload", "count"],
  ["MiniCluster", "size"],
  ["Experiment", "parallelTrialCount"],
]);
const KATIB_PARALLEL_TRIALS = 3;
const KNATIVE_LEAST = /^autoscaling\.knative\.dev\/(min|initial)-?scale$/i;

/** Keys that never raise the number above what the rules here give. */
const READ = /^((min|max)Replicas|numOfHosts|(min|max)(Count|Size)|max(Failed)?TrialCount)$/;
const COUNT_WORD = /(replicas|count|size|instances|nodes|hosts|pods|workers|executors|slices|parallelism)$/i;
const OF_SOMETHING_ELSE =
  /retry|restart|fail|batch|history|shm|disk|volume|storage|proc|cpu|core|thread|log/i;

/** `kind` is that of the nearest object around `data`. */
export function copiesOf(data: Data, kind: string, where: string): Copies {
  const replicasKey = REPLICAS_KEY.get(kind) ?? "replicas";
  // In an operator's own kind these names may hold a map, with a meaning of its own.
  const whole = (key: string): number | undefined =>
    isData(data[key]) && !BUILT_IN.test(kind) ? undefined : wholeAt(data, key, where);
  const [given, least, most] = [
    whole(replicasKey) ?? whole("replicas"),
    whole("minReplicas"),
    whole("maxReplicas"),
  ];

  let replicas = Math.max(given ?? 1, least ?? 0, knativeLeast(data, where));
  if (kind.startsWith("Ray") && "groupName" in data) {
    replicas = data.suspend === true ? 0 : Math.min(Math.max(given ?? 0, least ?? 0), most ?? Infinity);
  }
  if (kind === "Experiment" && "trialTemplate" in data) {
    replicas = Math.min(given ?? KATIB_PARALLEL_TRIALS, whole("maxTrialCount") ?? Infinity);
  }
  const atOnce = Math.min(whole("parallelism") ?? 1, whole("completions") ?? Infinity);
  const read = [replicasKey, "replicas", "parallelism", ...(data.workerTemplate ? ["size"] : [])];
  return {
    copies: replicas * (whole("numOfHosts") ?? 1) * atOnce,
    mayGrow: (most ?? 0) > replicas,
    unread: BUILT_IN.test(kind) ? undefined : unreadCount(data, read),
  };
}

/** A LeaderWorkerSet's `size` includes the leader. */
export function groupSize(data: Data, key: string, where: string): number {
  if (key !== "workerTemplate") return 1;
  return Math.max(0, (wholeAt(data, "size", where) ?? 1) - (data.leaderTemplate ? 1 : 0));
}

function knativeLeast(data: Data, where: string): number {
  const annotations = field(data, "metadata.annotations");
  if (!isData(annotations)) return 0;
  const bounds = Object.entries(annotations).filter(([key]) => KNATIVE_LEAST.test(key));
  return Math.max(0, ...bounds.map(([, scale]) => wholeAt({ scale }, "scale", where) ?? 0));
}

function unreadCount(data: Data, read: readonly string[]): string | undefined {
  const found = sortedEntries(data).find(([key, value]) => {
    if (!isData(value)) return !read.includes(key) && !READ.test(key) && looksLikeCount(key, value);
    if (read.includes(key)) return true;
    return /scal/i.test(key) && Object.entries(value).some((entry) => looksLikeCount(...entry));
  });
  return found?.[0];
}

function looksLikeCount(key: string, value: unknown): boolean {
  if (!COUNT_WORD.test(key) || OF_SOMETHING_ELSE.test(key) || typeof value === "object") return false;
  return (parseWhole(String(value)) ?? 1) !== 1;
}
