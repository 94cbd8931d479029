// All that squeue and sacct tell of this user's jobs, for those that allot has no record of.

import type { RequestFields } from "../../request/fields.js";
import { parseHostList } from "../../units/host-list.js";
import { MiB } from "../../units/memory.js";
import { parsePositive, sum } from "../../units/numbers.js";
import { isRefusal } from "../kit/client.js";
import { hasEnded, type JobDirectory, type JobEntry, type Report } from "../kit/control.js";
import { clockSeconds, sizeBytes, userOf } from "../kit/control-steps.js";
import { ACCOUNT_FIELDS, accountsIn } from "./control-accounts.js";
import { sacct, squeue } from "./control-clients.js";
import { estimateIn, QUEUE_FIELDS, queueReport } from "./control-output.js";
import { gpuEntry } from "./options.js";
import { type OutputOwner, outputFromSubmitLine, queuedOutput } from "./output-file.js";

/** Names, paths and commands may hold a bar, or any other character that can be typed. */
const SEPARATOR = "\x1f";

/** Slurm writes a year for some jobs that have no time limit. */
const NO_LIMIT_SECONDS = 365 * 86_400;

const REPORT_COLUMNS = QUEUE_FIELDS.split("|,").map((field) => field.replace(/:.*/, ""));
const QUEUE_COLUMNS = [
  "JobID",
  "SubmitTime",
  "StartTime",
  "EndTime",
  "TimeLimit",
  "tres-alloc",
  "tres-per-node",
  "tres-per-job",
  "RestartCnt",
  "BatchFlag",
  "BatchHost",
  "WorkDir",
  "STDOUT",
  "Name",
] as const;
const ACCOUNT_COLUMNS = [
  "JobIDRaw",
  "Submit",
  "Start",
  "End",
  "Timelimit",
  "AllocTRES",
  "ReqTRES",
  "NodeList",
  "WorkDir",
  "JobName",
  "SubmitLine",
] as const;

export const slurmDirectory: JobDirectory = {
  id: /^[1-9]\d{0,8}$/,
  async queued(site) {
    const fields = [...REPORT_COLUMNS, ...QUEUE_COLUMNS].map((name) => `${name}:${SEPARATOR}`);
    return parseQueueEntries(await squeue(site, fields.join()), userOf(site));
  },
  async accounted(which, site) {
    const jobs =
      "ids" in which
        ? ["-j", which.ids.join()]
        : ["-S", `now-${Math.max(1, Math.ceil((Date.now() - Math.max(0, which.since)) / 1000))}`];
    const list = (columns: readonly string[]): Promise<string> =>
      sacct(site, [...jobs, `--delimiter=${SEPARATOR}`, "-o", [ACCOUNT_FIELDS, ...columns].join()]);
    const text = await list(ACCOUNT_COLUMNS).catch((error) => {
      // SubmitLine came with Slurm 21.08.
      if (isRefusal(error) && /invalid field/i.test(error.message)) return list(ACCOUNT_COLUMNS.slice(0, -1));
      throw error;
    });
    return parseAccountEntries(text, userOf(site));
  },
};

export function parseQueueEntries(text: string, user: string): JobEntry[] {
  return rowsIn(text).flatMap((row): JobEntry[] => {
    const report = queueReport(row.slice(0, REPORT_COLUMNS.length));
    if (!report) return [];
    const cells = cellsOf(QUEUE_COLUMNS, row.slice(REPORT_COLUMNS.length));
    // A job that never ran still has a start: the one that is expected, or the time of its cancellation.
    const host = report.state === "pending" ? undefined : known(cells.BatchHost);
    const started = host !== undefined || report.state === "running";
    const elementId = report.index !== undefined && started ? cells.JobID : undefined;
    const owner: OutputOwner = { ...report, elementId, name: cells.Name, cwd: cells.WorkDir, host, user };
    const request = requestOf(cells["tres-alloc"], cells.TimeLimit, cells.Name);
    // The cards are among its resources only where the site accounts for them.
    const perJob = gpusIn(cells["tres-per-job"]);
    const gpusPerNode = gpusIn(cells["tres-per-node"]) ?? (perJob && perJob / (request.nodes ?? 1));
    return [
      {
        ...owner,
        ...report,
        expectedStartAt: estimateIn(report.state, cells.StartTime),
        ...timesOf(report, cells.SubmitTime, started ? cells.StartTime : "", cells.EndTime),
        command: known(report.tag)?.split(" ") ?? [],
        request: { ...request, gpusPerNode: request.gpusPerNode ?? gpusPerNode },
        requeued: Number(cells.RestartCnt) > 0,
        output: () => (cells.BatchFlag === "0" ? undefined : queuedOutput(cells.STDOUT, cells.JobID, owner)),
      },
    ];
  });
}

