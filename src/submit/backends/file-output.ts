import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import { AllotError, errno, messageOf } from "../../errors.js";
import type { Item, SubmissionState } from "../record/submission.js";
import type { OutputOptions } from "./backend.js";

export function outputFromFile(
  _submission: SubmissionState,
  { outcome }: Item,
  { from }: OutputOptions,
): Iterable<Uint8Array> {
  return outcome.output ? fromFile(outcome.output, from) : [];
}

/** Opened anew each time, since that is what makes NFS show another host's writes. */
export function* fromFile(path: string, offset: number): Generator<Uint8Array> {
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
