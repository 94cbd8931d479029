// docs/tested.md says what was checked, and against what.

import { parseWhole } from "../../units/numbers.js";
import {
  type BatchControl,
  type ClientCall,
  type ClientRequest,
  hasEnded,
  type JobState,
  type Report,
  type Site,
  type Target,
} from "../kit/control.js";
import {
  ask,
  clockSeconds,
  indicesIn,
  lastValue,
  namesSet,
  respell,
  sizeBytes,
} from "../kit/control-steps.js";
import { parsePbsObjects } from "./attributes.js";

const GONE = /(unknown|nonexistent) job id|job has finished|invalid for (state|finished)/i;
const QSUB_ANSWER = /^(\d+)(?:\[\])?(?:\.(\S+))?\s*$/m;

export const pbsControl: BatchControl = {
  kind: "batch",
  client: "qsub",
  setUp: ({ env, variable, file, systemFile }) =>
    file(env.PBS_CONF_FILE) ??
    variable("PBS_SERVER", "PBS_DEFAULT") ??
    systemFile("/etc/pbs.conf", "/var/spool/torque/server_name"),
  unreachable: /cannot connect to (default )?server/i,
  jobVariables: (env) =>
    env.PBS_JOBID
      ? /^(PBS_(?!CONF_FILE$|SERVER$|DEFAULT$|EXEC$|HOME$)|(NCPUS|ENVIRONMENT|TMPDIR)$)/
      : /^PBS_(O_|NODEFILE|GPUFILE|ARRAY)/,
  presetVariables: (env) => (env.PBS_JOBID && env.OMP_NUM_THREADS === env.NCPUS ? ["OMP_NUM_THREADS"] : []),
  siteVariables: /^PBS_(CONF_FILE|SERVER|DEFAULT|EXEC|HOME)$/,
  // `qstat -f` shows what -V passes.
  variablesBy: "file",
  // An array's own status is that of the element that ended last, so its success means nothing.
  waitsFor: "end",
  launchesWriteToLog: true,
  firstIndex: 1,
  hints: [
    [/unknown queue|queue is not enabled/i, "change --partition"],
    [/walltime/i, "change --time"],
    [
      /unknown resource/i,
      "name the site's own as gpu_resource under [pbs] in a profile, or change --constraint",
    ],
    [/resource limits|cannot locate feasible/i, "ask for less, or change --partition"],
    [/account|project/i, "change --account"],
  ],
  ownOptions(extras) {
    const path = (key: string): string | undefined =>
      respell(
        lastValue(extras, key),
        [/^[\w.-]+:/, ""],
        [/\$\{?PBS_JOBID\}?/g, "{job}"],
        [/\$\{?PBS_JOBNAME\}?/g, "{name}"],
        [/\^array_index\^/g, "{index}"],
      );
    return {
      drop: ["o", "e", "j", "k", "S", "V", "d"],
      output: path("o"),
      errors: /oe|eo/.test(lastValue(extras, "j") ?? "") ? undefined : path("e"),
      cwd: lastValue(extras, "d"),
      shell: lastValue(extras, "S"),
      sets: namesSet(extras.get("v")),
      indices: indicesIn(lastValue(extras, "J", "t")),
    };
  },
  pin: async (_rendering, profile) => ({ dialect: profile.pbs.dialect }),
  async arrayLimit(site) {
    const server = await ask(site, "qstat", ["-B", "-f"]);
    return Number(/^\s*max_(?:job_)?array_size = (\d+)/m.exec(server)?.[1] ?? 10_000);
  },
  submitCall,
  idIn: (stdout) => QSUB_ANSWER.exec(stdout)?.[1],
  clusterIn: (stdout) => QSUB_ANSWER.exec(stdout)?.[2],
  ownId(typed) {
    const [, id, index = "", cluster] = /^(\d+)(?:\[(\d*)\])?(?:\.([a-z][\w.-]*))?$/i.exec(typed) ?? [];
    return id === undefined ? undefined : { id, index: parseWhole(index), cluster };
  },
  find: async (tag, site) =>
    parsePbsJobs(await ask(site, "qstat", ["-f"])).find((report) => report.tag?.includes(tag))?.id,
  list: async (jobs, site) =>
    parsePbsJobs(await ask(site, "qstat", ["-f", "-t", ...allNamed(jobs, site)], GONE)),
  async history(jobs, _since, site) {
    // Torque's -x means XML; it keeps finished jobs in the usual list.
    if (isTorque(site)) return [];
    return parsePbsJobs(await ask(site, "qstat", ["-x", "-f", "-t", ...allNamed(jobs, site)], GONE));
  },
  endIn(log) {
    const limit = /PBS: job killed: (\w+)/.exec(log)?.[1];
    return limit === undefined
      ? undefined
      : /mem/.test(limit)
        ? "out-of-memory"
        : /time|cput/.test(limit)
          ? "timeout"
          : "failed";
  },
  async cancel(targets, site) {
    // OpenPBS's qdel aborts on an array that another id follows.
    const plain = targets.filter(({ array }) => !array);
    const calls = [...targets.filter(({ array }) => array).map((target) => [target]), plain];
    for (const some of calls) if (some.length > 0) await ask(site, "qdel", allNamed(some, site), GONE);
  },
  locate: (env) => ({
    id: /^\d+/.exec(env.PBS_JOBID ?? "")?.[0],
    index: parseWhole(env.PBS_ARRAY_INDEX ?? env.PBS_ARRAYID ?? ""),
  }),
};