export function parseAccountEntries(text: string, user: string): JobEntry[] {
  const own = ACCOUNT_FIELDS.split(",").length;
  // Each component of a heterogeneous job, such as 81+1, is a job with an id of its own.
  const rows = rowsIn(text).map((row) => (row[0]?.includes("+") ? row.with(0, row[own] ?? "") : row));
  return accountsIn(rows).map(({ report, row }) => {
    const cells = cellsOf(ACCOUNT_COLUMNS, row.slice(own));
    const started = cells.AllocTRES !== "";
    // The batch script runs on the first.
    const host = started ? parseHostList(cells.NodeList)?.[0] : undefined;
    const elementId = report.index !== undefined && started ? cells.JobIDRaw : undefined;
    const owner: OutputOwner = { ...report, elementId, name: cells.JobName, cwd: cells.WorkDir, host, user };
    const command = known(cells.SubmitLine)?.split(" ") ?? [];
    return {
      ...owner,
      ...report,
      ...timesOf(report, cells.Submit, started ? cells.Start : "", cells.End),
      tag: known(cells.SubmitLine),
      command,
      request: requestOf(cells.AllocTRES || cells.ReqTRES, cells.Timelimit, cells.JobName),
      output: () => (started ? outputFromSubmitLine(command, owner) : undefined),
    };
  });
}

/** A command may have several lines, so a row ends only where the next one's id begins. */
function rowsIn(text: string): string[][] {
  const nextRow = new RegExp(`\\n(?=\\d[\\w.+[\\],:%-]*${SEPARATOR})`);
  return text
    .replace(/\n$/, "")
    .split(nextRow)
    .map((row) => row.split(SEPARATOR));
}

function cellsOf<Name extends string>(
  names: readonly Name[],
  values: readonly string[],
): Record<Name, string> {
  return Object.fromEntries(names.map((name, at) => [name, values[at] ?? ""])) as Record<Name, string>;
}

function known(text: string | undefined): string | undefined {
  return text && !/^(\(null\)|n\/a)$/i.test(text) ? text : undefined;
}

function timesOf(
  { state }: Report,
  submit: string,
  start: string,
  end: string,
): Pick<JobEntry, "submittedAt" | "startedAt" | "endedAt"> {
  const moment = (seconds: string): number | undefined => (parsePositive(seconds) ?? 0) * 1000 || undefined;
  return {
    submittedAt: moment(submit) ?? 0,
    startedAt: moment(start),
    endedAt: hasEnded(state) ? moment(end) : undefined,
  };
}

/** From a list such as `cpu=4,mem=800M,node=2,gres/gpu=2`, which is for the whole job. Uneven nodes give fractions. */
function requestOf(resources: string, timeLimit: string, name: string): RequestFields {
  const amounts = new Map(resources.split(",").map((entry) => entry.split("=") as [string, string]));
  const nodes = parsePositive(amounts.get("node") ?? "") ?? 1;
  const perNode = (amount: number | undefined): number | undefined => amount && amount / nodes;
  const memory = perNode(sizeBytes(amounts.get("mem"), MiB));
  const seconds = clockSeconds(timeLimit);
  return {
    name: known(name),
    nodes,
    cpusPerNode: perNode(parsePositive(amounts.get("cpu") ?? "")),
    gpusPerNode: perNode(parsePositive(amounts.get("gres/gpu") ?? "")),
    memory: memory ? `${Math.ceil(memory / MiB)}M` : undefined,
    time: seconds && seconds < NO_LIMIT_SECONDS ? `${seconds}s` : undefined,
  };
}

/** From `gres:gpu:2`, `gres/gpu:a100:2` or `gres:gpu`. */
function gpusIn(text: string): number | undefined {
  const entries = text.split(",").flatMap((entry) => gpuEntry(entry) ?? []);
  return sum(entries.map(({ count }) => count)) || undefined;
}
