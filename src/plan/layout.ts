import { AllotError } from "../errors.js";
import type { NodeShare } from "../job/nodes.js";
import { sum } from "../units/numbers.js";
import { count } from "../units/words.js";
import type { Capacity } from "./capacity.js";
import type { Framework } from "./frameworks/framework.js";
import { type LayoutInput, MAX_TASKS, taskCounts, tooMany } from "./task-counts.js";
import type { TaskLayout } from "./task-layout.js";
import type { PlanOptions } from "./types.js";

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
  const shares = held.map((node) => {
    if (!handsOutGpus) return { ...node, gpus: 0 };
    return capacity.cpusFor && node.gpus > 0 ? { ...node, cpus: capacity.cpusFor(node.gpus) } : node;
  });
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
    .map((node, index) => {
      const tasks = counts[index] ?? 0;
      // More tasks than the cards' share has CPUs still get one each.
      return { ...node, tasks, cpus: Math.max(node.cpus, Math.min(tasks, held[index]?.cpus ?? 0)) };
    })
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
  const whole = held[0]?.cpus ?? 0;
  return {
    nodes,
    unsharedCpus: sum(counts) === 1 && whole > (nodes[0]?.cpus ?? 0) ? whole : undefined,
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
