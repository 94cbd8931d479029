// The one place where allot starts a process.

import type { ChildProcess, SpawnSyncReturns } from "node:child_process";
import { errno } from "../errors.js";
import type { Env } from "../units/env.js";
import { MiB } from "../units/memory.js";
import { signalNumber } from "./signals.js";

export interface StartOptions {
  env: Env;
  cwd?: string;
  stdio: readonly (number | "inherit" | "ignore" | "pipe")[];
  /** In a session and process group of its own, which a terminal's signals do not reach. */
  ownGroup?: boolean;
}

export interface Exit {
  /** As a shell would give it: 128+N for a signal, and 126 or 127 if it never started. */
  status: number;
  signal?: NodeJS.Signals;
  /** Why it never started. */
  error?: unknown;
}

export interface Child extends Pick<ChildProcess, "stdin" | "stdout" | "stderr"> {
  /** `undefined` if it never started. */
  pid: number | undefined;
  ended: Promise<Exit>;
  /** It has ended, and all that it wrote to a pipe has been read. */
  drained: Promise<void>;
  /** To this process alone. */
  signal(name: NodeJS.Signals): void;
  /** Lets this process exit while the child lives. */
  unref(): void;
}

/** It never throws: a start that fails is an `Exit` like any other. */
export function startProcess([program = "", ...args]: readonly string[], options: StartOptions): Child {
  const { env, cwd, stdio, ownGroup } = options;
  let child: ChildProcess;
  try {
    child = childProcesses().spawn(program, args, { env, cwd, stdio: [...stdio], detached: ownGroup });
  } catch (error) {
    return neverStarted(error);
  }
  // One that ends early closes its input; its exit is the news, not the broken pipe.
  child.stdin?.on("error", () => {});
  return {
    pid: child.pid,
    stdin: child.stdin,
    stdout: child.stdout,
    stderr: child.stderr,
    ended: new Promise((resolve) => {
      child.on("error", (error) => resolve(failedStart(error)));
      child.once("exit", (code, signal) =>
        resolve(signal ? { status: 128 + signalNumber(signal), signal } : { status: code ?? 1 }),
      );
    }),
    drained: new Promise((resolve) => child.once("close", () => resolve())),
    signal(name) {
      // After a failed start Node would signal pid 0, which is the user's whole pipeline or batch script.
      if (child.pid) child.kill(name);
    },
    unref: () => child.unref(),
  };
}

/** Blocks until it has ended, or has been killed after `seconds`. */
export function runBlocking(
  [program = "", ...args]: readonly string[],
  { env, cwd, stdio, ownGroup, seconds }: StartOptions & { seconds?: number },
): SpawnSyncReturns<string> {
  return childProcesses().spawnSync(program, args, {
    env,
    cwd,
    stdio: [...stdio],
    // spawnSync takes this too, though its types do not say so.
    ...{ detached: ownGroup },
    encoding: "utf8",
    timeout: seconds && Math.ceil(seconds * 1000),
    killSignal: "SIGKILL",
    maxBuffer: 16 * MiB,
  });
}

/** What follows a process's name in a message. */
export function describeExit({ status, signal, error }: Exit): string {
  if (error) return `could not start (${errno(error)})`;
  return signal ? `was ended by ${signal}` : `exited with status ${status}`;
}

/** Loaded late: it costs 2 ms, and neither detection nor a run that becomes its command starts anything. */
function childProcesses(): typeof import("node:child_process") {
  return require("node:child_process");
}

function failedStart(error: unknown): Exit {
  return { status: errno(error) === "ENOENT" ? 127 : 126, error };
}

function neverStarted(error: unknown): Child {
  const ends = { ended: Promise.resolve(failedStart(error)), drained: Promise.resolve() };
  return { pid: undefined, stdin: null, stdout: null, stderr: null, ...ends, signal() {}, unref() {} };
}
