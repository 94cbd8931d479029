import type { Scheduler } from "../../units/scheduler.js";
import { fluxFinisher } from "../flux/finish.js";
import { gridengineFinisher } from "../gridengine/finish.js";
import { htcondorFinisher } from "../htcondor/finish.js";
import type { Finisher } from "../kit/finish.js";
import { lsfFinisher } from "../lsf/finish.js";
import { pbsFinisher } from "../pbs/finish.js";
import { slurmFinisher } from "../slurm/finish.js";

/**
 * Warnings, holds, and what differs in a later attempt.
 * The local queue does all of this itself, and so does the allot in each pod.
 */
export const FINISHERS: Record<Scheduler, Finisher | undefined> = {
  local: undefined,
  slurm: slurmFinisher,
  gridengine: gridengineFinisher,
  pbs: pbsFinisher,
  lsf: lsfFinisher,
  flux: fluxFinisher,
  htcondor: htcondorFinisher,
  kubernetes: undefined,
};
