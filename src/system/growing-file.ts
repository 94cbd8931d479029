import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";

const CHUNK_BYTES = 1 << 20;

/** Reads a file that another process adds to, perhaps on another node. */
export class GrowingFile {
  private position = 0;

  constructor(private readonly path: string) {}

  /** What has been added since the last call. Each call opens the file anew, which makes NFS look again. */
  *added(): Generator<Buffer> {
    const fd = openSync(this.path, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      const { size } = fstatSync(fd);
      while (this.position < size) {
        const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size - this.position));
        const length = readSync(fd, chunk, 0, chunk.length, this.position);
        if (length === 0) return;
        this.position += length;
        yield chunk.subarray(0, length);
      }
    } finally {
      closeSync(fd);
    }
  }
}
