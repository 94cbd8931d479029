import type { ChildProcess } from "node:child_process";

/**
 * Use this, never `child.kill` or spawn's `signal`. Just after a spawn has failed, Node sends those
 * to pid 0, which is our whole process group: the user's pipeline or batch script.
 */
export function signalChild(child: ChildProcess | undefined, signal: NodeJS.Signals): void {
  if (child?.pid) child.kill(signal);
}

/** False if there is no such process, or group for a negative `pid`, or it is not ours to signal. */
export function signalPid(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}
