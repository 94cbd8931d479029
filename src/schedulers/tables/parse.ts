import type { ClusterScheduler } from "../../units/scheduler.js";
import { fluxParser } from "../flux/parse.js";
import { gridengineParser } from "../gridengine/parse.js";
import { htcondorParser } from "../htcondor/parse.js";
import type { Parser } from "../kit/parser.js";
import { kubernetesParser } from "../kubernetes/parse.js";
import { lsfParser } from "../lsf/parse.js";
import { pbsParser } from "../pbs/parse.js";
import { slurmParser } from "../slurm/parse.js";

/**
 * Each scheduler's scripts as a request, and as typed for itself.
 * An option that has no field is kept as an extra, so a new field loses nothing here.
 */
export const PARSERS: Record<ClusterScheduler, Parser> = {
  slurm: slurmParser,
  gridengine: gridengineParser,
  pbs: pbsParser,
  lsf: lsfParser,
  flux: fluxParser,
  htcondor: htcondorParser,
  kubernetes: kubernetesParser,
};

export function allParsers(): [ClusterScheduler, Parser][] {
  return Object.entries(PARSERS) as [ClusterScheduler, Parser][];
}

export function allMarkers(): string[] {
  return Object.values(PARSERS).flatMap(({ marker }) => marker?.text ?? []);
}
