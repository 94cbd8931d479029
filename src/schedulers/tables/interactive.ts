import type { ClusterScheduler } from "../../units/scheduler.js";
import { fluxInteractive } from "../flux/interactive.js";
import { gridengineInteractive } from "../gridengine/interactive.js";
import { htcondorInteractive } from "../htcondor/interactive.js";
import type { Interactive } from "../kit/interactive.js";
import { lsfInteractive } from "../lsf/interactive.js";
import { pbsInteractive } from "../pbs/interactive.js";
import { slurmInteractive } from "../slurm/interactive.js";

/**
 * A job with a terminal.
 * A pod has none of the user's files, and no client waits for a queued one and then ends it.
 */
export const INTERACTIVES: Record<ClusterScheduler, Interactive | undefined> = {
  slurm: slurmInteractive,
  gridengine: gridengineInteractive,
  pbs: pbsInteractive,
  lsf: lsfInteractive,
  flux: fluxInteractive,
  htcondor: htcondorInteractive,
  kubernetes: undefined,
};
