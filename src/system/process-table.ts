import { existsSync, readFileSync } from "node:fs";
import { groupBy } from "../units/group.js";
import { hasExited, type ProcStat } from "../units/proc-stat.js";
import { namesIn, readOrEmpty } from "./files.js";
import { statOf } from "./process-id.js";
import { REAPER_NAMES } from "./reaper-script.js";

/** The processes that have not ended, by pid. */
export type ProcessTable = Map<number, ProcStat>;

export function hasProcessTable(): boolean {
  return existsSync("/proc/self/stat");
}

/** With `since`, the pid of a process under a second old, only that one and later ones. */
export function readProcessTable(since?: number): ProcessTable {
  let pids = listPids();
  if (since !== undefined) {
    // Within a second pids cannot go all the way round, but they may have started again from the bottom.
    const newest = Number(readOrEmpty(() => readFileSync("/proc/loadavg", "latin1")).split(" ")[4]);
    if (newest >= since) pids = pids.filter((pid) => pid >= since && pid <= newest);
  }
  const table: ProcessTable = new Map();
  for (const pid of pids) {
    const stat = statOf(pid);
    if (stat && !hasExited(stat)) table.set(pid, stat);
  }
  return table;
}

/** These processes and their descendants, less the branches that `follows` turns down. */
export function withDescendants(
  table: ProcessTable,
  pids: Iterable<number>,
  follows: (child: ProcStat, parent: ProcStat) => boolean = () => true,
): ProcessTable {
  const children = groupBy(table, ([, { parent }]) => parent);
  const found: ProcessTable = new Map();
  for (const pid of pids) {
    const stat = table.get(pid);
    if (stat) found.set(pid, stat);
  }
  for (const [pid, parent] of found) {
    for (const [child, stat] of children.get(pid) ?? [])
      if (follows(stat, parent) && !isDaemonOf(stat, parent)) found.set(child, stat);
  }
  return found;
}

/** A reaper for many items adopts their orphans. One that has left its session is no more the item's for that. */
function isDaemonOf(child: ProcStat, parent: ProcStat): boolean {
  return (
    parent.name === REAPER_NAMES.item && parent.session === child.parent && child.session !== parent.session
  );
}

export function listPids(): number[] {
  return namesIn("/proc").map(Number).filter(Boolean);
}
