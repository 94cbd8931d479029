import { dirname, join } from "node:path";
import { unsupported } from "../../errors.js";
import { extrasFor } from "../../request/extras.js";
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
import { idsOf, indicesIn, lastValue, respell } from "../kit/control-steps.js";
import type { Rendering } from "../kit/render.js";
import { ACCOUNT_FIELDS, parseSacct } from "./control-accounts.js";
import { sacct, scancel, separateElement, slurmConfig, squeue } from "./control-clients.js";
import {
  byCluster,
  configuredCluster,
  reachesSeveral,
  requiredCluster,
  sbatchAnswer,
} from "./control-clusters.js";
import { slurmDirectory } from "./control-directory.js";
import { parseSqueue, QUEUE_FIELDS } from "./control-output.js";

export const slurmControl: BatchControl = {
  kind: "batch",
  client: "sbatch",
  setUp({ env, prefix, variable, file, systemFile }) {
    const usual = ["/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf", "/usr/local/etc"];
    const directories = [...usual, `${prefix}/etc`, `${dirname(prefix)}/etc`];
    return (
      file(env.SLURM_CONF) ??
      variable("SLURM_CONF_SERVER") ??
      systemFile(...directories.map((directory) => join(directory, "slurm.conf")))
    );
  },
  clientDefaults: /^SBATCH_/,
  unreachable: /socket timed out|zero bytes were transmitted|communication connection failure/i,
  jobVariables: (env) =>
    env.SLURM_JOB_ID
      ? /^(SLURMD?_(?!CONF|CLUSTERS$|TIME_FORMAT$|JWT$)|SRUN_|ENVIRONMENT$|HOSTNAME$|TMPDIR$)/
      : /^SLURMD?_(JOB|STEP|ARRAY|NODE|NN|NP|NT|CPUS_|MEM_|GPUS|TASK|PROCID|LOCALID)/,
  siteVariables: /^SLURM_(CONF|CONF_SERVER|CLUSTERS)$/,
  contraryVariables: /^SBATCH_(ARRAY_INX|WAIT|EXPORT|ERROR)$/,
  variablesBy: "client",
  waitsFor: "success",
  firstIndex: 1,
  hints: [
    [/invalid partition|no partition specified/i, "change --partition; allot cluster lists them"],
    [/invalid account/i, "change --account, or --partition"],
    [/invalid qos/i, "change --qos"],
    // Before the next, since its message goes on to speak of "time limits".
    [/MaxSubmit/i, "you have as many jobs queued as the site allows; send the rest when some have ended"],
    [/time limit|WallDuration/i, "change --time"],
    [/memory (spec|required)|MaxMem/i, "change --memory; allot fit says what the nodes have"],
    [/gres|generic resource/i, "change --gpus or --gpu-type; allot fit says what the nodes have"],
    [/feature/i, "change --constraint"],
    [/node count/i, "change --nodes"],
    [/more processors|cpu count/i, "change --cpus or --tasks; allot fit says what the nodes have"],
    [/node configuration/i, "no node has that many CPUs, GPUs or that much memory; allot fit says which"],
  ],
  ownOptions,
  destination: clustersOf,
  async pin(rendering, _profile, site): Promise<Record<string, string>> {
    // Only sbatch reads the first variable, so squeue would look on another cluster.
    const clusters = clustersOf(rendering) ?? site.env.SBATCH_CLUSTERS ?? site.env.SLURM_CLUSTERS;
    const configured = configuredCluster(site.env);
    if (configured) return { ...(clusters && { clusters }), ownCluster: configured };
    if (!clusters) return {};
    const config = await slurmConfig({ ...site, env: { ...site.env, SLURM_CLUSTERS: undefined } }).catch(
      () => "",
    );
    const ownCluster = /^ClusterName\s*=\s*(\S+)/m.exec(config)?.[1];
    return { clusters, ...(ownCluster && { ownCluster }) };
  },
  async arrayLimit(site) {
    const config = await slurmConfig(site);
    const size = Number(/^MaxArraySize\s*=\s*(\d+)/m.exec(config)?.[1] ?? 1001);
    const tasks = Number(/\bmax_array_tasks=(\d+)/.exec(config)?.[1] ?? Infinity);
    // MaxArraySize is one more than the highest index.
    return Math.max(1, Math.min(size - 1, tasks));
  },
  submitCall,
  idIn: (stdout) => sbatchAnswer(stdout).id,
  clusterIn: (stdout) => sbatchAnswer(stdout).cluster,
  async sent(_id, { afterSuccess }, site) {
    for (const target of afterSuccess)
      if (target.index !== undefined) await separateElement(site, named(target));
  },
  find: async (tag, site) => (await list([], site)).find((report) => report.tag?.includes(tag))?.id,
  list,
  async history(jobs, since, site) {
    const hours = Math.ceil((Date.now() - since) / 3_600_000) + 1;
    const args = ["-S", `now-${hours}hours`, "-j", idsOf(jobs), "-o", ACCOUNT_FIELDS];
    const text = await sacct(site, args);
    const reports = parseSacct(text);
    return reachesSeveral(site) ? withoutRepeatedIds(reports, text) : reports;
  },
  hasSteps: true,
  async listsEndsFor(site) {
    const age = /^MinJobAge\s*=\s*(\d+)/m.exec(await slurmConfig(site))?.[1];
    // With 0 it forgets nothing.
    return age === undefined ? undefined : Number(age) || Infinity;
  },
  directory: slurmDirectory,
  endIn: (log) => ENDS.find(([pattern]) => pattern.test(log))?.[1],
  // From 26.05, on cgroup v2, the directory has the job's SLUID.
  isJobCgroup: (path, env) =>
    path.split("/").some((name) => name === `job_${env.SLURM_JOB_ID}` || name === env.SLURM_JOB_SLUID),
  // Only a step's own output hears of it, and with no accounting nothing else does.
  ranOutOfMemory: (output, env) =>
    new RegExp(`error: Detected \\d+ oom[-_]kill event.* StepId=${Number(env.SLURM_JOB_ID)}\\.`).test(output),
  cancel,
  locate: (env) => ({
    id: env.SLURM_ARRAY_JOB_ID ?? env.SLURM_JOB_ID,
    index: parseWhole(env.SLURM_ARRAY_TASK_ID ?? ""),
  }),
};

