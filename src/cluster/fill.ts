import type { MutableRequest, RequestFields } from "../request/fields.js";
import type { Dialects } from "../request/profile-format.js";
import { fullShapeOf } from "../request/shape.js";
import type { FitRules, JobTotals, PartitionState } from "../schedulers/kit/inventory.js";
import { formatMemory, MiB } from "../units/memory.js";
import { least, type Offer } from "./offers.js";

/**
 * The CPUs and memory that a request leaves open, as the same share of a node that it takes of the rest.
 * Where nodes differ it takes the least, so that the job is fair on each and can start on any.
 * Memory is rounded down to the scheduler's step, since it would round it up, past what a whole node has.
 */
export function fillShare(
  request: RequestFields,
  pool: PartitionState,
  offers: readonly Offer[],
  { memoryStep, canPair = () => true }: FitRules,
  profile: Dialects,
): MutableRequest {
  const { nodes, tasksPerNode, cpusPerNode: asked, gpusPerNode, memoryBytesPerNode } = fullShapeOf(request);
  const perCpuLimit = pool.maxMemoryBytesPerCpu ?? Infinity;
  // Multiplies before it divides: a third of 192 must not come to 63.999.
  const part = (whole: number, taken: number, of: number): number => {
    if (request.exclusive) return whole;
    return taken > 0 && of < Infinity ? Math.floor((whole * taken) / of) : 0;
  };
  const mostPerNode = (key: keyof JobTotals): number => (pool.wholeJob?.most[key] ?? Infinity) / nodes;
  const draft: MutableRequest = {};

  let cpus = asked;
  if (!(request.cpus ?? request.cpusPerTask ?? request.cpusPerNode)) {
    const memory = request.memory ? (memoryBytesPerNode ?? 0) : 0;
    const perCpu = request.memoryPerCpu ? (memoryBytesPerNode ?? 0) / asked : 0;
    const fair = least(offers, (offer) => {
      const share = Math.max(
        part(offer.cpus, gpusPerNode, offer.gpus),
        part(offer.cpus, memory, offer.memoryBytes),
      );
      const wholeCores = share - (share % offer.node.cpusPerCore);
      return Math.min(wholeCores, Math.floor(offer.memoryBytes / perCpu), mostPerNode("cpus"));
    });
    const forMemory = Math.min(
      Math.ceil(memory / perCpuLimit / tasksPerNode),
      Math.floor(least(offers, (offer) => offer.cpus) / tasksPerNode),
    );
    let each = Math.max(1, Math.floor(fair / tasksPerNode), forMemory);
    while (each > 1 && !canPair(gpusPerNode, each * tasksPerNode, profile)) each--;
    // With no task count a framework may yet make several, and they must split these CPUs, not multiply them.
    const counted = request.tasks ?? request.tasksPerNode;
    draft[counted ? "cpusPerTask" : request.nodes ? "cpusPerNode" : "cpus"] = each;
    cpus = each * tasksPerNode;
  }

  if (memoryBytesPerNode === null) {
    const fair = least(offers, ({ memoryBytes: whole, gpus, cpus: all }) => {
      const mebibytes = Math.floor(whole / MiB);
      return Math.max(part(mebibytes, gpusPerNode, gpus), part(mebibytes, cpus, all));
    });
    const allowed = Math.min(
      fair,
      Math.floor(Math.min(cpus * perCpuLimit, mostPerNode("memoryBytes")) / MiB),
    );
    const mebibytes = allowed - (allowed % (memoryStep?.(cpus, profile) ?? 1));
    if (mebibytes > 0 && mebibytes < Infinity) draft.memory = formatMemory(mebibytes * MiB);
  }
  return draft;
}
