// A note is one fact, in a file of its own, so any command may add one at any time.
//
//   notes/TIME-RANDOM.json   a `Note`
//   notes/TIME-cancel-ITEM   empty, from a full disk: that item, or `all`, is cancelled

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { isShortage } from "../../../errors.js";
import { randomName, readJson, writeAtomically } from "../../../system/files.js";
import type { Note } from "./types.js";

export function addNote(directory: string, note: Omit<Note, "at">): void {
  const at = Date.now();
  writeAtomically(join(directory, "notes", `${at}-${randomName()}.json`), JSON.stringify({ at, ...note }), {
    flush: true,
  });
}

/** A full disk usually still takes a file with nothing in it, so there the name says it all. */
export function addCancelNote(directory: string, item: number | null): void {
  try {
    addNote(directory, { cancelled: item === null ? {} : { items: [item] } });
  } catch (error) {
    if (!isShortage(error)) throw error;
    writeFileSync(join(directory, "notes", `${Date.now()}-cancel-${item ?? "all"}`), "", { mode: 0o600 });
  }
}

export function readNote(directory: string, name: string): Note | undefined {
  const [, at, item] = /^(\d+)-cancel-(\d+|all)$/.exec(name) ?? [];
  if (at === undefined) return readJson<Note>(join(directory, "notes", name));
  return { at: Number(at), cancelled: item === "all" ? {} : { items: [Number(item)] } };
}
