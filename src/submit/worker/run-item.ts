// Runs one item to its end, for the supervisor inside a scheduler's job and for the local dispatcher.

import type { ChildProcess } from "node:child_process";
import { existsSync, writeSync } from "node:fs";
import { errno, messageOf } from "../../errors.js";
import type { Env } from "../../host/host.js";
import type { JobState } from "../../schedulers/kit/control.js";
import { isBlind, meter, oomKills, reapedCpuSeconds, treeOf } from "../../system/meter.js";
import { identify, processLives, signalTo, statOf } from "../../system/process-id.js";
import { signalNumber, spawnExactly } from "../../system/spawn.js";
import { sleep } from "../../system/timers.js";
import type { JobRecord } from "../record/format.js";
import type { Trace } from "../record/journal.js";
import { closeAll, freshOutputPath, openOutput, outputPath } from "../record/output-path.js";

/** Between TERM and KILL. */
const KILL_AFTER_MS = 10_000;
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

export function runItem(options: ItemLaunch): RunningItem {
  const { record, id, item, words, env, resume, apart, alone, seconds } = options;
  const startedAt = Date.now();
  const output = resume ?? freshOutputPath(record, id, item);
  const base: Trace = { item, at: startedAt, host: identify().host, output, startedAt };
  const fds: number[] = [];
  const complain = (text: string): void => {
    try {
      if (fds.length > 0) writeSync(fds.at(-1) as number, `allot: ${text}\n`);
    } catch {
      // The reason is in the trace too.
    }
  };
  const neverStarted = (error: unknown): Trace => {
    const [exitCode, reason] = whyNot(error, options, fds.length > 0);
    complain(reason);
    closeAll(fds);
    return { ...base, endedAt: startedAt, exitCode, reason, state: "failed" };
  };

  const [cpuBefore, killsBefore] = [alone ? reapedCpuSeconds() : undefined, oomKills()];
  let child: ChildProcess;
  try {
    if (!existsSync(record.cwd)) throw new Error("no directory");
    fds.push(openOutput(output, !resume));
    const errors = record.errors === null ? output : outputPath(record, id, item, record.errors);
    fds.push(errors === output ? (fds[0] as number) : openOutput(errors, !resume));
    for (const warning of options.warnings ?? []) complain(`warning: ${warning}`);
    const variables = { ...env, PWD: record.cwd, ...(record.kind !== "job" && { ALLOT_ITEM: `${item}` }) };
    const stdio = ["ignore" as const, ...fds, ...(apart ?? [])];
    child = spawnExactly(words, variables, { cwd: record.cwd, stdio, detached: Boolean(apart) });
  } catch (error) {
    return { pid: undefined, trace: () => base, stop() {}, done: Promise.resolve(neverStarted(error)) };
  }
  const { pid } = child;
  if (pid === undefined) {
    const done = new Promise<Trace>((resolve) => child.on("error", (error) => resolve(neverStarted(error))));
    return { pid, trace: () => base, stop() {}, done };
  }
  closeAll(fds);

  const used = meter(pid);
  Object.assign(base, { pid, start: identify(pid).start });
  const trace = (): Trace => ({ ...base, ...used.read(), at: Date.now() });
  let stopping: { state: JobState; gone: Promise<void> } | undefined;
  const stop = (state: JobState): void => {
    stopping ??= { state, gone: endTree(pid) };
  };
  const cancelTimer = seconds ? after(seconds * 1000, () => stop("timeout")) : undefined;
  const done = new Promise<Trace>((resolve) => {
    child.on("exit", (status, signal) => {
      cancelTimer?.();
      used.stop();
      const exitCode = status ?? 128 + signalNumber(signal ?? "SIGKILL");
      const end: Trace = { ...trace(), endedAt: Date.now(), exitCode, state: stopping?.state };
      if (cpuBefore !== undefined && !isBlind(used.read())) {
        end.cpuSeconds = Math.max(
          end.cpuSeconds ?? 0,
          Math.round(((reapedCpuSeconds() ?? 0) - cpuBefore) * 100) / 100,
        );
      }
      if (signal && !stopping) end.reason = `ended by ${signal}`;
      if (exitCode === 137 && !stopping && oomKills() > killsBefore) end.state = "out-of-memory";
      void Promise.resolve(stopping?.gone ?? (apart && endLeftovers(pid))).then(() => resolve(end));
    });
  });
  return { pid, trace, stop, done };
}

/** As a scheduler would. What a job left in the background would keep its GPUs and CPUs from the next for good. */
async function endLeftovers(group: number): Promise<void> {
  for (const deadline = Date.now() + LINGER_MS; signalTo(-group, 0); await sleep(POLL_MS)) {
    if (Date.now() > deadline) return endTree(group);
  }
}

/**
 * TERM to a process and its descendants, and KILL to those that are left after the grace. Those in groups
 * of their own are its to tell, while it lives: a second TERM makes many programs stop saving their work.
 */
export async function endTree(pid: number): Promise<void> {
  const groupOf = (each: number): number => Number(statOf(each)?.group);
  // A group outlives its leader.
  const group = groupOf(pid) || pid;
  const members = treeOf(pid).map((each) => identify(each));
  const told = new Set<number>();
  for (const deadline = Date.now() + KILL_AFTER_MS; ; await sleep(POLL_MS)) {
    const living = members.filter(processLives).map((member) => member.pid);
    if (living.length === 0 || Date.now() > deadline) {
      for (const each of living.flatMap((one) => treeOf(one))) signalTo(each, "SIGKILL");
      if (group === pid) signalTo(-pid, "SIGKILL");
      return;
    }
    for (const each of living.filter((one) => !told.has(one))) {
      if (each !== pid && living.includes(pid) && groupOf(each) !== group) continue;
      told.add(each);
      signalTo(each, "SIGTERM");
    }
  }
}

/** A timer that can be longer than the 24 days that Node's own can. Returns the way to cancel it. */
export function after(ms: number, action: () => void): () => void {
  const most = 2 ** 31 - 1;
  let timer: NodeJS.Timeout;
  const wait = (left: number): void => {
    timer = left > most ? setTimeout(wait, most, left - most) : setTimeout(action, left);
  };
  wait(ms);
  return () => clearTimeout(timer);
}

/** With the statuses that a shell would give. */
function whyNot(error: unknown, { record, words }: ItemLaunch, opened: boolean): [number, string] {
  if (!existsSync(record.cwd))
    return [125, `the directory ${record.cwd} does not exist on ${identify().host}`];
  if (!opened || !(error as NodeJS.ErrnoException).syscall?.includes("spawn")) {
    return [125, `its output cannot be written: ${messageOf(error)}`];
  }
  if (errno(error) === "ENOENT") return [127, `${words[0]}: command not found`];
  return [126, `${words[0]} cannot be run (${errno(error)})`];
}
