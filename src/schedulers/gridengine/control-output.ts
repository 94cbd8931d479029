import { AllotError } from "../../errors.js";
import { parseWhole } from "../../units/numbers.js";
import { quoted } from "../../units/words.js";
import type { JobState, Report } from "../kit/control.js";
import { indicesIn, sizeBytes } from "../kit/control-steps.js";

/** `qstat -xml`. The three fields that are read hold only digits and letters, and all others are escaped. */
export function parseQstatXml(xml: string): Report[] {
  // An empty queue is a document too. Anything else must not pass for one, or every job would look lost.
  if (!xml.includes("</job_info>")) {
    throw new AllotError("scheduler", `qstat printed ${quoted(xml.trim())}, not a list of jobs`);
  }
  return xml.split("<job_list").flatMap((job): Report[] => {
    const field = (name: string): string | undefined => new RegExp(`<${name}>([^<]*)<`).exec(job)?.[1];
    const [id, letters = ""] = [field("JB_job_number"), field("state")];
    if (id === undefined) return [];
    const state = /[qE]/.test(letters) ? "pending" : "running";
    const reason = REASONS.find(([pattern]) => pattern.test(letters))?.[1];
    const indices = indicesIn(field("tasks")) ?? [undefined];
    return indices.map((index) => ({ id, index, state, reason, stuck: letters.includes("E") }));
  });
}

const REASONS: [RegExp, string][] = [
  [/E/, "in an error state"],
  [/d/, "being deleted"],
  [/h.*q/, "held"],
  [/[sST]/, "suspended"],
];

/** `qstat -j`: each job's text, and why it waits. */
export function parseDetails(text: string): { id: string; text: string; reason: string | undefined }[] {
  return blocks(text).flatMap((block) => {
    const id = /^job_number:\s+(\d+)/m.exec(block)?.[1];
    const error = /^error reason\s+\d+:\s+(?:.*?\]: )?(.*)/m.exec(block)?.[1];
    const info = /^scheduling info:\s+(.*)/m.exec(block)?.[1];
    const reason = error ? `in an error state: ${error}` : info?.includes("turned off") ? undefined : info;
    return id ? [{ id, text: block, reason: reason?.trim() }] : [];
  });
}

/** `qacct -j`. A job that ran again has a later entry, which wins. */
export function parseQacct(text: string): Report[] {
  return blocks(text).flatMap((block): Report[] => {
    const field = (name: string): string => new RegExp(`^${name} +(.*?) *$`, "m").exec(block)?.[1] ?? "";
    const number = (name: string): number => Number.parseFloat(field(name));
    // The tasks that a parallel job starts have entries of their own.
    if (!field("jobnumber") || !/^(NONE)?$/.test(field("pe_taskid"))) return [];
    const [failed, exitCode] = [number("failed"), number("exit_status")];
    return [
      {
        id: field("jobnumber"),
        index: parseWhole(field("taskid")),
        state: stateOf(failed, exitCode),
        reason: failed && failed !== 100 ? field("failed").replace(/^\d+\s*:\s*/, "") : undefined,
        orMemory: failed === 37 ? (sizeBytes(field("maxvmem")) ?? 0) : undefined,
        exitCode: failed ? undefined : exitCode,
        seconds: number("ru_wallclock"),
        cpuSeconds: number("cpu"),
        memoryBytes: sizeBytes(field("maxrss")),
      },
    ];
  });
}

/** 37 is any hard limit, time or memory. 100 is a signal that no limit sent, as from qdel. */
function stateOf(failed: number, exitCode: number): JobState {
  if (failed === 37 || failed === 44) return "timeout";
  if (failed === 46) return "out-of-memory";
  if (failed === 100) return "cancelled";
  return failed === 0 && exitCode === 0 ? "completed" : "failed";
}

function blocks(text: string): string[] {
  return text.split(/^={10,}\n/m);
}
