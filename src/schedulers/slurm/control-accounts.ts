// Reads sacct. A job's own row has its state and all its CPU time; only its steps' rows have memory.

import { parseWhole, sum } from "../../units/numbers.js";
import { hasEnded, type JobState, type Report } from "../kit/control.js";
import { clockSeconds, indicesIn, sizeBytes } from "../kit/control-steps.js";
import { slurmExit, slurmState } from "./control-output.js";

export const ACCOUNT_FIELDS = "JobID,State,ExitCode,ElapsedRaw,TotalCPU,MaxRSS,NNodes,NTasks,TRESUsageInTot";

/** Slurm samples memory, usually every 30 s, so the peak of a shorter job is easily missed. */
const WELL_SAMPLED_SECONDS = 120;

interface Step {
  name: string;
  state: JobState;
  tasks: number | undefined;
  /** The least that its fullest node held. */
  memoryBytes: number;
}

/** One job or element, and the row that it came from. */
export interface Account {
  report: Report;
  row: readonly string[];
}

export function parseSacct(text: string): Report[] {
  return accountsIn(text.split("\n").map((line) => line.split("|"))).map(({ report }) => report);
}

/** Each row starts with the values of `ACCOUNT_FIELDS`. */
export function accountsIn(rows: readonly (readonly string[])[]): Account[] {
  const jobs = new Map<string, { id: string; index?: number; row: readonly string[]; steps: Step[] }>();
  for (const row of rows) {
    const [, id, range, step] = /^(\d+)(?:_(\d+|\[[\d,:%-]+\]))?(?:\.(\S+))?$/.exec(row[0] ?? "") ?? [];
    if (id === undefined) continue;
    for (const index of indicesIn(range?.replace(/%\d+/, "")) ?? [undefined]) {
      const key = `${id}_${index}`;
      // A range can still hold an element that has since started, and has a row of its own.
      const isStale = range?.startsWith("[") && jobs.has(key);
      if (step) jobs.get(key)?.steps.push(stepOf(step, row));
      else if (!isStale) jobs.set(key, { id, index, row, steps: [] });
    }
  }
  return [...jobs.values()].map(({ id, index, row, steps }) => ({
    report: { id, index, ...endOf(row, steps) },
    row,
  }));
}

function stateIn(text = ""): JobState {
  // As in "CANCELLED by 1000".
  return slurmState(text.replace(/\W.*/, ""));
}

function stepOf(name: string, row: readonly string[]): Step {
  const [, word, , , , largestTask, nodes = "", tasks = "", totals = ""] = row;
  const allTasks = sizeBytes(/(?:^|,)mem=([^,]+)/.exec(totals)?.[1]) ?? 0;
  const meanNode = Math.round(allTasks / (parseWhole(nodes) || Infinity));
  return {
    name,
    state: stateIn(word),
    tasks: parseWhole(tasks),
    memoryBytes: Math.max(sizeBytes(largestTask) ?? 0, meanNode),
  };
}

function endOf(row: readonly string[], steps: readonly Step[]): Omit<Report, "id" | "index"> {
  const [, word, status = "", elapsed, cpu] = row;
  const [code = 0, signal = 0] = status.split(":").map(Number);
  const state = stateIn(word);
  const seconds = Number(elapsed) || undefined;
  const cpuSeconds = clockSeconds(cpu) || undefined;
  const memoryBytes = peakOf(steps);
  const isWhole = (seconds ?? 0) >= WELL_SAMPLED_SECONDS && isOneTask(steps) && steps.every(endedByItself);
  return {
    state,
    ...slurmExit(state, code, signal),
    seconds,
    cpuSeconds,
    memoryBytes,
    lowerBound: (!isWhole && (cpuSeconds ?? memoryBytes) !== undefined) || undefined,
    steps: {
      outOfMemory: steps.find((step) => step.state === "out-of-memory")?.name,
      unfinished: steps.some((step) => !hasEnded(step.state)),
      taskMemoryBytes: peakOf(steps.filter(({ name }) => name !== "batch" && name !== "extern")),
    },
  };
}

function peakOf(steps: readonly Step[]): number | undefined {
  return steps.reduce((most, { memoryBytes }) => Math.max(most, memoryBytes), 0) || undefined;
}

/** Whether one task held nearly all the memory. Nothing tells whether the peaks of several came together. */
function isOneTask(steps: readonly Step[]): boolean {
  const peak = peakOf(steps) ?? 0;
  const total = sum(steps.map(({ memoryBytes }) => memoryBytes));
  return (
    peak > 0 && total <= 1.1 * peak && steps.every(({ name, tasks }) => name === "extern" || tasks === 1)
  );
}

/** What a killed step used since its last sample is not counted. */
function endedByItself({ state }: Step): boolean {
  return state === "completed" || state === "failed";
}
