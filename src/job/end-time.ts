import type { Host } from "../host/types.js";
import { hostname } from "../node/cpus.js";
import type { Allocation } from "../schedulers/kit/detect.js";
import { detectAllocation } from "../schedulers/tables/detect.js";
import type { Env } from "../units/env.js";

/** Seconds since 1970, and the id of the job that it holds in: a job that this one sends may inherit it. */
const END_TIME = "ALLOT_END_TIME";

/** How whoever starts a command tells it of a time limit that its scheduler does not show. */
export function endTimeVariable(host: Host, secondsLeft: number | null): Env {
  if (secondsLeft === null && host.env(END_TIME) === undefined) return { [END_TIME]: undefined };
  const { allocation } = detectAllocation(host, hostname(host));
  // A local job outlives the one that sent it, unless both are inside a scheduler's.
  const outer = allocation.id === undefined ? undefined : toldEnd(host, allocation);
  const end = Math.min(Date.now() / 1000 + (secondsLeft ?? Infinity), outer ?? Infinity);
  return { [END_TIME]: end < Infinity ? `${Math.floor(end)} ${allocation.id ?? ""}`.trim() : undefined };
}

/** To the earlier of the scheduler's end and allot's own. */
export function timeLeft(host: Host, allocation: Allocation): number | null {
  const end = Math.min(allocation.endTime ?? Infinity, toldEnd(host, allocation) ?? Infinity);
  return end < Infinity ? Math.max(0, Math.floor(end - Date.now() / 1000)) : null;
}

function toldEnd(host: Host, allocation: Allocation): number | undefined {
  const [, end, id] = /^(\d+)(?: (.+))?$/.exec(host.env(END_TIME) ?? "") ?? [];
  return end !== undefined && id === allocation.id ? Number(end) : undefined;
}
