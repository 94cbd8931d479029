// Which records have ended for good, and when, so that a listing need not open the old ones.
// It is only a cache: a record that it does not name is read, and a name that has no record is ignored. So it can be
// removed at any time. Damage to a record that it names shows only once a listing, as with `--all`, opens that record.

import { join } from "node:path";
import { readJson, tolerate, writeAtomically } from "../../system/files.js";

const INDEX_FILE = "ended.json";

export interface EndedRecord {
  tag: string;
  submittedAt: number;
  endedAt: number;
}

/** By tag. Empty if the file is missing or damaged. */
export function readEndedIndex(state: string): Map<string, EndedRecord> {
  const stored = readJson<(EndedRecord | null)[]>(join(state, INDEX_FILE));
  const index = new Map<string, EndedRecord>();
  for (const entry of Array.isArray(stored) ? stored : []) {
    if (typeof entry?.submittedAt === "number" && typeof entry.endedAt === "number")
      index.set(entry.tag, entry);
  }
  return index;
}

/** Of two commands that write at once, either may win: what one leaves out is read again next time. */
export function writeEndedIndex(state: string, records: readonly EndedRecord[]): void {
  // On a full or read-only disk, listings are only slower.
  tolerate(() => writeAtomically(join(state, INDEX_FILE), JSON.stringify(records)));
}
