import { rmSync } from "node:fs";
import { untilEnded } from "../../submit/follow/poll.js";
import type { Selection } from "../../submit/record/submission.js";

/** What a caller leaves if it is killed, as a notebook's kernel is at a restart. */
export class Leftovers {
  /** The directory that its jobs read and write. */
  files: string | undefined;
  readonly awaited = new Set<Selection>();

  /** The jobs go on, and need the files until they end. */
  async remove(): Promise<void> {
    if (this.files === undefined) return;
    await Promise.all([...this.awaited].map((selection) => untilEnded(selection)));
    rmSync(this.files, { recursive: true, force: true });
  }
}
