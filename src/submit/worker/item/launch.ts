import type { JobState } from "../../../schedulers/kit/control.js";
import type { ReusableReaper } from "../../../system/reusable-reaper.js";
import type { Env } from "../../../units/env.js";
import type { ItemPlace } from "../../freeze/working-copy.js";
import type { Trace } from "../../record/journal/types.js";
import type { ItemMeter } from "../item-meter.js";

export interface ItemWatch extends ItemPlace {
  /** From 1. */
  attempt: number;
  meter: ItemMeter;
  /** It leads a session of its own. */
  apart: boolean;
  /** The time limit, if it is ours to enforce. */
  seconds: number | null;
}

export interface ItemLaunch extends ItemWatch {
  words: readonly string[];
  env: Env;
  output: string;
  /** It goes on with the output of an earlier run. */
  resumes: boolean;
  /** The line between that and its own. */
  heading?: string | undefined;
  /** A time limit that its scheduler enforces, but does not show to the job. */
  schedulerSeconds?: number | null;
  /** Lines for the top of its output. */
  warnings?: readonly string[];
  /** Descriptors for it to inherit. */
  inherit?: readonly number[];
  /** For an item that is `apart`: runs it in place of a new reaper, if it can. It was given `inherit` when it was made. */
  reaper?: ReusableReaper | undefined;
}

export interface RunningItem {
  pid: number;
  /** The trace of its start. */
  started: Trace;
  /** Ends it and all its descendants, with this as the state. */
  stop(state: JobState, options?: { reason?: string; graceMs?: number }): void;
  done: Promise<Trace>;
}

/** An item could not be started. `exitCode` is what a shell would give. */
export class NotStartedError extends Error {
  constructor(
    message: string,
    readonly exitCode: number,
    cause?: unknown,
  ) {
    super(message, { cause });
  }
}

export function whyNotStarted(
  [program = "the command"]: readonly string[],
  code: string | undefined,
): string {
  return code === "ENOENT" ? `${program}: command not found` : `${program} cannot be run (${code})`;
}
