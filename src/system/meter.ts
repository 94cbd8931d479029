// What a command and its descendants use, read from /proc. Node has no call that tells it of a child.

import { readFileSync } from "node:fs";
import type { Usage } from "../submit/record/journal.js";
import { namesIn } from "../submit/record/store.js";
import { KiB } from "../units/memory.js";
import { sum } from "../units/numbers.js";
import { readOrEmpty, statOf } from "./process-id.js";
import { self } from "./self.js";

const TICKS_PER_SECOND = 100;
/** What these start is no descendant of theirs, so a figure would be too low, and tempt a user to ask for too little. */
const REMOTE = /^(srun|qrsh|pbsdsh|blaunch|flux|docker|ssh)$/;

interface Gauge extends Usage {
  pid: number;
  since: number;
  next: number;
  blind?: boolean;
}

const gauges = new Set<Gauge>();
let timer: NodeJS.Timeout | undefined;

interface Meter {
  read(): Usage;
  stop(): void;
}

/** Samples often at first and then every few seconds. One pass over /proc serves all meters. */
export function meter(pid: number): Meter {
  const gauge: Gauge = { pid, since: Date.now(), next: Date.now() + 50 };
  gauges.add(gauge);
  if (!timer) timer = setTimeout(sample, 50).unref();
  return {
    read: () => (gauge.blind ? {} : { cpuSeconds: gauge.cpuSeconds, memoryBytes: gauge.memoryBytes }),
    stop: () => void gauges.delete(gauge),
  };
}

/** Whether a meter has seen a launcher whose work it cannot follow. */
export function isBlind(usage: Usage): boolean {
  return !("cpuSeconds" in usage);
}

function sample(): void {
  const [began, spent] = [Date.now(), process.cpuUsage()];
  const due = [...gauges].filter(({ next }) => next <= began);
  const children = due.length > 0 ? childrenByParent() : new Map<number, number[]>();
  for (const gauge of due) {
    const tree = treeOf(gauge.pid, children).flatMap((pid) => measure(pid) ?? []);
    gauge.next = began + Math.min(5000, (began - gauge.since) / 10);
    if (tree.length === 0) continue;
    gauge.blind ||= tree.some(({ name }) => REMOTE.test(name));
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
): { name: string; cpuSeconds: number; resident: number; peak: number } | undefined {
  const stat = statOf(pid);
  if (!stat) return undefined;
  const { name, ownTicks, reapedTicks } = stat;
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
export function reapedCpuSeconds(): number | undefined {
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

/** A process and its descendants, and the members of a group that it leads. */
export function treeOf(root: number, children = childrenByParent()): number[] {
  const tree = new Set([root]);
  for (const pid of tree) for (const child of children.get(pid) ?? []) tree.add(child);
  return [...tree];
}

/** A child that was left to init is still in its group, so the group's leader counts as a parent too. */
function childrenByParent(): Map<number, number[]> {
  const children = new Map<number, number[]>();
  for (const name of namesIn("/proc").filter((each) => /^\d+$/.test(each))) {
    const stat = statOf(name);
    for (const parent of new Set(stat && [stat.parent, stat.group])) {
      if (!children.get(parent)?.push(Number(name))) children.set(parent, [Number(name)]);
    }
  }
  return children;
}
