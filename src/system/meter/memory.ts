// A job's memory is what the kernel could not take back from it: anonymous and shared pages, each counted once.
import { groupBy } from "../../units/group.js";
import { KiB, MiB } from "../../units/memory.js";
import { sum } from "../../units/numbers.js";
import { procFile } from "../process-id.js";
import type { ProcessTable } from "../process-table.js";
import type { TaskSample } from "./log.js";

/** From /proc/PID/status, in bytes. */
interface Resident {
  /** Anonymous and shared memory. */
  held: number;
  /** Mapped files, which are the file cache's. */
  file: number;
  /** The most of both together that it has ever had. */
  peak: number;
}

interface Seen extends Resident {
  /** Its part of `held`, where it shares pages with others. */
  share: number;
  mostFile: number;
}

/** Less than this is not worth the time that it takes to find which pages are shared. */
const SMALL_BYTES = 4 * MiB;

/** A script may start any number of tasks, one launch after another. */
const MOST_TASKS = 512;

/** The peak of some processes' memory together, from one look after another. */
export class MemoryPeak {
  memoryBytes = 0;
  peakBytes = 0;
  fileBytes = 0;
  restBytes = 0;
  readonly tasks = new Map<number, TaskSample>();
  private last = new Map<number, Seen>();
  private lastTotal = 0;

  /** `taskOf` gives the pid of the reaper of a process's task. */
  look(processes: ProcessTable, taskOf: (pid: number) => number | undefined): void {
    const residents = readResidents(processes);
    const shares = sharesOf(residents);
    if (residents.size === 0 || !shares) return;
    const total = sum([...shares.values()]);
    const now = new Map<number, Seen>();
    let [largest, fileBytes] = [0, 0];
    for (const [pid, resident] of residents) {
      const before = this.last.get(pid);
      const seen = {
        ...resident,
        share: shares.get(pid) ?? 0,
        mostFile: Math.max(resident.file, before?.mostFile ?? 0),
      };
      now.set(pid, seen);
      largest = Math.max(largest, seen.share);
      fileBytes = Math.max(fileBytes, seen.mostFile);
      this.peakBytes = Math.max(this.peakBytes, seen.peak);
      // A process remembers its own peak, so a spike between two looks counts, beside what the others held throughout.
      if (seen.peak <= (before?.peak ?? 0)) continue;
      const others = Math.min(total - seen.share, this.lastTotal - (before?.share ?? 0));
      const spike = Math.max(0, seen.peak - seen.held - seen.mostFile);
      this.memoryBytes = Math.max(this.memoryBytes, others + seen.share + spike);
    }
    this.memoryBytes = Math.max(this.memoryBytes, total);
    this.last = now;
    this.lastTotal = total;
    this.fileBytes = fileBytes;
    this.restBytes = total - largest;
    for (const [task, members] of groupBy(now, ([pid]) => taskOf(pid))) {
      if (task !== undefined)
        this.noteTask(
          task,
          members.map(([, seen]) => seen),
          total,
        );
    }
  }

  private noteTask(task: number, members: readonly Seen[], nodeBytes: number): void {
    const before = this.tasks.get(task);
    const peakBytes = Math.max(before?.peakBytes ?? 0, ...members.map(({ peak }) => peak));
    const grewAt = before && peakBytes < before.peakBytes * 1.02 ? before.grewAt : Date.now();
    // A share is read later, so it is the larger while a process grows.
    const heldBytes = Math.max(...members.map(({ held, share }) => Math.max(held, share)));
    // Set anew, so that the first is the one that has been gone longest.
    this.tasks.delete(task);
    this.tasks.set(task, { peakBytes, grewAt, heldBytes, nodeBytes });
    const [oldest = task] = this.tasks.keys();
    if (this.tasks.size > MOST_TASKS) this.tasks.delete(oldest);
  }
}

function readResidents(processes: ProcessTable): Map<number, Resident> {
  const residents = new Map<number, Resident>();
  for (const [pid, { parent, hasExecuted }] of processes) {
    // After vfork a child is its parent's memory over again, and the parent sleeps until the child's exec.
    if (!hasExecuted && processes.get(parent)?.state === "D") continue;
    const resident = residentOf(pid);
    if (resident) residents.set(pid, resident);
  }
  return residents;
}

function residentOf(pid: number): Resident | undefined {
  const size = sizesIn(procFile(pid, "status"));
  const [all, file, peak] = [size("VmRSS"), size("RssFile") ?? 0, size("VmHWM") ?? 0];
  return all === undefined ? undefined : { held: all - file, file, peak };
}

/** `undefined` if a large process ended meanwhile: its pages would then count for it, and again for the others. */
function sharesOf(residents: Map<number, Resident>): Map<number, number> | undefined {
  const shares = new Map([...residents].map(([pid, { held }]) => [pid, held]));
  const large = [...residents].filter(([, { held }]) => held > SMALL_BYTES);
  if (large.length < 2) return shares;
  for (const [pid, resident] of large) shares.set(pid, proportionalBytes(pid, resident));
  const gone = large.filter(([pid, { held }]) => (residentOf(pid)?.held ?? 0) < held / 2);
  return sum(gone.map(([, { held }]) => held)) > sum([...shares.values()]) / 10 ? undefined : shares;
}

/** Each page divided among the processes that have it. */
function proportionalBytes(pid: number, { held, file }: Resident): number {
  const size = sizesIn(procFile(pid, "smaps_rollup"));
  const [all, anonymous] = [size("Pss"), size("Pss_Anon")];
  if (anonymous !== undefined) return anonymous + (size("Pss_Shmem") ?? 0);
  // Linux tells the kinds apart since 5.3, and has this file since 4.14.
  return all === undefined ? held : Math.round((all * held) / (held + file));
}

function sizesIn(text: string): (key: string) => number | undefined {
  return (key) => {
    const at = text.indexOf(`\n${key}:`);
    return at < 0
      ? undefined
      : Number.parseInt(text.slice(at + key.length + 2, at + key.length + 30), 10) * KiB;
  };
}
