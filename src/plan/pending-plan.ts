import { AllotError } from "../errors.js";
import type { Host } from "../host/types.js";
import type { Detection } from "../job/job.js";
import type { Resources } from "../request/resources.js";
import type { Operator } from "../schedulers/kit/detect.js";
import { LAUNCHING } from "../schedulers/tables/launch.js";
import type { Env } from "../units/env.js";
import { count } from "../units/words.js";
import { type Capacity, liveCapacity, requestCapacity } from "./capacity.js";
import { type Cards, cpusOfCards, leavesCpusOpen } from "./card-share.js";
import type { Framework } from "./frameworks/framework.js";
import { FRAMEWORK_TABLE } from "./frameworks/table.js";
import { type Inherited, inheritedFrom } from "./inherited-variables.js";
import { launcherIn, type OwnLauncher } from "./launcher-detect.js";
import { asksForGpus, layOut } from "./layout.js";
import { narrowedBy } from "./options.js";
import { chosenRendezvous } from "./rendezvous.js";
import { MAX_TASKS, tooMany } from "./task-counts.js";
import type { TaskLayout } from "./task-layout.js";
import { FRAMEWORKS, type FrameworkName, type PlanOptions } from "./types.js";

/** A plan whose counts are settled, but not yet its cards or its port: those may have to be waited for. */
export interface PendingPlan {
  options: PlanOptions;
  framework: Framework | undefined;
  ownLauncher: OwnLauncher | undefined;
  inherited: Inherited;
  layout: TaskLayout;
  start: Capacity["start"];
  /** This node's place in the layout, or -1. */
  here: number;
  /** The user chose where the tasks meet. */
  hostChosen: boolean;
  portChosen: boolean;
  /** `undefined` for a request. */
  live: { host: Host; detection: Detection } | undefined;
  warnings: string[];
}

/** `cards` are those that the caller holds or will hold. */
export function pendingForJob(
  host: Host,
  detection: Detection,
  given: PlanOptions,
  env: Env,
  cards?: Cards,
): PendingPlan {
  const { job, allocation } = detection;
  const ownLauncher = launcherIn(given.command);
  const name = given.framework ?? impliedBy(ownLauncher, job.hosts.length);
  const framework = name && FRAMEWORK_TABLE[name];
  const operator = job.kind === "batch" ? allocation.operator : undefined;
  const options = { ...given, framework: name, ...(framework && workersOf(operator, given, ownLauncher)) };
  if (framework?.variables) refuseUnknownRanks(detection);
  if (job.gpus === null && asksForGpus(options, framework) && (options.gpus ?? options.gpusPerNode) !== 0) {
    throw new AllotError("failed", `the GPUs cannot be counted: ${job.sources.gpus}`, {
      hint: "mend the driver, or run without them by --gpus 0",
    });
  }
  const perNode = ownLauncher?.name === "torchrun" || Boolean(framework?.perNode);
  const capacity = liveCapacity(host, detection, options, perNode);
  const { presetThreads = [] } = LAUNCHING[job.scheduler];
  const inherited = inheritedFrom(env, [
    ...presetThreads.filter((each) => env[each] === `${allocation.presetThreads ?? allocation.cpus?.value}`),
    ...(operator?.variables ?? []),
  ]);
  const sharesMachine = job.scheduler === "local" && job.localWorldSize === 1 && leavesCpusOpen(options);
  const cpusFor = (gpus: number): number =>
    cpusOfCards(detection, cards ?? { devices: (detection.devices ?? []).slice(0, gpus) });
  // Cards that cannot be counted are left as they are, not hidden.
  const ownsGpus = capacity.ownsGpus && job.gpus !== null;
  const planIn = (changes: Partial<Capacity>): PendingPlan =>
    pendingPlan({ ...capacity, ownsGpus, ...changes }, options, inherited, { host, detection });
  try {
    return planIn({ cpusFor: sharesMachine ? cpusFor : undefined });
  } catch (error) {
    // An outer run's share of the CPUs holds only until a flag asks for more.
    const cpus = detection.own?.unsharedCpus;
    if (!cpus || !(error instanceof AllotError) || error.code !== "does-not-fit") throw error;
    return planIn({ nodes: capacity.nodes.map((node) => ({ ...node, cpus })) });
  }
}

/** An operator's count is for a framework's tasks. Any other command may be the script that starts those. */
function workersOf(
  operator: Operator | undefined,
  { tasks, tasksPerNode }: PlanOptions,
  ownLauncher: OwnLauncher | undefined,
): PlanOptions {
  const isCounted = (tasks ?? tasksPerNode ?? ownLauncher?.workers ?? ownLauncher?.each) !== undefined;
  return operator?.workersPerNode && !isCounted ? { tasksPerNode: operator.workersPerNode } : {};
}

/** With a guess, each node would train alone or wait for ever. */
function refuseUnknownRanks({ job, allocation, launches }: Detection): void {
  if (job.kind === "batch" && allocation.operator?.unplaced) {
    throw new AllotError("failed", allocation.operator.unplaced, {
      hint: "leave out --framework, and let torchrun find the others: allot run -- torchrun ...",
    });
  }
  if (launches.at(-1)?.isFloor) {
    throw new AllotError(
      "failed",
      "the launcher does not say how many tasks it started, which the framework must know",
      {
        hint: "set WORLD_SIZE to their number",
      },
    );
  }
}

