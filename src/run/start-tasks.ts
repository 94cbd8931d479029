import { closeSync, openSync } from "node:fs";
import { AllotError, messageOf } from "../errors.js";
import { makePipes, sourceOf } from "../system/fifo.js";
import type { ProcessTree } from "../system/process-tree.js";
import type { Child } from "../system/spawn.js";
import { startWatchdog } from "../system/watchdog.js";
import { openSink, type Relay, relayLines } from "./lines.js";
import type { TaskStart } from "./types.js";

export interface StartedTasks {
  children: Child[];
  /** Once the tree has ended: passes on the last of the output. */
  finish(): Promise<void>;
}

export function startInForeground(
  tree: ProcessTree,
  starts: readonly TaskStart[],
  inherit: readonly number[],
): StartedTasks {
  const stdio = ["inherit", "inherit", "inherit", ...inherit] as const;
  return {
    children: starts.map(({ command, env }) => tree.start(command, { env, stdio })),
    async finish() {},
  };
}

/** Each in a group of its own, under a watchdog, with its output in a file or passed on in whole lines. */
export function startRelayed(
  tree: ProcessTree,
  starts: readonly TaskStart[],
  inherit: readonly number[],
  filter: ((lines: string) => string) | undefined,
): StartedTasks {
  const files = starts.map(({ file }) => (file === undefined ? undefined : openLog(file)));
  const pipes = files.includes(undefined) ? makePipes(starts.length * 2 + 1) : undefined;
  const sink = openSink();
  const relays: Relay[] = [];
  const children = starts.map(({ command, env, rank, prefix }, index) => {
    const own = [pipes?.[index * 2], pipes?.[index * 2 + 1]];
    const outputs = own.map((pipe) => files[index] ?? pipe?.writeFd ?? "pipe");
    const stdin = (rank ?? index) === 0 ? "inherit" : "ignore";
    const child = tree.start(command, {
      env,
      ownGroup: process.platform !== "win32",
      stdio: [stdin, ...outputs, ...inherit],
    });
    for (const fd of new Set(outputs)) if (fd !== "pipe") closeSync(fd);
    [child.stdout, child.stderr].forEach((socket, at) => {
      const source = socket
        ? { chunks: socket, close: () => socket.destroy() }
        : own[at] && sourceOf(own[at]);
      if (source) relays.push(relayLines(source, sink, at + 1, prefix, at === 1 ? filter : undefined));
    });
    return child;
  });
  const dismissWatchdog = startWatchdog(tree, pipes?.at(-1));
  return {
    children,
    async finish() {
      dismissWatchdog();
      await Promise.all(relays.map((relay) => relay.finish()));
    },
  };
}

function openLog(file: string): number {
  try {
    return openSync(file, "w");
  } catch (cause) {
    throw new AllotError("failed", `cannot write a task's output: ${messageOf(cause)}`, { cause });
  }
}
