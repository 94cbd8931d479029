import { parsed, variable, warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { parseHostList, sameHost } from "../../units/host-list.js";
import { parsePositive, parseWhole, shareOf } from "../../units/numbers.js";
import { type Allocation, checkedRanks, type Detector, type SchedulerTask } from "../kit/detect.js";

export const fluxDetector: Detector = {
  // A batch script runs in a Flux instance of its own, and has only the id of the job that holds it.
  present: (host) =>
    Boolean(host.env("FLUX_JOB_ID") || (host.env("FLUX_URI") && host.env("FLUX_ENCLOSING_ID"))),
  detect,
};

// No variable gives CPUs: Flux binds a job to its cores, so affinity tells.
function detect(host: Host, hostname: string): Allocation {
  const nodes = variable(host, "FLUX_JOB_NNODES", parsePositive);
  const hosts = nodes === 1 ? undefined : askHosts(host, nodes);
  const own = hosts?.find((name) => sameHost(name, hostname));
  return {
    id: host.env("FLUX_JOB_ID") ?? host.env("FLUX_ENCLOSING_ID"),
    name: host.env("FLUX_JOB_NAME"),
    arrayIndex: variable(host, "FLUX_JOB_CC", parseWhole),
    hosts,
    host: own,
    task: host.env("FLUX_JOB_ID") ? task(host, nodes ?? 1, own ? hosts?.indexOf(own) : undefined) : undefined,
    scratchDir: host.env("FLUX_JOB_TMPDIR"),
  };
}

function askHosts(host: Host, nodes: number | undefined): string[] | undefined {
  const answer = host.probe("flux", nodes ? ["hostlist", "local"] : ["getattr", "hostlist"]);
  if (answer.ok) return parsed(host, "Flux's host list", answer.stdout, (text) => parseHostList(text));
  warn(host, `the job's other hosts are unknown: ${answer.reason}`);
  return undefined;
}

function task(host: Host, nodes: number, place: number | undefined): SchedulerTask | undefined {
  const worldSize = variable(host, "FLUX_JOB_SIZE", parsePositive);
  const localRank = variable(host, "FLUX_TASK_LOCAL_ID", parseWhole);
  const ranks = checkedRanks(host, "FLUX_TASK_RANK, FLUX_TASK_LOCAL_ID and FLUX_JOB_SIZE", {
    rank: variable(host, "FLUX_TASK_RANK", parseWhole),
    localRank,
    worldSize,
    // No variable gives it. Flux spreads tasks evenly unless the nodes differ.
    localWorldSize: Math.max(shareOf(worldSize ?? 0, nodes, place ?? 0), (localRank ?? 0) + 1),
  });
  return ranks && { ...ranks, step: "", sharesAffinity: true };
}
