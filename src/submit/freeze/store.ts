// Frozen content, in packs that are named by their digests. It is part of the records' format: see record/format.ts.
//
//   frozen/packs/DIGEST        a pack: files' contents one after another, or a manifest
//   frozen/packs/DIGEST.json   its `PackIndex`
//   frozen/seen/DIGEST         `Seen`, a cache for the tree whose root has this digest
//   SPOOL/frozen/DIGEST        a hard link to each pack that the job needs, so no job needs the three above
//   SPOOL/frozen/manifest      a `FrozenManifest`, as gzipped JSON
//
// So no prune can take a pack from under a job, and one whose only name is the store's is free to go.
// A digest is the first 32 hex digits of a SHA-256. In a stored path, a byte that is not UTF-8 is the character U+DC00
// plus its value. copy/copies.ts has the files of the working copies.

import { chownSync, copyFileSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { AllotError, badInput, errno } from "../../errors.js";
import { makePrivateDirectories, namesIn, readJson, writeAtomically } from "../../system/files.js";
import { MiB } from "../../units/memory.js";
import { quoted } from "../../units/words.js";
import { digestOf, entriesIn, hardLinked, raw, statOrNone, versionOfFile } from "./files.js";
import type { ListedFile, TreeListing } from "./listing.js";

export const FROZEN = "frozen";
export const MANIFEST = "manifest";
/** A pack is closed at this size. A file this large has one to itself, so that it is freed by itself. */
const PACK_BYTES = MiB;
/** A file that changed this recently could change again and keep its times. */
const SETTLED_MS = 2000;
const ABANDONED_MS = 3_600_000;

/** Where some content is. */
export interface Stored {
  pack: string;
  offset: number;
  size: number;
}

export interface FrozenFile extends Stored {
  path: string;
  isTracked: boolean;
  mode: number;
  mtimeMs: number;
}

export interface FrozenManifest extends Omit<TreeListing, "files"> {
  files: FrozenFile[];
}

/** The account that a job runs as, if it is not the caller's. It gets files of its own. */
export type Owner = { uid: number; gid: number } | undefined;

/** An entry for each content in the pack. */
type PackIndex = [digest: string, offset: number, size: number][];
/** An entry for each file. `version` has its inode, size and times. */
type Seen = [path: string, version: string, stored: Stored][];

/** Puts the listed files in the store, and their manifest and packs in `spool`. */
export function storeTree(
  root: string,
  listing: TreeListing,
  state: string,
  spool: string,
  owner: Owner,
): void {
  const packer = new Packer(join(owner ? spool : state, FROZEN, "packs"), makeFrozenDirectory(spool));
  const seenFile = join(state, FROZEN, "seen", digestOf(root));
  const seen = new Map(readList<Seen>(seenFile).map(([path, ...rest]) => [path, rest]));
  const versionOf = ({ stats }: ListedFile): string => `${versionOfFile(stats)}:${stats.ctimeMs}`;
  const settledBy = Date.now() - SETTLED_MS;

  let hasRead = false;
  const placed = listing.files.map((file): [ListedFile, Stored] => {
    const [version, stored] = seen.get(file.path) ?? [];
    if (stored && version === versionOf(file) && packer.take(stored.pack)) return [file, stored];
    hasRead = true;
    return [file, packer.add(contentOf(root, file))];
  });
  packer.close();

  const files = placed.map(([{ path, isTracked, stats }, stored]): FrozenFile => {
    return { path, isTracked, mode: stats.mode & 0o777, mtimeMs: Math.floor(stats.mtimeMs), ...stored };
  });
  packer.write(zlib().gzipSync(JSON.stringify({ ...listing, files }), { level: 1 }), MANIFEST);
  if (owner) {
    rmSync(join(spool, FROZEN, "packs"), { recursive: true });
    handOver(spool, owner);
  } else if (hasRead) {
    const settled = placed.filter(([{ stats }]) => stats.ctimeMs < settledBy);
    makePrivateDirectories(join(state, FROZEN, "seen"));
    writeAtomically(seenFile, JSON.stringify(settled.map(([file, at]) => [file.path, versionOf(file), at])));
  }
}

/** Gives a retry the tree of the submission that it repeats. */
export function shareTree(earlierSpool: string, spool: string, owner: Owner): void {
  const own = makeFrozenDirectory(spool);
  for (const name of namesIn(join(earlierSpool, FROZEN))) {
    const from = join(earlierSpool, FROZEN, name);
    if (!hardLinked(from, join(own, name))) copyFileSync(from, join(own, name));
  }
  if (owner) handOver(spool, owner);
}

export function readManifest(spool: string): FrozenManifest {
  const path = join(spool, FROZEN, MANIFEST);
  try {
    return JSON.parse(zlib().gunzipSync(readFileSync(path)).toString());
  } catch (cause) {
    throw damaged(path, cause);
  }
}

/** Reads frozen files. It keeps one pack in memory, so ask for those of one pack together. */
export function contentReader(spool: string): (stored: Stored) => Buffer {
  let last: { pack: string; bytes: Buffer } | undefined;
  return ({ pack, offset, size }) => {
    if (last?.pack !== pack) {
      const path = join(spool, FROZEN, pack);
      const bytes = readFileSync(path);
      if (digestOf(bytes) !== pack) throw damaged(path);
      last = { pack, bytes };
    }
    return last.bytes.subarray(offset, offset + size);
  };
}

/** Frees the packs that no record has. */
export function pruneStore(state: string): void {
  removeAbandonedDrafts(state);
  const packs = join(state, FROZEN, "packs");
  const unused = namesIn(packs).filter(
    (name) => !name.endsWith(".json") && statSync(join(packs, name), { throwIfNoEntry: false })?.nlink === 1,
  );
  for (const name of unused.flatMap((pack) => [`${pack}.json`, pack]))
    rmSync(join(packs, name), { force: true });
  if (unused.length > 0) rmSync(join(state, FROZEN, "seen"), { recursive: true, force: true });
}

/** The record of a submission that was killed while it stored its code would hold its packs for good. */
function removeAbandonedDrafts(state: string): void {
  for (const { name } of entriesIn(join(state, "jobs"))) {
    const draft = join(state, "jobs", name);
    const frozen = name.startsWith(".") ? statOrNone(join(draft, FROZEN)) : undefined;
    if (frozen && Date.now() - frozen.mtimeMs > ABANDONED_MS) rmSync(draft, { recursive: true, force: true });
  }
}

/** Gathers the packs of one submission in `own`, from `shared` where that has the content already. */
class Packer {
  private readonly taken = new Map<string, boolean>();
  private known: Map<string, Stored[]> | undefined;
  /** What this submission has added. Its `pack` is empty until that is closed. */
  private readonly added = new Map<string, Stored>();
  private open: { digest: string; content: Buffer; stored: Stored }[] = [];
  private openBytes = 0;

  constructor(
    private readonly shared: string,
    private readonly own: string,
  ) {
    makePrivateDirectories(shared);
  }

  /** False if the store no longer has it. */
  take(pack: string): boolean {
    const isTaken = this.taken.get(pack) ?? hardLinked(join(this.shared, pack), join(this.own, pack));
    this.taken.set(pack, isTaken);
    return isTaken;
  }

  add(content: Buffer): Stored {
    const digest = digestOf(content);
    this.known ??= this.readIndexes();
    const found = this.added.get(digest) ?? this.known.get(digest)?.find(({ pack }) => this.take(pack));
    if (found) return found;
    if (content.length >= PACK_BYTES) this.close();
    const stored = { pack: "", offset: this.openBytes, size: content.length };
    this.added.set(digest, stored);
    this.open.push({ digest, content, stored });
    this.openBytes += content.length;
    if (this.openBytes >= PACK_BYTES) this.close();
    return stored;
  }

  close(): void {
    const [first, second] = this.open;
    if (!first) return;
    const pack = this.write(second ? Buffer.concat(this.open.map(({ content }) => content)) : first.content);
    const index: PackIndex = this.open.map(({ digest, stored }) => [digest, stored.offset, stored.size]);
    writeAtomically(join(this.shared, `${pack}.json`), JSON.stringify(index));
    for (const { stored } of this.open) stored.pack = pack;
    this.open = [];
    this.openBytes = 0;
  }

  /** Gives the pack's digest, which is also its name in `own` unless it is given another. */
  write(bytes: Buffer, name?: string): string {
    const pack = digestOf(bytes);
    const [shared, own] = [join(this.shared, pack), join(this.own, name ?? pack)];
    if (!name && this.taken.get(pack)) return pack;
    if (!hardLinked(shared, own)) {
      writeFileSync(own, bytes, { mode: 0o400, flush: true });
      // Another submission got there first, or this file system has no hard links. The record's own copy serves.
      hardLinked(own, shared);
    }
    this.taken.set(pack, true);
    return pack;
  }

  private readIndexes(): Map<string, Stored[]> {
    const known = new Map<string, Stored[]>();
    for (const name of namesIn(this.shared).filter((each) => each.endsWith(".json"))) {
      const pack = name.slice(0, -".json".length);
      for (const [digest, offset, size] of readList<PackIndex>(join(this.shared, name)))
        known.set(digest, [...(known.get(digest) ?? []), { pack, offset, size }]);
    }
    return known;
  }
}

/** A cache that is missing or damaged is empty. */
function readList<List extends unknown[][]>(path: string): List[number][] {
  const list = readJson<List>(path);
  return Array.isArray(list) ? list.filter(Array.isArray) : [];
}

function contentOf(root: string, { path }: ListedFile): Buffer {
  try {
    return readFileSync(raw(`${root}/${path}`));
  } catch (error) {
    throw badInput(
      `${quoted(path)} cannot be read (${errno(error)}), so it cannot be frozen`,
      "put it in .gitignore, or submit again if it was being changed",
    );
  }
}

function makeFrozenDirectory(spool: string): string {
  makePrivateDirectories(join(spool, FROZEN));
  return join(spool, FROZEN);
}

/** The directory last, so that its new owner can put no link where root will follow it. */
function handOver(spool: string, { uid, gid }: NonNullable<Owner>): void {
  const directory = join(spool, FROZEN);
  for (const name of [...namesIn(directory), ""]) chownSync(join(directory, name), uid, gid);
}

function damaged(path: string, cause?: unknown): AllotError {
  return new AllotError("failed", `the frozen code is damaged: ${path} is not as it was stored`, {
    hint: "remove the directory frozen beside allot's jobs, which no job needs, and submit again",
    cause,
  });
}

export function zlib(): typeof import("node:zlib") {
  return require("node:zlib");
}
