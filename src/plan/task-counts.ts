import { AllotError, usageError } from "../errors.js";
import type { NodeShare } from "../job/nodes.js";
import { MPIRUN } from "../schedulers/tables/launch.js";
import { sum } from "../units/numbers.js";
import { count } from "../units/words.js";
import type { Capacity } from "./capacity.js";
import type { Framework } from "./frameworks/framework.js";
import type { OwnLauncher } from "./launcher-detect.js";
import type { PlanOptions } from "./types.js";

export const MAX_TASKS = 100_000;

export interface LayoutInput {
  options: PlanOptions;
  framework: Framework | undefined;
  ownLauncher: OwnLauncher | undefined;
  warnings: string[];
}

interface TaskCounts {
  /** For each node. */
  counts: number[];
  /** They are the tasks that the job itself asked for. */
  ofJob?: boolean;
}

/**
 * The first of these decides: a count for each GPU or CPU; a count for each node; a total; the job's own
 * tasks; the framework. A count in the command's own launcher stands for one among the options.
 */
export function taskCounts(capacity: Capacity, nodes: readonly NodeShare[], input: LayoutInput): TaskCounts {
  const { options, framework, ownLauncher } = input;
  const { tasks, tasksPerNode } = givenCounts(input);
  if (tasks === "cpu") return { counts: byCpu(nodes, options.cpusPerTask) };
  if (tasks === "gpu") return { counts: byGpu(nodes) };
  if (tasksPerNode) return { counts: evenly(nodes, tasksPerNode, tasks, options) };

  const onGpus = Boolean(framework?.usesGpus) && nodes.some(({ gpus }) => gpus > 0);
  const room = onGpus ? byGpu(nodes) : byCpu(nodes, options.cpusPerTask ?? capacity.cpusPerTask);
  const asked = tasksOfJob(capacity, room);
  if (tasks) {
    const same = asked && nodes.length === capacity.nodes.length && sum(asked) === tasks;
    return same ? { counts: asked, ofJob: true } : { counts: spread(tasks, room) };
  }
  // For torchrun, one task on each node is torchrun itself.
  const ofJob = ownLauncher?.perNode && asked?.every((amount) => amount === 1) ? undefined : asked;
  if (ofJob && !framework?.ignoresJobTasks) {
    warnOfIdleCards(ofJob, nodes, input);
    return { counts: ofJob, ofJob: true };
  }
  if (framework) return { counts: byFramework(nodes, framework, onGpus, ofJob && sum(ofJob), input) };
  // With no count, Open MPI starts a rank on each core.
  return {
    counts: ownLauncher?.name === MPIRUN.name ? byCpu(nodes, options.cpusPerTask) : nodes.map(() => 1),
  };
}

/** Headers that were written for torchrun ask for one task on each node. With no torchrun, that trains on one card. */
function warnOfIdleCards(
  counts: readonly number[],
  nodes: readonly NodeShare[],
  { options, framework, ownLauncher, warnings }: LayoutInput,
): void {
  if (!framework?.needsCardEach || ownLauncher || counts.some((tasks) => tasks !== 1)) return;
  const node = nodes.find((each) => each.gpus > 1 && framework.tasksPerNode(each, options) > 1);
  if (!node) return;
  warnings.push(
    `the job asks for one task on ${node.host}, which has ${node.gpus} GPUs; --tasks gpu starts one for each`,
  );
}

function givenCounts({ options, ownLauncher }: LayoutInput): Pick<PlanOptions, "tasks" | "tasksPerNode"> {
  const key = ownLauncher?.perNode ? "tasksPerNode" : "tasks";
  const [ours, theirs] = [options[key], ownLauncher?.workers];
  if (typeof ours === "number" && theirs && ours !== theirs) {
    throw usageError(
      `${count(ours, "task")} contradicts the ${theirs} that the command's own flags ask for`,
      "give the count only once",
    );
  }
  return { tasks: options.tasks, tasksPerNode: options.tasksPerNode, [key]: ours ?? theirs };
}

function byCpu(nodes: readonly NodeShare[], cpusPerTask = 1): number[] {
  return nodes.map(({ cpus }) => Math.max(1, Math.floor(cpus / cpusPerTask)));
}

function byGpu(nodes: readonly NodeShare[]): number[] {
  if (nodes.some(({ gpus }) => gpus > 0)) return nodes.map(({ gpus }) => gpus);
  throw new AllotError("does-not-fit", "--tasks gpu needs a GPU, and the job has none", {
    hint: "allot job --explain shows why",
  });
}

function evenly(
  nodes: readonly NodeShare[],
  each: number,
  total: number | undefined,
  options: PlanOptions,
): number[] {
  const used = total ? total / each : nodes.length;
  if (Number.isInteger(used) && used <= nodes.length && (options.nodes ?? used) === used) {
    return nodes.map((_, index) => (index < used ? each : 0));
  }
  throw new AllotError(
    "does-not-fit",
    `${count(total ?? 0, "task")} cannot be laid out as ${each} on each of ${count(nodes.length, "node")}`,
    {
      hint: "give only one of --tasks and --tasks-per-node",
    },
  );
}

/** What the job asked for, on the nodes that are used. A total holds only where all of them are. */
function tasksOfJob({ asked, nodes }: Capacity, room: readonly number[]): number[] | undefined {
  if (typeof asked !== "number") return asked?.slice(0, room.length);
  return room.length === nodes.length ? spread(asked, room) : undefined;
}

function byFramework(
  nodes: readonly NodeShare[],
  framework: Framework,
  onGpus: boolean,
  asked: number | undefined,
  { options, warnings }: LayoutInput,
): number[] {
  // Ranks with a card and ranks without one cannot join one collective.
  const counts = nodes.map((node) => (onGpus && node.gpus === 0 ? 0 : framework.tasksPerNode(node, options)));
  if (asked && asked > nodes.length && asked !== sum(counts)) {
    warnings.push(
      `the job asks for ${asked} tasks, but ${options.framework} takes ${sum(counts)}; --tasks overrides that`,
    );
  }
  return counts;
}

/** `total` tasks as evenly as each node's room allows; beyond all the room, evenly. */
function spread(total: number, room: readonly number[]): number[] {
  if (total > MAX_TASKS) throw tooMany(total);
  const counts = room.map(() => 0);
  const usable = [...room.keys()].filter((index) => room[index]);
  let open = usable;
  for (let left = total; left > 0; ) {
    open = open.filter((index) => (counts[index] ?? 0) < (room[index] ?? 0));
    for (const index of (open.length > 0 ? open : usable).slice(0, left)) {
      counts[index] = (counts[index] ?? 0) + 1;
      left--;
    }
  }
  return counts;
}

export function tooMany(tasks: number): AllotError {
  return new AllotError("bad-input", `a plan holds at most ${MAX_TASKS} tasks, not ${tasks}`);
}
