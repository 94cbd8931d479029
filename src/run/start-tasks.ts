import { closeSync, openSync } from "node:fs";
import { AllotError, messageOf } from "../errors.js";
import { makePipes, type PipeSupply, type Source, sourceOf } from "../system/fifo.js";
import type { ProcessTree } from "../system/process-tree.js";
import { shortageError } from "../system/shortage.js";
import type { Child, Exit } from "../system/spawn.js";
import { startWatchdog, type Watchdog } from "../system/watchdog.js";
import { count } from "../units/words.js";
import { openSink, type Relay, relayLines } from "./lines.js";
import type { TaskStart } from "./types.js";
import { withUnbufferedPython } from "./unbuffered.js";

export interface Starting {
  /** Descriptors for every task to inherit. */
  inherit: readonly number[];
  /** Sees whole lines of stderr, and returns those to pass on. */
  filter: ((lines: string) => string) | undefined;
  /** Hears that the run cannot go on: not every task can start, or their output cannot be written. */
  onFailure(error: unknown): void;
}

export interface StartedTasks {
  /** Fewer than were asked for, if one could not start. */
  children: Child[];
  /** Once the tree has ended: passes on the last of the output. */
  finish(): Promise<void>;
}

export function startInForeground(
  tree: ProcessTree,
  starts: readonly TaskStart[],
  { inherit, onFailure }: Starting,
): StartedTasks {
  const stdio = ["inherit", "inherit", "inherit", ...inherit] as const;
  const children = starts.map(({ command, env }) => tree.start(command, { env, stdio }));
  for (const child of children) reportShortage(child.ended, "cannot start the command", onFailure);
  return { children, async finish() {} };
}

/** Each in a group of its own, under a watchdog, with its output in a file or passed on in whole lines. */
export function startRelayed(
  tree: ProcessTree,
  starts: readonly TaskStart[],
  { inherit, filter, onFailure }: Starting,
): StartedTasks {
  const sink = openSink(onFailure);
  const relays: Relay[] = [];
  const startOne = ({ command, env, rank, prefix, file, remoteOutput }: TaskStart, index: number): Child => {
    const relay = (source: Source, fd: number): void =>
      void relays.push(relayLines(source, sink, fd, prefix, fd === 2 ? filter : undefined));
    const log = file === undefined ? undefined : openLog(file);
    const toClose = log === undefined ? [] : [log];
    const outputFor = (fd: number): number | "pipe" => {
      if (log !== undefined || !pipes) return log ?? "pipe";
      const pipe = pipes.open();
      toClose.push(pipe.writeFd);
      relay(sourceOf(pipe), fd);
      return pipe.writeFd;
    };
    try {
      const stdin = (rank ?? index) === 0 ? "inherit" : "ignore";
      const child = tree.start(command, {
        env: withUnbufferedPython(env),
        ownGroup: process.platform !== "win32",
        stdio: [stdin, outputFor(1), outputFor(2), ...inherit],
      });
      [child.stdout, child.stderr].forEach((socket, at) => {
        if (socket) relay({ chunks: socket, close: () => socket.destroy() }, at + 1);
      });
      for (const [at, source] of remoteOutput?.entries() ?? []) relay(source, at + 1);
      return child;
    } finally {
      for (const fd of toClose) closeSync(fd);
    }
  };

  const pipes = pipesFor(starts);
  const failure = `cannot start ${count(starts.length, "task")}`;
  const children: Child[] = [];
  let watchdog: Watchdog | undefined;
  try {
    for (const [index, start] of starts.entries()) {
      const child = startOne(start, index);
      children.push(child);
      reportShortage(child.ended, failure, onFailure);
      // Its failure ends the run, so the rest would only be started to be stopped.
      if (child.pid === undefined) break;
    }
    watchdog = startWatchdog(tree, pipes?.open({ forShell: true }));
    reportShortage(watchdog.ended, failure, onFailure);
  } catch (error) {
    onFailure(shortageError(failure, error) ?? error);
  } finally {
    pipes?.remove();
  }
  return {
    children,
    async finish() {
      watchdog?.dismiss();
      await Promise.all(relays.map((relay) => relay.finish()));
    },
  };
}

/** Two for each task and one for the watchdog, unless all output goes to files. */
function pipesFor(starts: readonly TaskStart[]): PipeSupply | undefined {
  return starts.some(({ file }) => file === undefined) ? makePipes(starts.length * 2 + 1) : undefined;
}

/** A start that failed for want of processes or descriptors is allot's failure, and not the command's. */
function reportShortage(ended: Promise<Exit>, failure: string, onFailure: Starting["onFailure"]): void {
  void ended.then(({ error }) => {
    const shortage = shortageError(failure, error);
    if (shortage) onFailure(shortage);
  });
}

function openLog(file: string): number {
  try {
    return openSync(file, "w");
  } catch (cause) {
    throw new AllotError("failed", `cannot write a task's output: ${messageOf(cause)}`, { cause });
  }
}
