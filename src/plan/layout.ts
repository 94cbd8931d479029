import { AllotError } from "../errors.js";
import type { NodeShare } from "../job/nodes.js";
import { sum } from "../units/numbers.js";
import { count } from "../units/words.js";
import type { Capacity } from "./capacity.js";
import type { Framework } from "./frameworks/framework.js";
import { type OwnLauncher, startsPerNode } from "./launcher-detect.js";
import type { PlanOptions } from "./types.js";

export const MAX_TASKS = 100_000;

export interface NodeLayout extends NodeShare {
  tasks: number;
}

/** How many tasks go where. It is all that nodes need in order to agree; each works out the rest itself. */
export interface TaskLayout {
  /** Only those with tasks. */
  nodes: NodeLayout[];
  cpusPerTask: number | null;
  /** False where the plan leaves the GPU masks alone. */
  handsOutGpus: boolean;
  headHost: string;
  port: number;
}

export interface LayoutInput {
  options: PlanOptions;
  framework: Framework | undefined;
  ownLauncher: OwnLauncher | undefined;
  warnings: string[];
}

/** Whether the options ask for GPUs, in so many words or by implication. */
export function asksForGpus(
  { gpus, gpusPerNode, tasks }: PlanOptions,
  framework: Framework | undefined,
): boolean {
  return gpus !== undefined || gpusPerNode !== undefined || tasks === "gpu" || Boolean(framework?.usesGpus);
}

export function layOut(capacity: Capacity, input: LayoutInput): TaskLayout {
  const { options, framework } = input;
  const handsOutGpus = capacity.ownsGpus || asksForGpus(options, framework);
  const held = narrow(capacity, options);
  const shares = held.map((node) => (handsOutGpus ? node : { ...node, gpus: 0 }));
  const per = input.ownLauncher?.each;
  // torchrun --nproc-per-node=gpu counts the cards that it sees, whether or not the plan hands them out.
  const { counts, ofJob } = per
    ? { counts: held.map(({ cpus, gpus }) => (per !== "cpu" && gpus) || (per === "gpu" ? 1 : cpus)) }
    : taskCounts(capacity, shares, input);
  if (sum(counts) > MAX_TASKS) throw tooMany(sum(counts));

  // The job's CPUs per task hold for the job's own tasks; a batch script by itself may use them all.
  const cpusPerTask =
    options.cpusPerTask ?? (ofJob && sum(counts) > counts.length ? capacity.cpusPerTask : undefined) ?? null;
  const nodes = shares
    .map((node, index) => ({ ...node, tasks: counts[index] ?? 0 }))
    .filter(({ tasks }) => tasks > 0)
    .map((node) => (capacity.openCpus ? { ...node, cpus: node.tasks * (cpusPerTask ?? 1) } : node));
  for (const { host, tasks, cpus } of options.oversubscribe ? [] : nodes) {
    const each = options.cpusPerTask ?? 1;
    if (tasks * each <= cpus) continue;
    const wanted = `${count(tasks, "task")}${each > 1 ? ` of ${each} CPUs` : ""}`;
    throw new AllotError(
      "does-not-fit",
      `${wanted} cannot run on the ${count(cpus, "CPU")} that the job has on ${host}`,
      {
        hint: "ask for fewer tasks or more CPUs, or add --oversubscribe",
      },
    );
  }
  return {
    nodes,
    cpusPerTask,
    handsOutGpus,
    headHost: capacity.headHost ?? nodes[0]?.host ?? "",
    port: capacity.port,
  };
}

function narrow({ nodes, here, start }: Capacity, options: PlanOptions): NodeShare[] {
  const wanted = options.tasks === 1 ? 1 : (options.nodes ?? nodes.length);
  if (wanted > nodes.length) {
    throw new AllotError("does-not-fit", `${wanted} nodes are asked for, but the job has ${nodes.length}`, {
      hint: "ask the scheduler for more, as with allot submit --nodes",
    });
  }
  const first = wanted === 1 && start === "scheduler" ? Math.max(0, here) : 0;
  const used = nodes.slice(first, first + wanted);
  const limit = (node: NodeShare, name: "cpus" | "gpus"): number => {
    const [one, noun] = [options[name], name === "cpus" ? "CPU" : "GPU"];
    if (typeof one === "number" && one > 0 && used.length > 1) {
      throw new AllotError("usage", `--${name} is for one node, and is ambiguous on ${used.length}`, {
        hint: `write --${name}-per-node`,
      });
    }
    const asked = options[`${name}PerNode`] ?? one ?? "all";
    if (asked === "all") return node[name];
    if (asked <= node[name]) return asked;
    throw new AllotError(
      "does-not-fit",
      `the job has ${count(node[name], noun)} on ${node.host}, not ${asked}`,
      {
        hint: "allot job --explain shows each limit",
      },
    );
  };
  return used.map((node) => ({ host: node.host, cpus: limit(node, "cpus"), gpus: limit(node, "gpus") }));
}

