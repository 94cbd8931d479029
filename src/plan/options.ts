import { usageError } from "../errors.js";
import { GPU_NAMES } from "../node/gpu-names.js";
import type { RequestFields } from "../request/fields.js";
import { type OptionKeys, refuseUnknownOptions } from "../units/options.js";
import { quoted } from "../units/words.js";
import { parseThreads } from "./threads.js";
import { FINETUNES, FRAMEWORKS, type PlanOptions } from "./types.js";

const COUNTS = {
  tasks: 1,
  tasksPerNode: 1,
  nodes: 1,
  cpus: 1,
  cpusPerNode: 1,
  cpusPerTask: 1,
  gpus: 0,
  gpusPerNode: 0,
};
const WORDS: Partial<Record<keyof PlanOptions, readonly string[]>> = {
  tasks: ["gpu", "cpu"],
  gpus: ["all"],
  gpuNames: GPU_NAMES,
  framework: FRAMEWORKS,
  finetune: FINETUNES,
};
export const PLAN_OPTIONS: OptionKeys<PlanOptions> = {
  tasks: true,
  tasksPerNode: true,
  nodes: true,
  cpus: true,
  cpusPerNode: true,
  cpusPerTask: true,
  gpus: true,
  gpusPerNode: true,
  gpuNames: true,
  threads: true,
  forceThreads: true,
  oversubscribe: true,
  bind: true,
  framework: true,
  finetune: true,
  command: true,
  request: true,
  env: true,
};

/** Checks options once, at the edge. `keys` are all that the caller takes. */
export function checkOptions(options: PlanOptions, keys: object = PLAN_OPTIONS): void {
  refuseUnknownOptions(options, keys);
  for (const [key, value] of Object.entries(options)) {
    const least: number | undefined = COUNTS[key as keyof typeof COUNTS];
    const words = WORDS[key as keyof PlanOptions];
    if (value === undefined || (least === undefined && !words) || words?.includes(value)) continue;
    if (least !== undefined && Number.isSafeInteger(value) && value >= least) continue;
    const choices = [least !== undefined && `a whole number, ${least} or more`, ...(words ?? [])].filter(
      Boolean,
    );
    throw usageError(`${key} cannot be ${quoted(String(value))}`, `write ${choices.join(", or ")}`);
  }
  parseThreads(options.threads);
  const { tasks, tasksPerNode, finetune, framework } = options;
  if (typeof tasks === "string" && tasksPerNode)
    throw usageError(`--tasks ${tasks} contradicts --tasks-per-node`, "give one of them");
  if (finetune && framework !== "torchtune")
    throw usageError("--finetune chooses a torchtune recipe", "add --framework torchtune");
  for (const name of ["cpus", "gpus"] as const) {
    const [one, each] = [options[name], options[`${name}PerNode`]];
    if (one !== undefined && each !== undefined && one !== each) {
      throw usageError(`--${name} contradicts --${name}-per-node`, "give one of them");
    }
  }
}

/** A request's counts, as options that narrow the live job. Options that were given win. */
export function narrowedBy(request: RequestFields, options: PlanOptions): PlanOptions {
  const { nodes, tasks, tasksPerNode, cpusPerNode, cpusPerTask, parallelizationMode } = request;
  const given = (...keys: (keyof PlanOptions)[]): boolean => keys.some((key) => options[key] !== undefined);
  // The CPUs of a request's one task give way to a count for each task.
  const cpus = given("cpusPerTask") ? undefined : request.cpus;
  return {
    ...options,
    nodes: options.nodes ?? nodes,
    cpusPerTask: options.cpusPerTask ?? cpusPerTask,
    threads: options.threads ?? (parallelizationMode === "external" ? "1x1" : undefined),
    ...(!given("tasks", "tasksPerNode") && { tasks, tasksPerNode }),
    ...(!given("cpus", "cpusPerNode") && { cpusPerNode: cpusPerNode ?? cpus }),
    ...(!given("gpus", "gpusPerNode") && { gpusPerNode: request.gpusPerNode ?? request.gpus }),
  };
}
