import { readFileSync, readlinkSync } from "node:fs";
import { errno } from "../errors.js";
import { hasExited, type ProcStat, parseStat } from "../units/proc-stat.js";
import { readOrEmpty } from "./files.js";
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
  return { ...processPlace(), pid, start: statOf(pid)?.start ?? "" };
}

/** Where this process's pids have their meaning. */
export function processPlace(): Pick<ProcessId, "host" | "boot" | "space"> {
  place ??= {
    host: (require("node:os") as typeof import("node:os")).hostname(),
    boot: readOrEmpty(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()),
    space: readOrEmpty(() => readlinkSync("/proc/self/ns/pid")),
  };
  return place;
}

/** `undefined` where it cannot be seen from here: on another host, or in another container. */
export function processLives(other: ProcessId): boolean | undefined {
  const here = processPlace();
  if (here.boot !== other.boot) return here.host === other.host ? false : undefined;
  if (here.space !== other.space || (here.boot === "" && here.host !== other.host)) return undefined;
  const stat = statOf(other.pid);
  if (other.start) return stat?.start === other.start && !hasExited(stat);
  return other.boot === "" && signalPid(other.pid, 0);
}

export function statOf(pid: number | string): ProcStat | undefined {
  return parseStat(procFile(pid, "stat"));
}

/** Whether any user's process has this pid. Unlike `processLives`, it cannot tell one from a later one. */
export function pidIsTaken(pid: number): boolean {
  try {
    return pid > 0 && process.kill(pid, 0);
  } catch (error) {
    return errno(error) === "EPERM";
  }
}

/** One of a process's files in /proc; empty if it has gone, or is not ours to read. */
export function procFile(pid: number | string, name: string, encoding: BufferEncoding = "latin1"): string {
  return readOrEmpty(() => readFileSync(`/proc/${pid}/${name}`, encoding));
}
