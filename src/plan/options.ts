import { AllotError } from "../errors.js";
import type { RequestFields } from "../request/fields.js";
import { nearest, quoted } from "../units/words.js";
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
  framework: FRAMEWORKS,
  finetune: FINETUNES,
};
const OTHERS = [
  "threads",
  "forceThreads",
  "oversubscribe",
  "bind",
  "framework",
  "finetune",
  "command",
  "request",
  "env",
];

/** Checks options once, at the edge. `more` are the keys that the caller reads itself. */
export function checkOptions(options: PlanOptions, more: readonly string[] = []): void {
  const known = [...Object.keys(COUNTS), ...OTHERS, ...more];
  for (const [key, value] of Object.entries(options)) {
    if (!known.includes(key)) {
      const meant = nearest(key, known);
      throw usage(
        `there is no option ${quoted(key)}`,
        meant ? `did you mean ${meant}?` : `choose from ${known.join(", ")}`,
      );
    }
    const least: number | undefined = COUNTS[key as keyof typeof COUNTS];
    const words = WORDS[key as keyof PlanOptions];
    if (value === undefined || (least === undefined && !words) || words?.includes(value)) continue;
    if (least !== undefined && Number.isSafeInteger(value) && value >= least) continue;
    const choices = [least !== undefined && `a whole number, ${least} or more`, ...(words ?? [])].filter(
      Boolean,
    );
    throw usage(`${key} cannot be ${quoted(String(value))}`, `write ${choices.join(", or ")}`);
  }
  parseThreads(options.threads);
  const { tasks, tasksPerNode, finetune, framework } = options;
  if (typeof tasks === "string" && tasksPerNode)
    throw usage(`--tasks ${tasks} contradicts --tasks-per-node`, "give one of them");
  if (finetune && framework !== "torchtune")
    throw usage("--finetune chooses a torchtune recipe", "add --framework torchtune");
  for (const name of ["cpus", "gpus"] as const) {
    const [one, each] = [options[name], options[`${name}PerNode`]];
    if (one !== undefined && each !== undefined && one !== each) {
      throw usage(`--${name} contradicts --${name}-per-node`, "give one of them");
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

function usage(message: string, hint: string): AllotError {
  return new AllotError("usage", message, { hint });
}
