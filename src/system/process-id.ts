import { readFileSync, readlinkSync } from "node:fs";
import { type ProcStat, parseStat } from "../units/proc-stat.js";
import { signalPid } from "./signals.js";

/** A process, told apart from any later one with its pid. */
export interface ProcessId {
  host: string;
  /** The boot and the pid namespace in which `pid` has its meaning. */
  boot: string;
  space: string;
  pid: number;
  start: string;
}

let place: Pick<ProcessId, "host" | "boot" | "space"> | undefined;

export function identify(pid = process.pid): ProcessId {
  place ??= {
    host: (require("node:os") as typeof import("node:os")).hostname(),
    boot: readOrEmpty(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()),
    space: readOrEmpty(() => readlinkSync("/proc/self/ns/pid")),
  };
  return { ...place, pid, start: statOf(pid)?.start ?? "" };
}

/** `undefined` where it cannot be seen from here: on another host, or in another container. */
export function processLives(other: ProcessId): boolean | undefined {
  const here = identify(other.pid);
  if (here.boot !== other.boot) return here.host === other.host ? false : undefined;
  if (here.space !== other.space || (here.boot === "" && here.host !== other.host)) return undefined;
  if (other.start) return here.start === other.start && !/[ZX]/.test(statOf(other.pid)?.state ?? "X");
  return other.boot === "" && signalTo(other.pid, 0);
}

export function statOf(pid: number | string): ProcStat | undefined {
  return parseStat(readOrEmpty(() => readFileSync(`/proc/${pid}/stat`, "latin1")));
}

/** Whether there was such a process, or such a group for a negative `pid`. */
export function signalTo(pid: number, signal: NodeJS.Signals | 0): boolean {
  // A pid from a damaged file must not become "every process".
  return Math.abs(pid) > 1 && signalPid(pid, signal);
}

/** Text that may not be there, since the process has gone or the system has no such file. */
export function readOrEmpty(read: () => string): string {
  try {
    return read();
  } catch {
    return "";
  }
}

/** For a step whose failure must not stop the work. */
export function tolerate(action: () => unknown): void {
  try {
    action();
  } catch {
    // Each caller says why it can go on.
  }
}
