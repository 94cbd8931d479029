import type { Host } from "../host/types.js";
import { allowedCpus, type Bound, onlineCpus } from "../node/cpus.js";
import type { Allocation } from "../schedulers/kit/detect.js";
import { type Launch, launcherCpus } from "./launchers.js";
import type { OwnTask } from "./task-variables.js";

export interface CpuLimits {
  /** Every limit on this process, each already split among the tasks that share it. */
  bounds: Bound[];
  /** What the kernel allows, before any splitting. */
  ceiling: number;
  installed: number;
  /** The CPUs that this process may run on. */
  ids: number[];
}

/** `launches` are those inside `own`, or all of them where no outer allot planned this process. */
export function cpuLimits(
  host: Host,
  cgroup: readonly Bound[],
  allocation: Allocation,
  own: OwnTask | undefined,
  launches: readonly Launch[],
): CpuLimits {
  const online = onlineCpus(host);
  const allowed = allowedCpus(host, online.ids);
  const affinity = allowed ? [{ value: allowed.length, source: "CPU affinity" }] : [];
  const kernel = [{ value: online.ids.length, source: online.source }, ...cgroup];

  const mpi = launches.find(({ launcher }) => launcher === "mpi");
  const byTorch = launches.find(({ launcher }) => launcher === "torchrun")?.localWorldSize ?? 1;
  const inner = (mpi?.localWorldSize ?? 1) * byTorch;
  // An MPI launcher's daemon is often a step of one task, yet its ranks share all of the job on this node.
  const task = mpi || own ? undefined : allocation.task;
  const all = inner * (task?.localWorldSize ?? 1);

  const bounds: Bound[] = [];
  if (own) bounds.push(split({ value: own.cpus, source: "ALLOT_CPUS" }, inner));
  else if (task?.cpus) bounds.push(split(task.cpus, inner));
  else if (allocation.cpus) bounds.push(split(allocation.cpus, all));

  const binds = mpi ? mpi.localWorldSize > 1 : task?.sharesAffinity && task.localWorldSize > 1;
  const pool = binds ? launcherCpus(host, online.ids) : undefined;
  // torchrun binds nothing, so its workers share whatever it was bound to.
  const sharers = !pool && task?.sharesAffinity ? all : byTorch;
  bounds.push(...kernel.map((limit) => split(limit, all)), ...affinity.map((limit) => split(limit, sharers)));
  if (pool) bounds.push(split({ value: pool.length, source: "the launcher's CPU affinity" }, all));

  return {
    bounds,
    ceiling: Math.max(1, Math.floor(Math.min(...[...kernel, ...affinity].map(({ value }) => value)))),
    installed: online.ids.length,
    ids: allowed ?? online.ids,
  };
}

function split({ value, source }: Bound, tasks: number): Bound {
  return tasks > 1 ? { value: value / tasks, source: `${source} ÷ ${tasks} tasks` } : { value, source };
}
