import type { ClusterScheduler } from "../../units/scheduler.js";
import { fluxControl } from "../flux/control.js";
import { gridengineControl } from "../gridengine/control.js";
import { htcondorControl } from "../htcondor/control.js";
import type { Control } from "../kit/control.js";
import { kubernetesControl } from "../kubernetes/control.js";
import { lsfControl } from "../lsf/control.js";
import { pbsControl } from "../pbs/control.js";
import { slurmControl } from "../slurm/control.js";

/**
 * Whether each scheduler is set up here, and how it takes, lists and ends jobs.
 * This machine has no client: its queue is in `submit/`.
 * Where several are set up, the first is chosen: Flux runs inside others' jobs, and Slurm ships `qsub` and `bsub` too.
 */
export const CONTROLS: Record<ClusterScheduler, Control> = {
  flux: fluxControl,
  slurm: slurmControl,
  gridengine: gridengineControl,
  pbs: pbsControl,
  lsf: lsfControl,
  htcondor: htcondorControl,
  kubernetes: kubernetesControl,
};
