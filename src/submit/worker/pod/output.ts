import { closeSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openSink, relayLines, type Sink } from "../../../run/lines.js";
import { type LogEnd, logMarks, POD_PATHS } from "../../../schedulers/kit/pods.js";
import { makeFifos, openPipe, sourceOf } from "../../../system/fifo.js";
import { tolerate } from "../../../system/files.js";

const TAIL_BYTES = 8192;

/** Passes a command's output on to the pod's log, and learns on the way how much there is and how it ends. */
export class PodOutput {
  /** It grows whenever the command writes. */
  bytes = 0;
  private lines = 0;
  private tail = "";
  // If the log cannot be written, nothing is left to say so in.
  private readonly sink: Sink = openSink(() => {});

  /** `start` is given the descriptor for the command's output and errors. Returns the way to pass on the last of them. */
  relay(start: (fd: number) => void): () => Promise<void> {
    makeFifos(POD_PATHS.own, ["output"], "600");
    const pipe = openPipe(join(POD_PATHS.own, "output"), false);
    const source = sourceOf(pipe);
    const relay = relayLines({ ...source, chunks: this.counted(source.chunks) }, this.sink, 1);
    start(pipe.writeFd);
    closeSync(pipe.writeFd);
    return () => relay.finish();
  }

  say(text: string): void {
    this.lines++;
    void this.sink.put(1, `allot: ${text}\n`, this, "");
  }

  /** A file with the last of the output. */
  tailFile(): string {
    const path = join(POD_PATHS.own, "tail");
    tolerate(() => writeFileSync(path, this.tail, "latin1"));
    return path;
  }

  /** The mark starts no line of its own, so that output which ends without a newline stays as it is. */
  async close(tag: string, result: Buffer | undefined): Promise<void> {
    const end: LogEnd = { lines: this.lines, result: result?.toString("base64") };
    await this.sink.flushed();
    await openSink(() => {}).put(1, `${logMarks(tag).end}${JSON.stringify(end)}\n`, this, "");
  }

  private async *counted(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    for await (const chunk of chunks) {
      const bytes = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
      this.bytes += bytes.length;
      for (let at = bytes.indexOf(10); at >= 0; at = bytes.indexOf(10, at + 1)) this.lines++;
      this.tail = (this.tail + bytes.subarray(-TAIL_BYTES).toString("latin1")).slice(-TAIL_BYTES);
      yield chunk;
    }
  }
}
