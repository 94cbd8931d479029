import type { Draft } from "../request/fields.js";
import type { Dialects } from "../request/profile-format.js";
import type { Resources } from "../request/resources.js";
import { layoutOf } from "../request/shape.js";
import type { Pool } from "../schedulers/inventory.js";
import { parseMemory, showMemory } from "../units/memory.js";
import { sum } from "../units/numbers.js";
import type { Scheduler } from "../units/scheduler.js";
import { featureTest } from "./constraint.js";
import { fill } from "./fill.js";
import { nameOf } from "./inventory.js";
import { type Judgement, judge } from "./judge.js";
import { least, type Offer, offersOf } from "./offers.js";

/** Whether a request can ever run in one partition. */
export interface Verdict {
  partition: string;
  fits: boolean;
  /** Why not. */
  reasons: string[];
  /** The request, filled in for this partition. */
  request: Resources | null;
  notes: string[];
}

export interface Fit {
  verdicts: Verdict[];
  /** Of those that fit: one that can start, that keeps no GPU idle, and that is the default, in that order. */
  best: Verdict | undefined;
  notes: string[];
}

export function fit(
  request: Resources,
  pools: readonly Pool[],
  scheduler: Scheduler,
  profile: Dialects,
): Fit {
  const { constraint } = request;
  const wanted = constraint && scheduler === "slurm" ? featureTest(constraint) : undefined;
  const notes = constraint && !wanted ? [`the constraint ${constraint} is not checked`] : [];

  const ranked = pools.map((pool): [Verdict, number] => {
    const all = offersOf(pool);
    const attempts = (scheduler === "local" ? [request] : spreads(request, pool, all)).map(
      (each): [Resources, Judgement] => [each, judge(each, pool, all, wanted)],
    );
    const [asked = request, { reasons = [], offers = [] } = {}] =
      attempts.find(([, each]) => each.reasons.length === 0) ?? attempts[0] ?? [];
    const verdict: Verdict = { partition: nameOf(pool), fits: false, reasons, request: null, notes: [] };
    const { nodes, gpusPerNode, cpusPerNode, memoryBytesPerNode } = layoutOf(asked);
    const filled =
      reasons.length === 0
        ? asked.update({
            ...fill(asked, pool, offers),
            ...modelOf(asked, offers, scheduler, profile),
            partition: pool.name,
          })
        : null;
    if (!filled) return [verdict, Infinity];

    // Slurm adds CPUs to a job that asks for more memory than its own may have; others never start it.
    const perCpu = pool.maxMemoryBytesPerCpu ?? Infinity;
    if (
      (memoryBytesPerNode ?? 0) >
      perCpu * Math.max(cpusPerNode, asked.memoryPerCpu ? 0 : layoutOf(filled).cpusPerNode)
    ) {
      const said = `it allows ${showMemory(perCpu)} of memory per CPU`;
      if (scheduler !== "slurm") return [{ ...verdict, reasons: [said] }, Infinity];
      verdict.notes.push(`${said}, so Slurm will add CPUs`);
    }
    const up = sum(offers.map((offer) => offer.up));
    if (!pool.up) verdict.notes.push("it starts no jobs now");
    else if (up < nodes) verdict.notes.push(`only ${up} of the nodes that can run it are up now`);
    const idleGpus = gpusPerNode === 0 && least(offers, ({ gpus }) => gpus) > 0;
    const rank = 4 * Number(!pool.up || up < nodes) + 2 * Number(idleGpus) + Number(!pool.default);
    return [{ ...verdict, fits: true, request: filled }, rank];
  });
  const [best] = ranked.filter(([verdict]) => verdict.fits).sort(([, a], [, b]) => a - b)[0] ?? [];
  return { verdicts: ranked.map(([verdict]) => verdict), best, notes };
}

/** The request as it is; then, if it gives tasks but nothing for a node, spread over as few nodes as hold them. */
function spreads(request: Resources, pool: Pool, offers: readonly Offer[]): Resources[] {
  const { tasks, cpusPerTask, gpusPerNode } = layoutOf(request);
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
  { constraint }: Resources,
  [offer]: readonly Offer[],
  scheduler: Scheduler,
  profile: Dialects,
): Draft {
  if (!offer?.match) return {};
  const { name, feature } = offer.match;
  if (!feature || scheduler !== "slurm" || profile.slurm.gpuTypeAs === "constraint") return { gpuType: name };
  return { gpuType: undefined, constraint: constraint ? `${constraint}&${name}` : name };
}
