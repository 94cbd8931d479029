// A named pipe is alive while some process has it open for writing. The kernel keeps that count
// across users and namespaces, and lowers it however a process ends.
// To tell, open it with `openEntry`, check that it is a FIFO, and read: EAGAIN or data means alive, and end of file dead.

import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import { errno } from "../../errors.js";

declare const Bun: { file(fd: number): { stream(): ReadableStream } };

const POLL_MS = 50;
/** What a stray entry gives. Any other error, such as too many open files, must not pass for a dead ticket. */
const STRAY = ["ENOENT", "ENOTDIR", "ELOOP", "EACCES", "EPERM", "ENXIO", "EOPNOTSUPP"];

export function openEntry(path: string): number | undefined {
  try {
    return openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  } catch (error) {
    if (STRAY.includes(errno(error) ?? "")) return undefined;
    throw error;
  }
}

export function pipeHasWriter(path: string): boolean {
  const fd = openAlive(path);
  if (fd !== undefined) closeSync(fd);
  return fd !== undefined;
}

/**
 * Calls `onEnd` when the last writer has gone. Returns the way to stop watching, or `undefined` if
 * the pipe is dead already.
 */
export function watchPipe(path: string, onEnd: () => void): (() => void) | undefined {
  const fd = openAlive(path);
  if (fd === undefined) return undefined;
  if (process.platform !== "linux") return poll(fd, onEnd);
  if (process.versions.bun) return stream(fd, onEnd);
  const { Socket } = require("node:net") as typeof import("node:net");
  const socket = new Socket({ fd, readable: true, writable: false });
  socket.on("end", onEnd).on("error", onEnd).resume();
  return () => void socket.destroy();
}

/** Bun's sockets never wake on a pipe, but its streams do. */
function stream(fd: number, onEnd: () => void): () => void {
  const reader = Bun.file(fd).stream().getReader();
  let stopped = false;
  const drain = async (): Promise<void> => {
    while (!(await reader.read()).done);
  };
  const end = (): void => void (stopped || onEnd());
  const close = (): void => closeSync(fd);
  drain().then(end, end);
  return () => {
    stopped = true;
    reader.cancel().then(close, close);
  };
}

/** kqueue cannot be relied on to report the end of a named pipe. */
function poll(fd: number, onEnd: () => void): () => void {
  const timer = setInterval(() => hasWriter(fd) || onEnd(), POLL_MS);
  return () => {
    clearInterval(timer);
    closeSync(fd);
  };
}

function openAlive(path: string): number | undefined {
  const fd = openEntry(path);
  if (fd === undefined || (fstatSync(fd).isFIFO() && hasWriter(fd))) return fd;
  closeSync(fd);
  return undefined;
}

function hasWriter(fd: number): boolean {
  try {
    // A command may have written to the descriptor that it inherited. That counts until it is drained.
    return readSync(fd, Buffer.allocUnsafe(4000)) > 0;
  } catch (error) {
    if (errno(error) === "EAGAIN") return true;
    throw error;
  }
}
