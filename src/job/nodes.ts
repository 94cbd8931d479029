import type { Host } from "../host/types.js";
import { LAUNCHING } from "../schedulers/tables/launch.js";
import type { Detection } from "./job.js";

/** What a job holds on one node. */
export interface NodeShare {
  host: string;
  cpus: number;
  gpus: number;
}

/** Every node of the job. Where the scheduler does not say what another node holds, it is taken to be like this one. */
export function jobNodes(host: Host, { job, allocation }: Detection): NodeShare[] {
  const elsewhere = job.hosts.length > 1 || job.kind === "login";
  // Cards that the scheduler does not hand out are in none of its lists.
  const isLeftAlone = allocation.leavesGpusAlone !== undefined && allocation.gpus === undefined;
  const gpus =
    elsewhere && !isLeftAlone ? LAUNCHING[job.scheduler].gpusByHost?.(host, job.id ?? "") : undefined;
  return job.hosts.map((name, index) => {
    const here = name === job.host && job.kind !== "login";
    return {
      host: name,
      cpus: here ? job.cpus : (allocation.cpusPerNode?.[index] ?? job.cpus),
      gpus: (here ? undefined : (gpus?.get(name) ?? allocation.gpusPerNode?.[index])) ?? job.gpus ?? 0,
    };
  });
}
