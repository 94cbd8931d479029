import { AllotError } from "../errors.js";
import type { Host } from "../host/types.js";
import type { Detection } from "../job/job.js";
import { type PendingPlan, pendingForJob } from "../plan/pending-plan.js";
import { cpusOf } from "../plan/placement.js";
import type { TaskLayout } from "../plan/task-layout.js";
import type { PlanOptions } from "../plan/types.js";
import { self } from "../system/self.js";
import type { Env } from "../units/env.js";

/** Holds, as JSON, what one allot tells those that it starts through a launcher. */
export const INSTRUCTIONS_VARIABLE = "ALLOT_ORDERS";

/** For an allot that a launcher starts as one task. */
export interface TaskInstructions extends Omit<TaskLayout, "nodes"> {
  options: PlanOptions;
  /** Tasks, CPUs and GPUs, and how many nodes in a row have them: a large job must fit in one argument. */
  nodes: [number, number, number, number][];
  /** Say on stderr that it has started. */
  report?: boolean;
  outputDir?: string | undefined;
}

/** For an allot that starts one node's tasks. */
export interface NodeInstructions {
  /** Where the orders for all nodes are. */
  directory: string;
  node: number;
}

export function readInstructions(env: Env): TaskInstructions | NodeInstructions | undefined {
  try {
    const instructions = env[INSTRUCTIONS_VARIABLE] ? JSON.parse(env[INSTRUCTIONS_VARIABLE]) : undefined;
    if (
      instructions === undefined ||
      Array.isArray(instructions.nodes) ||
      typeof instructions.directory === "string"
    )
      return instructions;
    throw new TypeError("no nodes and no directory");
  } catch (cause) {
    throw new AllotError("bad-input", `${INSTRUCTIONS_VARIABLE} is allot's own, and is damaged`, {
      hint: `unset ${INSTRUCTIONS_VARIABLE}`,
      cause,
    });
  }
}

/** The words that start allot with orders, whatever variables a launcher passes on. */
export function instructedCommand(
  instructions: TaskInstructions | NodeInstructions,
  command: readonly string[],
): string[] {
  const { front, frontEnv } = self();
  const variables = Object.entries({ ...frontEnv, [INSTRUCTIONS_VARIABLE]: JSON.stringify(instructions) });
  return [
    "/usr/bin/env",
    ...variables.map(([name, value]) => `${name}=${value}`),
    front,
    "run",
    "--",
    ...command,
  ];
}

/** The options that each task applies for itself. */
export function taskOptions({
  threads,
  forceThreads,
  oversubscribe,
  bind,
  framework,
  finetune,
  gpuNames,
}: PlanOptions): PlanOptions {
  return { threads, forceThreads, oversubscribe, bind, framework, finetune, gpuNames };
}

/** What a launcher should start for each task. */
export function taskCommand(
  { layout, options }: PendingPlan,
  more: Pick<TaskInstructions, "report" | "outputDir">,
): string[] {
  const nodes: TaskInstructions["nodes"] = [];
  for (const { tasks, cpus, gpus } of layout.nodes) {
    const last = nodes.at(-1);
    if (last?.[0] === tasks && last[1] === cpus && last[2] === gpus) last[3]++;
    else nodes.push([tasks, cpus, gpus, 1]);
  }
  return instructedCommand(
    { ...layout, nodes, options: taskOptions(options), ...more },
    options.command ?? [],
  );
}

/** The draft of one task under orders, and its CPUs. */
export function followInstructions(
  instructions: TaskInstructions,
  host: Host,
  detection: Detection,
  command: readonly string[],
  env: Env,
): { pending: PendingPlan; cpus: number } {
  const { job, cpu } = detection;
  const { headHost, port, handsOutGpus, cpusPerTask } = instructions;
  const open = pendingForJob(host, detection, { ...instructions.options, oversubscribe: true, command }, env);
  // Where the task is torchrun, its rank counts nodes.
  const perNode = open.start !== "started";
  let before = 0;
  const own = instructions.nodes.find(([amount, , , repeat]) => {
    before += (perNode ? 1 : amount) * repeat;
    return before > job.rank;
  });
  const [tasks = 1, cpus = job.cpus, gpus = 0] = own ?? [];
  if ((job.gpus ?? gpus) === 0 && gpus > 0)
    host.warnings.push(`the launcher gave task ${job.rank} none of the job's GPUs on ${job.host}`);

  const here = {
    host: job.host,
    tasks: perNode ? tasks : 1,
    cpus: Math.min(cpus, cpu.ceiling),
    gpus: Math.min(gpus, job.gpus ?? 0),
  };
  const nodes = perNode
    ? open.layout.nodes.map((node, index) => (index === open.here ? here : node))
    : [here];
  const options = { ...open.options, oversubscribe: instructions.options.oversubscribe };
  const pending = {
    ...open,
    options,
    warnings: [],
    hostChosen: true,
    portChosen: true,
    layout: { nodes, headHost, port, handsOutGpus, cpusPerTask },
  };
  return { pending, cpus: Math.min(cpusOf({ tasks, cpus }, job.localRank, cpusPerTask), cpu.ceiling) };
}
