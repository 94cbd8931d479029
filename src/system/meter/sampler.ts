// Looks at a job's processes on this node, from /proc. One pass serves all of this process's samplers.

import { groupBy } from "../../units/group.js";
import { sum } from "../../units/numbers.js";
import { hasExited, type ProcStat } from "../../units/proc-stat.js";
import { namesIn, randomName, tolerate } from "../files.js";
import { procFile, statOf } from "../process-id.js";
import { listPids, type ProcessTable } from "../process-table.js";
import { reaperKind, servesReaper } from "../reaper.js";
import { isAllot } from "../role.js";
import { CpuTime } from "./cpu.js";
import { hasMark, type NodeSample } from "./log.js";
import { MemoryPeak } from "./memory.js";

const PAUSE_MS = { least: 25, most: 250 };
/** Passes may take this share of one CPU, and may save up this many milliseconds of it for a job's start. */
const BUDGET = { share: 0.004, savedMs: 100 };
const THREADS_EVERY_MS = 3000;
/** A new process has its own variables only once it has started its program, which may take this long. */
const SETTLE_MS = 2000;

export interface SamplerOptions {
  /** Its descendants and its group are the job's. */
  root?: number;
  /** The root has served earlier jobs, whose CPU time is in its counts. */
  rootIsReused?: boolean | undefined;
  /** So is whatever has this value in `ALLOT_METER`. */
  mark: string;
  /** Programs whose work is no descendant of theirs. */
  remote: readonly string[];
  /** After each look, with the number of the job's processes. */
  onLook?(processes: number): void;
}

const samplers = new Set<Sampler>();
/** Each process's sampler, if it has one. Others' processes are looked at only while they are new, and cost nothing after. */
const owners = new Map<
  number,
  { sampler: Sampler | undefined; name: string; looks: number; seenAt: number }
>();
let timer: NodeJS.Timeout | undefined;
const credit = { ms: BUDGET.savedMs, at: Date.now() };

export class Sampler {
  readonly startedAt = Date.now();
  private readonly id = randomName();
  private readonly memory = new MemoryPeak();
  private readonly busy: number[] = [];
  private busyAt = this.startedAt;
  private readonly cpu = new CpuTime();
  private sawAllot = false;
  private sawRemote = false;

  constructor(readonly options: SamplerOptions) {
    if (options.root) owners.delete(options.root);
    samplers.add(this);
    if (samplers.size === 1) schedule();
  }

  read(): NodeSample {
    const { id, cpu, sawAllot, sawRemote, busy } = this;
    const { memoryBytes, peakBytes, fileBytes, restBytes } = this.memory;
    const busyThreads = busy.length > 0 ? Math.round((10 * sum(busy)) / busy.length) / 10 : undefined;
    return {
      sampler: id,
      cpuSeconds: cpu.seconds,
      missedSeconds: cpu.missedSeconds,
      memoryBytes,
      peakBytes,
      fileBytes,
      restBytes,
      tasks: Object.fromEntries(this.memory.tasks),
      busyThreads,
      sawAllot,
      sawRemote,
    };
  }

  stop(): void {
    samplers.delete(this);
    if (this.options.root) owners.delete(this.options.root);
    if (samplers.size === 0) clearTimeout(timer);
  }

  look(processes: ProcessTable): void {
    const { root, rootIsReused } = this.options;
    this.cpu.look(rootIsReused ? new Map([...processes].filter(([pid]) => pid !== root)) : processes);
    const work = this.withoutAllot(processes);
    this.memory.look(work, (pid) => taskAbove(pid, processes));
    if (work.size > 0 && Date.now() - this.busyAt >= Math.max(THREADS_EVERY_MS, this.busy.length * 100)) {
      this.busyAt = Date.now();
      this.busy.push(sum([...work].map(([pid, stat]) => runnableThreads(pid, stat))));
    }
    this.options.onLook?.(processes.size);
  }

