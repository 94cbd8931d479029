import type { Scheduler } from "../../units/scheduler.js";
import { fluxControl } from "../flux/control.js";
import { gridengineControl } from "../gridengine/control.js";
import { htcondorControl } from "../htcondor/control.js";
import type { Control } from "../kit/control.js";
import { kubernetesControl } from "../kubernetes/control.js";
import { lsfControl } from "../lsf/control.js";
import { pbsControl } from "../pbs/control.js";
import { slurmControl } from "../slurm/control.js";

/** How each scheduler takes, lists and ends jobs. This machine has no client: its queue is in `submit/`. */
export const CONTROLS: Record<Exclude<Scheduler, "local">, Control> = {
  slurm: slurmControl,
  gridengine: gridengineControl,
  pbs: pbsControl,
  lsf: lsfControl,
  flux: fluxControl,
  htcondor: htcondorControl,
  kubernetes: kubernetesControl,
};

export function controlOf(scheduler: Scheduler): Control | undefined {
  return scheduler === "local" ? undefined : CONTROLS[scheduler];
}
