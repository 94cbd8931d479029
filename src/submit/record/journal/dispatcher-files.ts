// The two files in a local submission's record that only its dispatcher writes.

import type { ProcessId } from "../../../system/process-id.js";

/** A local submission's dispatcher, its last sign of life, and what it waits for. */
export interface DispatcherSign extends ProcessId {
  at: number;
  waiting?: string;
  /** The item that stands in the leases' line, and the latest time at which it will start. */
  expected?: { item: number; at: number } | undefined;
  /** The process that becomes the next dispatcher if this one is killed, and how often that has happened. */
  standby?: Pick<ProcessId, "pid" | "start">;
  restarts?: number;
  /** It runs inside a scheduler's job, and so cannot be replaced from outside. */
  inJob?: boolean;
}

/** Tells a dispatcher to read its notes now. A process that does not listen for it ignores it. */
export const RELOAD_SIGNAL = "SIGURG";
/** A `DispatcherSign`. */
export const DISPATCHER_FILE = "dispatcher.json";
/** A line for each start and each end: a `Trace`. */
export const DISPATCH_LOG = "traces.jsonl";
