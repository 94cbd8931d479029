import type { ChildProcess } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { AllotError, messageOf } from "../errors.js";
import { makePipes, type Pipe, sourceOf } from "../system/fifo.js";
import { foundFamily } from "../system/process-tree.js";
import { signalChild } from "../system/signals.js";
import { ended, spawnExactly } from "../system/spawn.js";
import { count } from "../units/words.js";
import { openSink, type Relay, relayLines } from "./lines.js";
import type { RunResult, Supervision, TaskStart } from "./types.js";

/** For processes that only stand for tasks elsewhere. */
export interface Remote {
  /** Sends a signal to the tasks themselves. False if there are none yet, and it is for their launcher. */
  deliver(signal: NodeJS.Signals): boolean;
  /** The tasks' result, where the process's own status does not tell it. */
  resultOf(index: number, status: number): RunResult;
  /** Sees whole lines of stderr, and returns those to pass on. */
  filter?(lines: string): string;
}

/** Runs processes side by side, their output in whole lines. The first to fail ends the rest, and none is left behind. */
export async function superviseTasks(
  starts: readonly TaskStart[],
  supervision: Supervision,
  inherit: readonly number[],
  remote?: Remote,
): Promise<RunResult> {
  const family = foundFamily(starts[0]?.env.ALLOT_RUN);
  const { children, relays, spare } = startAll(starts, family.variables, inherit, remote);
  family.adopt(
    children.flatMap(({ pid }) => pid ?? []),
    spare,
  );
  const running = new Set(children);

  const deliver = (signal: NodeJS.Signals): void => {
    if (remote?.deliver(signal)) return;
    // A warning is for the task itself: it would kill helpers that have no handler for it.
    if (signal.startsWith("SIGUSR")) for (const child of running) signalChild(child, signal);
    else family.signalGroups(signal === "SIGTSTP" ? "SIGSTOP" : signal);
  };
  let deadline: number | undefined;
  let killer: NodeJS.Timeout | undefined;
  const stop = (terminate: boolean): void => {
    if (deadline !== undefined) return;
    deadline = Date.now() + supervision.graceSeconds * 1000;
    if (terminate) deliver("SIGTERM");
    // Other nodes keep the same grace, and need a moment more to report.
    killer = setTimeout(
      () => family.signalGroups("SIGKILL"),
      Math.min(2 ** 31 - 1, supervision.graceSeconds * 1000 + (remote ? 3000 : 0)),
    );
  };
  let told = false;
  const unsubscribe = supervision.onSignal((signal) => {
    told ||= ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"].includes(signal);
    deliver(signal);
  });
  const abort = (): void => stop(true);
  supervision.signal?.addEventListener("abort", abort);
  if (supervision.signal?.aborted) abort();

  let result: RunResult = { exitCode: 0, failedRank: null };
  await Promise.all(
    children.map(async (child, index) => {
      const { status, how } = await ended(child);
      running.delete(child);
      const own = remote?.resultOf(index, status) ?? {
        exitCode: status,
        failedRank: starts[index]?.rank ?? null,
      };
      if (own.exitCode === 0 || result.exitCode !== 0) return;
      result = own;
      // Tasks that were all told to end are saving their work, and a second signal could cut that short.
      if (deadline === undefined && !told && (starts.length > 1 || remote)) {
        const rest =
          running.size > 0 ? `; stopping the other ${count(running.size, remote ? "node" : "task")}` : "";
        const who = remote && own.failedRank !== null ? `task ${own.failedRank}` : starts[index]?.label;
        supervision.say(`${who} ${remote ? `failed with status ${own.exitCode}` : how}${rest}`);
      }
      stop(!told && running.size > 0);
    }),
  );
  clearTimeout(killer);
  await family.clear(deadline ?? Date.now() + supervision.graceSeconds * 1000);
  unsubscribe();
  supervision.signal?.removeEventListener("abort", abort);
  await Promise.all(relays.map((relay) => relay.finish()));
  supervision.signal?.throwIfAborted();
  return result;
}

function startAll(
  starts: readonly TaskStart[],
  variables: Record<string, string>,
  inherit: readonly number[],
  remote: Remote | undefined,
): { children: ChildProcess[]; relays: Relay[]; spare: Pipe | undefined } {
  const files = starts.map(({ file }) => (file === undefined ? undefined : openLog(file)));
  const pipes = files.includes(undefined) ? makePipes(starts.length * 2 + 1) : undefined;
  const sink = openSink();
  const relays: Relay[] = [];
  const children = starts.map(({ command, env, rank, prefix }, index) => {
    const own = [pipes?.[index * 2], pipes?.[index * 2 + 1]];
    const outputs = own.map((pipe) => files[index] ?? pipe?.writeFd ?? "pipe");
    const stdin = (rank ?? index) === 0 ? "inherit" : "ignore";
    const child = spawnExactly(
      command,
      { ...env, ...variables },
      { detached: process.platform !== "win32", stdio: [stdin, ...outputs, ...inherit] },
    );
    for (const fd of new Set(outputs)) if (fd !== "pipe") closeSync(fd);
    [child.stdout, child.stderr].forEach((socket, at) => {
      const source = socket
        ? { chunks: socket, close: () => socket.destroy() }
        : own[at] && sourceOf(own[at]);
      if (source)
        relays.push(relayLines(source, sink, at + 1, prefix, at === 1 ? remote?.filter : undefined));
    });
    return child;
  });
  return { children, relays, spare: pipes?.at(-1) };
}

export function openLog(file: string): number {
  try {
    return openSync(file, "w");
  } catch (cause) {
    throw new AllotError("failed", `cannot write a task's output: ${messageOf(cause)}`, { cause });
  }
}

/** One process that shares our terminal and descriptors. */
export async function superviseOne(
  { command, env, rank }: TaskStart,
  supervision: Supervision,
  inherit: readonly number[],
): Promise<RunResult> {
  supervision.signal?.throwIfAborted();
  const child = spawnExactly(command, env, { stdio: ["inherit", "inherit", "inherit", ...inherit] });
  let killer: NodeJS.Timeout | undefined;
  const abort = (): void => {
    signalChild(child, "SIGTERM");
    killer = setTimeout(() => signalChild(child, "SIGKILL"), supervision.graceSeconds * 1000);
  };
  supervision.signal?.addEventListener("abort", abort);
  const unsubscribe = supervision.onSignal((signal) => signalChild(child, signal));
  const { status } = await ended(child);
  clearTimeout(killer);
  unsubscribe();
  supervision.signal?.removeEventListener("abort", abort);
  supervision.signal?.throwIfAborted();
  return { exitCode: status, failedRank: status === 0 ? null : rank };
}
