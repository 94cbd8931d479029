import type { Resources } from "../request/resources.js";
import type { Scheduler } from "../units/scheduler.js";

/**
 * What a job script, submit file, manifest or request file asks for.
 *
 * @example
 * const { request, notes, body }: ParsedScript = parseScript("#!/bin/sh\n#SBATCH -c 4\n./run\n");
 */
export interface ParsedScript {
  request: Resources;
  /** What was assumed, and what has no place in a request. */
  notes: string[];
  /** The commands, as a script without directives, after its `#!` line if it has one. Empty if there are none. */
  body: string;
  /** Whose dialect the text is in; `null` for a request file, or a script with no directives. */
  scheduler: Scheduler | null;
}
