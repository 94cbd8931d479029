import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import { AllotError, errno, messageOf } from "../../errors.js";
import type { Item, SubmissionState } from "../record/submission.js";
import type { OutputOptions } from "./backend.js";

const CHUNK_BYTES = 256 * 1024;

export function outputFromFile(
  _submission: SubmissionState,
  { outcome }: Item,
  { from }: OutputOptions,
): Iterable<Uint8Array> {
  return outcome.output ? fromFile(outcome.output, from) : [];
}

/** Opened anew each time, since that is what makes NFS show another host's writes. */
export function* fromFile(path: string, offset: number): Generator<Uint8Array> {
  const fd = openToRead(path);
  if (fd === undefined) return;
  try {
    const stats = fstatSync(fd);
    for (let at = offset; stats.isFile() && at < stats.size; ) {
      const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, stats.size - at));
      const length = readSync(fd, buffer, 0, buffer.length, at);
      if (length === 0) return;
      at += length;
      yield buffer.subarray(0, length);
    }
  } finally {
    closeSync(fd);
  }
}

/** The byte at which a file's last `lines` start. It reads from the end, since a log may have gigabytes. */
export function startOfLastLines(path: string, lines: number): number {
  const fd = openToRead(path);
  if (fd === undefined) return 0;
  try {
    const stats = fstatSync(fd);
    if (!stats.isFile() || lines === 0) return stats.size;
    let left = lines;
    // A newline at the very end starts no line.
    for (let end = stats.size - 1; end > 0; end -= CHUNK_BYTES) {
      const from = Math.max(0, end - CHUNK_BYTES);
      const buffer = Buffer.allocUnsafe(end - from);
      const length = readSync(fd, buffer, 0, buffer.length, from);
      for (let at = length - 1; at >= 0; at--) if (buffer[at] === 10 && --left === 0) return from + at + 1;
    }
    return 0;
  } finally {
    closeSync(fd);
  }
}

/** `undefined` if it is not there. */
function openToRead(path: string): number | undefined {
  try {
    return openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  } catch (cause) {
    if (errno(cause) === "ENOENT") return undefined;
    throw new AllotError("failed", `${path} cannot be read: ${messageOf(cause)}`, { cause });
  }
}
