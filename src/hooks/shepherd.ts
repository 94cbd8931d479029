import { readFileSync, readlinkSync } from "node:fs";
import { basename } from "node:path";
import { AllotError } from "../errors.js";
import { parseStat } from "../units/proc-stat.js";

/** The process that runs one task's prolog, job and epilog. */
export interface Shepherd {
  pid: number;
  /** The task's own directory in the execution daemon's spool. */
  spool: string;
  jobId: string;
  taskId: string;
}

/** Among this process's ancestors, so that no variable of the submitter's is needed. It works in the spool directory. */
export function findShepherd(): Shepherd {
  for (let pid = process.ppid; pid > 1; ) {
    const stat = parseStat(readFileSync(`/proc/${pid}/stat`, "utf8"));
    if (stat?.name.startsWith("sge_shepherd")) {
      const spool = readlinkSync(`/proc/${pid}/cwd`);
      const [, jobId, taskId] = /^(\d+)\.(\d+)$/.exec(basename(spool)) ?? [];
      if (jobId && taskId) return { pid, spool, jobId, taskId };
    }
    pid = stat?.parent ?? 0;
  }
  throw new AllotError("usage", "this hook was not started by Grid Engine's shepherd", {
    hint: "allot hook gridengine install sets it up",
  });
}
