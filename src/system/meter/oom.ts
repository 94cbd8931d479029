import { readFileSync } from "node:fs";
import { readOrEmpty } from "../files.js";
import { procFile } from "../process-id.js";

/** This process's memory cgroup, and how many processes the kernel has killed in it for want of memory. */
export function oomKills(): { cgroup: string; kills: number } {
  const lines = procFile("self", "cgroup");
  const [v1, v2 = ""] = [/^\d+:[^:]*\bmemory\b[^:]*:(.*)/m, /^0::(.*)/m].map(
    (pattern) => pattern.exec(lines)?.[1],
  );
  const path =
    v1 === undefined ? `/sys/fs/cgroup${v2}/memory.events` : `/sys/fs/cgroup/memory${v1}/memory.oom_control`;
  const kills = /^oom_kill (\d+)/m.exec(readOrEmpty(() => readFileSync(path, "utf8")))?.[1];
  return { cgroup: v1 ?? v2, kills: Number(kills ?? 0) };
}
