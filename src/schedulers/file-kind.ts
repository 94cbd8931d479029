import type { Scheduler } from "../units/scheduler.js";
import { TITLES } from "./kit/render.js";

const MARKERS: readonly [Scheduler, RegExp][] = [
  ["slurm", /^[ \t\u00a0]*#(SBATCH\b|sbatch[ \t]+-)/m],
  ["gridengine", /^[ \t\u00a0]*#\$[ \t\u00a0]*[-‐-―−]{1,2}[a-z@]/im],
  ["pbs", /^[ \t\u00a0]*#PBS\b/m],
  ["lsf", /^[ \t\u00a0]*#BSUB\b/m],
  ["flux", /^#[ \t]*(flux|FLUX):[ \t]*-/m],
];

/** What a file is: one scheduler's script, a script with no directives (`local`), or TOML, YAML or JSON. */
export function kindOf(
  text: string,
  name: string,
  prefer: Scheduler | null,
  notes: string[],
): Scheduler | "document" {
  const isScript = text.startsWith("#!");
  if (!isScript && (/\.(toml|ya?ml|json)$/i.test(name) || /^(apiVersion|kind):/m.test(text)))
    return "document";
  const found = MARKERS.map(([scheduler, marker]) => ({ scheduler, at: text.search(marker) }))
    .filter(({ at }) => at >= 0)
    .sort((a, b) => a.at - b.at)
    .map(({ scheduler }) => scheduler);
  const chosen = found.find((scheduler) => scheduler === prefer) ?? found[0];
  if (chosen && found.length > 1) {
    const others = found.filter((scheduler) => scheduler !== chosen).map((scheduler) => TITLES[scheduler]);
    notes.push(
      `${name} also has directives for ${others.join(" and ")}; only those for ${TITLES[chosen]} are read`,
    );
  }
  if (chosen) return chosen;
  if (isScript || /\.(ba)?sh$/.test(name)) return "local";
  const submits =
    /^[ \t]*(queue([ \t]+[^\s=:]|[ \t]*$)|(executable|universe|request_\w{1,20})[ \t]*=)/im.test(text);
  return submits ? "htcondor" : "document";
}