function submitCall(
  { rendering, script, log, array, ownArray, afterSuccess, afterEnd }: ClientRequest,
  site: Site,
): ClientCall {
  const torque = isTorque(site);
  const depend = (kind: string) => (target: Target) =>
    `${kind}${torque && target.array ? "array" : ""}:${named({ ...target, index: undefined })}`;
  const dependencies = [
    ...afterSuccess.map((target) => depend(target.array ? "afterany" : "afterok")(target)),
    ...afterEnd.map(depend("afterany")),
  ];
  const range = array && `1-${array.size}${array.maxRunning ? `%${array.maxRunning}` : ""}`;
  // Torque itself adds a dash and the index.
  const ending = array || ownArray ? (torque ? "" : "-^array_index^.log") : "-0.log";
  const args = [
    ...(rendering.args ?? []),
    ...["-S", "/bin/sh", "-j", "oe", "-o", log + ending],
    ...(range ? [torque ? "-t" : "-J", range] : []),
    ...(dependencies.length > 0 ? ["-W", `depend=${dependencies.join()}`] : []),
    script,
  ];
  return { command: "qsub", args };
}

/** The substate of a job that qdel has ended. */
const TERMINATED = "91";

/** The negative statuses by which the server says that it ended a job: PBS Professional's, then Torque's. */
const LIMITS: Record<"pro" | "torque", Record<number, JobState>> = {
  pro: { [-26]: "out-of-memory", [-27]: "out-of-memory", [-28]: "timeout", [-29]: "timeout" },
  torque: { [-10]: "out-of-memory", [-11]: "timeout", [-12]: "timeout" },
};

/** The output of `qstat -f`. */
export function parsePbsJobs(text: string): Report[] {
  return parsePbsObjects(text).flatMap(({ name, attributes }): Report[] => {
    const [, id, index] = /^(\d+)(?:\[(\d*)\])?/.exec(name) ?? [];
    if (id === undefined) return [];
    const field = (attribute: string): string | undefined => attributes.get(attribute);
    const letter = field("job_state") ?? "";
    const torque = field("exit_status");
    const over = /[FXC]/.test(letter);
    // An element that never ran, or whose run the server has forgotten, is shown with its array's status.
    const blank = over && Boolean(index) && !torque && field("exec_host") === undefined;
    // Where qdel finds no process to signal, as in any job of root's, the status is 0.
    const isRemoved = !torque && field("substate") === TERMINATED && field("Exit_status") === "0";
    const status = blank || isRemoved ? Number.NaN : Number(torque ?? field("Exit_status") ?? Number.NaN);
    const state = over
      ? endOf(status, LIMITS[torque ? "torque" : "pro"])
      : /[RESU]/.test(letter)
        ? "running"
        : "pending";
    const waits = field("comment") ?? (letter === "H" ? "held" : undefined);
    return [
      {
        id,
        index: parseWhole(index ?? ""),
        state,
        // An array's own entry says little of any one element.
        guess: index === "",
        blank,
        held: letter === "H",
        vague: state === "cancelled",
        reason: state === "pending" ? waits : undefined,
        // As ctime(3) writes it, in the client's own time zone.
        expectedStartAt: Date.parse(field("estimated.start_time") ?? "") || undefined,
        exitCode: hasEnded(state) && status >= 0 ? (status > 256 ? status - 128 : status) : undefined,
        tag: field("Output_Path"),
        seconds: clockSeconds(field("resources_used.walltime")),
        cpuSeconds: clockSeconds(field("resources_used.cput")) || undefined,
        memoryBytes: sizeBytes(field("resources_used.mem")),
      },
    ];
  });
}

/** With no status it never ran. 256 and a signal's number is what qdel leaves, and on older servers a limit too. */
function endOf(status: number, limits: Record<number, JobState>): JobState {
  if (Number.isNaN(status) || status === 256 + 15 || status === 256 + 9) return "cancelled";
  return limits[status] ?? (status === 0 ? "completed" : "failed");
}

/** A bare number is that of the default server's job, and servers that share homes each count their own. */
export function named({ id, array, index, cluster }: Target): string {
  return `${id}${array ? `[${index ?? ""}]` : ""}${cluster ? `.${cluster}` : ""}`;
}

function allNamed(targets: readonly Target[], site: Site): string[] {
  return targets.map((target) => named({ ...target, cluster: target.cluster ?? site.cluster }));
}

function isTorque({ settings }: Site): boolean {
  return settings.dialect === "torque";
}
