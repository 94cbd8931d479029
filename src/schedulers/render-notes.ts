import { extrasFor } from "../request/extras.js";
import { SCHEDULERS, type Scheduler } from "../units/scheduler.js";
import { quoted } from "../units/words.js";
import { PROGRAM } from "./htcondor/render.js";
import { type Context, TITLES } from "./kit/render.js";

/** The variables and programs that exist only in one scheduler's jobs. */
const OWN_WORDS: Partial<Record<Scheduler, RegExp>> = {
  slurm: /\bSLURM_\w+|\bsrun\b/g,
  gridengine: /\b(?:SGE_\w+|NSLOTS|NHOSTS|PE_HOSTFILE|qrsh)\b|(?<=\$\{?)JOB_(?:ID|NAME)\b/g,
  pbs: /\b(?:PBS_\w+|NCPUS|pbsdsh)\b/g,
  lsf: /\b(?:LSB_\w+|LS_SUBCWD|blaunch|jsrun)\b/g,
  htcondor: /\b_CONDOR_\w+/g,
  kubernetes: /\bJOB_COMPLETION_INDEX\b/g,
};

/** What the user should know about a rendering, whichever the scheduler. */
export function generalNotes({ scheduler, request, shape, work }: Context): string[] {
  const notes: string[] = [];
  if (request.gpuType && shape.gpusPerNode === 0) {
    notes.push(`gpuType ${quoted(request.gpuType)} is left out, since no GPUs are asked for`);
  }
  for (const other of SCHEDULERS) {
    const keyed = extrasFor({ [other]: request.extraArgs?.[other] ?? {} }, other);
    const options = [...keyed].flatMap(([key, value]) => {
      // A submit file's program is in the body too.
      if (other === "htcondor" && PROGRAM.includes(key)) return [];
      if (typeof value === "boolean") return value ? [key] : [];
      return value.map((each) => `${key} ${quoted(each)}`);
    });
    if (other === scheduler || options.length === 0) continue;
    notes.push(`these options are ${TITLES[other]}'s own, and are left out: ${some(options)}`);
  }
  const { from, body = "" } = work;
  const foreign = from && from !== scheduler && OWN_WORDS[from] ? body.match(OWN_WORDS[from]) : null;
  if (from && foreign) {
    notes.push(
      `the body uses ${some([...new Set(foreign)])}, which only ${TITLES[from]} provides; allot job and allot run work everywhere`,
    );
  }
  if (from && from !== scheduler && request.constraint) {
    notes.push(`constraint ${quoted(request.constraint)} was written for ${TITLES[from]}; check its names`);
  }
  return notes;
}

function some(items: string[]): string {
  return items.slice(0, 20).join(", ") + (items.length > 20 ? ` and ${items.length - 20} more` : "");
}
