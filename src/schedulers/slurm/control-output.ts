import { parseWhole } from "../../units/numbers.js";
import { clockSeconds, hasEnded, indicesIn, type JobState, type Report, sizeBytes } from "../kit/control.js";

/** With no width, squeue cuts nothing short. The command, which may hold anything, comes last. */
export const QUEUE_FIELDS = "ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:|,TimeUsed:|,Reason:|,Command:";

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

function stateOf(word: string): JobState {
  return (
    STATES[word] ?? (/^(PENDING|CONFIGURING|REQUEUE|RESV_DEL|SPECIAL)/.test(word) ? "pending" : "running")
  );
}

export function parseSqueue(text: string): Report[] {
  return text.split("\n").flatMap((line): Report[] => {
    const [id = "", index = "", word = "", status, time, why = "", ...command] = line.split("|");
    if (!/^\d+$/.test(id)) return [];
    const state = stateOf(word);
    const other =
      state === "lost" || (state === "running" && word !== "RUNNING") ? word.toLowerCase() : undefined;
    // An ended job keeps the reason for which it last waited.
    const tells = state === "pending" ? why !== "None" : /NeverSatisfied|LaunchFailure/.test(why);
    // As wait(2) gives it: the signal in the low byte, else the status in the high one.
    const code = Number(status) & 0x7f ? 128 + (Number(status) & 0x7f) : Number(status) >> 8;
    return [
      {
        id,
        index: parseWhole(index),
        state,
        reason: tells ? why : other,
        exitCode: state === "completed" || state === "failed" ? code : undefined,
        seconds: hasEnded(state) ? clockSeconds(time) || undefined : undefined,
        tag: command.join("|"),
      },
    ];
  });
}

/** A job's own line has its state and all its CPU time; only its steps' lines have memory. */
export function parseSacct(text: string): Report[] {
  const reports = new Map<string, Report>();
  for (const line of text.split("\n")) {
    const [name = "", word = "", status = "", elapsed, cpu, memory] = line.split("|");
    const [, id, range, step] = /^(\d+)(?:_(\d+|\[[\d,:%-]+\]))?(\.\S+)?$/.exec(name) ?? [];
    if (id === undefined) continue;
    const [code = 0, signal] = status.split(":").map(Number);
    const state = stateOf(word.replace(/\W.*/, ""));
    for (const index of indicesIn(range?.replace(/%\d+/, "")) ?? [undefined]) {
      const job = reports.get(`${id}_${index}`);
      if (step && job) job.memoryBytes = Math.max(job.memoryBytes ?? 0, sizeBytes(memory) ?? 0) || undefined;
      if (step) continue;
      reports.set(`${id}_${index}`, {
        id,
        index,
        state,
        exitCode: state === "completed" || state === "failed" ? (signal ? 128 + signal : code) : undefined,
        seconds: Number(elapsed) || undefined,
        cpuSeconds: clockSeconds(cpu) || undefined,
      });
    }
  }
  return [...reports.values()];
}
