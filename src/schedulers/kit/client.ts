import { AllotError, errno } from "../../errors.js";
import type { Env } from "../../host/host.js";
import { signalChild } from "../../system/signals.js";
import { MiB } from "../../units/memory.js";

const DEFAULT_SECONDS = 60;
const MAX_OUTPUT_BYTES = 500 * MiB;

export interface ClientOptions {
  env?: Env;
  cwd?: string;
  /** Its standard input; empty unless given. */
  input?: string | Uint8Array;
  /** The time limit: `ALLOT_CLIENT_SECONDS`, else 60, unless given. */
  seconds?: number;
  signal?: AbortSignal;
}

export interface ClientResult {
  status: number;
  stdout: string;
  stderr: string;
}

/** A client failed. A missing one is a plain `AllotError` with the code `command-not-found`. */
export class ClientError extends AllotError {
  /**
   * `refused`: the scheduler, or the client itself, said no, so nothing was done.
   * `no-answer`: it timed out or could not be reached, so what was asked may or may not have been done.
   */
  readonly outcome: "refused" | "no-answer";
  /** What the client printed, if it came to an end. */
  readonly result: ClientResult | undefined;

  constructor(outcome: ClientError["outcome"], message: string, result?: ClientResult) {
    super(
      "scheduler",
      message,
      outcome === "refused" ? {} : { hint: "check that the scheduler is up and can be reached" },
    );
    this.outcome = outcome;
    this.result = result;
  }
}

export function isNoAnswer(error: unknown): error is ClientError {
  return error instanceof ClientError && error.outcome === "no-answer";
}

export function isRefusal(error: unknown): error is ClientError {
  return error instanceof ClientError && error.outcome === "refused";
}

/** How each scheduler's clients say that the server is away, since no exit status tells. */
const UNREACHABLE = new RegExp(
  [
    "unable to contact|socket timed out|zero bytes were transmitted|communication connection failure",
    "unable to send message to qmaster|commlib error|failed receiving gdi request",
    "cannot connect to (?:default )?server|lsf is down|daemon.* not responding|cannot connect to lsf",
    "failed to connect|can't find address|couldn't contact|failed to fetch ads|communication error|CEDAR:\\d",
    "unable to connect|connection (?:refused|reset|timed out)|connection to the server .* was refused",
    "i/o timeout|deadline exceeded|handshake timeout|unexpected EOF|\\((?:ServiceUnavailable|Timeout|ServerTimeout)\\)|request timed out",
  ].join("|"),
  "i",
);

/** Runs a scheduler's own client, and throws a `ClientError` unless it succeeds. */
export async function runClient(
  command: string,
  args: readonly string[],
  options: ClientOptions = {},
): Promise<ClientResult> {
  const result = await tryClient(command, args, options);
  if (result.status !== 0) throw failure(command, result);
  return result;
}

/** The error for a client that exited with a failure, in its own words. */
export function failure(command: string, result: ClientResult): ClientError {
  const said = result.stderr.trim() || result.stdout.trim();
  const lines = [...new Set(said.slice(-4000).split(/\s*\n\s*/))].slice(-8).join("\n  ");
  const words = lines || `it exited with status ${result.status} and no message`;
  return UNREACHABLE.test(lines)
    ? new ClientError("no-answer", `${command} got no answer: ${words}`, result)
    : new ClientError("refused", `${command} refused: ${words}`, result);
}

/** As `runClient`, but any exit status is a result. It throws only if the client did not come to an end. */
export function tryClient(
  command: string,
  args: readonly string[],
  { env = process.env, cwd, input, signal, seconds = limitIn(env) }: ClientOptions = {},
): Promise<ClientResult> {
  const { spawn } = require("node:child_process") as typeof import("node:child_process");
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const child = spawn(command, args, { env, cwd });
    const settle = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    };
    // Does not wait for the end, since a client's own children may hold its pipes open.
    const giveUp = (error: unknown): void => {
      settle();
      signalChild(child, "SIGKILL");
      for (const stream of child.stdio) stream?.destroy();
      child.unref();
      reject(error);
    };
    const silent = (why: string): void => giveUp(new ClientError("no-answer", `${command} ${why}`));
    const abort = (): void => giveUp(signal?.reason);
    const timer = setTimeout(silent, seconds * 1000, `did not answer within ${seconds} s`);
    signal?.addEventListener("abort", abort);

    let bytes = 0;
    const [stdout, stderr] = [child.stdout, child.stderr].map((stream) => {
      const chunks: Buffer[] = [];
      stream?.on("data", (chunk: Buffer) => {
        chunks.push(chunk);
        bytes += chunk.length;
        if (bytes > MAX_OUTPUT_BYTES) silent(`printed more than ${MAX_OUTPUT_BYTES / MiB} MiB`);
      });
      return chunks;
    });
    const text = (chunks: Buffer[] = []): string => Buffer.concat(chunks).toString();
    // A client that refuses early closes its input; its message is the news, not the broken pipe.
    child.stdin?.on("error", () => {}).end(input);
    child.on("error", (error) => giveUp(notStarted(command, error, cwd)));
    child.on("close", (status, killer) => {
      if (status === null) return silent(`was ended by ${killer}`);
      settle();
      resolve({ status, stdout: text(stdout), stderr: text(stderr) });
    });
  });
}

function limitIn(env: Env): number {
  const asked = Number(env.ALLOT_CLIENT_SECONDS);
  return asked > 0 && asked <= 86_400 ? asked : DEFAULT_SECONDS;
}

function notStarted(command: string, cause: unknown, cwd: string | undefined): AllotError {
  const { existsSync } = require("node:fs") as typeof import("node:fs");
  if (cwd !== undefined && !existsSync(cwd)) {
    return new AllotError("failed", `${command} cannot start in ${cwd}, which does not exist`, { cause });
  }
  if (errno(cause) === "ENOENT") {
    const hint =
      "run this where the scheduler's clients are installed, or choose another scheduler with --to";
    return new AllotError("command-not-found", `${command} is not on PATH`, { hint, cause });
  }
  const code = errno(cause) === "EACCES" ? "command-not-executable" : "failed";
  return new AllotError(code, `${command} cannot be started (${errno(cause)})`, { cause });
}