function taskCounts(
  capacity: Capacity,
  nodes: readonly NodeShare[],
  input: LayoutInput,
): { counts: number[]; ofJob?: boolean } {
  const { options, framework, ownLauncher, warnings } = input;
  const anyGpus = nodes.some(({ gpus }) => gpus > 0);
  const perNodeStarter = startsPerNode(ownLauncher?.kind);
  const tasksPerNode = options.tasksPerNode ?? (perNodeStarter ? ownLauncher?.workers : undefined);
  const tasks = options.tasks ?? (perNodeStarter ? undefined : ownLauncher?.workers);
  const [ours, theirs] = [perNodeStarter ? options.tasksPerNode : options.tasks, ownLauncher?.workers];
  if (typeof ours === "number" && theirs && ours !== theirs) {
    throw new AllotError(
      "usage",
      `${count(ours, "task")} contradicts the ${theirs} that the command's own flags ask for`,
      {
        hint: "give the count only once",
      },
    );
  }
  const byCpu = (each = 1): number[] =>
    nodes.map(({ cpus }) => Math.max(1, Math.floor(cpus / (options.cpusPerTask ?? each))));
  const room = (): number[] =>
    framework?.usesGpus && anyGpus ? nodes.map(({ gpus }) => gpus) : byCpu(capacity.cpusPerTask);

  if (tasks === "cpu") return { counts: byCpu() };
  if (tasks === "gpu") {
    if (anyGpus) return { counts: nodes.map(({ gpus }) => gpus) };
    throw new AllotError("does-not-fit", "--tasks gpu needs a GPU, and the job has none", {
      hint: "allot job --explain shows why",
    });
  }
  if (tasksPerNode) {
    const used = tasks ? tasks / tasksPerNode : nodes.length;
    if (Number.isInteger(used) && used <= nodes.length && (options.nodes ?? used) === used) {
      return { counts: nodes.map((_, index) => (index < used ? tasksPerNode : 0)) };
    }
    throw new AllotError(
      "does-not-fit",
      `${count(tasks ?? 0, "task")} cannot be laid out as ${tasksPerNode} on each of ${count(nodes.length, "node")}`,
      {
        hint: "give only one of --tasks and --tasks-per-node",
      },
    );
  }

  const whole = nodes.length === capacity.nodes.length;
  const asked =
    typeof capacity.asked === "number"
      ? whole
        ? spread(capacity.asked, room())
        : undefined
      : capacity.asked?.slice(0, nodes.length);
  if (tasks)
    return asked && whole && sum(asked) === tasks
      ? { counts: asked, ofJob: true }
      : { counts: spread(tasks, room()) };
  // For torchrun, one task on each node is torchrun itself.
  const given = asked && !(perNodeStarter && asked.every((amount) => amount === 1));
  if (given && !framework?.ignoresJobTasks) return { counts: asked, ofJob: true };
  // With no count, Open MPI starts a rank on each core.
  if (!framework) return { counts: ownLauncher?.kind === "mpirun" ? byCpu() : nodes.map(() => 1) };
  // Ranks with a card and ranks without one cannot join one collective.
  const counts = nodes.map((node) =>
    framework.usesGpus && anyGpus && node.gpus === 0 ? 0 : framework.tasksPerNode(node, options),
  );
  if (given && sum(asked) > nodes.length && sum(asked) !== sum(counts)) {
    warnings.push(
      `the job asks for ${sum(asked)} tasks, but ${options.framework} takes ${sum(counts)}; --tasks overrides that`,
    );
  }
  return { counts };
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
