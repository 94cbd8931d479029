// Not run against LSF. docs/tested.md says what was checked, and against what.

import { join } from "node:path";
import { parseWhole } from "../../units/numbers.js";
import { shellLine } from "../../units/shell.js";
import type {
  BatchControl,
  ClientCall,
  ClientRequest,
  JobState,
  Report,
  Site,
  Target,
} from "../kit/control.js";
import {
  ask,
  clockSeconds,
  indicesIn,
  jsonFrom,
  lastValue,
  respell,
  sizeBytes,
} from "../kit/control-steps.js";

const FIELDS = "jobid jobindex stat exit_code exit_reason pend_reason run_time cpu_used max_mem output_file";

export const lsfControl: BatchControl = {
  kind: "batch",
  client: "bsub",
  setUp: ({ env, file, systemFile }) =>
    file(env.LSF_ENVDIR && join(env.LSF_ENVDIR, "lsf.conf")) ?? systemFile("/etc/lsf.conf"),
  unreachable: /lsf is down|daemon.* not responding|cannot connect to lsf/i,
  jobVariables: () => /^(LSB_(?!DEFAULT|BJOBS|NTRIES)|LS_(JOBPID|SUBCWD|EXECCWD)$|__LSF_JOB_)/,
  siteVariables: /^LSF_(ENVDIR|SERVERDIR|LIBDIR|BINDIR)$/,
  variablesBy: "client",
  waitsFor: "success",
  firstIndex: 1,
  hints: [
    [/no such queue|cannot use the queue|queue is closed/i, "change --partition"],
    [/RUNLIMIT/i, "change --time"],
    [/MEMLIMIT/i, "change --memory"],
    [/too many (tasks|processors)/i, "change --cpus, --tasks or --nodes"],
    [/project/i, "change --account"],
    [/resource requirement/i, "change --constraint"],
  ],
  ownOptions(extras) {
    const path = (...keys: string[]): string | undefined =>
      respell(lastValue(extras, ...keys), [/%J/g, "{id}"], [/%I/g, "{index}"]);
    return {
      drop: ["o", "oo", "e", "eo", "cwd", "K"],
      output: path("o", "oo"),
      errors: path("e", "eo"),
      cwd: lastValue(extras, "cwd"),
      indices: indicesIn(lastValue(extras, "array")),
    };
  },
  async arrayLimit(site) {
    return Number(/MAX_JOB_ARRAY_SIZE\s*=\s*(\d+)/.exec(await ask(site, "bparams", ["-a"]))?.[1] ?? 1000);
  },
  submitCall,
  idIn: (stdout) => /Job <(\d+)> is submitted/.exec(stdout)?.[1],
  ownId(typed) {
    const [, id, index] = /^(\d+)\[(\d+)\]$/.exec(typed) ?? [];
    return id === undefined ? undefined : { id, index: Number(index) };
  },
  find: async (tag, site) => (await list([], site)).find((report) => report.tag?.includes(tag))?.id,
  list,
  // The report that LSF adds to a job's output names the reason.
  endIn: (log) => endOf(/^TERM_\w+/m.exec(log)?.[0] ?? ""),
  async cancel(targets, site) {
    await ask(site, "bkill", targets.map(named), /already finished|no matching job|being terminated/i);
  },
  locate: (env) => ({ id: env.LSB_JOBID, index: parseWhole(env.LSB_JOBINDEX ?? "") || undefined }),
};

