import { fstat, fstatSync, write } from "node:fs";
import { AllotError, errno, messageOf } from "../errors.js";
import type { Source } from "../system/fifo.js";

/** A longer line is passed on in parts, so that memory stays flat. */
const LONGEST_LINE = 1024 ** 2;
/** A progress bar redraws its line after a carriage return, and must not wait for a newline. */
const REDRAW_MS = 200;

/** What a write gives once the reader has gone, as after `| head`: on a pipe, and on a socket. */
const READER_GONE = ["EPIPE", "ECONNRESET"];

/** Our stdout and stderr, written in turn: they may be one pipe, where two large writes would mix. */
export interface Sink {
  /** False once the reader has gone. `text` is in latin1, so that any bytes pass. */
  put(fd: number, text: string, writer: object, prefix: string): Promise<boolean>;
  /** Resolves when all that was put has been written, or has failed. */
  flushed(): Promise<unknown>;
}

/** `onFailure` hears of each write that fails for any reason but that the reader has gone. */
export function openSink(onFailure: (error: AllotError) => void): Sink {
  // Node starts its writing threads at their first use, and aborts if the tasks have left no room for them.
  fstat(1, () => {});
  let queue = Promise.resolve(true);
  const merged = isSameFile(1, 2);
  /** For each destination, the writer whose line is unfinished there. */
  const midLine = new Map<number, object>();
  const send = async (fd: number, text: string): Promise<boolean> => {
    const cause = await writeAll(fd, Buffer.from(text, "latin1"));
    if (!cause) return true;
    if (READER_GONE.includes(errno(cause) ?? "")) return false;
    const stream = fd === 1 ? "stdout" : "stderr";
    onFailure(new AllotError("failed", `cannot write the tasks' ${stream}: ${messageOf(cause)}`, { cause }));
    // The pipe stays open, since SIGPIPE would kill a task that is saving its work.
    return true;
  };
  return {
    put(fd, text, writer, prefix) {
      const destination = merged ? 1 : fd;
      const owner = midLine.get(destination);
      const start = owner === writer ? "" : `${owner ? "\n" : ""}${prefix}`;
      const whole = text.endsWith("\n");
      if (whole) midLine.delete(destination);
      else midLine.set(destination, writer);
      const lines = prefix
        ? (whole ? text.slice(0, -1) : text).replaceAll("\n", `\n${prefix}`) + (whole ? "\n" : "")
        : text;
      queue = queue.then(() => send(fd, start + lines));
      return queue;
    },
    flushed: () => queue,
  };
}

function isSameFile(fd: number, otherFd: number): boolean {
  try {
    const [one, other] = [fstatSync(fd), fstatSync(otherFd)];
    return one.dev === other.dev && one.ino === other.ino;
  } catch {
    // One is closed, which the first write to it will report.
    return false;
  }
}

/** Off the main thread, so that signals are still passed on while a pager is not reading. Gives the error, if any. */
function writeAll(fd: number, bytes: Buffer): Promise<Error | null> {
  return new Promise((resolve) => {
    const from = (offset: number): void =>
      write(fd, bytes, offset, bytes.length - offset, null, (error, written) => {
        if (errno(error) === "EAGAIN") setTimeout(from, 1, offset);
        else if (!error && offset + written < bytes.length) from(offset + written);
        else resolve(error);
      });
    from(0);
  });
}

export interface Relay {
  /** Once the writers have ended: passes on what is left, but does not wait for one that got away. */
  finish(): Promise<void>;
}

/** Passes a source on in whole lines, no faster than they are taken. `filter` may rewrite whole lines. */
export function relayLines(
  source: Source,
  sink: Sink,
  fd: number,
  prefix = "",
  filter?: (lines: string) => string,
): Relay {
  let pending = "";
  let unfinished = false;
  let redraw: NodeJS.Timeout | undefined;
  let idleSince: number | undefined = Date.now();
  const flush = async (length = pending.length): Promise<boolean> => {
    const taken = pending.slice(0, length);
    const text = filter ? filter(taken) : taken;
    pending = pending.slice(length);
    if (text === "") return true;
    unfinished = !text.endsWith("\n");
    return sink.put(fd, text, source, prefix);
  };

  const done = (async () => {
    try {
      for await (const chunk of source.chunks) {
        idleSince = undefined;
        const text = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length).toString("latin1");
        const [before, last] = [pending.length, text.lastIndexOf("\n")];
        pending += text;
        const ready = last >= 0 ? before + last + 1 : pending.length >= LONGEST_LINE ? pending.length : 0;
        // Closing the pipe passes a broken one on to the task, as SIGPIPE.
        if (ready > 0 && !(await flush(ready))) break;
        if (text.includes("\r", last + 1) && !redraw) {
          redraw = setTimeout(() => {
            redraw = undefined;
            if (pending.includes("\r")) void flush();
          }, REDRAW_MS);
        }
        idleSince = Date.now();
      }
    } catch {
      // `finish` closed it.
    }
    clearTimeout(redraw);
    source.close();
    // Without a prefix the output may be binary, and must end as it does. The sink keeps it from the next writer's.
    if (prefix && (pending || unfinished)) pending += "\n";
    await flush();
    await sink.flushed();
  })();

  return {
    async finish() {
      const since = Date.now();
      const timer = setInterval(() => {
        if (idleSince !== undefined && Date.now() - Math.max(idleSince, since) > 500) source.close();
      }, 100);
      await done;
      clearInterval(timer);
    },
  };
}
