import { dirname } from "node:path";
import { parsed, variable, warn } from "../../host/host.js";
import type { Keeping } from "../../host/kept-probe.js";
import type { Host } from "../../host/types.js";
import { threadsPerCore } from "../../node/cpus.js";
import { groupBy } from "../../units/group.js";
import { parseHostList, sameHost } from "../../units/host-list.js";
import { parsePositive, parseWhole, shareOf, sum } from "../../units/numbers.js";
import { type Allocation, checkedRanks, type Detector, type SchedulerTask, tally } from "../kit/detect.js";
import { parseResourceSet, type ResourceSet } from "./resource-set.js";

export const fluxDetector: Detector = {
  // A batch script runs in a Flux instance of its own, and has only the id of the job that holds it.
  present: (host) =>
    Boolean(host.env("FLUX_JOB_ID") || (host.env("FLUX_URI") && host.env("FLUX_ENCLOSING_ID"))),
  detect,
};

/** Puts a question to Flux, once for each job and node. */
type Ask = (args: string[], digest?: Keeping["digest"]) => string | undefined;

function detect(host: Host, hostname: string): Allocation {
  const taskId = host.env("FLUX_JOB_ID");
  const id = taskId || host.env("FLUX_ENCLOSING_ID") || "";
  const socket = /^local:\/\/(.+)/.exec(host.env("FLUX_URI") ?? "")?.[1];
  // The directory of a batch job's own broker goes with that job.
  const directories = [taskId ? host.env("FLUX_JOB_TMPDIR") : socket && dirname(socket)];
  const ask: Ask = (args, digest) => {
    const answer = host.probe("flux", args, { directories, digest });
    return answer.ok ? answer.stdout : undefined;
  };
  const nodes = variable(host, "FLUX_JOB_NNODES", parsePositive);
  const text = ask(taskId ? ["job", "info", id, "R"] : ["kvs", "get", "resource.R"]);
  const set = parsed(host, "Flux's R", text, parseResourceSet);
  const held = set ? heldIn(set, host, hostname) : hostsAlone(host, hostname, nodes);
  const askName = (): string | undefined =>
    ask([...(taskId ? [] : ["--parent"]), "job", "list-ids", id], nameIn);
  return {
    ...held,
    id,
    name: host.env("FLUX_JOB_NAME") ?? ((set && askName()) || undefined),
    arrayIndex: variable(host, "FLUX_JOB_CC", parseWhole),
    task: taskId ? task(host, nodes ?? 1, held, () => ask(["job", "taskmap", id])) : undefined,
    scratchDir: host.env("FLUX_JOB_TMPDIR"),
  };
}

function nameIn(listing: string): string {
  const name = /"name": *("(?:[^"\\]|\\.)*")/.exec(listing)?.[1];
  return name ? JSON.parse(name) : "";
}

function heldIn({ ranks, expiration }: ResourceSet, host: Host, hostname: string): Allocation {
  // Flux counts cores, and a job has all of their threads.
  const threads = threadsPerCore(host);
  const listed = tally(
    host,
    hostname,
    "cores in Flux's R",
    ranks.map((each) => [each.host, each.cores * threads]),
  );
  const ranksOn = groupBy(ranks, (each) => each.host);
  const gpusOn = (name = ""): string[] =>
    (ranksOn.get(name) ?? []).flatMap(({ gpuIds }) => gpuIds.map(String));
  const ids = gpusOn(listed.host);
  const numberedHosts: string[] = [];
  for (const each of ranks) numberedHosts[each.rank] = each.host;
  return {
    ...listed,
    numberedHosts,
    // With none, the mask hides the cards, unless the user turned that off. An inner instance may number them anew.
    gpus:
      ids.length > 0
        ? {
            value: ids.length,
            source: "GPUs in Flux's R",
            ids: host.env("FLUX_ENCLOSING_ID") ? undefined : ids,
          }
        : undefined,
    gpusPerNode: ranks.some(({ gpuIds }) => gpuIds.length > 0)
      ? listed.hosts?.map((name) => gpusOn(name).length)
      : undefined,
    endTime: expiration,
  };
}

/** With no R, affinity still tells this node's CPUs, since Flux binds a job to its cores. */
function hostsAlone(host: Host, hostname: string, nodes: number | undefined): Allocation {
  if (nodes === 1) return {};
  const answer = host.probe("flux", nodes ? ["hostlist", "local"] : ["getattr", "hostlist"]);
  if (!answer.ok) warn(host, `the job's other hosts are unknown: ${answer.reason}`);
  const hosts = parsed(host, "Flux's host list", answer.ok ? answer.stdout : undefined, (text) =>
    parseHostList(text),
  );
  return { hosts, numberedHosts: hosts, host: hosts?.find((name) => sameHost(name, hostname)) };
}

function task(
  host: Host,
  nodes: number,
  held: Allocation,
  askMap: () => string | undefined,
): SchedulerTask | undefined {
  const worldSize = variable(host, "FLUX_JOB_SIZE", parsePositive);
  const localRank = variable(host, "FLUX_TASK_LOCAL_ID", parseWhole);
  const place = held.host === undefined ? undefined : held.hosts?.indexOf(held.host);
  const mapped =
    nodes > 1 && place !== undefined && held.hosts?.length === nodes
      ? parsed(host, "Flux's task map", askMap(), (text) => tasksAt(place, text))
      : undefined;
  const ranks = checkedRanks(host, "FLUX_TASK_RANK, FLUX_TASK_LOCAL_ID and FLUX_JOB_SIZE", {
    rank: variable(host, "FLUX_TASK_RANK", parseWhole),
    localRank,
    worldSize,
    // Flux spreads tasks evenly unless the nodes differ.
    localWorldSize: mapped ?? Math.max(shareOf(worldSize ?? 0, nodes, place ?? 0), (localRank ?? 0) + 1),
  });
  return ranks && { ...ranks, nodeRank: place, step: "", sharesAffinity: true };
}

/** Each block of a task map is a first node, how many nodes, the tasks on each, and how often that repeats. */
function tasksAt(place: number, map: string): number | undefined {
  const blocks = (map.match(/\[[\d, ]+\]/g) ?? []).map((block) => block.slice(1, -1).split(",").map(Number));
  const counts = blocks.map(([first = 0, nodes = 0, each = 0, repeats = 0]) =>
    place >= first && place < first + nodes ? each * repeats : 0,
  );
  return sum(counts) || undefined;
}
