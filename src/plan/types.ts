import type { GpuNames } from "../node/gpu-names.js";
import type { RequestLike } from "../request/resources.js";
import type { Env, Variables } from "../units/env.js";

export const FRAMEWORKS = ["torch", "mpi", "xgboost", "jax", "flux", "torchtune", "julia"] as const;
export type FrameworkName = (typeof FRAMEWORKS)[number];

export const FINETUNES = ["full", "lora", "qlora"] as const;

/** How to divide a job. The counts of CPUs, GPUs and nodes narrow it; none can widen it. */
export interface PlanOptions {
  /** In the whole job: a number, or one for each GPU or CPU. */
  tasks?: number | "gpu" | "cpu";
  tasksPerNode?: number;
  nodes?: number;
  /** For a job of one node. */
  cpus?: number;
  cpusPerNode?: number;
  cpusPerTask?: number;
  /** For a job of one node. Outside a scheduler, no GPU is handed out unless this, `tasks` or the framework asks. */
  gpus?: number | "all";
  gpusPerNode?: number;
  /** How masks name the cards: `index` is for programs that read them as numbers. */
  gpuNames?: GpuNames;
  /** Which pool gets a task's budget; `4x5` is language × native. */
  threads?: "native" | "language" | "off" | `${number}x${number}`;
  /** Plan the thread variables that the user set anew, too. */
  forceThreads?: boolean;
  /** Allow more tasks or threads than CPUs. */
  oversubscribe?: boolean;
  /** Give each task cores of its own. */
  bind?: boolean;
  framework?: FrameworkName;
  /** Chooses torchtune's recipe; `full` unless given. */
  finetune?: (typeof FINETUNES)[number];
  /** What will run. One that starts its own workers, such as `mpirun`, changes the plan. */
  command?: readonly string[];
  /** Plan for this request, and not for the job that this process is in. */
  request?: RequestLike<void>;
  env?: Env;
}

/** One process of a job. */
export interface Task {
  rank: number;
  localRank: number;
  host: string;
  cpus: number;
  /** The CPUs that it is pinned to; `null` without `bind`, and on other nodes. */
  cpuIds: number[] | null;
  gpus: number;
  /** `null` where only its own node can tell. */
  gpuIds: string[] | null;
  /** `null` with `threads: "off"`. */
  threads: { language: number; native: number } | null;
  /** What to change in its environment; `null` removes a variable. */
  env: Variables;
}

/** A program that starts the tasks itself, such as `mpirun` or a Julia driver. */
export interface Launcher {
  /** It starts once on each node, and not once for the job. */
  perNode: boolean;
  /** What it needs to be told on its command line. */
  args: string[];
  /** What to change in its environment, on this node. */
  env: Variables;
  /** For MPI: the text of the host file. */
  hostfile?: string;
  /** For torchtune. */
  recipe?: string;
  configSuffix?: string;
}

/** A job divided into tasks. */
export interface Plan {
  framework: FrameworkName | null;
  worldSize: number;
  headHost: string;
  port: number;
  /** The nodes that have tasks. */
  nodes: { host: string; tasks: number; cpus: number; gpus: number }[];
  /** Inside a task that a launcher started, that task alone. */
  tasks: Task[];
  /** `null` where allot starts each task. */
  launcher: Launcher | null;
  warnings: string[];
}
