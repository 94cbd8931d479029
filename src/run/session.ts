// An interactive command on this machine. Unlike a run's lone task, it leaves nothing behind.

import { basename } from "node:path";
import { ProcessTree } from "../system/process-tree.js";
import { onAbort } from "../system/timers.js";
import { startWatchdog } from "../system/watchdog.js";
import type { Env } from "../units/env.js";
import { holdResources, localStarts, planRun, type ReadyRun } from "./prepare.js";
import { checkRun, supervisionOf } from "./run.js";
import { withinLimit } from "./time-limit.js";
import type { RunOptions, RunResult, Supervision } from "./types.js";

/** An interactive shell ignores TERM. HUP has it save its history and tell its jobs. */
const SHELL = /^(ba|da|a|z|m?k|t?c|fi|xon)?sh$/;

/** It owns this process's signals. Returns the exit status. */
export async function runSession(command: readonly string[], given: RunOptions, env: Env): Promise<number> {
  const options = await checkRun(command, { ...given, tasks: 1 });
  const supervision = supervisionOf(options, () => () => {});
  const ready = await holdResources(await planRun(command, options, env), supervision, process.pid);
  const { timeSeconds } = options;
  const attend = (within: Supervision): Promise<RunResult> => attendSession(command, ready, within);
  try {
    return (await (timeSeconds ? withinLimit(timeSeconds, supervision, attend) : attend(supervision)))
      .exitCode;
  } finally {
    ready.release();
  }
}

async function attendSession(
  [program = ""]: readonly string[],
  ready: ReadyRun,
  supervision: Supervision,
): Promise<RunResult> {
  const [start] = await localStarts(ready, supervision);
  if (!start) return { exitCode: 0, failedRank: null };
  const tree = new ProcessTree(true);
  const stdio = ["inherit", "inherit", "inherit", ...(ready.lease?.share() ?? [])] as const;
  const child = tree.start(start.command, { env: start.env, stdio });
  const watchdog = startWatchdog({ mark: tree.mark, roots: [] }, undefined);
  const graceMs = supervision.graceSeconds * 1000;
  const end = (): void => {
    if (SHELL.test(basename(program))) child.signal("SIGHUP");
    void tree.end(graceMs);
  };
  leaveKeysToCommand();
  process.on("SIGHUP", end).on("SIGTERM", end);
  onAbort(supervision.signal, end);
  const { status } = await child.ended;
  await tree.end(graceMs);
  // What has dropped both its parent and its variables is not in the tree, but would keep the cards.
  await ready.lease?.limitFromNow({ seconds: 0, graceSeconds: 0 }).catch(() => {});
  watchdog.dismiss();
  supervision.signal?.throwIfAborted();
  return { exitCode: status, failedRank: null };
}

/** The terminal sends Ctrl-C and Ctrl-\ to this process too. */
export function leaveKeysToCommand(): void {
  for (const signal of ["SIGINT", "SIGQUIT"] as const) process.on(signal, () => {});
}
