import { extrasFor } from "../request/extras.js";
import { SCHEDULERS, TITLES } from "../units/scheduler.js";
import { quoted } from "../units/words.js";
import type { Context } from "./kit/render.js";
import { RENDERERS } from "./tables/render.js";

/** What the user should know about a rendering, whichever the scheduler. */
export function generalNotes({ scheduler, request, shape, work }: Context): string[] {
  const notes: string[] = [];
  if (request.gpuType && shape.gpusPerNode === 0) {
    notes.push(`gpuType ${quoted(request.gpuType)} is left out, since no GPUs are asked for`);
  }
  for (const other of SCHEDULERS) {
    const keyed = extrasFor({ [other]: request.extraArgs?.[other] ?? {} }, other);
    const options = [...keyed].flatMap(([key, value]) => {
      if (RENDERERS[other].inBody?.includes(key)) return [];
      if (typeof value === "boolean") return value ? [key] : [];
      return value.map((each) => `${key} ${quoted(each)}`);
    });
    if (other === scheduler || options.length === 0) continue;
    notes.push(`these options are ${TITLES[other]}'s own, and are left out: ${some(options)}`);
  }
  const { from, body = "" } = work;
  const ownWords = from && from !== scheduler && RENDERERS[from].ownWords;
  const foreign = ownWords && body.match(ownWords);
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
