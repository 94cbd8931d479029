import { write } from "node:fs";
import { errno } from "../errors.js";
import type { Source } from "../system/fifo.js";

/** A longer line is passed on in parts, so that memory stays flat. */
const LONGEST_LINE = 1024 ** 2;
/** A progress bar redraws its line after a carriage return, and must not wait for a newline. */
const REDRAW_MS = 200;

/** Our stdout and stderr, written in turn: they may be one pipe, where two large writes would mix. */
export interface Sink {
  /** False once the reader has gone. `text` is in latin1, so that any bytes pass. */
  put(fd: number, text: string, writer: object, prefix: string): Promise<boolean>;
}

export function openSink(): Sink {
  let queue = Promise.resolve(true);
  const midLine = new Map<number, object>();
  return {
    put(fd, text, writer, prefix) {
      const owner = midLine.get(fd);
      const start = owner === writer ? "" : `${owner ? "\n" : ""}${prefix}`;
      const whole = text.endsWith("\n");
      if (whole) midLine.delete(fd);
      else midLine.set(fd, writer);
      const lines = prefix
        ? (whole ? text.slice(0, -1) : text).replaceAll("\n", `\n${prefix}`) + (whole ? "\n" : "")
        : text;
      queue = queue.then(() => writeAll(fd, Buffer.from(start + lines, "latin1")));
      return queue;
    },
  };
}

/** Off the main thread, so that signals are still passed on while a pager is not reading. */
function writeAll(fd: number, bytes: Buffer): Promise<boolean> {
  return new Promise((resolve) => {
    const from = (offset: number): void =>
      write(fd, bytes, offset, bytes.length - offset, null, (error, written) => {
        if (errno(error) === "EAGAIN") setTimeout(from, 1, offset);
        else if (!error && offset + written < bytes.length) from(offset + written);
        else resolve(!error);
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
    if (pending || unfinished) pending += "\n";
    await flush();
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
