import { appendFileSync } from "node:fs";
import { tolerate } from "../../../system/files.js";
import { GrowingFile } from "../../../system/growing-file.js";

const POLL_MS = 1000;

/** Adds to `output` what others write to this process's own output file. The function returned adds the last of it. */
export function copyJobLog(output: string): () => void {
  const log = new GrowingFile("/proc/self/fd/1");
  // What cannot be copied stays in the scheduler's log, and must not end the work.
  const copy = (): void =>
    tolerate(() => {
      for (const chunk of log.added()) appendFileSync(output, chunk);
    });
  const timer = setInterval(copy, POLL_MS);
  return () => {
    clearInterval(timer);
    copy();
  };
}
