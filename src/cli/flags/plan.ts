import { GPU_NAMES } from "../../node/gpu-names.js";
import { FINETUNES, FRAMEWORKS, type PlanOptions } from "../../plan/types.js";
import type { Call, Flag } from "../command.js";
import { countOrWord } from "./count.js";

export const NAMES_FLAG: Record<string, Flag> = {
  "gpu-names": { value: "FORM", help: "how CUDA_VISIBLE_DEVICES names the GPUs", choices: GPU_NAMES },
};

/** The flags of `plan`, `env` and `run`. */
export const PLAN_FLAGS: Record<string, Flag> = {
  tasks: { value: "N|gpu|cpu", help: "processes in the whole job, or one for each GPU or CPU" },
  "tasks-per-node": { value: "N", help: "processes on each node" },
  nodes: { value: "N", help: "how many machines" },
  cpus: { value: "N", help: "use this many CPUs (in a job of one node)" },
  "cpus-per-task": { value: "N", help: "CPUs for each task" },
  "cpus-per-node": { value: "N", help: "CPUs on each node" },
  gpus: { value: "N|all", help: "use this many GPUs (in a job of one node); 0 hides them all" },
  "gpus-per-node": { value: "N", help: "GPUs on each node" },
  ...NAMES_FLAG,
  threads: { value: "MODE", help: "who gets the CPUs: native (BLAS), language (Julia, pools), 4x5 or off" },
  framework: { value: "NAME", help: "set up the tasks for", choices: FRAMEWORKS },
  finetune: { value: "KIND", help: "torchtune's recipe", choices: FINETUNES },
  "force-threads": { help: "replace thread variables that you set, such as OMP_NUM_THREADS" },
  oversubscribe: { help: "allow more tasks or threads than CPUs" },
  bind: { help: "pin each task to cores of its own" },
  file: { value: "FILE", help: "take the counts from a request file, a job script or a manifest" },
};

/** Those that the help of `plan`, `env` and `run` keeps together. */
export const COMMON_PLAN = ["gpus", "cpus", "tasks", "framework", "threads"];
export const TASK_PLAN = ["nodes", "gpus-per-node", "cpus-per-node", "tasks-per-node", "cpus-per-task"];
export const OTHER_PLAN = ["file", "bind", "oversubscribe", "force-threads", "finetune"];

export function planOptions(call: Call): PlanOptions {
  return {
    tasks: countOrWord(call, "tasks", 1, ["gpu", "cpu"]),
    tasksPerNode: call.whole("tasks-per-node"),
    nodes: call.whole("nodes"),
    cpus: call.whole("cpus"),
    cpusPerTask: call.whole("cpus-per-task"),
    cpusPerNode: call.whole("cpus-per-node"),
    gpus: countOrWord(call, "gpus", 0, ["all"]),
    gpusPerNode: call.whole("gpus-per-node", 0),
    gpuNames: GPU_NAMES.find((name) => name === call.text("gpu-names")),
    threads: call.text("threads") as PlanOptions["threads"],
    framework: FRAMEWORKS.find((name) => name === call.text("framework")),
    finetune: FINETUNES.find((name) => name === call.text("finetune")),
    forceThreads: call.has("force-threads"),
    oversubscribe: call.has("oversubscribe"),
    bind: call.has("bind"),
    command: call.args,
    env: call.env,
  };
}

/** The request in `--file`, if there is one. */
export async function fileRequest(call: Call): Promise<PlanOptions["request"]> {
  if (!call.has("file")) return undefined;
  const [{ loadProfile }, { parseFile }] = await Promise.all([
    import("../../request/profile.js"),
    import("../../schedulers/parse.js"),
  ]);
  const { request, scheduler } = parseFile(call.text("file") ?? "", loadProfile({ env: call.env }));
  if (!scheduler || request.tasks || request.tasksPerNode || request.cpusPerNode || !request.cpusPerTask)
    return request;
  // A scheduler has already sized each node for one task, however many a framework then makes.
  return request.update({
    nodes: request.nodes ?? 1,
    cpusPerNode: request.cpusPerTask,
    cpus: null,
    cpusPerTask: null,
  });
}
