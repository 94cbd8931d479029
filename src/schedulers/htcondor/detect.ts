import { parsed, variable, warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { MiB } from "../../units/memory.js";
import { parsePositive, parseWhole } from "../../units/numbers.js";
import { type Allocation, bound, type Detector } from "../kit/detect.js";

export const htcondorDetector: Detector = {
  present: (host) =>
    Boolean(host.env("_CONDOR_MACHINE_AD") || host.env("_CONDOR_JOB_AD") || host.env("_CONDOR_SLOT")),
  detect,
};

interface Ad {
  text(attribute: string): string | undefined;
  number(attribute: string): number | undefined;
}

// The slot can be larger than the request, and the Total… attributes are the whole node's.
function detect(host: Host): Allocation {
  const [slot, job] = [readAd(host, "_CONDOR_MACHINE_AD"), readAd(host, "_CONDOR_JOB_AD")];
  const [cluster, proc] = [job.number("ClusterId"), job.number("ProcId")];
  const [memory, gpus] = [slot.number("Memory"), slot.number("GPUs")];
  const started = job.number("JobCurrentStartDate");
  const allowed = job.number("AllowedJobDuration") ?? job.number("AllowedExecuteDuration");
  const ids = slot.text("AssignedGPUs")?.split(/,\s*/);
  return {
    ...parallelNodes(host, job),
    id: cluster === undefined ? undefined : `${cluster}.${proc ?? 0}`,
    name: job.text("JobBatchName"),
    arrayIndex: proc || (job.number("TotalSubmitProcs") ?? 1) > 1 ? proc : undefined,
    cpus: bound(slot.number("Cpus") || undefined, "Cpus in _CONDOR_MACHINE_AD"),
    memory: memory ? [{ value: memory * MiB, source: "Memory in _CONDOR_MACHINE_AD" }] : [],
    gpus:
      gpus === undefined
        ? undefined
        : {
            value: gpus,
            source: "GPUs in _CONDOR_MACHINE_AD",
            ids: ids?.map((id) => id.replace(/^(CUDA|OCL)/, "")),
          },
    endTime: started && allowed ? started + allowed : undefined,
    scratchDir: host.env("_CONDOR_SCRATCH_DIR"),
  };
}

/** The parallel universe starts the program once in each slot. Each slot is its own, so none is split. */
function parallelNodes(host: Host, job: Ad): Allocation {
  const [rank, worldSize] = [
    variable(host, "_CONDOR_PROCNO", parseWhole),
    variable(host, "_CONDOR_NPROCS", parsePositive),
  ];
  if (rank === undefined || worldSize === undefined || rank >= worldSize) return {};
  const slots = job
    .text("AllRemoteHosts")
    ?.split(/,\s*/)
    .map((name) => name.replace(/^.*@/, ""));
  return {
    hosts: slots && [...new Set(slots)],
    host: slots?.[rank],
    task: { rank, localRank: 0, worldSize, localWorldSize: 1, step: "" },
  };
}

function readAd(host: Host, name: string): Ad {
  const path = host.env(name);
  const ad = path ? host.read(path) : undefined;
  if (path && ad === undefined) warn(host, `${name} names ${path}, which cannot be read; passed over`);
  const raw = (attribute: string): string | undefined =>
    ad && new RegExp(`^${attribute}[ \\t]*=[ \\t]*(.*?)\\r?$`, "im").exec(ad)?.[1];
  return {
    text: (attribute) => /^"(.*)"$/.exec(raw(attribute) ?? "")?.[1]?.replace(/\\(["\\])/g, "$1"),
    number: (attribute) =>
      parsed(host, `${attribute} in ${name}`, raw(attribute) || undefined, (text) =>
        /^\d{1,15}(\.\d+)?$/.test(text) ? Number(text) : undefined,
      ),
  };
}
