// Runs one item to its end, inside a scheduler's job and for the local dispatcher.

import { existsSync, fstatSync, writeSync } from "node:fs";
import { errno, isShortage, messageOf } from "../../errors.js";
import { openHost } from "../../host/host.js";
import { endTimeVariable } from "../../job/end-time.js";
import { withUnbufferedPython } from "../../run/unbuffered.js";
import type { JobState } from "../../schedulers/kit/control.js";
import { tailOf, tolerate } from "../../system/files.js";
import { METER_VARIABLE, type NodeLog, readNodeLog } from "../../system/meter/log.js";
import { oomKills } from "../../system/meter/oom.js";
import { totalUsage } from "../../system/meter/total.js";
import { identify, processLives, processPlace } from "../../system/process-id.js";
import type { ProcessTable } from "../../system/process-table.js";
import { ProcessTree } from "../../system/process-tree.js";
import { hasReaper, underReaper } from "../../system/reaper.js";
import type { ReusableReaper } from "../../system/reusable-reaper.js";
import { nameOfSignal } from "../../system/signals.js";
import { sleep, startTimer } from "../../system/timers.js";
import type { Env } from "../../units/env.js";
import { formatTime } from "../../units/time.js";
import { mayRunAgain } from "../attempts/policy.js";
import { enterCopy, type ItemPlace, type ItemStart, leaveCopy } from "../freeze/working-copy.js";
import type { Trace } from "../record/journal.js";
import { closeAll, openOutput, outputPath, setAsideOutput } from "../record/output-path.js";
import { failureOf, reapedEnd } from "../record/reaped.js";
import { clearResult, RESULT_VARIABLE, resultPath } from "../record/result-file.js";
import { KILL_AFTER_MS } from "../record/submission.js";
import type { ItemMeter } from "./item-meter.js";
import { watchForStall } from "./stall.js";
import { processesOfAttempt, STOP_VARIABLE, stopFileOf } from "./warning/warning.js";

/** For what ends by itself just after the command, such as a tee that writes its last lines. */
const LINGER_MS = 1000;

const POLL_MS = 20;
/** How often an item that is not our child is looked at. */
const ADOPTED_POLL_MS = 200;

export interface ItemWatch extends ItemPlace {
  /** From 1. */
  attempt: number;
  meter: ItemMeter;
  /** It leads a session of its own. */
  apart: boolean;
  /** The time limit, if it is ours to enforce. */
  seconds: number | null;
}

export interface ItemLaunch extends ItemWatch {
  words: readonly string[];
  env: Env;
  output: string;
  /** It goes on with the output of an earlier run. */
  resumes: boolean;
  /** The line between that and its own. */
  heading?: string | undefined;
  /** A time limit that its scheduler enforces, but does not show to the job. */
  schedulerSeconds?: number | null;
  /** Lines for the top of its output. */
  warnings?: readonly string[];
  /** Descriptors for it to inherit. */
  inherit?: readonly number[];
  /** For an item that is `apart`: runs it in place of a new reaper, if it can. It was given `inherit` when it was made. */
  reaper?: ReusableReaper | undefined;
}

/** The item's output and errors, and a way to add a line of allot's own. */
interface ItemFiles {
  fds: number[];
  say(text: string): void;
}

/** An item's first process. */
interface Root {
  pid: number;
  start: string;
  /** It alone, until there is a reason to look for the rest. */
  tree(): ProcessTree;
  /** The reaper that it is, if that serves other items too. */
  reaper?: ReusableReaper | undefined;
}

export interface RunningItem {
  pid: number;
  /** The trace of its start. */
  started: Trace;
  /** Ends it and all its descendants, with this as the state. */
  stop(state: JobState, options?: { reason?: string; graceMs?: number }): void;
  done: Promise<Trace>;
}

/** An item could not be started. `exitCode` is what a shell would give. */
export class NotStartedError extends Error {
  constructor(
    message: string,
    readonly exitCode: number,
    cause?: unknown,
  ) {
    super(message, { cause });
  }
}

