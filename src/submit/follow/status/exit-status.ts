import type { JobState } from "../../../schedulers/kit/control.js";
import type { JobStatus } from "./types.js";

/** What `allot wait` exits with. */
export function exitStatusOf({ state, exitCode, counts }: JobStatus): number {
  const fixed: Partial<Record<JobState, number>> = {
    completed: 0,
    timeout: 124,
    cancelled: 143,
    preempted: 143,
    lost: 125,
  };
  return fixed[state] ?? (counts ? 1 : exitCode || (state === "out-of-memory" ? 137 : 125));
}
