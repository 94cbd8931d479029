import { variable, warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import type { Bound } from "../../node/cpus.js";
import { parseHostList, parseRunLengths, sameHost } from "../../units/host-list.js";
import { MiB } from "../../units/memory.js";
import { parsePositive, parseWhole, sum } from "../../units/numbers.js";
import { type Allocation, bound, type Detector, type GpuShare } from "../kit/detect.js";
import { detectStep } from "./detect-step.js";

export const slurmDetector: Detector = { present: (host) => Boolean(jobId(host)), detect };

const jobId = (host: Host): string | undefined => host.env("SLURM_JOB_ID") || host.env("SLURM_JOBID");

function detect(host: Host, hostname: string): Allocation {
  const listName = host.env("SLURM_JOB_NODELIST") === undefined ? "SLURM_NODELIST" : "SLURM_JOB_NODELIST";
  const hosts = variable(host, listName, (text) => parseHostList(text, listName));
  const perNode = (name: string): number[] | undefined =>
    variable(host, name, (text) => {
      const counts = parseRunLengths(text);
      return counts?.includes(0) || (hosts && counts?.length !== hosts.length) ? undefined : counts;
    });
  const cpusPerNode = perNode("SLURM_JOB_CPUS_PER_NODE");
  const cpusPerTask = askedPerTask(host);
  const job: Allocation = {
    id: jobId(host),
    name: host.env("SLURM_JOB_NAME"),
    arrayIndex: variable(host, "SLURM_ARRAY_TASK_ID", parseWhole),
    hosts,
    cpusPerNode,
    cpusPerTask: cpusPerTask?.value,
    endTime: variable(host, "SLURM_JOB_END_TIME", parsePositive),
    scratchDir: host.env("SLURM_TMPDIR"),
  };

  // Only slurmd sets these, so without them this is salloc's shell.
  const onNode = bound(variable(host, "SLURM_CPUS_ON_NODE", parsePositive), "SLURM_CPUS_ON_NODE");
  const started = ["SLURMD_NODENAME", "SLURM_CPUS_ON_NODE", "SLURM_PROCID"].some(
    (name) => host.env(name) !== undefined,
  );
  if (!started) {
    const gpus = { value: 0, source: "a login shell holds none of the job's GPUs" };
    return { ...job, login: true, tasksPerNode: askedTasks(host, hosts), gpus };
  }

  // The batch host need not be the first, and SLURM_NODEID counts within the step.
  const name = host.env("SLURMD_NODENAME") || hosts?.find((other) => sameHost(other, hostname)) || hostname;
  const ofJob = bound(cpusPerNode?.[hosts?.indexOf(name) ?? -1], "SLURM_JOB_CPUS_PER_NODE");
  const task = detectStep(host, name, onNode ?? ofJob, cpusPerTask);
  const gpus = gpuShare(host, task ? "SLURM_STEP_GPUS" : "SLURM_JOB_GPUS");
  return {
    ...job,
    host: name,
    interactive: host.env("SLURM_PTY_PORT") !== undefined,
    task,
    gpus,
    // In a step, SLURM_CPUS_ON_NODE and the task counts are the step's.
    cpus: task ? (ofJob ?? onNode) : (onNode ?? ofJob),
    tasksPerNode: task ? undefined : askedTasks(host, hosts),
    memory: memory(host, (onNode ?? ofJob)?.value, gpus?.value),
  };
}

function askedPerTask(host: Host): Bound | undefined {
  const tres = /(?:^|,)cpu[:=](\d+)/.exec(host.env("SLURM_TRES_PER_TASK") ?? "")?.[1];
  return (
    bound(variable(host, "SLURM_CPUS_PER_TASK", parsePositive), "SLURM_CPUS_PER_TASK") ??
    bound(parsePositive(tres ?? ""), "SLURM_TRES_PER_TASK")
  );
}

/** SLURM_TASKS_PER_NODE is set even where no tasks were asked for, to one for each CPU. */
function askedTasks(host: Host, hosts: readonly string[] | undefined): number[] | undefined {
  const total = variable(host, "SLURM_NTASKS", parsePositive);
  if (total === undefined && host.env("SLURM_NTASKS_PER_NODE") === undefined) return undefined;
  const counts = variable(host, "SLURM_TASKS_PER_NODE", parseRunLengths);
  if (!counts || counts.length !== hosts?.length) return undefined;
  // A count that does not add up was inherited from the job that submitted this one.
  return total === undefined || total === sum(counts) ? counts : undefined;
}

/** CUDA_VISIBLE_DEVICES leaks between nodes and jobs. This variable does not, and is absent for none. */
function gpuShare(host: Host, idsName: string): GpuShare | undefined {
  const source = "SLURM_GPUS_ON_NODE";
  if (host.env(source) === undefined) return { value: 0, source: `${source} is not set` };
  const value = variable(host, source, parseWhole);
  return value === undefined ? undefined : { value, source, ids: host.env(idsName)?.split(",") };
}

function memory(host: Host, cpus: number | undefined, gpus: number | undefined): Bound[] {
  const scopes: [string, number | undefined, string][] = [
    ["SLURM_MEM_PER_NODE", 1, ""],
    ["SLURM_MEM_PER_CPU", cpus, ` × ${cpus}`],
    ["SLURM_MEM_PER_GPU", gpus, ` × ${gpus}`],
  ];
  const bounds = scopes.flatMap(([name, times = 0, factor]) => {
    // Zero asks for the whole node.
    const value = (variable(host, name, parseWhole) ?? 0) * MiB * times;
    return value > 0 ? [{ value, source: name + factor, name }] : [];
  });
  if (bounds.length < 2) return bounds;
  // A job asks in one scope only. The other came from the job that submitted it, and only Slurm knows which.
  const answer = host.probe("scontrol", ["--oneliner", "show", "job", jobId(host) ?? ""]);
  const scope = answer.ok ? / MinMemory(Node|CPU)=/.exec(answer.stdout)?.[1]?.toUpperCase() : undefined;
  const perGpu = answer.ok && / MemPerTres=\S*gpu/.test(answer.stdout);
  const own = bounds.filter(({ name }) => name.endsWith(perGpu ? "_GPU" : `_${scope}`));
  if (own.length > 0) return own;
  warn(
    host,
    `${bounds.map(({ name }) => name).join(" and ")} are both set, so one is stale; took the smaller`,
  );
  return bounds;
}