export async function runItem(launch: ItemLaunch): Promise<RunningItem> {
  const { record, item, words, output, meter, seconds } = launch;
  const files = openFiles(launch);
  const { fds, say } = files;
  try {
    for (const warning of launch.warnings ?? []) say(`warning: ${warning}`);
    const start = enter(launch, say);
    // Only a scheduler starts an item again without allot's knowledge.
    if (record.scheduler !== "local" && launch.extraRank === undefined) clearResult(launch);
    const startedAt = Date.now();
    const variables = {
      ...withUnbufferedPython(start.env),
      PWD: start.cwd,
      ...(record.kind !== "job" && { ALLOT_ITEM: `${item}` }),
      ALLOT_ATTEMPT: `${launch.attempt}`,
      [STOP_VARIABLE]: stopFileOf(launch),
      [RESULT_VARIABLE]: resultPath(launch),
      ...endTimeVariable(openHost(launch.env), seconds ?? launch.schedulerSeconds ?? null),
      [METER_VARIABLE]: meter.mark,
    };
    const killsBefore = oomKills().kills;
    const command = { ...start, env: variables };
    const { root, status } = orderOfReaper(launch, command, fds) ?? (await startAnew(launch, command, files));
    const { host } = processPlace();
    const started = { item, at: startedAt, host, output, startedAt, pid: root.pid, start: root.start };
    const ended = status.then((exitCode): Trace => {
      const now = Date.now();
      const state = exitCode === 137 && oomKills().kills > killsBefore ? "out-of-memory" : undefined;
      return { ...started, at: now, endedAt: now, exitCode, state };
    });
    return watchItem(launch, started, root, ended, words);
  } finally {
    closeAll(fds);
  }
}

interface Started {
  root: Root;
  status: Promise<number>;
}

/** The reaper opens the output again by its name, which a pipe or a terminal might notice. */
function orderOfReaper(launch: ItemLaunch, command: ItemStart, fds: readonly number[]): Started | undefined {
  const { reaper, meter, output, seconds } = launch;
  const errors = errorsPath(launch, output);
  const isPlain = (path: string, fd = -1): boolean =>
    path === "/dev/null" || (!/^\/(dev\/(std|fd\/)|proc\/)/.test(path) && fstatSync(fd).isFile());
  if (!reaper || !isPlain(output, fds[0]) || (errors !== output && !isPlain(errors, fds[1])))
    return undefined;
  const limits = { limitSeconds: seconds, graceSeconds: KILL_AFTER_MS / 1000 };
  const taken = reaper.run({ ...command, output, errors, log: meter.log, ...limits });
  if (!taken) return undefined;
  const { pid, start, status } = taken;
  let tree: ProcessTree | undefined;
  return { root: { pid, start, reaper, tree: () => (tree ??= treeOf(pid, start)) }, status };
}

/** With its group, if it is still the process that started at `start`. */
function treeOf(pid: number, start: string): ProcessTree {
  const tree = new ProcessTree();
  if (pid > 0 && processLives({ ...processPlace(), pid, start })) tree.adopt(pid, true);
  return tree;
}

async function startAnew(launch: ItemLaunch, start: ItemStart, { fds, say }: ItemFiles): Promise<Started> {
  const { meter, apart, seconds } = launch;
  const takesOver = apart ? { limitSeconds: seconds, graceSeconds: KILL_AFTER_MS / 1000 } : undefined;
  const { command, env } = underReaper(start.words, start.env, { kind: "item", log: meter.log, takesOver });
  const tree = new ProcessTree();
  const { pid, ended } = tree.start(command, {
    env,
    cwd: start.cwd,
    stdio: ["ignore", ...fds, ...(launch.inherit ?? [])],
    ownGroup: apart,
  });
  if (pid === undefined) {
    const { status, error } = await ended;
    const reason = whyNotStarted(launch.words, errno(error));
    if (!isShortage(error)) say(reason);
    throw new NotStartedError(reason, status, error);
  }
  const root = { pid, start: identify(pid).start, tree: () => tree };
  return { root, status: ended.then(({ status }) => status) };
}

/** Where the command runs, and as what. For a frozen job that is in a working copy. */
function enter(launch: ItemLaunch, say: (text: string) => void): ItemStart {
  const { words, env, output } = launch;
  try {
    return enterCopy(launch, { words, env }, errorsPath(launch, output));
  } catch (error) {
    const reason = `its frozen code cannot be set up: ${messageOf(error)}`;
    if (!isShortage(error)) say(reason);
    throw new NotStartedError(reason, 125, error);
  }
}

/** Follows a local item that an earlier dispatcher started. */
export function adoptItem(watch: ItemWatch, spool: string, started: Trace): RunningItem {
  const { pid = 0, start = "" } = started;
  const lives = (): boolean => pid > 0 && Boolean(processLives({ ...identify(), pid, start }));
  const tree = treeOf(pid, start);
  const wasAlive = tree.roots.length > 0;
  const ended = (async (): Promise<Trace> => {
    while (lives()) await sleep(ADOPTED_POLL_MS);
    const reason = "its dispatcher was killed while it ran, and it left no word of its end";
    return (
      reapedEnd(spool, started) ?? { ...started, at: Date.now(), endedAt: Date.now(), state: "lost", reason }
    );
  })();
  // A reaper that has lost its parent keeps the time limit itself.
  return watchItem(
    // The group of one that ended long ago may have passed its number on.
    { ...watch, seconds: hasReaper() ? null : watch.seconds, apart: wasAlive },
    { ...started, pid },
    { pid, start, tree: () => tree },
    ended,
    [],
  );
}

