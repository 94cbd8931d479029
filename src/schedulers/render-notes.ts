import { extrasFor } from "../request/extras.js";
import type { Resources } from "../request/resources.js";
import { fullShapeOf } from "../request/shape.js";
import { SCHEDULERS, type Scheduler } from "../units/scheduler.js";
import { quoted } from "../units/words.js";
import { leftOutNote } from "./convert/left-out.js";

/** What the user should know about a rendering, whichever the scheduler. */
export function generalNotes(request: Resources, scheduler: Scheduler): string[] {
  const notes: string[] = [];
  if (request.gpuType && fullShapeOf(request).gpusPerNode === 0) {
    notes.push(`gpuType ${quoted(request.gpuType)} is left out, since no GPUs are asked for`);
  }
  for (const other of SCHEDULERS.filter((each) => each !== scheduler))
    notes.push(...leftOutNote(other, extrasFor({ [other]: request.extraArgs?.[other] ?? {} }, other)));
  return notes;
}
