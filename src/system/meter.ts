// What a command and its descendants use, read from /proc. Node has no call that tells it of a child.

import { readFileSync } from "node:fs";
import { KiB } from "../units/memory.js";
import { sum } from "../units/numbers.js";
import type { ProcStat } from "../units/proc-stat.js";
import type { Usage } from "../units/usage.js";
import { readOrEmpty } from "./files.js";
import { statOf } from "./process-id.js";
import { type ProcessTable, readProcessTable } from "./process-table.js";
import type { ProcessTree } from "./process-tree.js";
import { self } from "./self.js";

const TICKS_PER_SECOND = 100;

export interface Meter {
  read(): Usage;
  /** The last reading, once the tree's root has ended. */
  stop(): Usage;
}

interface MeterOptions {
  /** This process has no other child, so what the kernel counts for its children is exact. */
  alone: boolean;
  /** Programs whose work is no descendant of theirs. With one, a figure would be too low, so there is none. */
  remote: readonly string[];
}

interface Gauge extends Usage, MeterOptions {
  tree: ProcessTree;
  since: number;
  next: number;
  sawRemote?: boolean;
}

const gauges = new Set<Gauge>();
let timer: NodeJS.Timeout | undefined;

/** Samples often at first and then every few seconds. One pass over /proc serves all meters. */
export function startMeter(tree: ProcessTree, options: MeterOptions): Meter {
  const gauge: Gauge = { ...options, tree, since: Date.now(), next: Date.now() + 50 };
  const reapedBefore = options.alone ? reapedCpuSeconds() : undefined;
  gauges.add(gauge);
  if (!timer) timer = setTimeout(sample, 50).unref();
  const read = (): Usage =>
    gauge.sawRemote ? {} : { cpuSeconds: gauge.cpuSeconds, memoryBytes: gauge.memoryBytes };
  return {
    read,
    stop() {
      gauges.delete(gauge);
      if (reapedBefore === undefined) return read();
      const reaped = Math.round(((reapedCpuSeconds() ?? 0) - reapedBefore) * 100) / 100;
      gauge.cpuSeconds = Math.max(gauge.cpuSeconds ?? 0, reaped);
      return read();
    },
  };
}

function sample(): void {
  const [began, spent] = [Date.now(), process.cpuUsage()];
  const due = [...gauges].filter(({ next }) => next <= began);
  const table: ProcessTable = due.length > 0 ? readProcessTable() : new Map();
  for (const gauge of due) {
    const tree = [...gauge.tree.members(table)].map(([pid, stat]) => measure(pid, stat));
    gauge.next = began + Math.min(5000, (began - gauge.since) / 10);
    if (tree.length === 0) continue;
    gauge.sawRemote ||= tree.some(({ name }) => gauge.remote.includes(name));
    gauge.cpuSeconds = Math.max(gauge.cpuSeconds ?? 0, sum(tree.map(({ cpuSeconds }) => cpuSeconds)));
    // A process remembers its own peak, so a spike between two samples still counts.
    const peak = tree.reduce(
      (most, each) => Math.max(most, each.peak),
      sum(tree.map(({ resident }) => resident)),
    );
    gauge.memoryBytes = Math.max(gauge.memoryBytes ?? 0, peak) || undefined;
  }
  // On a machine with many processes a pass is slow, and must stay a small part of one CPU.
  const { user, system } = process.cpuUsage(spent);
  timer =
    gauges.size > 0 ? setTimeout(sample, Math.max(100, ((user + system) / 1000) * 15)).unref() : undefined;
}

function measure(
  pid: number,
  { name, ownTicks, reapedTicks }: ProcStat,
): { name: string; cpuSeconds: number; resident: number; peak: number } {
  const read = (file: string): string => readOrEmpty(() => readFileSync(`/proc/${pid}/${file}`, "utf8"));
  // allot's own start is not the command's.
  const { front, direct } = self();
  const ours =
    /^(node|allot|MainThread)/.test(name) &&
    [front, direct.at(-1)].some((path) => read("cmdline").includes(`${path}\0run\0`));
  const status = ours ? "" : read("status");
  const size = (key: string): number =>
    Number(new RegExp(`^${key}:\\s*(\\d+)`, "m").exec(status)?.[1] ?? 0) * KiB;
  const cpuSeconds = (ownTicks + reapedTicks) / TICKS_PER_SECOND;
  return { name, cpuSeconds, resident: size("VmRSS"), peak: size("VmHWM") };
}

/** The CPU time of all this process's children that have ended: exact, where only one ran. */
function reapedCpuSeconds(): number | undefined {
  const stat = statOf("self");
  return stat && stat.reapedTicks / TICKS_PER_SECOND;
}

/** How many processes the kernel has killed in this cgroup for want of memory. */
export function oomKills(): number {
  const lines = readOrEmpty(() => readFileSync("/proc/self/cgroup", "utf8"));
  const [v1, v2] = [/^\d+:[^:]*\bmemory\b[^:]*:(.*)/m, /^0::(.*)/m].map(
    (pattern) => pattern.exec(lines)?.[1],
  );
  const path =
    v1 === undefined ? `/sys/fs/cgroup${v2}/memory.events` : `/sys/fs/cgroup/memory${v1}/memory.oom_control`;
  return Number(/^oom_kill (\d+)/m.exec(readOrEmpty(() => readFileSync(path, "utf8")))?.[1] ?? 0);
}
