// Output that another node writes to a file in the shared directory, read here as if it came through a pipe.

import type { Source } from "../../system/fifo.js";
import { GrowingFile } from "../../system/growing-file.js";

const FIRST_PAUSE_MS = 50;
/** A large job has many such files, and most are silent. */
const LONGEST_PAUSE_MS = 1000;

/** Closing it ends it after all that has been written by then. */
export function followOutput(path: string): Source {
  const file = new GrowingFile(path);
  let closed = false;
  let wake = (): void => {};
  async function* chunks(): AsyncGenerator<Uint8Array> {
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
      const isLast = closed;
      for (const chunk of file.added()) {
        pause = FIRST_PAUSE_MS;
        yield chunk;
      }
      if (isLast) return;
      if (closed) continue;
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, pause);
        wake = () => {
          clearTimeout(timer);
          resolve();
        };
      });
    }
  }
  return {
    chunks: chunks(),
    close() {
      closed = true;
      wake();
    },
  };
}
