import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./allot.js";

/** One run of a scheduler's own client. */
export interface RecordedCall {
  what?: string;
  command: string;
  status: number;
  stdout: string;
  stderr: string;
}

/** The records of a file under test/fixtures, such as `pbs/qstat`. */
export function recorded<Entry = RecordedCall>(name: string): Entry[] {
  const lines = readFileSync(join(ROOT, "test/fixtures", `${name}.jsonl`), "utf8")
    .trim()
    .split("\n");
  return lines.map((line) => JSON.parse(line));
}

/** The first call whose `what` or `command` starts so. */
export function recordedCall(name: string, start: string): RecordedCall {
  const call = recorded(name).find(
    ({ what, command }) => what?.startsWith(start) || command.startsWith(start),
  );
  if (!call) throw new Error(`${name} has no record of ${start}`);
  return call;
}
