import type { MutableRequest } from "../request/fields.js";
import type { Dialects } from "../request/profile-format.js";
import type { Resources } from "../request/resources.js";
import { fullShapeOf } from "../request/shape.js";
import type { FeatureTest, FitRules, PartitionState } from "../schedulers/kit/inventory.js";
import { FIT_RULES } from "../schedulers/tables/inventory.js";
import { parseMemory, showMemory } from "../units/memory.js";
import { sum } from "../units/numbers.js";
import { type Scheduler, TITLES } from "../units/scheduler.js";
import { checkPartition, checkTotals } from "./check-partition.js";
import { fillShare } from "./fill.js";
import { nameOf } from "./inventory.js";
import { least, type Offer, offersOf } from "./offers.js";

/** Whether a request can ever run in one partition. */
export interface PartitionFit {
  partition: string;
  fits: boolean;
  /** Why not. */
  reasons: string[];
  /** The request, filled in for this partition. */
  request: Resources | null;
  notes: string[];
}

export interface Fit {
  verdicts: PartitionFit[];
  /** The one to use, if any fits. */
  best: PartitionFit | undefined;
  notes: string[];
}

/** Weighs a request against each partition, and fills it in for those where it can run. */
export function fit(
  request: Resources,
  pools: readonly PartitionState[],
  scheduler: Scheduler,
  profile: Dialects,
): Fit {
  const { constraint } = request;
  const wanted = constraint ? FIT_RULES[scheduler].featureTest?.(constraint) : undefined;
  const ranked = pools.map((pool) => weigh(request, pool, scheduler, profile, wanted));
  const [best] = ranked.filter(({ verdict }) => verdict.fits).sort((a, b) => a.rank - b.rank);
  return {
    verdicts: ranked.map(({ verdict }) => verdict),
    best: best?.verdict,
    notes: constraint && !wanted ? [`the constraint ${constraint} is not checked`] : [],
  };
}

function weigh(
  request: Resources,
  pool: PartitionState,
  scheduler: Scheduler,
  profile: Dialects,
  wanted: FeatureTest | undefined,
): { verdict: PartitionFit; rank: number } {
  const verdict: PartitionFit = {
    partition: nameOf(pool),
    fits: false,
    reasons: [],
    request: null,
    notes: [],
  };
  const no = (reasons: string[]): { verdict: PartitionFit; rank: number } => ({
    verdict: { ...verdict, reasons },
    rank: Infinity,
  });
  const all = offersOf(pool);
  const rules = FIT_RULES[scheduler];
  const layouts = rules.oneNode ? [request] : spreads(request, pool, all);
  const asked =
    layouts.find((each) => checkPartition(each, pool, all, wanted).reasons.length === 0) ??
    layouts[0] ??
    request;
  const { reasons, offers } = checkPartition(asked, pool, all, wanted);
  const { nodes, tasks, gpusPerNode, memoryBytesPerNode } = fullShapeOf(asked);
  if (reasons.length > 0)
    return no(asked === request ? reasons : [`${tasks} tasks need ${nodes} nodes`, ...reasons]);

  const filled = asked.update({
    ...fillShare(asked, pool, offers, rules, profile),
    ...(rules.asksAllMemory?.(asked) && { memory: asked.memory }),
    ...modelOf(asked, offers, rules, profile),
    partition: pool.name,
  });

  const outside = checkTotals(filled, pool);
  if (outside.length > 0) return no(outside);

  const perCpu = pool.maxMemoryBytesPerCpu ?? Infinity;
  if ((memoryBytesPerNode ?? 0) > perCpu * fullShapeOf(asked.memoryPerCpu ? asked : filled).cpusPerNode) {
    const said = `it allows ${showMemory(perCpu)} of memory per CPU`;
    if (!rules.addsCpusForMemory) return no([said]);
    verdict.notes.push(`${said}, so ${TITLES[scheduler]} will add CPUs`);
  }
  const up = sum(offers.map((offer) => offer.up));
  if (!pool.up) verdict.notes.push("it starts no jobs now");
  else if (up < nodes)
    verdict.notes.push(`${up > 0 ? `only ${up}` : "none"} of the nodes that can run it take jobs now`);

  // The worst first: it cannot start now, the profile prefers another, it keeps GPUs idle, it is not the default.
  const flaws = [
    !pool.up || up < nodes,
    request.partition !== undefined && request.partition !== pool.name,
    gpusPerNode === 0 && least(offers, ({ gpus }) => gpus) > 0,
    !pool.default,
  ];
  const rank = flaws.reduce((total, flaw) => 2 * total + Number(flaw), 0);
  return { verdict: { ...verdict, fits: true, request: filled }, rank };
}

/** The request as it is; then, if it gives tasks but nothing for a node, spread over as few nodes as hold them. */
function spreads(request: Resources, pool: PartitionState, offers: readonly Offer[]): Resources[] {
  const { tasks, cpusPerTask, gpusPerNode } = fullShapeOf(request);
  if (request.nodes || request.tasksPerNode || request.memory || gpusPerNode > 0 || tasks === 1)
    return [request];
  const perTask = request.memoryPerCpu ? parseMemory(request.memoryPerCpu) * cpusPerTask : 0;
  const holds = ({ cpus, memoryBytes }: Offer): number =>
    Math.floor(Math.min(cpus / cpusPerTask, memoryBytes / perTask));
  const counts = offers.map((offer) => Math.max(Math.ceil(tasks / holds(offer)), pool.minNodes ?? 1));
  const several = [...new Set(counts)].filter((nodes) => nodes > 1 && nodes <= tasks).sort((a, b) => a - b);
  const spread = several.map((nodes) => request.update({ nodes }));
  return counts.includes(1) || spread.length === 0 ? [request, ...spread] : spread;
}

/** The model as the scheduler spells it, and in the field where the scheduler will look for it. */
function modelOf(
  request: Resources,
  [offer]: readonly Offer[],
  rules: FitRules,
  profile: Dialects,
): MutableRequest {
  if (!offer?.match) return {};
  const { name, feature } = offer.match;
  const constraint = feature && rules.constraintForModel?.(name, request, profile);
  return constraint ? { gpuType: undefined, constraint } : { gpuType: name };
}
