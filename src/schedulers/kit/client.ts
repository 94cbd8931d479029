import { AllotError } from "../../errors.js";
import { type Captured, type CaptureOptions, capture, UnfinishedError } from "../../system/capture.js";
import type { Env } from "../../units/env.js";

const DEFAULT_SECONDS = 60;

/** The time limit is `ALLOT_CLIENT_SECONDS`, else 60, unless given. */
interface ClientOptions extends Partial<CaptureOptions> {
  /** Lowers that limit, for a call that is not worth a long wait. */
  mostSeconds?: number;
}

/** What any client may say when the network fails it. */
export const NETWORK_FAILURE =
  /(unable|failed) to connect|unable to contact|connection (refused|reset|timed out)|communication error|i\/o timeout|deadline exceeded|request timed out|unexpected EOF/i;

/** The server answered, and did not let this user in. HTCondor words that as a failure to connect. */
const DENIAL = /Received "DENIED" from server/;

/** A client failed. A missing one is a plain `AllotError` with the code `command-not-found`. */
export class ClientError extends AllotError {
  /**
   * `refused`: the scheduler, or the client itself, said no, so nothing was done.
   * `no-answer`: it timed out or could not be reached, so what was asked may or may not have been done.
   */
  readonly outcome: "refused" | "no-answer";
  /** What the client printed, if it came to an end. */
  readonly result: Captured | undefined;

  constructor(outcome: ClientError["outcome"], message: string, result?: Captured) {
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

/** Runs a scheduler's own client, and throws a `ClientError` unless it succeeds. */
export async function runClient(
  command: string,
  args: readonly string[],
  options: ClientOptions & { unreachable: RegExp },
): Promise<Captured> {
  const result = await tryClient(command, args, options);
  if (result.status !== 0) throw clientFailure(command, result, options.unreachable);
  return result;
}

/** The error for a client that exited with a failure, in its own words. No status tells that the server is away: `unreachable` does. */
export function clientFailure(command: string, result: Captured, unreachable: RegExp): ClientError {
  const said = result.stderr.trim() || result.stdout.trim();
  const lines = [...new Set(said.slice(-4000).split(/\s*\n\s*/))].slice(-8).join("\n  ");
  const words = lines || `it exited with status ${result.status} and no message`;
  const isAway = !DENIAL.test(lines) && (unreachable.test(lines) || NETWORK_FAILURE.test(lines));
  return isAway
    ? new ClientError("no-answer", `${command} got no answer: ${words}`, result)
    : new ClientError("refused", `${command} refused: ${words}`, result);
}

/** As `runClient`, but any exit status is a result. It throws only if the client did not come to an end. */
export async function tryClient(
  command: string,
  args: readonly string[],
  options: ClientOptions = {},
): Promise<Captured> {
  const { env = process.env, mostSeconds = Infinity } = options;
  const seconds = Math.min(options.seconds ?? limitIn(env), mostSeconds);
  try {
    return await capture(command, args, { ...options, env, seconds });
  } catch (error) {
    if (error instanceof UnfinishedError) throw new ClientError("no-answer", error.message);
    if (!(error instanceof AllotError) || error.code !== "command-not-found") throw error;
    const hint =
      "run this where the scheduler's clients are installed, or choose another scheduler with --to";
    throw new AllotError(error.code, error.message, { hint, cause: error.cause });
  }
}

function limitIn(env: Env): number {
  const asked = Number(env.ALLOT_CLIENT_SECONDS);
  return asked > 0 && asked <= 86_400 ? asked : DEFAULT_SECONDS;
}
