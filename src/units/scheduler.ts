import { AllotError } from "../errors.js";
import { nearest, quoted } from "./words.js";

export const SCHEDULERS = [
  "local",
  "slurm",
  "gridengine",
  "pbs",
  "lsf",
  "flux",
  "htcondor",
  "kubernetes",
] as const;
export type Scheduler = (typeof SCHEDULERS)[number];

export type ClusterScheduler = Exclude<Scheduler, "local">;

/** What people also call them. */
const OTHER_NAMES = new Map<string, Scheduler>([
  ["sge", "gridengine"],
  ["uge", "gridengine"],
  ["torque", "pbs"],
  ["condor", "htcondor"],
  ["k8s", "kubernetes"],
]);

export function parseScheduler(text: string, what = "scheduler"): Scheduler {
  const name = text.trim().toLowerCase();
  const scheduler = SCHEDULERS.find((known) => known === name);
  if (scheduler) return scheduler;
  const meant = OTHER_NAMES.get(name) ?? nearest(name, SCHEDULERS);
  throw new AllotError("bad-input", `${what} ${quoted(text)} is not a scheduler that allot knows`, {
    hint: `${meant ? `did you mean ${meant}? ` : ""}choose from ${SCHEDULERS.join(", ")}`,
  });
}

/** What messages call each. */
export const TITLES: Record<Scheduler, string> = {
  local: "this machine",
  slurm: "Slurm",
  gridengine: "Grid Engine",
  pbs: "PBS",
  lsf: "LSF",
  flux: "Flux",
  htcondor: "HTCondor",
  kubernetes: "Kubernetes",
};
