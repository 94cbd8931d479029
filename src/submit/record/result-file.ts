// Where an item leaves its result. Each attempt has a file of its own, which allot never makes: an item that writes
// none costs nothing, and no attempt can show another's.

import { unlinkSync } from "node:fs";
import { join } from "node:path";
import { tolerate } from "../../system/files.js";

export const RESULT_VARIABLE = "ALLOT_RESULT";
export const RESULTS_DIRECTORY = "results";
export const MAX_RESULT_BYTES = 64 * 1024;

export interface ResultPlace {
  /** The whole submission's, in every sending. */
  spool: string;
  item: number;
  /** From 1. */
  attempt: number;
}

export function resultPath({ spool, item, attempt }: ResultPlace): string {
  return join(spool, RESULTS_DIRECTORY, `${item}-${attempt}.json`);
}

/** Before a start. A run that left no trace, as on a full disk, has had this same attempt's number. */
export function clearResult(place: ResultPlace): void {
  // There is hardly ever one.
  tolerate(() => unlinkSync(resultPath(place)));
}
