import { AllotError } from "../errors.js";
import type { Env, Host } from "../host/host.js";
import type { Detection } from "../job/job.js";
import type { Resources } from "../request/resources.js";
import { count } from "../units/words.js";
import type { Framework } from "./frameworks/framework.js";
import { FRAMEWORK_TABLE } from "./frameworks/table.js";
import { type Inherited, inheritedFrom } from "./inherited.js";
import { asksForGpus, type Layout, layOut, MAX_TASKS, tooMany } from "./layout.js";
import { chosenMeeting } from "./meeting.js";
import { narrowedBy } from "./options.js";
import { livePool, type Pool, requestPool } from "./pool.js";
import { type Starter, starterOf } from "./starter.js";
import type { FrameworkName, PlanOptions } from "./types.js";

/** A plan whose counts are settled, but not yet its cards or its port: those may have to be waited for. */
export interface Draft {
  options: PlanOptions;
  framework: Framework | undefined;
  starter: Starter | undefined;
  inherited: Inherited;
  layout: Layout;
  start: Pool["start"];
  /** This node's place in the layout, or -1. */
  here: number;
  /** The user chose the port. */
  portChosen: boolean;
  /** `undefined` for a request. */
  live: { host: Host; found: Detection } | undefined;
  warnings: string[];
}

export function draftForJob(host: Host, found: Detection, given: PlanOptions, env: Env): Draft {
  const { job, allocation } = found;
  const starter = starterOf(given.command);
  const options = { ...given, framework: given.framework ?? impliedBy(starter, job.hosts.length) };
  const framework = options.framework && FRAMEWORK_TABLE[options.framework];
  if (job.gpus === null && asksForGpus(options, framework) && (options.gpus ?? options.gpusPerNode) !== 0) {
    throw new AllotError("failed", `the GPUs cannot be counted: ${job.sources.gpus}`, {
      hint: "mend the driver, or run without them by --gpus 0",
    });
  }
  const perNode = starter?.kind === "torchrun" || options.framework === "torchtune";
  const pool = livePool(host, found, options, perNode);
  const inherited = inheritedFrom(env, job.scheduler === "htcondor" ? allocation.cpus?.value : undefined);
  // Cards that cannot be counted are left as they are, not hidden.
  return draft({ ...pool, ownsGpus: pool.ownsGpus && job.gpus !== null }, options, inherited, {
    host,
    found,
  });
}

export function draftForRequest(request: Resources, given: PlanOptions, env: Env): Draft {
  const all = narrowedBy(request, given);
  const { tasks, tasksPerNode } = all;
  const nodes =
    all.nodes ?? (typeof tasks === "number" && tasksPerNode ? Math.ceil(tasks / tasksPerNode) : 1);
  if (nodes > MAX_TASKS) throw tooMany(nodes);
  // The request's own tasks are what a job made from it would have asked for.
  const overridden = given.tasks !== undefined || given.tasksPerNode !== undefined;
  const asked = overridden ? undefined : (request.tasks ?? (tasksPerNode && tasksPerNode * nodes));
  const framework = given.framework ?? impliedBy(starterOf(given.command), nodes);
  // With no count and no GPU to give one, the CPUs of a node's one task are all that a framework has to divide.
  const undivided =
    !tasks && !tasksPerNode && !(all.gpusPerNode ?? all.gpus) && !(all.cpusPerNode ?? all.cpus);
  const cpus = undivided && { cpusPerNode: all.cpusPerTask, cpusPerTask: undefined };
  const options = { ...all, ...cpus, framework, tasks: given.tasks, tasksPerNode: given.tasksPerNode };
  return draft(requestPool(options, asked, nodes), options, inheritedFrom(env), undefined);
}

