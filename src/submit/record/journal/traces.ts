// In a scheduler's job, an item's supervisor keeps its latest trace in the spool.
//
//   traces/ITEM.json       a `Trace`
//   traces/ITEM.end.TEXT   empty, from a full disk: TEXT has the end's times, status and state, as JSON in base64url

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { isShortage } from "../../../errors.js";
import { namesIn, readJson, writeAtomically } from "../../../system/files.js";
import { parseObject } from "../../../units/shape-check.js";
import type { Trace } from "./types.js";

export function tracePath(spool: string, item: number): string {
  return join(spool, "traces", `${item}.json`);
}

/** On a full disk an end goes into the name of an empty file, less its figures. A start is not worth that. */
export function writeTrace(spool: string, trace: Trace): void {
  try {
    writeAtomically(tracePath(spool, trace.item), JSON.stringify(trace));
  } catch (error) {
    const { item, at, startedAt, endedAt, exitCode, state, stopped, warned } = trace;
    if (!isShortage(error) || endedAt === undefined) throw error;
    const end = JSON.stringify({ at, startedAt, endedAt, exitCode, state, stopped, warned });
    writeFileSync(join(spool, "traces", `${item}.end.${Buffer.from(end).toString("base64url")}`), "", {
      mode: 0o600,
    });
  }
}

/** One item's, with an end that a full disk left in a name. */
export function readTrace(spool: string, item: number): Trace | undefined {
  const trace = readJson<Trace>(tracePath(spool, item));
  if (trace?.endedAt !== undefined) return trace;
  const names = namesIn(join(spool, "traces")).filter((name) => name.startsWith(`${item}.`));
  return traceAmong(spool, item, names);
}

/** `names` are those of the item's files. */
export function traceAmong(spool: string, item: number, names: readonly string[]): Trace | undefined {
  let trace = readJson<Trace>(tracePath(spool, item));
  for (const name of names) {
    const end = parseObject<Trace>(Buffer.from(name.split(".end.")[1] ?? "", "base64url").toString());
    // A job that was requeued since has a later trace.
    if (end && end.at >= (trace?.at ?? 0)) trace = { ...trace, ...end, item };
  }
  return trace;
}

/** For an item that never ran. */
export function unstartedEnd(item: number, end: Pick<Trace, "state" | "reason" | "exitCode">): Trace {
  const now = Date.now();
  return { item, at: now, endedAt: now, ...end };
}
