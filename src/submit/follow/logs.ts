import {
  closeSync,
  constants,
  existsSync,
  fstatSync,
  openSync,
  readSync,
  renameSync,
  rmSync,
  writeSync,
} from "node:fs";
import { AllotError, errno, messageOf } from "../../errors.js";
import { type ClientCall, hasEnded } from "../../schedulers/kit/control.js";
import { signalChild } from "../../system/signals.js";
import { openOutput } from "../record/output-path.js";
import { type Item, isDone, itemsIn, type Selection, type SubmissionState } from "../record/submission.js";
import { refresh, untilEnded } from "./poll.js";
import { outputOf } from "./status.js";

interface LogOptions {
  /** Go on until the job has ended. */
  follow?: boolean;
  signal?: AbortSignal;
}

/** A job's output; for a sweep each item's in turn, under a heading. */
export async function* logsOf(
  selection: Selection,
  { follow, signal }: LogOptions,
  onLook?: () => void,
): AsyncGenerator<Uint8Array> {
  const { submission } = selection;
  const over = new AbortController();
  const abort = (): void => over.abort(signal?.reason);
  signal?.throwIfAborted();
  signal?.addEventListener("abort", abort);
  let wake = (): void => {};
  let failure: { error: unknown } | undefined;
  const nextLook = async (): Promise<void> => {
    if (!failure) {
      await new Promise<void>((resolve) => {
        wake = resolve;
      });
    }
    if (failure) throw failure.error;
  };
  try {
    if (!follow) await refresh([submission], signal);
    else {
      const looked = (): void => {
        onLook?.();
        wake();
      };
      untilEnded(selection, over.signal, looked).catch((error) => {
        failure = { error };
        wake();
      });
    }
    for (const item of itemsIn(selection)) {
      let heading = submission.record.kind !== "job" && selection.item === null;
      for (let offset = 0; ; await nextLook()) {
        // Whether it has ended is noted first: all that it wrote before that is then there to read.
        const last = !follow || isDone(submission, item);
        for await (const chunk of newOutput(submission, item, offset, !last, over.signal)) {
          if (heading) yield Buffer.from(`==> ${submission.idOf(item.number)} <==\n`);
          heading = false;
          offset += chunk.length;
          yield chunk;
        }
        if (last) break;
        if (isDone(submission, item)) queueMicrotask(() => wake());
      }
    }
  } finally {
    signal?.removeEventListener("abort", abort);
    over.abort();
  }
}

function newOutput(
  submission: SubmissionState,
  item: Item,
  offset: number,
  follow: boolean,
  signal: AbortSignal,
): Iterable<Uint8Array> | AsyncIterable<Uint8Array> {
  if (!submission.control?.output) return item.outcome.output ? fromFile(item.outcome.output, offset) : [];
  const saved = outputOf(submission, item);
  if (hasEnded(item.outcome.state) && existsSync(saved)) return fromFile(saved, offset);
  const call = item.outcome.state === "pending" ? undefined : outputCall(submission, item, follow);
  return call ? fromClient(submission, call, offset, signal) : [];
}

/** Opened anew each time, since that is what makes NFS show another host's writes. */
function* fromFile(path: string, offset: number): Generator<Uint8Array> {
  let fd: number;
  try {
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  } catch (cause) {
    if (errno(cause) === "ENOENT") return;
    throw new AllotError("failed", `${path} cannot be read: ${messageOf(cause)}`, { cause });
  }
  try {
    const stats = fstatSync(fd);
    for (let at = offset; stats.isFile() && at < stats.size; ) {
      const buffer = Buffer.allocUnsafe(Math.min(256 * 1024, stats.size - at));
      const length = readSync(fd, buffer, 0, buffer.length, at);
      if (length === 0) return;
      at += length;
      yield buffer.subarray(0, length);
    }
  } finally {
    closeSync(fd);
  }
}

function outputCall(
  submission: SubmissionState,
  { part, index }: Item,
  follow: boolean,
): ClientCall | undefined {
  const target = submission.targetOf(part);
  return target && submission.control?.output?.({ ...target, index }, follow, submission.site());
}

/** The client starts from the top each time, so what was given already is passed over. */
async function* fromClient(
  submission: SubmissionState,
  { command, args }: ClientCall,
  offset: number,
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const { spawn } = require("node:child_process") as typeof import("node:child_process");
  const child = spawn(command, args, { env: submission.site().env, stdio: ["ignore", "pipe", "ignore"] });
  child.on("error", () => {});
  const stop = (): void => signalChild(child, "SIGTERM");
  signal?.addEventListener("abort", stop);
  try {
    signal?.throwIfAborted();
    let skip = offset;
    for await (const chunk of child.stdout as AsyncIterable<Buffer>) {
      if (chunk.length > skip) yield chunk.subarray(skip);
      skip = Math.max(0, skip - chunk.length);
    }
  } finally {
    signal?.removeEventListener("abort", stop);
    stop();
  }
}

/** Where no file holds a job's output, writes it to the usual one: the cluster keeps it only as long as the pod. */
export async function saveOutput(selection: Selection, signal?: AbortSignal): Promise<void> {
  const { submission } = selection;
  for (const item of submission.control?.output ? itemsIn(selection) : []) {
    const [path, call] = [outputOf(submission, item), outputCall(submission, item, false)];
    const have = existsSync(path) && (submission.record.output === null || path.startsWith("/dev/"));
    if (!call || have || item.outcome.state === "pending") continue;
    const draft = `${path}.${submission.record.tag}`;
    let fd: number | undefined;
    try {
      for await (const chunk of fromClient(submission, call, 0, signal)) {
        fd ??= openOutput(draft, true);
        writeSync(fd, chunk);
      }
      signal?.throwIfAborted();
      if (fd !== undefined) renameSync(draft, path);
    } catch {
      // allot logs can still ask the cluster.
      if (fd !== undefined) rmSync(draft, { force: true });
    } finally {
      if (fd !== undefined) closeSync(fd);
    }
  }
}
