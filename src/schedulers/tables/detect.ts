// A scheduler's folder has a file for each ability, and the table of the same name here has every scheduler's.
// The tables are apart so that `allot job` loads only this one and launch.ts.

import { warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { type ClusterScheduler, parseScheduler, type Scheduler } from "../../units/scheduler.js";
import { fluxDetector } from "../flux/detect.js";
import { gridengineDetector } from "../gridengine/detect.js";
import { htcondorDetector } from "../htcondor/detect.js";
import type { Allocation, Detector } from "../kit/detect.js";
import { kubernetesDetector } from "../kubernetes/detect.js";
import { lsfDetector } from "../lsf/detect.js";
import { pbsDetector } from "../pbs/detect.js";
import { slurmDetector } from "../slurm/detect.js";

// What a job holds, innermost first: HTCondor pilots and Flux instances run inside other schedulers' jobs,
// Slurm can imitate the variables of PBS, and any of them can run in a pod.
const DETECTORS = {
  htcondor: htcondorDetector,
  flux: fluxDetector,
  slurm: slurmDetector,
  lsf: lsfDetector,
  pbs: pbsDetector,
  gridengine: gridengineDetector,
  kubernetes: kubernetesDetector,
} satisfies Record<ClusterScheduler, Detector>;

export function detectAllocation(
  host: Host,
  hostname: string,
): { scheduler: Scheduler; allocation: Allocation } {
  const names = Object.keys(DETECTORS) as ClusterScheduler[];
  const chosen = host.env("ALLOT_SCHEDULER");
  const wanted = chosen ? parseScheduler(chosen, "ALLOT_SCHEDULER") : undefined;
  const found = names.filter((name) => (wanted ?? name) === name && DETECTORS[name].present(host));
  // On a login node the variable only says where to submit, so it does not make a shell a job.
  const [scheduler] = found;
  if (!scheduler) return { scheduler: "local", allocation: {} };
  if (scheduler === "htcondor" && found[1] && found[1] !== "kubernetes") {
    warn(host, `both htcondor and ${found[1]} set variables; took htcondor, which ALLOT_SCHEDULER overrides`);
  }
  return { scheduler, allocation: DETECTORS[scheduler].detect(host, hostname) };
}
