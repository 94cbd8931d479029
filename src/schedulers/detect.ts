import { type Host, warn } from "../host/host.js";
import { parseScheduler, type Scheduler } from "../units/scheduler.js";
import type { Allocation, Detector } from "./allocation.js";
import { flux } from "./flux/detect.js";
import { gridengine } from "./gridengine/detect.js";
import { htcondor } from "./htcondor/detect.js";
import { kubernetes } from "./kubernetes/detect.js";
import { lsf } from "./lsf/detect.js";
import { pbs } from "./pbs/detect.js";
import { slurm } from "./slurm/detect.js";

// Innermost first: HTCondor pilots and Flux instances run inside other schedulers' jobs, Slurm can
// imitate the variables of PBS, and any of them can run in a pod.
const DETECTORS = { htcondor, flux, slurm, lsf, pbs, gridengine, kubernetes } satisfies Record<
  string,
  Detector
>;

export function detectAllocation(
  host: Host,
  hostname: string,
): { scheduler: Scheduler; allocation: Allocation } {
  const names = Object.keys(DETECTORS) as (keyof typeof DETECTORS)[];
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
