// A node's tasks start together, and each would ask the scheduler the same question.

import { lstatSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { errno } from "../errors.js";
import { tolerate, writeAtomically } from "../system/files.js";
import type { Env } from "../units/env.js";
import { type Probe, probe, probeSettings } from "./probe.js";

/** How to ask something once for each job and node. */
export interface Keeping {
  /** Directories on this node that go with the job. The answer is kept in the first that only this user can write to. */
  directories: readonly (string | undefined)[];
  /** What to keep of the output, here and in a snapshot. */
  digest?(stdout: string): string;
}

interface Kept {
  at: number;
  answer: Probe;
}

/** A failure serves the tasks that started together, and is then tried again. */
const FAILURE_MS = 10_000;
const POLL_MS = 20;

export function keptProbe(command: string, args: readonly string[], env: Env, keeping: Keeping): Probe {
  const ask = (): Probe => {
    const answer = probe(command, args, env);
    return answer.ok && keeping.digest ? { ok: true, stdout: keeping.digest(answer.stdout) } : answer;
  };
  const directory = keeping.directories.map((each) => each && (env.ALLOT_SYSROOT ?? "") + each).find(isOwn);
  if (!directory) return ask();

  const path = join(directory, `.allot-${args.join("-").replace(/[^\w.-]/g, "_")}`);
  const turn = `${path}.asking`;
  // Whoever has the turn may have been killed.
  const until = Date.now() + (probeSettings(env).seconds + 1) * 1000;
  for (;;) {
    const kept = keptAt(path);
    if (kept) return kept;
    if (takes(turn) || Date.now() > until) break;
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, POLL_MS);
  }
  const answer = keptAt(path) ?? ask();
  // On a full disk each task asks for itself.
  tolerate(() => writeAtomically(path, JSON.stringify({ at: Date.now(), answer } satisfies Kept)));
  tolerate(() => rmSync(turn));
  return answer;
}

function isOwn(directory: string | undefined): boolean {
  try {
    const stats = lstatSync(directory ?? "");
    return stats.isDirectory() && stats.uid === process.getuid?.() && (stats.mode & 0o022) === 0;
  } catch {
    return false;
  }
}

function keptAt(path: string): Probe | undefined {
  try {
    const { at, answer } = JSON.parse(readFileSync(path, "utf8")) as Kept;
    return answer.ok || Date.now() - at < FAILURE_MS ? answer : undefined;
  } catch {
    return undefined;
  }
}

/** False only if another process has the turn. */
function takes(turn: string): boolean {
  try {
    writeFileSync(turn, "", { flag: "wx" });
    return true;
  } catch (error) {
    return errno(error) !== "EEXIST";
  }
}
