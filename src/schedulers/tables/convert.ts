import type { Scheduler } from "../../units/scheduler.js";
import { fluxConverter } from "../flux/convert.js";
import { gridengineConverter } from "../gridengine/convert.js";
import { htcondorConverter } from "../htcondor/convert.js";
import type { Converter } from "../kit/convert.js";
import { localConverter } from "../local/convert.js";
import { lsfConverter } from "../lsf/convert.js";
import { pbsConverter } from "../pbs/convert.js";
import { slurmConverter } from "../slurm/convert.js";

/** Each scheduler's common options and variables, for a script that leaves it or comes to it. */
export const CONVERTERS: Record<Scheduler, Converter> = {
  local: localConverter,
  slurm: slurmConverter,
  gridengine: gridengineConverter,
  pbs: pbsConverter,
  lsf: lsfConverter,
  flux: fluxConverter,
  htcondor: htcondorConverter,
  kubernetes: { target: () => ({ facts: {}, ownFiles: true }) },
};