function submitCall({
  rendering,
  script,
  log,
  cwd,
  array,
  ownArray,
  afterSuccess,
  afterEnd,
}: ClientRequest): ClientCall {
  const args = [...(rendering.args ?? [])];
  const take = (option: string): string[] =>
    args.includes(option) ? args.splice(args.indexOf(option), 2).slice(1) : [];
  if (array) {
    // An array's name takes fewer characters than a job's.
    const name = take("-J")[0]?.replace(/[^\w.-]/g, "_") ?? "allot";
    args.push("-J", `${name}[1-${array.size}]${array.maxRunning ? `%${array.maxRunning}` : ""}`);
  }
  const conditions = [
    ...take("-w").map((own) => `(${own})`),
    ...afterSuccess.map((target) => `done(${named(target)})`),
    ...afterEnd.map((target) => `ended(${named(target)})`),
  ];
  if (conditions.length > 0) args.push("-w", conditions.join(" && "));
  // Ends it at once if the condition can no longer be met.
  if (afterSuccess.length > 0) args.push("-ti");
  args.push("-cwd", cwd, "-oo", `${log}-${array || ownArray ? "%I" : "0"}.log`);
  // bsub gives its command to a shell.
  return { command: "bsub", args: [...args, `exec ${shellLine(["/bin/sh", script])}`] };
}

async function list(_jobs: readonly Target[], site: Site): Promise<Report[]> {
  return parseLsfJobs(await ask(site, "bjobs", ["-a", "-json", "-o", FIELDS], /no (unfinished )?job found/i));
}

/** The keyword of a termination reason, or the words that bjobs prints for it. */
const ENDS: [RegExp, JobState][] = [
  [/TERM_(RUNLIMIT|CPULIMIT|DEADLINE)|run time limit|CPU usage limit|deadline/i, "timeout"],
  [/TERM_(MEMLIMIT|SWAP)|(memory|swap) usage limit/i, "out-of-memory"],
  [/preempt|TERM_RC\b/i, "preempted"],
  [/TERM_(ZOMBIE|REMOVE_HUNG_JOB)/, "lost"],
  [/TERM_(FORCE_)?(OWNER|ADMIN)|TERM_(BUCKET|ORPHAN)|killed by (owner|root)|orphan/i, "cancelled"],
];

function endOf(reason: string): JobState | undefined {
  return ENDS.find(([pattern]) => pattern.test(reason))?.[1];
}

/** The output of a client's `-json`, in which every value is text. */
export function recordsIn(client: string, text: string): Partial<Record<string, string>>[] {
  // While LSF is slow to answer, its clients say so ahead of their output.
  const json = text.replace(/^.*(please wait|still trying)[ .]*$/gim, "").trim();
  if (!text.trim() || /^no .*job found/i.test(json)) return [];
  return jsonFrom<{ RECORDS?: Partial<Record<string, string>>[] }>(client, json).RECORDS ?? [];
}

export function parseLsfJobs(text: string): Report[] {
  return recordsIn("bjobs", text).flatMap(({ JOBID: id, STAT = "", ...job }): Report[] => {
    if (!id || job.ERROR) return [];
    const ends: Record<string, JobState> = {
      DONE: "completed",
      EXIT: endOf(job.EXIT_REASON ?? "") ?? "failed",
      ZOMBI: "lost",
    };
    const state = ends[STAT] ?? (/^(PEND|PSUSP|WAIT|PROV)$/.test(STAT) ? "pending" : "running");
    const reason = state === "pending" ? job.PEND_REASON : job.EXIT_REASON;
    const seconds = (value = ""): number | undefined =>
      clockSeconds(value.replace(/ second.*/, "")) || undefined;
    return [
      {
        id,
        index: parseWhole(job.JOBINDEX ?? "") || undefined,
        state,
        reason: reason?.replace(/;\s*$/, "") || (STAT.endsWith("SUSP") ? "suspended" : undefined),
        exitCode: STAT === "DONE" ? 0 : parseWhole(job.EXIT_CODE ?? ""),
        tag: job.OUTPUT_FILE,
        seconds: seconds(job.RUN_TIME),
        cpuSeconds: seconds(job.CPU_USED),
        memoryBytes: sizeBytes(job.MAX_MEM),
      },
    ];
  });
}

function named({ id, index }: Target): string {
  return index === undefined ? id : `${id}[${index}]`;
}
