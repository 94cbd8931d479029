import { existsSync, writeSync } from "node:fs";
import { messageOf } from "../../../errors.js";
import { tailOf, tolerate } from "../../../system/files.js";
import { identify } from "../../../system/process-id.js";
import { closeAll, openOutput, outputPath, setAsideOutput } from "../../record/output-path.js";
import { type ItemLaunch, type ItemWatch, NotStartedError } from "./launch.js";

/** The item's output and errors, and a way to add a line of allot's own. */
export interface ItemFiles {
  fds: number[];
  say(text: string): void;
}

export function errorsPath({ record, id, item }: ItemWatch, output: string): string {
  return record.errors === null ? output : outputPath(record, id, item, record.errors);
}

export function openFiles(launch: ItemLaunch): ItemFiles {
  const { record, output, resumes } = launch;
  if (!existsSync(record.cwd))
    throw new NotStartedError(`the directory ${record.cwd} does not exist on ${identify().host}`, 125);
  const errors = errorsPath(launch, output);
  const fresh = !resumes && !record.appends;
  const fds: number[] = [];
  try {
    if (fresh && record.retryOf) for (const path of [output, errors]) setAsideOutput(path, launch.id);
    const out = openOutput(output, fresh);
    fds.push(out);
    const err = errors === output ? out : openOutput(errors, fresh);
    fds.push(err);
    if (launch.heading) {
      writeHeading(out, output, launch.heading);
      if (err !== out) writeHeading(err, errors, launch.heading);
    }
    // What matters is in the trace too.
    return { fds, say: (text) => tolerate(() => writeSync(err, `allot: ${text}\n`)) };
  } catch (error) {
    closeAll(fds);
    throw new NotStartedError(`its output cannot be written: ${messageOf(error)}`, 125, error);
  }
}

/** An attempt that was killed may have left half a line, and a start that was cut short the heading itself. */
function writeHeading(fd: number, path: string, heading: string): void {
  const line = `allot: ${heading}\n`;
  const tail = tailOf(path);
  if (tail.endsWith(line)) return;
  tolerate(() => writeSync(fd, /[^\n]$/.test(tail) ? `\n${line}` : line));
}
