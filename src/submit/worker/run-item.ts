// Runs one item to its end, inside a scheduler's job and for the local dispatcher.

import { existsSync, writeSync } from "node:fs";
import { errno, messageOf } from "../../errors.js";
import type { JobState } from "../../schedulers/kit/control.js";
import { remotePrograms } from "../../schedulers/tables/launch.js";
import { tolerate } from "../../system/files.js";
import { oomKills, startMeter } from "../../system/meter.js";
import { identify } from "../../system/process-id.js";
import { ProcessTree } from "../../system/process-tree.js";
import { sleep, startTimer } from "../../system/timers.js";
import type { Env } from "../../units/env.js";
import type { JobRecord } from "../record/format.js";
import type { Trace } from "../record/journal.js";
import { closeAll, freshOutputPath, openOutput, outputPath } from "../record/output-path.js";
import { KILL_AFTER_MS } from "../record/submission.js";

/** For what ends by itself just after the command, such as a tee that writes its last lines. */
const LINGER_MS = 1000;

const POLL_MS = 20;

export interface ItemLaunch {
  record: JobRecord;
  id: string;
  item: number;
  words: readonly string[];
  env: Env;
  /** The output of an earlier run of this item, to go on with. */
  resume?: string;
  /** Lines for the top of its output. */
  warnings?: readonly string[];
  /** In a session of its own, with these descriptors. */
  apart?: readonly number[];
  /** No other child of this process runs beside it. */
  alone: boolean;
  /** The time limit, if it is ours to enforce. */
  seconds?: number | null;
}

export interface RunningItem {
  pid: number | undefined;
  /** As it stands now. */
  trace(): Trace;
  /** Ends it and all its descendants, with this as the state. */
  stop(state: JobState): void;
  done: Promise<Trace>;
}

export function runItem(launch: ItemLaunch): RunningItem {
  const { record, id, item, words, env, resume, apart, alone, seconds } = launch;
  const startedAt = Date.now();
  const output = resume ?? freshOutputPath(record, id, item);
  const base: Trace = { item, at: startedAt, host: identify().host, output, startedAt };
  const failed = (exitCode: number, reason: string): Trace => ({
    ...base,
    endedAt: startedAt,
    exitCode,
    reason,
    state: "failed",
  });
  const notRunning = (done: Promise<Trace>): RunningItem => ({
    pid: undefined,
    trace: () => base,
    stop() {},
    done,
  });

  const files = openFiles(launch, output);
  if (typeof files === "string") return notRunning(Promise.resolve(failed(125, files)));
  for (const warning of launch.warnings ?? []) files.say(`warning: ${warning}`);
  const killsBefore = oomKills();
  const tree = new ProcessTree();
  const child = tree.start(words, {
    env: { ...env, PWD: record.cwd, ...(record.kind !== "job" && { ALLOT_ITEM: `${item}` }) },
    cwd: record.cwd,
    stdio: ["ignore", ...files.fds, ...(apart ?? [])],
    ownGroup: Boolean(apart),
  });
  const { pid } = child;
  if (pid === undefined) {
    return notRunning(
      child.ended.then(({ status, error }) => {
        const reason =
          status === 127 ? `${words[0]}: command not found` : `${words[0]} cannot be run (${errno(error)})`;
        files.say(reason);
        closeAll(files.fds);
        return failed(status, reason);
      }),
    );
  }
  closeAll(files.fds);

  const meter = startMeter(tree, { alone, remote: remotePrograms() });
  const started = { ...base, pid, start: identify(pid).start };
  let stoppedAs: JobState | undefined;
  const stop = (state: JobState): void => {
    stoppedAs ??= state;
    void tree.end(KILL_AFTER_MS);
  };
  const cancelTimer = seconds ? startTimer(seconds * 1000, () => stop("timeout")) : undefined;
  const done = child.ended.then(async ({ status, signal }): Promise<Trace> => {
    cancelTimer?.();
    const end: Trace = {
      ...started,
      ...meter.stop(),
      at: Date.now(),
      endedAt: Date.now(),
      exitCode: status,
      state: stoppedAs,
    };
    if (stoppedAs) await tree.end(KILL_AFTER_MS);
    else {
      if (signal) end.reason = `ended by ${signal}`;
      if (status === 137 && oomKills() > killsBefore) end.state = "out-of-memory";
      if (apart) await endLeftovers(tree);
    }
    return end;
  });
  return { pid, trace: () => ({ ...started, ...meter.read(), at: Date.now() }), stop, done };
}

/** The item's output and errors, and a way to add a line of allot's own; or why it cannot have them. */
function openFiles(
  { record, id, item, resume }: ItemLaunch,
  output: string,
): { fds: number[]; say(text: string): void } | string {
  if (!existsSync(record.cwd)) return `the directory ${record.cwd} does not exist on ${identify().host}`;
  const errors = record.errors === null ? output : outputPath(record, id, item, record.errors);
  const fds: number[] = [];
  try {
    const out = openOutput(output, !resume);
    fds.push(out);
    const err = errors === output ? out : openOutput(errors, !resume);
    fds.push(err);
    // What matters is in the trace too.
    return { fds, say: (text) => tolerate(() => writeSync(err, `allot: ${text}\n`)) };
  } catch (error) {
    closeAll(fds);
    return `its output cannot be written: ${messageOf(error)}`;
  }
}

/** As a scheduler would. What a job left in the background would keep its GPUs and CPUs from the next for good. */
async function endLeftovers(tree: ProcessTree): Promise<void> {
  for (const deadline = Date.now() + LINGER_MS; tree.signalGroups(0); await sleep(POLL_MS)) {
    if (Date.now() > deadline) return tree.end(KILL_AFTER_MS);
  }
}