/** One node's part of a layout that another allot made. */
export function draftForLayout(
  host: Host,
  found: Detection,
  options: PlanOptions,
  env: Env,
  layout: Layout,
  here: number,
): Draft {
  const nodes = layout.nodes.map((node, index) => {
    if (index !== here) return node;
    if ((found.job.gpus ?? 0) >= node.gpus) return { ...node, cpus: Math.min(node.cpus, found.cpu.ceiling) };
    throw new AllotError(
      "does-not-fit",
      `the plan has ${count(node.gpus, "GPU")} on ${node.host}, but the job has ${found.job.gpus} there`,
      {
        hint: "add --gpus-per-node with the least that any node has",
      },
    );
  });
  const framework = options.framework && FRAMEWORK_TABLE[options.framework];
  const [starter, inherited] = [starterOf(options.command), inheritedFrom(env)];
  return {
    options,
    framework,
    starter,
    inherited,
    layout: { ...layout, nodes },
    start: "each-node",
    here,
    portChosen: true,
    live: { host, found },
    warnings: [],
  };
}

/** Started once on each of several nodes, torchrun has to be told about the others. */
function impliedBy(starter: Starter | undefined, nodes: number): FrameworkName | undefined {
  if (starter?.kind === "julia") return "julia";
  return starter?.kind === "torchrun" && nodes > 1 ? "torch" : undefined;
}

function draft(pool: Pool, options: PlanOptions, inherited: Inherited, live: Draft["live"]): Draft {
  const framework = options.framework && FRAMEWORK_TABLE[options.framework];
  const started = pool.start === "started";
  const starter = starterOf(options.command);
  const warnings: string[] = [];
  // A task that is already started is laid out as a job of that one task.
  const alone = {
    options: { ...options, tasks: 1, tasksPerNode: undefined, nodes: undefined },
    starter: undefined,
  };
  const laid = layOut(pool, { options, framework, starter, warnings, ...(started && alone) });
  const job = live?.found.job;
  const chosen = chosenMeeting(framework, inherited, started ? (job?.hosts.length ?? 1) : laid.nodes.length);
  const layout = { ...laid, ...(started && { headHost: job?.headHost ?? laid.headHost }), ...chosen };
  // Laid out alone, a started task has lost the word that asked for cards.
  if (started && options.tasks === "gpu") layout.handsOutGpus = true;

  for (const { host, gpus, tasks } of layout.nodes
    .filter((node) => node.gpus > 0 && node.gpus < node.tasks)
    .slice(0, 1)) {
    const sharing = `${tasks} tasks share ${count(gpus, "GPU")} on ${host}`;
    if (framework?.needsCardEach && !options.oversubscribe) throw cardEach(options, sharing);
    warnings.push(sharing);
  }
  const here = layout.nodes.findIndex(({ host }) => host === pool.nodes[pool.here]?.host);
  const start = startsHere(pool, layout, here, options, job?.scheduler === "slurm") ? "here" : pool.start;
  return {
    options,
    framework,
    starter,
    inherited,
    layout,
    start,
    here,
    portChosen: "port" in chosen,
    live,
    warnings,
  };
}

export function cardEach(options: PlanOptions, sharing: string): AllotError {
  return new AllotError(
    "does-not-fit",
    `${options.framework} needs a GPU for each task, and would hang if ${sharing}`,
    {
      hint: "ask for fewer tasks or more GPUs; to run on CPUs alone, add --gpus 0",
    },
  );
}

function startsHere(
  pool: Pool,
  { nodes }: Layout,
  here: number,
  options: PlanOptions,
  slurm: boolean,
): boolean {
  if (pool.start !== "scheduler") return pool.start === "each-node" && pool.nodes.length === 1;
  // Tasks that a Slurm job asked for may need what only srun gives them, such as MPI's wire-up.
  const ofJob =
    slurm && pool.asked !== undefined && options.tasks === undefined && options.tasksPerNode === undefined;
  return nodes.length === 1 && here === 0 && (nodes[0]?.tasks === 1 || !ofJob);
}
