import type { Host } from "../../host/types.js";
import { signalNumber } from "../../system/signals.js";
import type { Variables } from "../../units/env.js";
import { sum } from "../../units/numbers.js";
import type { Allocation } from "../kit/detect.js";
import type { Launching, StepNode, StepOptions } from "../kit/launch.js";
import { gpusByHost, holdingsOf } from "./detect-nodes.js";

/** srun reads its options from these too, and they describe the job, not this step. */
const TASK_INPUTS = [
  "NTASKS",
  "NPROCS",
  "NTASKS_PER_NODE",
  "NTASKS_PER_CORE",
  "NTASKS_PER_SOCKET",
  "NTASKS_PER_GPU",
  "NTASKS_PER_TRES",
  "CPUS_PER_TASK",
  "CPUS_PER_GPU",
  "TRES_PER_TASK",
  "DISTRIBUTION",
  "HOSTFILE",
];
const GPU_INPUTS = ["GPUS", "GPUS_PER_NODE", "GPUS_PER_TASK", "GPUS_PER_SOCKET", "GPU_BIND", "TRES_BIND"];

/** What srun says when it is told not to bind, on a cluster where it cannot. */
const NO_BINDING = "srun: cluster configuration lacks support for cpu binding\n";

const FAILED = /^srun: error: \S+: tasks? (\d+)\S*: (?:Exited with exit code (\d+)|(.+))$/m;

/** How srun, in the C library's words, names the signals that commonly end a task. */
const SIGNALS: Record<string, NodeJS.Signals> = {
  Killed: "SIGKILL",
  "Out Of Memory": "SIGKILL",
  Terminated: "SIGTERM",
  Aborted: "SIGABRT",
  "Segmentation fault": "SIGSEGV",
  "Bus error": "SIGBUS",
};

export const slurmLaunching: Launching = {
  launchers: [
    {
      name: "srun",
      countFlag: /^(?:-n(\d+)?|--ntasks(?:=(.*))?)$/,
      takesCount: true,
      servesFrameworks: true,
    },
  ],
  gpusByHost,
  addressOf(host, node) {
    const answer = host.probe("scontrol", ["--oneliner", "show", "node", node]);
    return answer.ok ? / NodeAddr=(\S+)/.exec(answer.stdout)?.[1] : undefined;
  },
  step: {
    program: "srun",
    call: srunCall,
    stepId: (env) => env.SLURM_STEP_ID,
    // srun answers TERM by killing the tasks outright, so signals go round it.
    signalCommand: (jobId, stepId, name) => ["scancel", `--signal=${name}`, `${jobId}.${stepId}`],
    failureIn(lines) {
      const [, rank, code = "0", words = ""] = FAILED.exec(lines) ?? [];
      if (rank === undefined) return undefined;
      const signal = SIGNALS[words.replace(" (core dumped)", "")];
      return { rank: Number(rank), status: signal ? 128 + signalNumber(signal) : Number(code) };
    },
    withoutNoise: (lines) => lines.replace(NO_BINDING, ""),
    // srun did not inherit the job's CPUs per task from 22.05 to 23.11.
    variablesFor: (cpusPerTask, env): Variables =>
      env.SRUN_CPUS_PER_TASK ? {} : { SRUN_CPUS_PER_TASK: `${cpusPerTask}` },
  },
};

function srunCall(
  nodes: readonly StepNode[],
  { label, wholeJob, host, allocation }: StepOptions,
): { args: string[]; variables: Variables } {
  const [first] = nodes;
  const alike = (key: keyof StepNode): boolean => nodes.every((node) => node[key] === first?.[key]);
  const cpusPerTask = nodes.reduce((least, node) => Math.min(least, node.cpusPerTask), Infinity);
  const hosts = nodes
    .flatMap((node) => Array<string>(alike("tasks") ? 1 : node.tasks).fill(node.host))
    .join(",");
  const placement = alike("tasks")
    ? [
        `--nodes=${nodes.length}`,
        `--ntasks-per-node=${first?.tasks}`,
        ...(wholeJob ? [] : [`--nodelist=${hosts}`]),
      ]
    : ["--distribution=arbitrary", `--nodelist=${hosts}`];
  // With --cpus-per-task a step gets no more than that for each task. Only --overcommit gives it all of each node.
  const exact = nodes.every(({ tasks, cpus }) => tasks * cpusPerTask === cpus);
  // Slurm refuses GPUs to a step with a node that has none; there, the step inherits the job's request.
  const named = nodes.every(({ gpus }) => gpus > 0) && holdsWholeGpus(host, allocation);
  const gpus = alike("gpus") ? `--gres=gpu:${first?.gpus}` : `--gpus=${sum(nodes.map((node) => node.gpus))}`;
  const args = [
    `--ntasks=${sum(nodes.map(({ tasks }) => tasks))}`,
    ...placement,
    // srun did not inherit this from 22.05 to 23.11.
    `--cpus-per-task=${cpusPerTask}`,
    ...(exact ? [] : ["--overcommit"]),
    ...(named ? [gpus] : []),
    "--kill-on-bad-exit=1",
    "--export=ALL",
    "--input=0",
    ...(label ? ["--label"] : []),
  ];
  // Tasks report their start on stderr, so it must come back through srun.
  const names = [...TASK_INPUTS, ...GPU_INPUTS, "STDERRMODE"].map((name) => `SLURM_${name}`);
  const cleared = [...names, "SRUN_ERROR", ...(allocation.stale ?? [])].map((name) => [name, null]);
  return { args, variables: { ...Object.fromEntries(cleared), ...(!exact && { SLURM_CPU_BIND: "none" }) } };
}

/** A step can ask only for what the job holds as gres/gpu. It inherits shards and MPS shares, and cards that Slurm leaves alone. */
function holdsWholeGpus(host: Host, { id = "", gpus, login }: Allocation): boolean {
  if (!gpus) return false;
  // A user with an MPS server of their own sets the second too.
  const seemsShared = ["SLURM_SHARDS_ON_NODE", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"].some((name) =>
    host.env(name),
  );
  if (!seemsShared && !login) return true;
  const holdings = holdingsOf(host, id);
  if (typeof holdings === "string") return !seemsShared;
  return [...holdings.values()].some(({ wholeGpus }) => wholeGpus > 0);
}
