import { AllotError } from "../../errors.js";
import type { Env } from "../../host/host.js";
import type { GpuVendor } from "../../node/gpu.js";
import type { Dialects } from "../../request/profile-format.js";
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

/** A partition, with each of its nodes. */
export interface PartitionState extends Limits {
  /** `null` where the scheduler has no partitions, and this is all of its nodes. */
  name: string | null;
  /** Whether a job that names no partition can land here. */
  default: boolean;
  /** Whether it takes and starts jobs now. */
  up: boolean;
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

const VENDORS: [GpuVendor, RegExp][] = [
  ["amd", /(^| )(amd|radeon|instinct|mi ?\d{2,3}[ax]?|gfx\w+|[sdtqc]px nps\d)( |$)/],
  ["intel", /(^| )(intel|pvc|i915|arc|max ?1\d{3}|flex ?1\d0)( |$)/],
  [
    "nvidia",
    /(^| )(nvidia|tesla|geforce|quadro|titan\w*|[rg]tx\w*|([ahlvtpkb]|g[bh])\d{1,4}[a-z]?|\d{2}[6-9]0(ti)?|\dg \d+gb)( |$)/,
  ],
];

/** The vendor that a model's or a resource's name gives away. */
export function vendorOf(name: string): GpuVendor | null {
  const words = name.toLowerCase().replace(/[^a-z\d]+/g, " ");
  return VENDORS.find(([, pattern]) => pattern.test(words))?.[0] ?? null;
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
