import type { Scheduler } from "../units/scheduler.js";
import type { Control } from "./controlling.js";
import { flux } from "./flux/control.js";
import { gridengine } from "./gridengine/control.js";
import { htcondor } from "./htcondor/control.js";
import { kubernetes } from "./kubernetes/control.js";
import { lsf } from "./lsf/control.js";
import { pbs } from "./pbs/control.js";
import { slurm } from "./slurm/control.js";

/** How each scheduler takes, lists and ends jobs. This machine has no client: its queue is in `submit/`. */
export const CONTROLS: Record<Exclude<Scheduler, "local">, Control> = {
  slurm,
  gridengine,
  pbs,
  lsf,
  flux,
  htcondor,
  kubernetes,
};

export function controlOf(scheduler: Scheduler): Control | undefined {
  return scheduler === "local" ? undefined : CONTROLS[scheduler];
}
