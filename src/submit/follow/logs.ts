import { usageError } from "../../errors.js";
import { onAbort } from "../../system/timers.js";
import { quoted } from "../../units/words.js";
import { startOfLastLines } from "../backends/file-output.js";
import { backendOf } from "../backends/table.js";
import {
  hasFailed,
  type ItemRun,
  lastRunOf,
  standingItems,
  withRetries,
} from "../record/retries/standing.js";
import { isDone, type Selection } from "../record/submission.js";
import { refresh, untilEnded } from "./poll.js";
import { readAllFiles } from "./round.js";

export interface LogOptions {
  /** Go on until the job has ended. */
  follow?: boolean;
  /** Only this many of each item's last lines. */
  tail?: number;
  /** Only the items that have ended without completing. */
  failed?: boolean;
  signal?: AbortSignal;
}

const NEWLINE = 10;

/** What the reading of one item's output needs of the wait for the whole. */
interface Following {
  follow: boolean;
  signal: AbortSignal;
  /** Resolves after the next look at the job. */
  nextLook(): Promise<void>;
  stop(): void;
}

/** A job's output; for a sweep each item's in turn, under a heading. A retried item's is that of its last run. */
export async function* logsOf(
  selection: Selection,
  options: LogOptions,
  onLook?: () => void,
): AsyncGenerator<Uint8Array> {
  const { submission } = selection;
  const { follow, tail, failed, signal } = options;
  if (tail !== undefined && !(Number.isSafeInteger(tail) && tail >= 0))
    throw usageError(`tail cannot be ${quoted(String(tail))}`, "write a whole number, 0 or more");
  signal?.throwIfAborted();
  // A wait asks the scheduler by itself, but a pod's lines cannot be counted before that.
  if (follow && tail === undefined) readAllFiles([submission]);
  else await refresh([submission], signal);
  const runs = standingItems(selection).map((item) => lastRunOf(submission, item));
  // What an item writes from now on is all new, and so is never cut.
  const toCut = new Set(runs.filter(({ item }) => failed || item.outcome.state !== "pending"));
  const hasHeadings = submission.record.kind !== "job" && selection.item === null;
  const following = startFollowing(selection, options, onLook);
  try {
    let gap = "";
    for (const run of runs) {
      if (failed && !(await turnsOutFailed(run, following))) continue;
      const from = tail !== undefined && toCut.has(run) ? await startOfTail(run, tail, following.signal) : 0;
      let heading = hasHeadings;
      for await (const chunk of outputOfRun(run, from, following)) {
        if (heading) yield Buffer.from(`${gap}==> ${submission.idOf(run.item.number)} <==\n`);
        heading = false;
        gap = chunk.at(-1) === NEWLINE ? "" : "\n";
        yield chunk;
      }
    }
  } finally {
    following.stop();
  }
}

function startFollowing(
  selection: Selection,
  { follow = false, signal }: LogOptions,
  onLook?: () => void,
): Following {
  const over = new AbortController();
  const stopListening = onAbort(signal, () => over.abort(signal?.reason));
  let wake = (): void => {};
  let failure: { error: unknown } | undefined;
  const looked = (): void => {
    onLook?.();
    wake();
  };
  if (follow) {
    untilEnded(selection, over.signal, looked).catch((error) => {
      failure = { error };
      wake();
    });
  }
  return {
    follow,
    signal: over.signal,
    async nextLook() {
      if (!failure) {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
      if (failure) throw failure.error;
    },
    stop() {
      stopListening();
      over.abort();
    },
  };
}

async function turnsOutFailed(
  { submission, item }: ItemRun,
  { follow, nextLook }: Following,
): Promise<boolean> {
  while (follow && !isDone(submission, item)) await nextLook();
  return hasFailed(item);
}

async function* outputOfRun(
  { submission, item }: ItemRun,
  start: number,
  { follow, signal, nextLook }: Following,
): AsyncGenerator<Uint8Array> {
  for (let from = start; ; ) {
    // Whether it has ended is noted first: all that it wrote before that is then there to read.
    const isLast = !follow || isDone(submission, item);
    for await (const chunk of backendOf(submission).output(submission, item, {
      from,
      follow: !isLast,
      signal,
    })) {
      from += chunk.length;
      yield chunk;
    }
    if (isLast) return;
    if (!isDone(submission, item)) await nextLook();
  }
}

/** The byte at which the last `lines` of its output start. */
async function startOfTail(
  { submission, item }: ItemRun,
  lines: number,
  signal: AbortSignal,
): Promise<number> {
  const backend = backendOf(submission);
  const { output } = item.outcome;
  if (backend.sharesFiles) return output ? startOfLastLines(output, lines) : 0;
  return startOfLastLinesIn(backend.output(submission, item, { from: 0, follow: false, signal }), lines);
}

/** For output that can only be read from its top. */
export async function startOfLastLinesIn(
  chunks: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
  lines: number,
): Promise<number> {
  const starts = [0];
  let size = 0;
  for await (const chunk of chunks) {
    for (let at = chunk.indexOf(NEWLINE); at >= 0; at = chunk.indexOf(NEWLINE, at + 1))
      starts.push(size + at + 1);
    size += chunk.length;
    starts.splice(0, starts.length - lines - 1);
  }
  if (starts.at(-1) !== size) starts.push(size);
  return starts.at(-lines - 1) ?? 0;
}

export async function saveOutputOf(selection: Selection, signal?: AbortSignal): Promise<void> {
  for (const each of withRetries(selection)) await backendOf(each.submission).saveOutput(each, signal);
}
