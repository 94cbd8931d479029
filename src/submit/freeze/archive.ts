// Frozen code for a node that sees none of the submitter's files: one gzipped line of JSON, its manifest, and then
// its one pack. The store's own packs are not sent, since they may hold files of other trees.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { badInput } from "../../errors.js";
import { makePrivateDirectories } from "../../system/files.js";
import { MiB, showMemory } from "../../units/memory.js";
import { sum } from "../../units/numbers.js";
import { digestOf } from "./files.js";
import { contentReader, FROZEN, type FrozenManifest, MANIFEST, readManifest, zlib } from "./store.js";

/** The cluster's database holds the archive, and the pod's memory the files. */
const MOST_BYTES = { packed: 8 * MiB, unpacked: 64 * MiB };

export function archiveOf(spool: string): Buffer {
  const manifest = readManifest(spool);
  const bytes = sum(manifest.files.map(({ size }) => size));
  if (bytes > MOST_BYTES.unpacked) throw tooLarge(manifest, showMemory(bytes), MOST_BYTES.unpacked);
  const ordered = manifest.files.toSorted((a, b) => a.pack.localeCompare(b.pack));
  const content = Buffer.concat(ordered.map(contentReader(spool)));
  const pack = digestOf(content);
  let end = 0;
  const files = ordered.map((file) => {
    end += file.size;
    return { ...file, pack, offset: end - file.size };
  });
  const archive = zlib().gzipSync(
    Buffer.concat([Buffer.from(`${JSON.stringify({ ...manifest, files })}\n`), content]),
  );
  if (archive.length <= MOST_BYTES.packed) return archive;
  throw tooLarge(manifest, `${showMemory(archive.length)} compressed`, MOST_BYTES.packed);
}

/** Makes `spool` hold the tree as a record does. */
export function storeArchive(archive: Buffer, spool: string): void {
  const whole = zlib().gunzipSync(archive);
  const split = whole.indexOf("\n");
  const content = whole.subarray(split + 1);
  makePrivateDirectories(join(spool, FROZEN));
  writeFileSync(join(spool, FROZEN, MANIFEST), zlib().gzipSync(whole.subarray(0, split)));
  writeFileSync(join(spool, FROZEN, digestOf(content)), content);
}

function tooLarge({ files }: FrozenManifest, size: string, mostBytes: number): Error {
  const largest = files.toSorted((a, b) => b.size - a.size).slice(0, 3);
  return badInput(
    `the frozen code is ${size}, and a pod takes at most ${showMemory(mostBytes)}`,
    `put data in .gitignore and on a volume; the largest are ${largest.map(({ path, size: each }) => `${path} (${showMemory(each)})`).join(", ")}`,
  );
}
