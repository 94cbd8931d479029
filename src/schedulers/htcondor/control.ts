import { readFileSync } from "node:fs";
import { unsupported } from "../../errors.js";
import { KiB } from "../../units/memory.js";
import { parseWhole } from "../../units/numbers.js";
import type {
  BatchControl,
  ClientCall,
  ClientRequest,
  ExtraOptions,
  JobState,
  OwnOptions,
  Report,
  Site,
  Target,
} from "../kit/control.js";
import { ask, dottedId, idsOf, jsonFrom, lastValue, namesSet, respell } from "../kit/control-steps.js";
import { SLOT_VARIABLES } from "./launch.js";
import { literal } from "./render.js";

/** The holds that a limit causes, by HoldReasonCode. */
const LIMITS: Record<number, JobState> = { 34: "out-of-memory", 46: "timeout", 47: "timeout" };

const SUBMITTED_ON_HOLD = 15;

const ATTRIBUTES =
  `ClusterId,ProcId,JobStatus,AllotTag,AllotSize,ExitCode,ExitSignal,HoldReason,HoldReasonCode,LastHoldReason,
LastHoldReasonCode,RemoveReason,LastRejMatchReason,RemoteWallClockTime,RemoteUserCpu,RemoteSysCpu,ResidentSetSize,RemoteHost`.replace(
    "\n",
    "",
  );

