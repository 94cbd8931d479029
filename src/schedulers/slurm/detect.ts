import { variable, warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import type { Bound } from "../../node/cpus.js";
import { parseHostList, parseRunLengths, sameHost } from "../../units/host-list.js";
import { MiB } from "../../units/memory.js";
import { parsePositive, parseWhole, sum } from "../../units/numbers.js";
import { type Allocation, bound, type Detector } from "../kit/detect.js";
import { gpuShare, leavesGpusAlone } from "./detect-gpus.js";
import { adoptedShare, isAdopted } from "./detect-session.js";
import { detectStep, isInteractiveStep } from "./detect-step.js";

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

  // Only slurmd sets these, so without them this is salloc's shell or an adopted session.
  const onNode = bound(variable(host, "SLURM_CPUS_ON_NODE", parsePositive), "SLURM_CPUS_ON_NODE");
  const started = ["SLURMD_NODENAME", "SLURM_CPUS_ON_NODE", "SLURM_PROCID"].some(
    (name) => host.env(name) !== undefined,
  );
  if (!started && isAdopted(host)) return { id: job.id, ...adoptedShare(host, job.id ?? "", hostname) };
  if (!started) {
    const gpus = { value: 0, source: "a login shell holds none of the job's GPUs" };
    return { ...job, login: true, tasksPerNode: askedTasks(host, hosts), gpus };
  }

  // The batch host need not be the first, and SLURM_NODEID counts within the step.
  const name = host.env("SLURMD_NODENAME") || hosts?.find((other) => sameHost(other, hostname)) || hostname;
  const ofJob = bound(cpusPerNode?.[hosts?.indexOf(name) ?? -1], "SLURM_JOB_CPUS_PER_NODE");
  const task = detectStep(host, name, onNode ?? ofJob, cpusPerTask);
  const gpus = gpuShare(host, task ? "SLURM_STEP_GPUS" : "SLURM_JOB_GPUS", job.id ?? "", name);
  const { memory, stale } = memoryShare(host, (onNode ?? ofJob)?.value, gpus?.value);
  return {
    ...job,
    host: name,
    interactive:
      host.env("SLURM_PTY_PORT") !== undefined ||
      (isInteractiveStep(host) && host.env("ENVIRONMENT") !== "BATCH"),
    task,
    gpus,
    leavesGpusAlone: () => leavesGpusAlone(host, name, (ofJob ?? onNode)?.value),
    // In a step, SLURM_CPUS_ON_NODE and the task counts are the step's.
    cpus: task ? (ofJob ?? onNode) : (onNode ?? ofJob),
    tasksPerNode: task ? undefined : askedTasks(host, hosts),
    memory,
    stale: task ? stale : [...stale, ...staleBinding(host)],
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

/** srun tells a task its binding in these, and reads them as options. No batch script has its own. */
function staleBinding(host: Host): string[] {
  const names = ["", "_LIST", "_TYPE", "_VERBOSE"].map((suffix) => `SLURM_CPU_BIND${suffix}`);
  return host.env("SLURM_CPU_BIND_LIST") === undefined ? [] : names;
}

function memoryShare(
  host: Host,
  cpus: number | undefined,
  gpus: number | undefined,
): { memory: Bound[]; stale: string[] } {
  const scopes: [string, number | undefined, string][] = [
    ["SLURM_MEM_PER_NODE", 1, ""],
    ["SLURM_MEM_PER_CPU", cpus, ` × ${cpus}`],
    ["SLURM_MEM_PER_GPU", gpus, ` × ${gpus}`],
  ];
  const found = scopes.flatMap(([name, times = 0, factor]) => {
    const mebibytes = variable(host, name, parseWhole);
    return mebibytes === undefined ? [] : [{ value: mebibytes * MiB * times, source: name + factor, name }];
  });
  // Zero asks for the whole node.
  const limits = (bounds: typeof found): typeof found => bounds.filter(({ value }) => value > 0);
  if (found.length < 2) return { memory: limits(found), stale: [] };

  // A job asks in one scope only. The other came from the job that submitted it, and only Slurm knows which.
  const answer = host.probe("scontrol", ["--oneliner", "show", "job", jobId(host) ?? ""]);
  const scope = answer.ok ? / MinMemory(Node|CPU)=/.exec(answer.stdout)?.[1]?.toUpperCase() : undefined;
  const perGpu = answer.ok && / MemPerTres=\S*gpu/.test(answer.stdout);
  const own = found.find(({ name }) => name.endsWith(perGpu ? "_GPU" : `_${scope}`));
  const names = found.map(({ name }) => name);
  if (!own) warn(host, `${names.join(" and ")} are both set, so one is stale; took the smaller`);
  const kept = own ?? limits(found).sort((a, b) => a.value - b.value)[0];
  return { memory: limits(own ? [own] : found), stale: names.filter((name) => name !== kept?.name) };
}