export function pendingForRequest(request: Resources, given: PlanOptions, env: Env): PendingPlan {
  const all = narrowedBy(request, given);
  const { tasks, tasksPerNode } = all;
  const nodes =
    all.nodes ?? (typeof tasks === "number" && tasksPerNode ? Math.ceil(tasks / tasksPerNode) : 1);
  if (nodes > MAX_TASKS) throw tooMany(nodes);
  // The request's own tasks are what a job made from it would have asked for.
  const overridden = given.tasks !== undefined || given.tasksPerNode !== undefined;
  const asked = overridden ? undefined : (request.tasks ?? (tasksPerNode && tasksPerNode * nodes));
  const framework = given.framework ?? impliedBy(launcherIn(given.command), nodes);
  // With no count and no GPU to give one, the CPUs of a node's one task are all that a framework has to divide.
  const undivided =
    !tasks && !tasksPerNode && !(all.gpusPerNode ?? all.gpus) && !(all.cpusPerNode ?? all.cpus);
  const cpus = undivided && { cpusPerNode: all.cpusPerTask, cpusPerTask: undefined };
  const options = { ...all, ...cpus, framework, tasks: given.tasks, tasksPerNode: given.tasksPerNode };
  return pendingPlan(requestCapacity(options, asked, nodes), options, inheritedFrom(env), undefined);
}

/** One node's part of a layout that another allot made. */
export function pendingForLayout(
  host: Host,
  detection: Detection,
  options: PlanOptions,
  env: Env,
  layout: TaskLayout,
  here: number,
): PendingPlan {
  const nodes = layout.nodes.map((node, index) => {
    if (index !== here) return node;
    if ((detection.job.gpus ?? 0) >= node.gpus)
      return { ...node, cpus: Math.min(node.cpus, detection.cpu.ceiling) };
    throw new AllotError(
      "does-not-fit",
      `the plan has ${count(node.gpus, "GPU")} on ${node.host}, but the job has ${detection.job.gpus} there`,
      {
        hint: "add --gpus-per-node with the least that any node has",
      },
    );
  });
  const framework = options.framework && FRAMEWORK_TABLE[options.framework];
  const [ownLauncher, inherited] = [launcherIn(options.command), inheritedFrom(env)];
  return {
    options,
    framework,
    ownLauncher,
    inherited,
    layout: { ...layout, nodes },
    start: "each-node",
    here,
    hostChosen: true,
    portChosen: true,
    live: { host, detection },
    warnings: [],
  };
}

function impliedBy(launcher: OwnLauncher | undefined, nodes: number): FrameworkName | undefined {
  return launcher && FRAMEWORKS.find((name) => FRAMEWORK_TABLE[name].impliedBy?.(launcher, nodes));
}

function pendingPlan(
  capacity: Capacity,
  options: PlanOptions,
  inherited: Inherited,
  live: PendingPlan["live"],
): PendingPlan {
  const framework = options.framework && FRAMEWORK_TABLE[options.framework];
  const started = capacity.start === "started";
  const ownLauncher = launcherIn(options.command);
  const warnings: string[] = [];
  // A task that is already started is laid out as a job of that one task.
  const alone = {
    options: { ...options, tasks: 1, tasksPerNode: undefined, nodes: undefined },
    ownLauncher: undefined,
  };
  // Laid out so, it has lost the word that asked for cards.
  const ownsGpus = capacity.ownsGpus || (started && options.tasks === "gpu");
  const input = { options, framework, ownLauncher, warnings, ...(started && alone) };
  const laid = layOut({ ...capacity, ownsGpus }, input);
  const job = live?.detection.job;
  const chosen = chosenRendezvous(
    framework,
    inherited,
    started ? (job?.hosts.length ?? 1) : laid.nodes.length,
  );
  const layout = { ...laid, ...(started && { headHost: job?.headHost ?? laid.headHost }), ...chosen };

  for (const { host, gpus, tasks } of layout.nodes
    .filter((node) => node.gpus > 0 && node.gpus < node.tasks)
    .slice(0, 1)) {
    const sharing = `${tasks} tasks share ${count(gpus, "GPU")} on ${host}`;
    if (framework?.needsCardEach && !options.oversubscribe) throw cardEach(options, sharing);
    warnings.push(sharing);
  }
  const here = layout.nodes.findIndex(({ host }) => host === capacity.nodes[capacity.here]?.host);
  const start = startsHere(capacity, layout, here, options) ? "here" : capacity.start;
  return {
    options,
    framework,
    ownLauncher,
    inherited,
    layout,
    start,
    here,
    hostChosen: "headHost" in chosen,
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

function startsHere(capacity: Capacity, { nodes }: TaskLayout, here: number, options: PlanOptions): boolean {
  if (capacity.start !== "scheduler") return capacity.start === "each-node" && capacity.nodes.length === 1;
  // Tasks that the job asked for may need what only the scheduler's launcher gives them, such as MPI's wire-up.
  const ofJob =
    capacity.bySteps &&
    capacity.asked !== undefined &&
    options.tasks === undefined &&
    options.tasksPerNode === undefined;
  return nodes.length === 1 && here === 0 && (nodes[0]?.tasks === 1 || !ofJob);
}
