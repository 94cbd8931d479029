import { warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { sameHost } from "../../units/host-list.js";
import { type Allocation, bound } from "../kit/detect.js";
import { leavesGpusAlone } from "./detect-gpus.js";
import { holdingsOf } from "./detect-nodes.js";

/** Whether pam_slurm_adopt has put this session, of ssh or an editor, into a job. It sets only the job's id. */
export function isAdopted(host: Host): boolean {
  return /\/step_extern(\/|$)/m.test(host.read("/proc/self/cgroup") ?? "");
}

/** What the job holds on this node. A site need not enforce that with cgroups. */
export function adoptedShare(host: Host, id: string, hostname: string): Allocation {
  const holdings = holdingsOf(host, id);
  const all = typeof holdings === "string" ? [] : [...holdings];
  const own = all.length === 1 ? all[0] : all.find(([name]) => sameHost(name, hostname));
  if (!own) {
    const why = typeof holdings === "string" ? holdings : `scontrol does not list ${hostname}`;
    warn(host, `took this session's cgroup for the job's share of the node: ${why}`);
    return { interactive: true };
  }
  const [name, { cpus, memoryBytes, wholeGpus, sharedGpus, gpuIds }] = own;
  const source = "scontrol show job";
  return {
    host: name,
    interactive: true,
    cpus: bound(cpus || undefined, source),
    memory: memoryBytes > 0 ? [{ value: memoryBytes, source }] : [],
    gpus: { value: wholeGpus + sharedGpus, source, ids: gpuIds },
    leavesGpusAlone: () => leavesGpusAlone(host, name, cpus),
  };
}
