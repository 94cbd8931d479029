import { sum } from "../../units/numbers.js";
import type { Variables } from "../../units/shell.js";

export interface StepNode {
  host: string;
  tasks: number;
  cpus: number;
  /** The smallest share of any task there. */
  cpusPerTask: number;
  gpus: number;
}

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

/** The srun options for exactly these tasks on these nodes, ranks in node order, and what to change in its environment. */
export function srunCall(
  nodes: readonly StepNode[],
  { label, wholeJob }: { label: boolean; wholeJob: boolean },
): { args: string[]; variables: Variables } {
  const [first] = nodes;
  const alike = (key: keyof StepNode): boolean => nodes.every((node) => node[key] === first?.[key]);
  const cpusPerTask = nodes.reduce((least, node) => Math.min(least, node.cpusPerTask), Infinity);
  const hosts = nodes
    .flatMap(({ host, tasks }) => Array<string>(alike("tasks") ? 1 : tasks).fill(host))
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
  const named = nodes.every(({ gpus }) => gpus > 0);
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
  const cleared = [...names, "SRUN_ERROR"].map((name) => [name, null]);
  return { args, variables: { ...Object.fromEntries(cleared), ...(!exact && { SLURM_CPU_BIND: "none" }) } };
}
