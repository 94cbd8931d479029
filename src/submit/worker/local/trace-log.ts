import { fstatSync, openSync, writeSync } from "node:fs";
import { isShortage } from "../../../errors.js";
import { sleep } from "../../../system/timers.js";
import type { Trace } from "../../record/journal/types.js";

const RETRY_MS = 1000;

/** The dispatcher's traces. What a full disk does not take is kept, and written when there is room. */
export class TraceLog {
  private readonly fd: number;
  private readonly unwritten: Buffer[] = [];
  private retry: NodeJS.Timeout | undefined;
  private failure: unknown;

  /** `onBehind` is told when the file begins to lack something, and when it is whole again. */
  constructor(
    path: string,
    private readonly onBehind: (behind: boolean) => void,
  ) {
    this.fd = openSync(path, "a", 0o600);
    // An earlier dispatcher may have been killed in the middle of a line.
    if (fstatSync(this.fd).size > 0) this.unwritten.push(Buffer.from("\n"));
  }

  get isBehind(): boolean {
    return this.retry !== undefined;
  }

  write(trace: Trace): void {
    this.unwritten.push(Buffer.from(`${JSON.stringify(trace)}\n`));
    if (!this.isBehind) this.flush();
  }

  /** Resolves once all is written, unless the disk has failed for good. */
  async close(): Promise<void> {
    while (this.isBehind && isShortage(this.failure)) await sleep(RETRY_MS);
    clearTimeout(this.retry);
  }

  private flush(): void {
    const wasBehind = this.isBehind;
    this.retry = undefined;
    try {
      for (let line = this.unwritten[0]; line; line = this.unwritten[0]) {
        const written = writeSync(this.fd, line);
        if (written < line.length) this.unwritten[0] = line.subarray(written);
        else this.unwritten.shift();
      }
    } catch (error) {
      this.failure = error;
      this.retry = setTimeout(() => this.flush(), RETRY_MS);
    }
    if (this.isBehind !== wasBehind) this.onBehind(this.isBehind);
  }
}