  /** Less allot's own processes, and the launchers that it started, whose tasks have reapers of their own. */
  private withoutAllot(processes: ProcessTable): ProcessTable {
    const allots = new Set([...processes].flatMap(([pid, stat]) => (isAllot(pid, stat) ? pid : [])));
    this.sawAllot ||= allots.size > 0;
    const isForAllot = ({ parent, name }: ProcStat): boolean => {
      const above = processes.get(parent);
      return allots.has(parent) || (above?.name === name && isForAllot(above));
    };
    const work: ProcessTable = new Map();
    for (const [pid, stat] of processes) {
      const isRemote = this.options.remote.includes(stat.name);
      if (allots.has(pid) || servesReaper(stat) || (isRemote && isForAllot(stat))) continue;
      this.sawRemote ||= isRemote;
      work.set(pid, stat);
    }
    return work;
  }
}

/** Often while a job is young, and never beyond the budget. */
function schedule(): void {
  const youngest = Math.min(...[...samplers].map(({ startedAt }) => Date.now() - startedAt));
  const wanted = Math.min(PAUSE_MS.most, Math.max(PAUSE_MS.least, youngest / 4));
  timer = setTimeout(pass, Math.max(wanted, -credit.ms / BUDGET.share)).unref();
}

function pass(): void {
  // A stream of brief items would use up the budget, and show nothing that their reapers do not.
  if ([...samplers].some(({ startedAt }) => Math.abs(Date.now() - startedAt) > PAUSE_MS.least / 2))
    lookAtAll();
  clearTimeout(timer);
  if (samplers.size > 0) schedule();
}

function lookAtAll(): void {
  const before = process.cpuUsage();
  // With no descriptor to spare there is no look this time, and the job goes on.
  tolerate(() => {
    const groups = groupBy(ownedProcesses(), ([pid]) => owners.get(pid)?.sampler);
    for (const sampler of [...samplers]) sampler.look(new Map(groups.get(sampler)));
  });
  const { user, system } = process.cpuUsage(before);
  const earned = (Date.now() - credit.at) * BUDGET.share;
  credit.ms = Math.min(BUDGET.savedMs, credit.ms + earned) - (user + system) / 1000;
  credit.at = Date.now();
}

function ownedProcesses(): ProcessTable {
  const pids = new Set(listPids());
  for (const pid of owners.keys()) if (!pids.has(pid)) owners.delete(pid);
  const now = Date.now();
  const table: ProcessTable = new Map();
  for (const pid of pids) {
    const { sampler: known, name, looks = 0, seenAt = now } = owners.get(pid) ?? {};
    const isDue = known || looks < 2 || (looks === 2 && now - seenAt > SETTLE_MS);
    const stat = isDue && statOf(pid);
    if (!stat) continue;
    // A task takes its own node's mark as it becomes its reaper.
    const sampler = known && (name === stat.name || !reaperKind(stat)) ? known : ownerOf(pid, stat);
    owners.set(pid, { sampler, name: stat.name, looks: looks + 1, seenAt });
    if (sampler && !hasExited(stat)) table.set(pid, stat);
  }
  return table;
}

function ownerOf(pid: number, { parent, group, session }: ProcStat): Sampler | undefined {
  const all = [...samplers];
  const above = owners.get(parent)?.sampler;
  // A daemon that a reused reaper has adopted is the job's only by its mark.
  const isAdopted = above?.options.rootIsReused && above.options.root === parent && session !== parent;
  const related =
    all.find(({ options: { root } }) => root === pid || root === group) ?? (isAdopted ? undefined : above);
  if (related) return related;
  const variables = procFile(pid, "environ", "utf8");
  return all.find(({ options: { mark } }) => hasMark(variables, mark));
}

function taskAbove(pid: number, processes: ProcessTable): number | undefined {
  const stat = processes.get(pid);
  return reaperKind(stat) === "task" ? pid : stat && taskAbove(stat.parent, processes);
}

function runnableThreads(pid: number, { threads, state }: ProcStat): number {
  if (threads <= 1) return state === "R" ? 1 : 0;
  const states = namesIn(`/proc/${pid}/task`).map((thread) => statOf(`${pid}/task/${thread}`)?.state);
  return states.filter((each) => each === "R").length;
}
