import { variable, warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { groupBy } from "../../units/group.js";
import { sameHost } from "../../units/host-list.js";
import { parsePositive, parseWhole, sum } from "../../units/numbers.js";
import {
  type Allocation,
  bound,
  type Detector,
  type GpuShare,
  namedFile,
  type SchedulerTask,
  tally,
} from "../kit/detect.js";
import { askServer, type Chunk, handsOutGpus, pbsSetting } from "./detect-server.js";

export const pbsDetector: Detector = { present: (host) => Boolean(host.env("PBS_JOBID")), detect };

function detect(host: Host, hostname: string): Allocation {
  const id = host.env("PBS_JOBID") ?? "";
  const torque = host.env("PBS_NUM_PPN") !== undefined || host.env("PBS_NP") !== undefined;
  const lines = nodeFile(host, id);
  const held = torque ? underTorque(host, hostname, id, lines) : underPro(host, hostname, id, lines);
  return {
    ...held,
    id,
    name: host.env("PBS_JOBNAME"),
    arrayIndex: variable(host, torque ? "PBS_ARRAYID" : "PBS_ARRAY_INDEX", parseWhole),
    gpus: gpuShare(host, held.host ?? hostname) ?? held.gpus,
    scratchDir: host.env("PBS_JOBFS"),
  };
}

function nodeFile(host: Host, id: string): string[] | undefined {
  if (host.env("PBS_NODEFILE"))
    return namedFile(host, "PBS_NODEFILE", ([name = ""]) => (/^[\w.-]+$/.test(name) ? name : undefined));
  // What pbsdsh starts on the first node is not told where the file is.
  return (
    host.read(`${pbsSetting(host, "PBS_HOME") ?? "/var/spool/pbs"}/aux/${id}`)?.match(/\S+/g) ?? undefined
  );
}

/** Torque writes a line for each CPU. */
function underTorque(host: Host, hostname: string, id: string, lines: string[] | undefined): Allocation {
  const listed: Allocation = lines
    ? tally(
        host,
        hostname,
        "PBS_NODEFILE",
        lines.map((name) => [name, 1]),
      )
    : {};
  return {
    ...listed,
    cpus: listed.cpus ?? bound(variable(host, "PBS_NUM_PPN", parsePositive), "PBS_NUM_PPN"),
    numberedHosts: lines,
    askEndTime: () => askServer(host, id).endTime,
  };
}

/**
 * PBS Pro writes a line for each MPI rank. NCPUS is the chunk's ompthreads, or with none its whole ncpus,
 * and no variable tells which.
 */
function underPro(host: Host, hostname: string, id: string, lines: string[] | undefined): Allocation {
  const threads = variable(host, "NCPUS", parsePositive);
  const { chunks, endTime, failure = "qstat shows no exec_vnode" } = askServer(host, id);
  const held =
    chunks.length > 0
      ? byChunks(host, hostname, id, withNamesIn(lines ?? [], chunks))
      : byVariables(host, hostname, lines, threads);
  if (chunks.length === 0 && threads && (lines?.length ?? 0) > 1)
    warn(host, `each line of PBS_NODEFILE is taken for NCPUS CPUs, which may be too many: ${failure}`);

  const { hosts = [], cpusPerNode = [] } = held;
  const ranksOn = groupBy(lines ?? hosts, (name) => name);
  const ranks = hosts.map((name) => ranksOn.get(name)?.length ?? 0);
  const place = hosts.indexOf(held.host ?? "");
  const ranksHere = ranks[place] || 1;
  // A chunk has one line unless mpiprocs asks for more.
  const hasTasks = threads !== undefined && ranks.some((amount) => amount !== 1);
  const shares = new Set(
    ranks.flatMap((amount, at) => (amount > 0 ? Math.floor((cpusPerNode[at] ?? 0) / amount) : [])),
  );
  const [share = 0] = shares;
  const task = pbsdshTask(host, ranks, place);
  return {
    ...held,
    numberedHosts: lines,
    tasksPerNode: hasTasks ? ranks : undefined,
    cpusPerTask: hasTasks && shares.size === 1 ? Math.min(share, threads) || 1 : undefined,
    // Fewer threads than CPUs can only have been asked for.
    presetThreads: threads && threads * ranksHere >= (held.cpus?.value ?? 0) ? threads : undefined,
    task: task && { ...task, headHost: lines?.[0] },
    endTime,
  };
}

/** The server may shorten a name that the node file has in full. */
function withNamesIn(lines: readonly string[], chunks: readonly Chunk[]): Chunk[] {
  const shortOf = (name: string): string => name.replace(/\..*/, "");
  const namesakes = groupBy([...new Set(lines)], shortOf);
  return chunks.map((chunk) => ({
    ...chunk,
    host: namesakes.get(shortOf(chunk.host))?.find((name) => sameHost(name, chunk.host)) ?? chunk.host,
  }));
}

function byChunks(host: Host, hostname: string, id: string, chunks: readonly Chunk[]): Allocation {
  const listed = tally(
    host,
    hostname,
    "ncpus in exec_vnode",
    chunks.map((chunk) => [chunk.host, chunk.cpus]),
  );
  const chunksOn = groupBy(chunks, (chunk) => chunk.host);
  const total = (name: string, key: "gpus" | "memoryBytes"): number =>
    sum((chunksOn.get(name) ?? []).map((chunk) => chunk[key]));
  const { host: own } = listed;
  if (own === undefined) return listed;
  const memory = total(own, "memoryBytes");
  const asksGpus = chunks.some(({ gpus }) => gpus > 0);
  return {
    ...listed,
    // With ncpus=0 a script still runs here, and the node's CPUs are other jobs'.
    cpus: listed.cpus ?? bound(1, "the least, for ncpus=0 in exec_vnode"),
    memory: memory > 0 ? [{ value: memory, source: "mem in exec_vnode" }] : [],
    gpus: { value: total(own, "gpus"), source: "ngpus in exec_vnode", mayBeUnnamed: true },
    gpusPerNode: asksGpus ? listed.hosts?.map((name) => total(name, "gpus")) : undefined,
    leavesGpusAlone: () => !asksGpus && !handsOutGpus(host, id, own),
  };
}

function byVariables(
  host: Host,
  hostname: string,
  lines: string[] | undefined,
  threads: number | undefined,
): Allocation {
  const source = threads ? "PBS_NODEFILE × NCPUS" : "PBS_NODEFILE";
  const listed: Allocation = lines
    ? tally(
        host,
        hostname,
        source,
        lines.map((name) => [name, threads ?? 1]),
      )
    : {};
  return { ...listed, cpus: listed.cpus ?? bound(threads, "NCPUS") };
}

/**
 * A task of pbsdsh has a number of eight hex digits, and the script has 1. PBS gives it no rank, so it is taken
 * to be one of a launch with a task for each line. A node numbers those in a row, and its first is 1.
 */
function pbsdshTask(host: Host, ranks: readonly number[], place: number): SchedulerTask | undefined {
  const [, counter] = /^[\dA-F]{4}([\dA-F]{4})$/.exec(host.env("PBS_TASKNUM") ?? "") ?? [];
  // An MPI launcher starts its daemons in the same way, and its ranks know better.
  if (counter === undefined || (host.env("PMI_RANK") ?? host.env("PMIX_RANK")) !== undefined)
    return undefined;
  const localWorldSize = ranks[place];
  if (!localWorldSize) return { rank: 0, localRank: 0, worldSize: 1, localWorldSize: 1, step: "" };
  const first = host.env("PBS_NODENUM") === "0" ? 2 : 1;
  const localRank = Math.abs(Number.parseInt(counter, 16) - first) % localWorldSize;
  const before = ranks.slice(0, place);
  const nodeRank = before.filter(Boolean).length;
  return {
    rank: sum(before) + localRank,
    localRank,
    worldSize: sum(ranks),
    localWorldSize,
    nodeRank,
    step: "",
  };
}

/** Torque's file lists every node's cards, as HOST-gpuINDEX. */
function gpuShare(host: Host, name: string): GpuShare | undefined {
  const source = "PBS_GPUFILE";
  if (host.env(source) && host.read(host.env(source) ?? "")?.trim() === "") return { value: 0, source };
  const lines = namedFile(host, source, ([line = ""]) => /^(.+)-gpu(\d+)$/.exec(line) ?? undefined);
  const ids = lines?.flatMap(([, owner = "", index = ""]) => (sameHost(owner, name) ? [index] : []));
  return ids && { value: new Set(ids).size, source, ids };
}
