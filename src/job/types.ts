import type { GpuVendor } from "../node/gpu.js";
import type { Scheduler } from "../units/scheduler.js";

/** One limit that detection found. */
export interface Limit {
  resource: "cpus" | "memoryBytes" | "gpus";
  /** A CPU quota keeps its fraction here. */
  value: number;
  source: string;
  /** The tightest limit on its resource. */
  won: boolean;
}

/** What this process was really given. */
export interface Job {
  scheduler: Scheduler;
  /** `login` is the shell of `salloc`; `local` is a process with no scheduler and no launcher. */
  kind: "task" | "batch" | "login" | "local";
  id: string | null;
  name: string | null;
  arrayIndex: number | null;
  /** This host, as the scheduler names it. */
  host: string;
  /** The whole job's hosts, in order. */
  hosts: string[];
  /** Where rank 0 runs. */
  headHost: string;
  port: number;
  scratchDir: string;
  rank: number;
  localRank: number;
  worldSize: number;
  localWorldSize: number;
  /** Whole CPUs for this process: rounded down, and at least 1. */
  cpus: number;
  /** The cap on this node; tasks may share it. */
  memoryBytes: number;
  /** `null` only if there are cards that cannot be counted. */
  gpus: number | null;
  gpuVendor: GpuVendor | null;
  /** What a child's visibility variable takes: indices, UUIDs or MIG ids. */
  gpuIds: string[];
  /** One for each of `gpuIds`; `null` where the driver gives none. */
  gpuUuids: (string | null)[];
  /** `null` where the scheduler does not tell it. */
  timeLeftSeconds: number | null;
  /** The limit that won, for each resource. */
  sources: Record<Limit["resource"], string>;
  /** Every limit that was found. */
  limits: Limit[];
  /** Sources that were passed over, and why. */
  warnings: string[];
}
