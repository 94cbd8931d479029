import type { PendingPlan } from "../plan/pending-plan.js";
import { LAUNCHING } from "../schedulers/tables/launch.js";

/**
 * The address at which a framework's tasks must meet, if the head's name will not do. A scheduler's name for a node
 * need not be a host name, and torch tries an unknown one until its own time-out.
 */
export async function headAddress({
  live,
  framework,
  hostChosen,
  layout,
}: PendingPlan): Promise<string | undefined> {
  if (!live || !framework || hostChosen) return undefined;
  const { host, detection } = live;
  const { addressOf } = LAUNCHING[detection.job.scheduler];
  const name = layout.headHost;
  // A made-up machine's nodes have no addresses.
  if (!addressOf || host.sysroot || !detection.job.hosts.includes(name)) return undefined;
  const { lookup } = require("node:dns/promises") as typeof import("node:dns/promises");
  return lookup(name).then(
    () => undefined,
    () => addressOf(host, name),
  );
}
