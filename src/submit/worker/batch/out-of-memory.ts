import { tailOf } from "../../../system/files.js";
import { oomKills } from "../../../system/meter/oom.js";
import { MiB } from "../../../units/memory.js";
import type { Trace } from "../../record/journal/types.js";
import { failureOf } from "../../record/reaped.js";
import { errorsPath, type ItemLaunch } from "../run-item.js";
import type { BatchJob } from "./job.js";

/** How far from the end of a job's errors the scheduler's messages are looked for. */
const MESSAGES_BYTES = MiB;

/** A script may go on past a command that the kernel killed, and even exit 0. It has not completed. */
export function withOutOfMemory(
  end: Trace,
  { control, given: env }: BatchJob,
  launch: ItemLaunch,
  killsBefore: number,
): Trace {
  if (end.state || end.stopped) return end;
  const { cgroup, kills } = oomKills();
  const killed = kills > killsBefore;
  const errors = errorsPath(launch, launch.output);
  if (
    (killed && control.isJobCgroup?.(cgroup, env)) ||
    control.ranOutOfMemory?.(tailOf(errors, MESSAGES_BYTES), env)
  ) {
    const reason =
      end.exitCode === 0
        ? "one of its processes was killed for its memory, and the rest went on"
        : end.reason;
    return { ...failureOf([], errors), ...end, state: "out-of-memory", reason };
  }
  // Other jobs may share the cgroup, so only the scheduler can tell whose process it was.
  return killed ? { ...end, unseenTasks: true } : end;
}
