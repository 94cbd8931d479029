import { parsed, warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import type { Bound } from "../../node/cpus.js";
import { sameHost } from "../../units/host-list.js";
import { sum } from "../../units/numbers.js";

export interface Ranks {
  rank: number;
  localRank: number;
  worldSize: number;
  localWorldSize: number;
}

/** What a scheduler says that this process was given. What it does not say is left out. */
export interface Allocation {
  id?: string | undefined;
  name?: string | undefined;
  arrayIndex?: number | undefined;
  /** The shell of `salloc`, which runs on none of the job's nodes. */
  login?: boolean;
  /** The job's script runs once on each of its nodes, not once in all. */
  onEachNode?: boolean;
  /** It is a user's shell: a place to work in, and not one of a program's ranks. */
  interactive?: boolean;
  /** The job's hosts in order, and this host's name among them. */
  hosts?: string[] | undefined;
  host?: string | undefined;
  cpusPerNode?: number[] | undefined;
  gpusPerNode?: number[] | undefined;
  /** The host that each number stands for, where the scheduler's launcher takes numbers. */
  numberedHosts?: string[] | undefined;
  /** The thread count that the scheduler set unasked, if that may be other than `cpus`. */
  presetThreads?: number | undefined;
  /** Only where the user asked for a number of tasks. */
  tasksPerNode?: number[] | undefined;
  cpusPerTask?: number | undefined;
  /** The job's CPUs on this node. */
  cpus?: Bound | undefined;
  memory?: Bound[];
  gpus?: GpuShare | undefined;
  /** Asked only where `gpus` are none and cards can be opened: whether the scheduler just does not hand them out. */
  leavesGpusAlone?(): boolean;
  /** Variables of the job that submitted this one, which the scheduler's launcher would trip over. */
  stale?: string[];
  operator?: Operator;
  /** Set where the scheduler's own launcher started this process. */
  task?: SchedulerTask | undefined;
  /** Seconds since 1970. */
  endTime?: number | undefined;
  /** The same, where it takes a question to the scheduler that nothing else needs. */
  askEndTime?(): number | undefined;
  scratchDir?: string | undefined;
}

/** What a training operator, such as Kubeflow's, has arranged for a framework's tasks. */
export interface Operator {
  /** The framework's variables that it set, and that are therefore not the user's. */
  variables: readonly string[];
  workersPerNode?: number | undefined;
  port?: number | undefined;
  /** Why this node's place among the others is not known. */
  unplaced?: string;
}

export interface GpuShare extends Bound {
  /** Which cards, by the node's indices or by UUID prefixes. */
  ids?: string[] | undefined;
  /** Unless a mask or a cgroup says which, other jobs have been granted the same cards. */
  mayBeUnnamed?: boolean;
}

export interface SchedulerTask extends Ranks {
  /** Tells one launch within a job from another. */
  step: string;
  /** This node's place among the launch's. */
  nodeRank?: number | undefined;
  /** The host of rank 0. */
  headHost?: string | undefined;
  /** This task's own share. */
  cpus?: Bound | undefined;
  /** The launcher binds a node's tasks to one set of CPUs, not each to its own. */
  sharesAffinity?: boolean;
}

export interface Detector {
  /** Whether this process runs under the scheduler. It looks at variables only. */
  present(host: Host): boolean;
  detect(host: Host, hostname: string): Allocation;
}

/** Adds up a host file's entries for each host, and finds this host's. Never a job-wide total. */
export function tally(
  host: Host,
  hostname: string,
  source: string,
  entries: readonly (readonly [string, number])[],
): Pick<Allocation, "hosts" | "host" | "cpusPerNode" | "cpus"> {
  const counts = new Map<string, number>();
  for (const [name, count] of entries) counts.set(name, (counts.get(name) ?? 0) + count);
  const hosts = [...counts.keys()];
  const matching = hosts.filter((name) => sameHost(name, hostname));
  // A container has a name of its own, but a job on one host can only be on that host.
  const own = matching.length === 0 && hosts.length === 1 ? hosts : matching;
  if (own.length === 0)
    warn(host, `${source} does not list this host, ${hostname}; its CPU count is passed over`);
  const value = sum(own.map((name) => counts.get(name) ?? 0));
  return {
    hosts,
    host: own[0],
    cpusPerNode: [...counts.values()],
    cpus: value ? { value, source } : undefined,
  };
}

/** The file that a variable names, each line as words, through `parse`. */
export function namedFile<T>(
  host: Host,
  name: string,
  parse: (words: string[]) => T | undefined,
): T[] | undefined {
  const path = host.env(name);
  if (!path) return undefined;
  const text = host.read(path);
  if (text === undefined) warn(host, `${name} names ${path}, which cannot be read; passed over`);
  return parsed(host, `${name} (${path})`, text, (all) => {
    const lines = all.split("\n").filter((line) => line.trim() !== "");
    const entries = lines.map((line) => parse(line.trim().split(/\s+/)));
    return entries.length > 0 && !entries.includes(undefined) ? (entries as T[]) : undefined;
  });
}

export function bound(value: number | undefined, source: string): Bound | undefined {
  return value === undefined ? undefined : { value, source };
}

/** Ranks that contradict each other are passed over together. */
export function checkedRanks(
  host: Host,
  source: string,
  ranks: { [K in keyof Ranks]: number | undefined },
): Ranks | undefined {
  const { rank, localRank, worldSize, localWorldSize } = ranks;
  if (rank !== undefined && localRank !== undefined && worldSize && localWorldSize) {
    if (rank < worldSize && localRank < localWorldSize && localWorldSize <= worldSize) {
      return { rank, localRank, worldSize, localWorldSize };
    }
  }
  warn(host, `the ranks in ${source} are incomplete or contradict each other; passed over`);
  return undefined;
}
