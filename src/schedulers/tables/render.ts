import type { Scheduler } from "../../units/scheduler.js";
import { fluxRenderer } from "../flux/render.js";
import { gridengineRenderer } from "../gridengine/render.js";
import { htcondorRenderer } from "../htcondor/render.js";
import type { Renderer } from "../kit/render.js";
import { kubernetesRenderer } from "../kubernetes/render.js";
import { localRenderer } from "../local/render.js";
import { lsfRenderer } from "../lsf/render.js";
import { pbsRenderer } from "../pbs/render.js";
import { slurmRenderer } from "../slurm/render.js";

/** A request as each scheduler's options. */
export const RENDERERS: Record<Scheduler, Renderer> = {
  local: localRenderer,
  slurm: slurmRenderer,
  gridengine: gridengineRenderer,
  pbs: pbsRenderer,
  lsf: lsfRenderer,
  flux: fluxRenderer,
  htcondor: htcondorRenderer,
  kubernetes: kubernetesRenderer,
};
