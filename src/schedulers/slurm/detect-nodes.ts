import { warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { parseHostList } from "../../units/host-list.js";
import { sum } from "../../units/numbers.js";

/** The job's GPUs on each of its nodes. No variable gives them for any node but this one. */
export function gpusByHost(host: Host, id: string): Map<string, number> | undefined {
  const answer = host.probe("scontrol", ["--details", "show", "job", id]);
  // For an array's last task, the id also names its siblings.
  const record = answer.ok
    ? answer.stdout.split(/^(?=JobId=)/m).find((text) => text.startsWith(`JobId=${id} `))
    : undefined;
  const counts = new Map<string, number>();
  for (const [, list = "", gres = ""] of record?.matchAll(/^ +Nodes=(\S+) CPU_IDs=.* GRES=(.*)$/gm) ?? []) {
    const entries = gres.replace(/\([^)]*\)/g, "").split(",");
    const gpus = sum(entries.map((entry) => Number(/^gpu:(?:.*:)?(\d+)$/.exec(entry)?.[1] ?? 0)));
    for (const name of parseHostList(list) ?? []) counts.set(name, gpus);
  }
  if (counts.size > 0) return counts;
  warn(
    host,
    `took every node to have this one's GPUs: ${answer.ok ? "scontrol lists no nodes" : answer.reason}`,
  );
  return undefined;
}
