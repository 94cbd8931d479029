import { parseWhole } from "../../units/numbers.js";
import { hasEnded, type JobState, type Report } from "../kit/control.js";
import { clockSeconds } from "../kit/control-steps.js";

/** With no width, squeue cuts nothing short. The command, which may hold anything, comes last. */
export const QUEUE_FIELDS =
  "ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:|,TimeUsed:@,StartTime:|,Reason:|,Command:";

const STATES: Record<string, JobState> = {
  COMPLETED: "completed",
  FAILED: "failed",
  TIMEOUT: "timeout",
  DEADLINE: "timeout",
  OUT_OF_MEMORY: "out-of-memory",
  PREEMPTED: "preempted",
  CANCELLED: "cancelled",
  NODE_FAIL: "lost",
  BOOT_FAIL: "lost",
};

/** What Slurm gives as the signal when a node cannot start a batch script, as when its output cannot be opened. */
const LAUNCH_FAILURE = 53;

export function slurmState(word: string): JobState {
  return (
    STATES[word] ?? (/^(PENDING|CONFIGURING|REQUEUE|RESV_DEL|SPECIAL)/.test(word) ? "pending" : "running")
  );
}

/** Only a job that ended by itself has a status of its own. */
export function slurmExit(
  state: JobState,
  status: number,
  signal: number,
): Pick<Report, "exitCode" | "notLaunched"> {
  if (state !== "completed" && state !== "failed") return {};
  if (signal === LAUNCH_FAILURE) return { notLaunched: true };
  return { exitCode: signal ? 128 + signal : status };
}

/** A waiting job's start time is the backfill scheduler's estimate, or N/A before that has made one. */
export function estimateIn(state: JobState, start: string): number | undefined {
  return (state === "pending" && (parseWhole(start) ?? 0) * 1000) || undefined;
}

export function parseSqueue(text: string): Report[] {
  return text.split("\n").flatMap((line) => queueReport(line.split("|")) ?? []);
}

/** From the values of `QUEUE_FIELDS`. */
export function queueReport(values: readonly string[]): Report | undefined {
  const [id = "", index = "", word = "", status = "", times = "", why = "", ...command] = values;
  const [time, start = ""] = times.split("@");
  if (!/^\d+$/.test(id)) return undefined;
  const state = slurmState(word);
  const other =
    state === "lost" || (state === "running" && word !== "RUNNING") ? word.toLowerCase() : undefined;
  // An ended job keeps the reason for which it last waited.
  const tells = state === "pending" ? why !== "None" : /NeverSatisfied|LaunchFailure/.test(why);
  return {
    id,
    index: parseWhole(index),
    state,
    reason: tells ? why : other,
    expectedStartAt: estimateIn(state, start),
    ...slurmExit(state, ...statusAndSignal(status)),
    seconds: hasEnded(state) ? clockSeconds(time) || undefined : undefined,
    tag: command.join("|"),
  };
}

/** `STATUS:SIGNAL` from Slurm 23.02. Before that as wait(2) gives it: the status in the high byte, the signal in the low. */
function statusAndSignal(text: string): [number, number] {
  const [first = 0, signal] = text.split(":").map(Number);
  return signal === undefined ? [first >> 8, first & 0x7f] : [first, signal];
}
