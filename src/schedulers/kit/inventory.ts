import { AllotError } from "../../errors.js";
import type { GpuVendor } from "../../node/gpu.js";
import type { RequestFields } from "../../request/fields.js";
import type { Dialects } from "../../request/profile-format.js";
import type { Env } from "../../units/env.js";
import { quoted } from "../../units/words.js";

/** What a scheduler tells of its nodes, one by one. */
export interface Inventory {
  name: string | null;
  version: string | null;
  partitions: PartitionState[];
  notes: string[];
}

export interface InventoryOptions {
  env: Env;
  signal?: AbortSignal;
  profile: Dialects;
  /** Whether partitions that the site hides are wanted too. */
  hidden?: boolean;
}

/** What a partition allows one job. `null` is no limit. */
export interface Limits {
  timeLimitSeconds: number | null;
  minNodes: number | null;
  maxNodes: number | null;
  maxCpusPerNode: number | null;
  maxMemoryBytesPerNode: number | null;
  maxMemoryBytesPerCpu: number | null;
}

export const NO_LIMITS: Limits = {
  timeLimitSeconds: null,
  minNodes: null,
  maxNodes: null,
  maxCpusPerNode: null,
  maxMemoryBytesPerNode: null,
  maxMemoryBytesPerCpu: null,
};

/** Amounts over all of a job's nodes. `null` is no limit. */
export type JobTotals = Record<"cpus" | "gpus" | "memoryBytes", number | null>;

/** A partition, with each of its nodes. */
export interface PartitionState extends Limits {
  /** `null` where the scheduler has no partitions, and this is all of its nodes. */
  name: string | null;
  /** Whether a job that names no partition can land here. */
  default: boolean;
  /** Whether it takes and starts jobs now. */
  up: boolean;
  wholeJob?: { least: JobTotals; most: JobTotals };
  nodes: NodeState[];
}

export interface GpuState {
  vendor: GpuVendor | null;
  /** As the scheduler spells it. */
  model: string | null;
  count: number;
  free: number | null;
}

/** What jobs can have of one node. */
export interface NodeState {
  cpus: number;
  /** The scheduler hands out CPUs in groups of this size. */
  cpusPerCore: number;
  memoryBytes: number | null;
  /** `null` if there are cards that cannot be counted. */
  gpus: readonly GpuState[] | null;
  freeCpus: number | null;
  freeMemoryBytes: number | null;
  /** Whether it takes new jobs. */
  up: boolean;
  /** What a `constraint` can ask for. */
  features: readonly string[];
  /** The most that one job can have, where that is less than the node: a fixed slot, or what daemons leave. */
  slot?: { cpus: number; memoryBytes: number; gpus: number };
  /** Its own time limit, where that differs between a partition's nodes. */
  timeLimitSeconds?: number | null;
  /** Why an ordinary job is never placed on it. */
  barred?: string;
}

export type FeatureTest = (features: readonly string[]) => boolean;

/** Where a scheduler departs from the plain way to fit a request to a node. */
export interface FitRules {
  /** Tasks are never spread over several nodes. */
  oneNode?: boolean;
  /** A constraint as a test of one node; `undefined` if it cannot be checked. */
  featureTest?(constraint: string): FeatureTest | undefined;
  /** In MiB: it rounds a node's memory up to a multiple of this. */
  memoryStep?(cpus: number, profile: Dialects): number;
  /** Whether it can book these GPUs beside these CPUs. */
  canPair?(gpus: number, cpus: number, profile: Dialects): boolean;
  /** Whether one of its own options asks for all of a node's memory, and so does not leave that open. */
  asksAllMemory?(request: RequestFields): boolean;
  /** It adds CPUs to a job that asks for more memory than its own may have. Others never start such a job. */
  addsCpusForMemory?: boolean;
  /** The constraint that asks for a GPU model which is one of a node's features, if `gpuType` would not find it. */
  constraintForModel?(name: string, request: RequestFields, profile: Dialects): string | undefined;
}

/** Nodes are alike, so the same few texts come thousands of times. */
export function once<Value>(read: (text: string) => Value): (text: string) => Value {
  const seen = new Map<string, Value>();
  return (text) => {
    if (!seen.has(text)) seen.set(text, read(text));
    return seen.get(text) as Value;
  };
}

export function unreadable(command: string, line: string): AllotError {
  return new AllotError("scheduler", `${command} printed a line that allot cannot read: ${quoted(line)}`, {
    hint: `check that ${command} is the scheduler's own program, and not a wrapper`,
  });
}
