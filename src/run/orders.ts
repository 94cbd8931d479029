import { AllotError } from "../errors.js";
import type { Env, Host } from "../host/host.js";
import { self } from "../host/self.js";
import type { Detection } from "../job/job.js";
import { type Draft, draftForJob } from "../plan/draft.js";
import type { Layout } from "../plan/layout.js";
import { cpusOf } from "../plan/seats.js";
import type { PlanOptions } from "../plan/types.js";

/** Holds, as JSON, what one allot tells those that it starts through a launcher. */
export const ORDERS = "ALLOT_ORDERS";

/** For an allot that a launcher starts as one task. */
export interface TaskOrders extends Omit<Layout, "nodes"> {
  options: PlanOptions;
  /** Tasks, CPUs and GPUs, and how many nodes in a row have them: a large job must fit in one argument. */
  nodes: [number, number, number, number][];
  /** Say on stderr that it has started. */
  report?: boolean;
  outputDir?: string | undefined;
}

/** For an allot that starts one node's tasks. */
export interface NodeOrders {
  /** Where the orders for all nodes are. */
  directory: string;
  node: number;
}

export function readOrders(env: Env): TaskOrders | NodeOrders | undefined {
  try {
    const orders = env[ORDERS] ? JSON.parse(env[ORDERS]) : undefined;
    if (orders === undefined || Array.isArray(orders.nodes) || typeof orders.directory === "string")
      return orders;
    throw new TypeError("no nodes and no directory");
  } catch (cause) {
    throw new AllotError("bad-input", `${ORDERS} is allot's own, and is damaged`, {
      hint: `unset ${ORDERS}`,
      cause,
    });
  }
}

/** The words that start allot with orders, whatever variables a launcher passes on. */
export function orderedCommand(orders: TaskOrders | NodeOrders, command: readonly string[]): string[] {
  const { front, frontEnv } = self();
  const variables = Object.entries({ ...frontEnv, [ORDERS]: JSON.stringify(orders) });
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
export function ownOptions({
  threads,
  forceThreads,
  oversubscribe,
  bind,
  framework,
  finetune,
}: PlanOptions): PlanOptions {
  return { threads, forceThreads, oversubscribe, bind, framework, finetune };
}

/** What a launcher should start for each task. */
export function taskCommand(
  { layout, options }: Draft,
  more: Pick<TaskOrders, "report" | "outputDir">,
): string[] {
  const nodes: TaskOrders["nodes"] = [];
  for (const { tasks, cpus, gpus } of layout.nodes) {
    const last = nodes.at(-1);
    if (last?.[0] === tasks && last[1] === cpus && last[2] === gpus) last[3]++;
    else nodes.push([tasks, cpus, gpus, 1]);
  }
  return orderedCommand({ ...layout, nodes, options: ownOptions(options), ...more }, options.command ?? []);
}

/** The draft of one task under orders, and its CPUs. */
export function followOrders(
  orders: TaskOrders,
  host: Host,
  found: Detection,
  command: readonly string[],
  env: Env,
): { draft: Draft; cpus: number } {
  const { job, cpu } = found;
  const { headHost, port, handsOutGpus, cpusPerTask } = orders;
  const open = draftForJob(host, found, { ...orders.options, oversubscribe: true, command }, env);
  // Where the task is torchrun, its rank counts nodes.
  const perNode = open.start !== "started";
  let before = 0;
  const own = orders.nodes.find(([amount, , , repeat]) => {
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
  const options = { ...open.options, oversubscribe: orders.options.oversubscribe };
  const draft = {
    ...open,
    options,
    warnings: [],
    portChosen: true,
    layout: { nodes, headHost, port, handsOutGpus, cpusPerTask },
  };
  return { draft, cpus: Math.min(cpusOf({ tasks, cpus }, job.localRank, cpusPerTask), cpu.ceiling) };
}
