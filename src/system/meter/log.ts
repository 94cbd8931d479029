// Each node of a metered job has a log, a JSON object on each line. Only that node appends to it, so it is safe on NFS.

import { appendFileSync, readFileSync } from "node:fs";
import { type Check, having, isText, isTime, isWhole, parseObject } from "../../units/shape-check.js";
import type { GpuUsage } from "../../units/usage.js";
import { readOrEmpty, tolerate } from "../files.js";
import type { ProcessId } from "../process-id.js";
import type { ReaperKind } from "../reaper.js";

/** `NODE LOG`: the node that a process is metered on, and that node's log. It also marks the job's processes there. */
export const METER_VARIABLE = "ALLOT_METER";

/** What a reaper writes when its command has ended. Times are milliseconds since 1970. */
export interface ReapedEnd {
  kind: ReaperKind;
  rank?: number;
  nested?: boolean;
  /** The reaper's. */
  pid: number;
  startedAt: number;
  endedAt: number;
  status: number;
  /** 0 for none. */
  signal: number;
  /** The reaper itself ended it, at its time limit. */
  timedOut: number;
  cpuSeconds: number;
  /** The most that any one of its processes had resident, mapped files included. */
  peakBytes: number;
  /** The last of its stderr in hex, where that was kept. */
  errors: string;
}

/** What a sampler has seen of one task. */
export interface TaskSample {
  /** The highest peak of any of its processes, counted as `ReapedEnd.peakBytes` is. */
  peakBytes: number;
  /** When that was last seen to rise. */
  grewAt: number;
  /** At the last look that found it: what its largest process held, and what the whole node did. */
  heldBytes: number;
  nodeBytes: number;
}

/** What a sampler has seen of one node so far. */
export interface NodeSample {
  /** Each sampler's later lines replace its earlier ones. */
  sampler: string;
  cpuSeconds: number;
  /** About how much more the processes that have gone used after they were last seen. */
  missedSeconds?: number;
  memoryBytes: number;
  /** The highest peak of any one process, counted as `ReapedEnd.peakBytes` is. */
  peakBytes: number;
  /** At the last look: the most that any process had of mapped files, and the memory of all but the largest. */
  fileBytes: number;
  restBytes: number;
  /** By their reapers' pids. */
  tasks?: Record<number, TaskSample>;
  busyThreads?: number;
  /** allot itself ran among them. */
  sawAllot?: boolean;
  /** A program that starts work out of sight ran among them, and not for allot. */
  sawRemote?: boolean;
  gpus?: GpuUsage[];
}

export interface NodeLog {
  /** How many tasks were started that no outer reaper sees. */
  started: number;
  ends: ReapedEnd[];
  samples: NodeSample[];
  /** Why the item's own command could not be started. */
  errno?: number;
  /** The pids of a local item's reaper and of its command, which leads the item's group. */
  reaper?: number;
  command?: number;
  /** The reusable reaper that was about to be told of it. That has taken it once `reaper` is there. */
  offeredTo?: Pick<ProcessId, "pid" | "start">;
}

/** Whether the variables that a process started with have this value of `ALLOT_METER`. */
export function hasMark(variables: string, mark: string): boolean {
  return `\0${variables}`.includes(`\0${METER_VARIABLE}=${mark}\0`);
}

export function meterValue(node: string, log: string): string {
  return `${node} ${log}`;
}

export function parseMeterValue(value: string | undefined): { node: string; log: string } | undefined {
  const [, node, log] = /^(\S+) (\/.*)$/s.exec(value ?? "") ?? [];
  return node && log ? { node, log } : undefined;
}

/** Another node's log, beside the first node's. */
export function logOfNode(log: string, node: string): string {
  return `${log.replace(/@[^/]*$/, "")}@${node.replaceAll("/", "_")}`;
}

/** A full disk costs the job its figures, and nothing else. The first newline ends a line that one cut short. */
export function appendToLog(log: string, entry: NodeSample | { started: number }): void {
  tolerate(() => appendFileSync(log, `\n${JSON.stringify(entry)}\n`, { mode: 0o600 }));
}

const isNumber: Check = (value) => Number.isFinite(value);
const isEnd = having({
  startedAt: isTime,
  endedAt: isTime,
  status: isWhole,
  cpuSeconds: isNumber,
  peakBytes: isWhole,
  errors: isText,
});
const isSample = having({ sampler: isText, cpuSeconds: isNumber, memoryBytes: isNumber });

export function readNodeLog(path: string): NodeLog {
  const log: NodeLog = { started: 0, ends: [], samples: [] };
  const samples = new Map<string, NodeSample>();
  for (const line of readOrEmpty(() => readFileSync(path, "utf8")).split("\n")) {
    const entry = parseObject<ReapedEnd & NodeSample & Partial<NodeLog>>(line);
    if (!entry) continue;
    if (isEnd(entry)) log.ends.push(entry);
    else if (isSample(entry)) samples.set(entry.sampler, entry);
    else {
      log.started += entry.started ?? 0;
      log.offeredTo ??= entry.offeredTo;
      if (entry.kind === "item")
        for (const key of ["errno", "reaper", "command"] as const) log[key] ??= entry[key];
    }
  }
  return { ...log, samples: [...samples.values()] };
}
