import type { PlanOptions } from "../plan/types.js";
import type { Resources } from "../request/resources.js";
import type { Source } from "../system/fifo.js";
import type { Env } from "../units/env.js";

/** What `plan` takes, and how to lease, start and end the tasks. Here a `request` narrows the live job. */
export interface RunOptions extends Omit<PlanOptions, "command"> {
  /** Lease only GPUs of this model, such as `a100`. */
  gpuType?: string;
  /** Lease only these GPUs, by index or UUID. */
  gpuIds?: string[];
  /** Lease a share of each card, such as `10G`. */
  gpuMemory?: string;
  /** False gives up at once if the GPUs are not free. */
  wait?: boolean;
  /** How long to wait for GPUs. */
  timeoutSeconds?: number;
  /** End the tasks this long after they start, with the status 124. It lets them use cards that are kept for a later start. */
  timeSeconds?: number;
  /** Start each line of output with its task's rank. */
  prefix?: boolean;
  /** Write each task's output to `rank-N.log` in this directory. */
  outputDir?: string;
  /** Between TERM and KILL; 10 unless given. */
  graceSeconds?: number;
  /** How long other nodes may take to start; 300 unless given. */
  startTimeoutSeconds?: number;
  /** Stops the wait or the tasks, and rejects with its reason once they have ended. */
  signal?: AbortSignal;
  /** Gets what the command would print on stderr: warnings, the place in line, the first task to fail. */
  onMessage?: (message: string) => void;
}

export interface RunResult {
  /** 0, or the status of the first task to fail: 128+N for a signal. 124 at the time limit. */
  exitCode: number;
  /** The rank of the first task to fail, where that is known. */
  failedRank: number | null;
}

/** One process to start. */
export interface TaskStart {
  command: readonly string[];
  env: Env;
  /** `null` for a launcher. */
  rank: number | null;
  /** How messages name it. */
  label: string;
  /** Where its output goes, if not to ours. */
  file?: string | undefined;
  prefix?: string | undefined;
  /** The stdout and stderr of what it starts elsewhere, if they do not come through its own. */
  remoteOutput?: readonly Source[] | undefined;
}

/** What supervising needs, whoever is supervised. */
export interface Supervision {
  graceSeconds: number;
  startTimeoutSeconds: number;
  signal: AbortSignal | undefined;
  say(message: string): void;
  /** Subscribes to the signals that should reach the tasks, and returns how to stop. */
  onSignal(listener: (signal: NodeJS.Signals) => void): () => void;
}

/** Options whose request has been read, and its counts put among them. */
export interface CheckedOptions extends RunOptions {
  request?: Resources;
}
