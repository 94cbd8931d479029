import { closeSync, constants, mkdtempSync, openSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf } from "../errors.js";
import { SYSTEM_PATH } from "./programs.js";
import { runBlocking } from "./spawn.js";

export interface Source {
  chunks: AsyncIterable<Uint8Array>;
  close(): void;
}

export interface Pipe {
  readFd: number;
  writeFd: number;
}

declare const Bun: { file(fd: number): { stream(): ReadableStream<Uint8Array> } };

/**
 * Real pipes. Node's own are sockets, on which a script's `>/dev/stderr` fails.
 * The last is for a child to read. `undefined` where none can be made, and sockets have to do.
 */
export function makePipes(amount: number): Pipe[] | undefined {
  let directory: string | undefined;
  try {
    directory = mkdtempSync(join(tmpdir(), "allot-pipes-"));
    const names = Array.from({ length: amount }, (_, index) => `${index}`);
    makeFifos(directory, names, "600");
    return names.map((name, index) => open(`${directory}/${name}`, index === amount - 1));
  } catch {
    return undefined;
  } finally {
    if (directory) rmSync(directory, { recursive: true });
  }
}

/** Node has no call for it. */
export function makeFifos(directory: string, names: readonly string[], mode: string): void {
  const { status, stderr, error } = runBlocking(["mkfifo", "-m", mode, ...names], {
    cwd: directory,
    env: { PATH: `${SYSTEM_PATH}:${process.env.PATH}` },
    stdio: ["ignore", "ignore", "pipe"],
  });
  if (status !== 0) throw new Error(`mkfifo failed: ${error ? messageOf(error) : stderr.trim()}`);
}

/** Opening one end waits for the other, unless it does not block. A shell cannot read from one that does not. */
function open(path: string, forShell: boolean): Pipe {
  const first = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const writeFd = openSync(path, constants.O_WRONLY);
  if (!forShell) return { readFd: first, writeFd };
  const readFd = openSync(path, constants.O_RDONLY);
  closeSync(first);
  return { readFd, writeFd };
}

export function sourceOf({ readFd }: Pipe): Source {
  return process.versions.bun ? onBun(readFd) : onNode(readFd);
}

function onNode(fd: number): Source {
  const { Socket } = require("node:net") as typeof import("node:net");
  const socket = new Socket({ fd, readable: true, writable: false });
  return { chunks: socket, close: () => socket.destroy() };
}

/** On Bun a socket on a pipe never wakes. */
function onBun(fd: number): Source {
  const reader = Bun.file(fd).stream().getReader();
  let open = true;
  async function* chunks(): AsyncGenerator<Uint8Array> {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  }
  return {
    chunks: chunks(),
    close() {
      if (open)
        void reader
          .cancel()
          .finally(() => closeSync(fd))
          .catch(() => {});
      open = false;
    },
  };
}
