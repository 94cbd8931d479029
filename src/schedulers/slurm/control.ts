import { dirname, join } from "node:path";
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
    [/time limit|WallDuration/i, "change --time"],
    [/memory (spec|required)|MaxMem/i, "change --memory; allot fit says what the nodes have"],
    [/gres|generic resource/i, "change --gpus or --gpu-type; allot fit says what the nodes have"],
    [/feature/i, "change --constraint"],
    [/node count/i, "change --nodes"],
    [/more processors|cpu count/i, "change --cpus or --tasks; allot fit says what the nodes have"],
    [/node configuration/i, "no node has that many CPUs, GPUs or that much memory; allot fit says which"],
    [/MaxSubmit/i, "you have as many jobs queued as the site allows; send the rest when some have ended"],
  ],
  ownOptions,
  destination: clustersOf,
  async pin(rendering, _profile, { env }) {
    // Only sbatch reads this variable, so squeue would look on another cluster.
    const clusters = clustersOf(rendering) ?? env.SBATCH_CLUSTERS;
    return { ...(clusters && { clusters }) };
  },
  async arrayLimit(site) {
    const config = await slurmConfig(site);
    const size = Number(/^MaxArraySize\s*=\s*(\d+)/m.exec(config)?.[1] ?? 1001);
    const tasks = Number(/\bmax_array_tasks=(\d+)/.exec(config)?.[1] ?? Infinity);
    // MaxArraySize is one more than the highest index.
    return Math.max(1, Math.min(size - 1, tasks));
  },
  submitCall,
  idIn: (stdout) => /^(\d+)(?:;\S+)?\s*$/m.exec(stdout)?.[1],
  async sent(_id, { afterSuccess }, site) {
    for (const target of afterSuccess)
      if (target.index !== undefined) await separateElement(site, named(target));
  },
  find: async (tag, site) => (await list([], site)).find((report) => report.tag?.includes(tag))?.id,
  list,
  async history(jobs, since, site) {
    const hours = Math.ceil((Date.now() - since) / 3_600_000) + 1;
    const args = ["-S", `now-${hours}hours`, "-j", idsOf(jobs), "-o", ACCOUNT_FIELDS];
    return parseSacct(await sacct(site, args));
  },
  hasSteps: true,
  async listsEndsFor(site) {
    const age = /^MinJobAge\s*=\s*(\d+)/m.exec(await slurmConfig(site))?.[1];
    // With 0 it forgets nothing.
    return age === undefined ? undefined : Number(age) || Infinity;
  },
  directory: slurmDirectory,
  endIn: (log) => ENDS.find(([pattern]) => pattern.test(log))?.[1],
  isJobCgroup: (path, env) => path.split("/").includes(`job_${env.SLURM_JOB_ID}`),
  // Only a step's own output hears of it, and with no accounting nothing else does.
  ranOutOfMemory: (output, env) =>
    new RegExp(`error: Detected \\d+ oom[-_]kill event.* StepId=${Number(env.SLURM_JOB_ID)}\\.`).test(output),
  cancel: (targets, site) => scancel(site, targets.map(named)),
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
  [/CANCELLED AT \S+ \*\*\*/, "cancelled"],
];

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
  const asked = rendering.args ?? [];
  // A later --dependency would replace the request's own.
  const dependencies = [
    ...asked.flatMap((arg) => /^--dependency=(.*)/.exec(arg)?.[1] ?? []),
    ...afterSuccess.map((target) => `afterok:${named(target)}`),
    ...afterEnd.map((target) => `afterany:${named(target)}`),
  ];
  const args = [
    "--parsable",
    ...asked.filter((arg) => !arg.startsWith("--dependency=")),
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

async function list(_jobs: readonly Target[], site: Site): Promise<Report[]> {
  return parseSqueue(await squeue(site, QUEUE_FIELDS));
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