function watchItem(
  watch: ItemWatch,
  started: Trace,
  { pid, tree, reaper }: Root,
  ended: Promise<Trace>,
  words: readonly string[],
): RunningItem {
  const { record, meter, seconds, apart } = watch;
  const { startedAt = 0 } = started;
  // One that was adopted may be a reused reaper.
  meter.start(pid, reaper !== undefined || words.length === 0);
  let isOver = false;
  let stopped: { state: JobState; reason?: string } | undefined;
  const stop: RunningItem["stop"] = (state, { reason, graceMs = KILL_AFTER_MS } = {}) => {
    if (isOver) return;
    stopped ??= { state, reason };
    void tree().end(graceMs);
    reaper?.retire();
  };
  const { stallSeconds } = record.finishing ?? {};
  const output = started.output ?? "";
  const endStallWatch = stallSeconds
    ? watchForStall([output, errorsPath(watch, output)], stallSeconds, () =>
        stop("failed", { reason: `it stalled: no output for ${formatTime(stallSeconds)}` }),
      )
    : undefined;
  const cancelTimer = seconds
    ? startTimer(startedAt + seconds * 1000 - Date.now(), () => stop("timeout"))
    : undefined;
  const done = ended.then(async (end): Promise<Trace> => {
    cancelTimer?.();
    endStallWatch?.();
    const { state, reason } = stopped ?? {};
    const leftNothing = reaper?.isIdle;
    if (state) await tree().end(KILL_AFTER_MS);
    else if (apart && !leftNothing) await endLeftovers(tree(), meter);
    // Nothing of it may be alive beside the next attempt, not even what some service started for it.
    if (mayRunAgain(record) && !(leftNothing && end.exitCode === 0))
      await endAll(processesOfAttempt(stopFileOf(watch)));
    isOver = true;
    meter.stop();
    const logs = meter.read();
    const usage = totalUsage(logs);
    const measured = { ...end, ...usage, lowerBound: end.lowerBound ?? usage.lowerBound };
    const stranded = leaveCopy(watch);
    if (end.exitCode === 0 && !state && !end.state)
      return stranded ? { ...measured, state: "failed", reason: stranded } : measured;
    const failure = failureOf(state ? [] : logs, errorsPath(watch, output));
    if (state) return { ...measured, ...failure, state, reason };
    return { ...measured, ...failure, reason: end.reason ?? reasonIn(logs, end, words) };
  });
  return { pid, started, stop, done };
}

/** A command that could not be started, or one that a signal ended. */
function reasonIn(
  logs: readonly NodeLog[],
  { exitCode = 0 }: Trace,
  words: readonly string[],
): string | undefined {
  const { errno: number } = logs[0] ?? {};
  if (number) return whyNotStarted(words, errnoName(number));
  const ends = logs.flatMap((log) => log.ends);
  const killed = ends.length === 0 ? exitCode > 128 : ends.some(({ signal }) => signal === exitCode - 128);
  const name = killed && nameOfSignal(exitCode - 128);
  return name ? `ended by ${name}` : undefined;
}

function whyNotStarted([program = "the command"]: readonly string[], code: string | undefined): string {
  return code === "ENOENT" ? `${program}: command not found` : `${program} cannot be run (${code})`;
}

function errnoName(number: number): string {
  return (require("node:util") as typeof import("node:util")).getSystemErrorName(-number);
}

export function errorsPath({ record, id, item }: ItemWatch, output: string): string {
  return record.errors === null ? output : outputPath(record, id, item, record.errors);
}

function openFiles(launch: ItemLaunch): ItemFiles {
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

/** As a scheduler would. What a job left in the background would keep its GPUs and CPUs from the next for good. */
async function endLeftovers(tree: ProcessTree, meter: ItemMeter): Promise<void> {
  const { command } = readNodeLog(meter.log);
  if (command) tree.adopt(command, true);
  for (const deadline = Date.now() + LINGER_MS; tree.signalGroups(0); await sleep(POLL_MS)) {
    if (Date.now() > deadline) return tree.end(KILL_AFTER_MS);
  }
}

async function endAll(processes: ProcessTable): Promise<void> {
  const tree = new ProcessTree();
  for (const pid of processes.keys()) tree.adopt(pid, false);
  if (processes.size > 0) await tree.end(KILL_AFTER_MS);
}