export const htcondorControl: BatchControl = {
  kind: "batch",
  client: "condor_submit",
  setUp: ({ env, file, systemFile }) =>
    file(env.CONDOR_CONFIG) ?? systemFile("/etc/condor/condor_config", "/usr/local/etc/condor_config"),
  presetVariables: (env) =>
    env._CONDOR_JOB_AD && env.OMP_THREAD_LIMIT
      ? SLOT_VARIABLES.filter((name) => env[name] === env.OMP_THREAD_LIMIT)
      : [],
  unreachable: /can't find address|couldn't contact|failed to fetch ads|CEDAR:\d/i,
  jobVariables: (env) =>
    env._CONDOR_JOB_AD
      ? /^(_CONDOR_|_CHIRP_|(BATCH_SYSTEM|TMP|TEMP|TMPDIR|APPTAINER_CACHEDIR|SINGULARITY_CACHEDIR)$)/
      : /^_CONDOR_(JOB|MACHINE|SLOT|SCRATCH|Assigned|ANCESTOR|PROCNO|NPROCS)/,
  siteVariables: /^(CONDOR_CONFIG|_CONDOR_(SCHEDD_(HOST|NAME)|COLLECTOR_HOST|CONDOR_HOST))$/i,
  // Anyone's `condor_q -long` shows what getenv passes.
  variablesBy: "file",
  waitsFor: "nothing",
  firstIndex: 0,
  // HTCondor looks at allowed_job_duration only now and then, by default once a minute.
  laxTime: true,
  hints: [
    [/requirements|parse error/i, "change --constraint, which is a ClassAd expression here"],
    [/accounting.?group/i, "change --account"],
    [/root.* not allowed/i, "submit as an ordinary user"],
  ],
  ownOptions,
  async standIn(site) {
    const ids = await ask(site, "condor_config_val", ["REAL_UID", "REAL_GID"]);
    const [uid, gid] = ids.trim().split("\n").map(parseWhole);
    return uid && gid !== undefined ? { uid, gid } : undefined;
  },
  async arrayLimit(site, { nodes }) {
    // The parallel universe runs all of a cluster's jobs as one.
    if (nodes > 1) return 1;
    return parseWhole(await ask(site, "condor_config_val", ["MAX_JOBS_PER_SUBMISSION"])) ?? 20_000;
  },
  submitCall,
  idIn: (stdout) => /^(\d+)\.\d+/m.exec(stdout)?.[1],
  ownId: dottedId,
  find: async (tag, site) => (await query(site, "condor_q", `AllotTag == "${tag}"`))[0]?.id,
  list: (jobs, site) => query(site, "condor_q", among(jobs)),
  history(jobs, since, site) {
    // It reads from the newest entry back, so it can stop an hour before the submission.
    const stop = `EnteredCurrentStatus < ${Math.floor(since / 1000) - 3600}`;
    return query(site, "condor_history", among(jobs), "-since", stop);
  },
  async cancel(targets, site) {
    const names = targets.map(({ id, index }) => (index === undefined ? id : `${id}.${index}`));
    // An element that is not found may be one that is yet to be made, and would still run.
    await ask(site, "condor_rm", names, /couldn't find\/remove all jobs in cluster|marked for removal/i);
  },
  async release(id, site) {
    await ask(site, "condor_release", [id], /couldn't find\/release|not held/i);
  },
  locate(env) {
    const ad = env._CONDOR_JOB_AD ? readFileSync(env._CONDOR_JOB_AD, "utf8") : "";
    const [id, index = ""] = ["ClusterId", "ProcId"].map(
      (name) => new RegExp(`^${name} *= *(\\d+)`, "im").exec(ad)?.[1],
    );
    return { id, index: parseWhole(index), extra: Number(env._CONDOR_PROCNO ?? 0) > 0 };
  },
};

function submitCall({ rendering, tag, script, log, cwd, array, held }: ClientRequest): ClientCall {
  const asked = rendering.description ?? [];
  const has = (key: RegExp): boolean => asked.some(([name]) => key.test(name));
  const messages = `${literal(log)}-${array ? "$(Process)" : "0"}.log`;
  const commands: [string, string | number | false | undefined][] = [
    ["executable", "/bin/sh"],
    ["transfer_executable", "false"],
    ["arguments", literal(`"'${script.replace(/['"]/g, "$&$&")}'"`)],
    ["initialdir", literal(cwd)],
    ["output", messages],
    ["error", messages],
    ["skip_filechecks", "true"],
    ["should_transfer_files", !has(/transfer|_image$/i) && "NO"],
    ...asked,
    // A job that broke a limit would stay in the queue, held.
    [
      "periodic_remove",
      !has(/^periodic_/i) && `JobStatus == 5 && member(HoldReasonCode, {${Object.keys(LIMITS)}})`,
    ],
    ["max_materialize", array?.maxRunning],
    ["hold", held && "true"],
    ["+AllotTag", `"${tag}"`],
    ["+AllotSize", array?.maxRunning && array.size],
  ];
  const lines = commands.map(([key, value]) => (value ? `${key} = ${value}\n` : ""));
  return {
    command: "condor_submit",
    args: ["-terse", "-"],
    input: `${lines.join("")}queue ${array?.size ?? 1}\n`,
  };
}

function ownOptions(extras: ExtraOptions): OwnOptions {
  const own = new Map([...extras].map(([key, value]) => [key.toLowerCase(), value]));
  if (own.has("queue")) {
    throw unsupported(
      "allot submit does not take a submit file that queues several jobs",
      "give the values with --each, and write {} in the command",
    );
  }
  const path = (key: string): string | undefined =>
    respell(lastValue(own, key), [/\$\(Cluster(Id)?\)/gi, "{id}"], [/\$\((Process|ProcId)\)/gi, "{index}"]);
  const ours = /^(output|error|initial_?dir|getenv|executable|transfer_executable|arguments)$/i;
  return {
    drop: [...extras.keys()].filter((key) => ours.test(key)),
    output: path("output"),
    errors: path("error"),
    sets: namesSet(own.get("environment")),
    cwd: lastValue(own, "initialdir", "initial_dir"),
  };
}

function among(jobs: readonly Target[]): string {
  return `member(ClusterId, {${idsOf(jobs)}})`;
}

async function query(site: Site, command: string, constraint: string, ...more: string[]): Promise<Report[]> {
  const text = await ask(site, command, [
    "-json",
    "-attributes",
    ATTRIBUTES,
    "-constraint",
    constraint,
    ...more,
  ]);
  return parseAds(command, text);
}

type Ad = Partial<Record<string, number | string>>;

function parseAds(command: string, text: string): Report[] {
  // With no match it prints nothing at all.
  const ads = text.trim() === "" ? [] : jsonFrom<Ad[]>(command, text);
  const reports = ads.map((ad) =>
    command === "condor_q" && isBeingStopped(ad) ? stillRunning(ad) : reportOf(ad),
  );
  if (command !== "condor_q") return reports;
  // Under a cap, the elements after the last that is listed have not been made yet.
  const capped = new Map<string, { next: number; size: number }>();
  for (const { ClusterId, ProcId, AllotSize } of ads.filter((ad) => ad.AllotSize)) {
    const next = Math.max(capped.get(`${ClusterId}`)?.next ?? 0, Number(ProcId) + 1);
    capped.set(`${ClusterId}`, { next, size: Number(AllotSize) });
  }
  for (const [id, { next, size }] of capped) {
    for (let index = next; index < size; index++) reports.push({ id, index, state: "pending", guess: true });
  }
  return reports;
}

/** A job shows as removed or held at once, but keeps its slot until it has ended, and may be saving its work. */
function isBeingStopped({ JobStatus, RemoteHost }: Ad): boolean {
  return (JobStatus === 3 || JobStatus === 5) && RemoteHost !== undefined;
}

function stillRunning(ad: Ad): Report {
  return { ...reportOf(ad), state: "running", reason: "being stopped" };
}

function reportOf(ad: Ad): Report {
  const number = (name: string): number | undefined => (typeof ad[name] === "number" ? ad[name] : undefined);
  const text = (name: string): string | undefined => (typeof ad[name] === "string" ? ad[name] : undefined);
  const signal = number("ExitSignal");
  const exitCode = signal ? 128 + signal : number("ExitCode");
  const hold = text("HoldReason") ?? text("LastHoldReason");
  const limit = LIMITS[number("HoldReasonCode") ?? number("LastHoldReasonCode") ?? 0];
  const byStatus: Record<number, Pick<Report, "state" | "reason" | "exitCode">> = {
    1: { state: "pending", reason: text("LastRejMatchReason")?.trim() ?? "idle" },
    3: { state: limit ?? "cancelled", reason: limit ? hold : text("RemoveReason") },
    4: { state: exitCode === 0 ? "completed" : "failed", exitCode },
    5: { state: limit ?? "pending", reason: `held: ${hold}` },
    7: { state: "running", reason: "suspended" },
  };
  return {
    id: `${ad.ClusterId}`,
    index: number("ProcId"),
    tag: text("AllotTag") ?? "",
    ...(byStatus[number("JobStatus") ?? 0] ?? { state: "running" }),
    held: number("JobStatus") === 5 && number("HoldReasonCode") === SUBMITTED_ON_HOLD,
    seconds: number("RemoteWallClockTime") || undefined,
    cpuSeconds: (number("RemoteUserCpu") ?? 0) + (number("RemoteSysCpu") ?? 0) || undefined,
    memoryBytes: (number("ResidentSetSize") ?? 0) * KiB || undefined,
  };
}
