// After `unshare --pid` with no new /proc, /proc/PID is some other process than the one that we call PID.

import { readlinkSync } from "node:fs";
import { readOrEmpty } from "./files.js";
import { statOf } from "./process-id.js";

/** Whether /proc numbers processes as another pid namespace does. */
export function procIsForeign(): boolean {
  const listed = ownPidInProc();
  return listed !== undefined && listed !== process.pid;
}

/** The number under which /proc lists a process. A foreign one tells that only of this process and its parent. */
export function pidInProc(pid: number): number | undefined {
  if (!procIsForeign()) return pid;
  if (pid === process.pid) return ownPidInProc();
  return pid === process.ppid ? statOf("self")?.parent : undefined;
}

function ownPidInProc(): number | undefined {
  return Number(readOrEmpty(() => readlinkSync("/proc/self"))) || undefined;
}
