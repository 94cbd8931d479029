import { closeSync, constants, mkdtempSync, openSync, rmdirSync, unlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf } from "../errors.js";
import { tolerate } from "./files.js";
import { SYSTEM_PATH } from "./programs.js";
import { shortageCodeIn } from "./shortage.js";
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

/** Pipes that cost no descriptor until they are opened. */
export interface PipeSupply {
  /** The next one. A shell cannot read from one that does not block, so say if a shell is to. */
  open(options?: { forShell: boolean }): Pipe;
  /** Removes their names. Those that are open go on working. */
  remove(): void;
}

/**
 * Real pipes. Node's own are sockets, on which a script's `>/dev/stderr` fails.
 * `undefined` where none can be made, and sockets have to do.
 */
export function makePipes(amount: number): PipeSupply | undefined {
  const names = Array.from({ length: amount }, (_, index) => `${index}`);
  let directory: string;
  try {
    directory = mkdtempSync(join(tmpdir(), "allot-pipes-"));
  } catch {
    return undefined;
  }
  const remove = (): void => {
    // By name, since listing the directory takes a descriptor, and there may be none left.
    for (const name of names) tolerate(() => unlinkSync(join(directory, name)));
    tolerate(() => rmdirSync(directory));
  };
  // Why it failed does not matter here, and a pipe for the reason slows every run.
  if (mkfifo(directory, names, "600", "ignore").status !== 0) {
    remove();
    return undefined;
  }
  let next = 0;
  return { open: (options) => openPipe(join(directory, `${next++}`), options?.forShell ?? false), remove };
}

/** Node has no call for it. A shortage can be told from the error, as from that of a system call. */
export function makeFifos(directory: string, names: readonly string[], mode: string): void {
  const { status, stderr, error } = mkfifo(directory, names, mode, "pipe");
  if (error) throw new Error(`mkfifo failed: ${messageOf(error)}`, { cause: error });
  if (status !== 0)
    throw Object.assign(new Error(`mkfifo failed: ${stderr.trim()}`), { code: shortageCodeIn(stderr) });
}

function mkfifo(
  directory: string,
  names: readonly string[],
  mode: string,
  stderr: "pipe" | "ignore",
): ReturnType<typeof runBlocking> {
  return runBlocking(["mkfifo", "-m", mode, ...names], {
    cwd: directory,
    env: { PATH: `${SYSTEM_PATH}:${process.env.PATH}` },
    stdio: ["ignore", "ignore", stderr],
  });
}

/** Opening one end waits for the other, unless it does not block. */
export function openPipe(path: string, forShell: boolean): Pipe {
  const first = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  let writeFd: number | undefined;
  try {
    writeFd = openSync(path, constants.O_WRONLY);
    if (!forShell) return { readFd: first, writeFd };
    const readFd = openSync(path, constants.O_RDONLY);
    closeSync(first);
    return { readFd, writeFd };
  } catch (error) {
    closeSync(first);
    if (writeFd !== undefined) closeSync(writeFd);
    throw error;
  }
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
