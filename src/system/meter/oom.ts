import { existsSync, readFileSync } from "node:fs";
import { readOrEmpty } from "../files.js";
import { procFile } from "../process-id.js";

/** A process may be moved to another cgroup, but a sweep asks hundreds of times a second. */
const TRUST_MS = 1000;

let own: { cgroup: string; path: string; at: number } | undefined;

/** This process's memory cgroup, and how many processes the kernel has killed in it for want of memory. */
export function oomKills(): { cgroup: string; kills: number } {
  if (!own || performance.now() - own.at > TRUST_MS) own = { ...findCgroup(), at: performance.now() };
  const { cgroup, path } = own;
  const kills = /^oom_kill (\d+)/m.exec(readOrEmpty(() => readFileSync(path, "utf8")))?.[1];
  return { cgroup, kills: Number(kills ?? 0) };
}

function findCgroup(): { cgroup: string; path: string } {
  const lines = procFile("self", "cgroup");
  const [v1, v2 = ""] = [/^\d+:[^:]*\bmemory\b[^:]*:(.*)/m, /^0::(.*)/m].map(
    (pattern) => pattern.exec(lines)?.[1],
  );
  const fileIn = (cgroup: string): string =>
    v1 === undefined
      ? `/sys/fs/cgroup${cgroup}/memory.events`
      : `/sys/fs/cgroup/memory${cgroup}/memory.oom_control`;
  // A container with no cgroup namespace is told the machine's path, but has its own cgroup at the top.
  const path = existsSync(fileIn(v1 ?? v2)) ? fileIn(v1 ?? v2) : fileIn("");
  return { cgroup: v1 ?? v2, path };
}