/** What slurmstepd writes as it ends a job. It outlasts Slurm's own memory of the job. */
const ENDS: [RegExp, JobState][] = [
  [/DUE TO TIME LIMIT/, "timeout"],
  [/DUE TO PREEMPTION/, "preempted"],
  [/DUE TO NODE FAILURE/, "lost"],
  [/oom[-_]kill|exceeded (job )?memory limit/i, "out-of-memory"],
  // From 25.05 it names the signal.
  [/CANCELLED AT \S+ (DUE to SIGNAL [^*\n]+)?\*\*\*/, "cancelled"],
];

function submitCall(
  { rendering, script, log, cwd, array, ownArray, afterSuccess, afterEnd }: ClientRequest,
  site: Site,
): ClientCall {
  const asked = rendering.args ?? [];
  const cluster = requiredCluster([...afterSuccess, ...afterEnd.filter(({ tag }) => tag)], site);
  // A later --dependency would replace the request's own.
  const dependencies = [
    ...asked.flatMap((arg) => /^--dependency=(.*)/.exec(arg)?.[1] ?? []),
    ...afterSuccess.map((target) => `afterok:${named(target)}`),
    ...afterEnd.map((target) => `afterany:${named(target)}`),
  ];
  const args = [
    "--parsable",
    ...asked.filter((arg) => !arg.startsWith("--dependency=")),
    ...(cluster ? [`--clusters=${cluster}`] : []),
    `--chdir=${cwd}`,
    `--output=${log.replaceAll("%", "%%")}-${array || ownArray ? "%a" : "0"}.log`,
    "--open-mode=truncate",
    ...(array ? [`--array=1-${array.size}${array.maxRunning ? `%${array.maxRunning}` : ""}`] : []),
    ...(dependencies.length > 0 ? [`--dependency=${dependencies.join()}`] : []),
    ...(afterSuccess.length > 0 ? ["--kill-on-invalid-dep=yes"] : []),
    script,
  ];
  return { command: "sbatch", args };
}

async function list(jobs: readonly Target[], site: Site): Promise<Report[]> {
  const reports = parseSqueue(await squeue(site, QUEUE_FIELDS));
  if (jobs.length === 0 || !reachesSeveral(site)) return reports;
  return reports.filter((report) => jobs.some((job) => isReportOf(job, report)));
}

/** scancel acts on every cluster that it is given, so it is only ever given one. */
async function cancel(targets: readonly Target[], site: Site): Promise<void> {
  if (!reachesSeveral(site)) return scancel(site, targets.map(named));
  const queues = byCluster(await squeue(site, QUEUE_FIELDS)).map(({ cluster, text }) => {
    const reports = parseSqueue(text);
    return { cluster, own: targets.filter((job) => reports.some((report) => isReportOf(job, report))) };
  });
  for (const job of targets) {
    const clusters = queues.filter(({ own }) => own.includes(job)).map(({ cluster }) => cluster);
    if (clusters.length > 1)
      throw unsupported(
        `${clusters.join(" and ")} each have a job ${job.id}`,
        "set SLURM_CLUSTERS to one of them",
      );
  }
  for (const { cluster, own } of queues)
    if (own.length > 0) await scancel({ ...site, cluster }, own.map(named));
}

function isReportOf({ id, tag = "" }: Target, report: Report): boolean {
  return report.id === id && (report.tag ?? "").includes(tag);
}

/** Nothing in sacct's rows tells which of two clusters' jobs is the one that was asked about. */
function withoutRepeatedIds(reports: Report[], rows: string): Report[] {
  const names = (rows.match(/^[^|.\n]+(?=\|)/gm) ?? []).sort();
  const repeated = new Set(
    names.filter((name, at) => name === names[at - 1]).map((name) => name.split("_")[0]),
  );
  return reports.filter(({ id }) => !repeated.has(id));
}

function ownOptions(extras: ExtraOptions): OwnOptions {
  const path = (...keys: string[]): string | undefined =>
    respell(
      lastValue(extras, ...keys),
      [/%\d*A/g, "{id}"],
      [/%\d*[jJ]/g, "{job}"],
      [/%0*([1-9]\d?)a/g, "{index:$1}"],
      [/%\d*a/g, "{index}"],
      [/%x/g, "{name}"],
      [/%u/g, "{user}"],
      [/%N/g, "{host}"],
      [/%%/g, "%"],
    );
  return {
    drop: ["output", "o", "error", "e", "chdir", "D", "open-mode", "parsable", "wait", "W", "quiet", "Q"],
    output: path("output", "o"),
    errors: path("error", "e"),
    appends: lastValue(extras, "open-mode") === "append",
    cwd: lastValue(extras, "chdir", "D"),
    indices: indicesIn(lastValue(extras, "array", "a")),
  };
}

function clustersOf({ request }: Rendering): string | undefined {
  return lastValue(extrasFor(request.extraArgs, "slurm"), "clusters", "M");
}

function named({ id, index }: Target): string {
  return index === undefined ? id : `${id}_${index}`;
}
