import type { JobState } from "../../../schedulers/kit/control.js";
import type { Scheduler } from "../../../units/scheduler.js";
import type { CodeVersion } from "../../record/format.js";
import type { Asked, AttemptStatus, Used } from "../attempts.js";

/**
 * Where a submitted job stands. What is not known is `null`.
 *
 * @example
 * const { state, exitCode, used }: JobStatus = await attach("slurm:81").status();
 */
export interface JobStatus {
  id: string;
  scheduler: Scheduler;
  state: JobState;
  /** The command's own status, 128+N for a signal. For a sweep, 0 or that of its first failure. */
  exitCode: number | null;
  /** Why it waits, or why it ended as it did, in the scheduler's words where there are any. */
  reason: string | null;
  name: string | null;
  command: string[];
  /** The file with its output; `null` for a whole sweep. */
  output: string | null;
  host: string | null;
  /** In ISO 8601. */
  submittedAt: string;
  /** While it waits: the scheduler's estimate, or with none the latest that time limits allow. For a sweep, its next item's. */
  expectedStartAt: string | null;
  startedAt: string | null;
  endedAt: string | null;
  /** The last attempt's. Memory is for one node; CPUs and GPUs are for the whole job. */
  asked: Asked;
  /** In all of its attempts. For a sweep, the most that any one item used. */
  used: Used;
  /** Each run so far, the last one too. A whole sweep has none; its items do. */
  attempts: AttemptStatus[];
  /** It was warned of its time limit, so even if it completed it may not have finished. For a sweep: an item that completed was. */
  warned: boolean;
  /** The end of its errors or output, if it failed. For a sweep, those of its first failure. */
  lastLines: string[] | null;
  /** The first of several tasks to fail. */
  failedRank: number | null;
  /** What to change in its request. A sweep has it for all of its items together. */
  advice: string[];
  /** Its git tree at submission; `null` outside one. */
  code: CodeVersion | null;
  /** Set if the scheduler could not be asked, so that `state` is only the last one known. */
  warning: string | null;
  /** The ids of the later `--retry-failed` sweeps that ran it, or some of its items, again. All else here includes their work. */
  retriedBy: string[];
  /** With `--learn`: the amount for each node that it last chose, and from what; `null` while that is the request's own. */
  learned?: { memoryBytes: number; runs: number; largestBytes: number } | null;
  /** For a sweep: when it will end at its pace so far, if that can be told. */
  expectedEndAt?: string | null;
  /** For a sweep: how many items are in each state. */
  counts?: Partial<Record<JobState, number>>;
  /** For a sweep: every item, in order. */
  items?: JobStatus[];
}
