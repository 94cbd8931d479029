import { variable } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { sameHost } from "../../units/host-list.js";
import { parsePositive, parseWhole } from "../../units/numbers.js";
import { type Allocation, bound, type Detector, type GpuShare, namedFile, tally } from "../kit/detect.js";

export const pbsDetector: Detector = { present: (host) => Boolean(host.env("PBS_JOBID")), detect };

function detect(host: Host, hostname: string): Allocation {
  // Torque writes a line for each CPU. PBS Pro writes one for each MPI rank, and NCPUS is a rank's threads.
  const torque = host.env("PBS_NUM_PPN") !== undefined || host.env("PBS_NP") !== undefined;
  const threads = torque ? undefined : variable(host, "NCPUS", parsePositive);
  const perLine = threads ?? 1;
  const entries = namedFile(host, "PBS_NODEFILE", ([name = ""]) =>
    /^[\w.-]+$/.test(name) ? ([name, perLine] as const) : undefined,
  );
  const listed: Allocation = entries
    ? tally(host, hostname, threads ? "PBS_NODEFILE × NCPUS" : "PBS_NODEFILE", entries)
    : {};
  const arrayName = torque ? "PBS_ARRAYID" : "PBS_ARRAY_INDEX";
  return {
    ...listed,
    id: host.env("PBS_JOBID"),
    name: host.env("PBS_JOBNAME"),
    arrayIndex: variable(host, arrayName, parseWhole),
    cpus:
      listed.cpus ??
      bound(threads, "NCPUS") ??
      bound(variable(host, "PBS_NUM_PPN", parsePositive), "PBS_NUM_PPN"),
    // A chunk has one line unless mpiprocs asks for more.
    tasksPerNode:
      threads && entries?.length !== listed.hosts?.length
        ? listed.cpusPerNode?.map((cpus) => cpus / threads)
        : undefined,
    cpusPerTask: threads,
    gpus: gpuShare(host, listed.host ?? hostname),
    scratchDir: host.env("PBS_JOBFS"),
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
