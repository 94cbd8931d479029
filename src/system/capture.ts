// The one way to run a program for its output, within a time limit.

import { existsSync } from "node:fs";
import { AllotError, errno } from "../errors.js";
import type { Env } from "../units/env.js";
import { MiB } from "../units/memory.js";
import { describeExit, startProcess } from "./spawn.js";
import { onAbort, startTimer } from "./timers.js";

const MAX_OUTPUT_BYTES = 500 * MiB;

export interface CaptureOptions {
  env: Env;
  cwd?: string;
  /** Its standard input; empty unless given. */
  input?: string | Uint8Array;
  seconds: number;
  signal?: AbortSignal;
  /** For output that need not be UTF-8. */
  decode?: (bytes: Buffer) => string;
}

export interface Captured {
  status: number;
  stdout: string;
  stderr: string;
}

/** A program started, but did not come to an end of its own. */
export class UnfinishedError extends Error {}

/** Runs a program for its output. Any exit status is a result. */
export function capture(
  command: string,
  args: readonly string[],
  { env, cwd, input, seconds, signal, decode = String }: CaptureOptions,
): Promise<Captured> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const child = startProcess([command, ...args], { env, cwd, stdio: ["pipe", "pipe", "pipe"] });
    const settle = (): void => {
      cancelTimer();
      stopListening();
    };
    // Does not wait for the end, since the program's own children may hold its pipes open.
    const giveUp = (error: unknown): void => {
      settle();
      child.signal("SIGKILL");
      for (const stream of [child.stdin, child.stdout, child.stderr]) stream?.destroy();
      child.unref();
      reject(error);
    };
    const unfinished = (why: string): void => giveUp(new UnfinishedError(`${command} ${why}`));
    const cancelTimer = startTimer(seconds * 1000, () => unfinished(`did not answer within ${seconds} s`));
    const stopListening = onAbort(signal, () => giveUp(signal?.reason));

    let bytes = 0;
    const [stdout, stderr] = [child.stdout, child.stderr].map((stream) => {
      const chunks: Buffer[] = [];
      stream?.on("data", (chunk: Buffer) => {
        chunks.push(chunk);
        bytes += chunk.length;
        if (bytes > MAX_OUTPUT_BYTES) unfinished(`printed more than ${MAX_OUTPUT_BYTES / MiB} MiB`);
      });
      return chunks;
    });
    const text = (chunks: Buffer[] = []): string => decode(Buffer.concat(chunks));
    child.stdin?.end(input);
    void child.ended.then(async (exit) => {
      if (exit.error) return giveUp(notStarted(command, exit.error, cwd));
      if (exit.signal) return unfinished(describeExit(exit));
      await child.drained;
      settle();
      resolve({ status: exit.status, stdout: text(stdout), stderr: text(stderr) });
    });
  });
}

function notStarted(command: string, cause: unknown, cwd: string | undefined): AllotError {
  if (cwd !== undefined && !existsSync(cwd)) {
    return new AllotError("failed", `${command} cannot start in ${cwd}, which does not exist`, { cause });
  }
  if (errno(cause) === "ENOENT")
    return new AllotError("command-not-found", `${command} is not on PATH`, { cause });
  const code = errno(cause) === "EACCES" ? "command-not-executable" : "failed";
  return new AllotError(code, `${command} cannot be started (${errno(cause)})`, { cause });
}
