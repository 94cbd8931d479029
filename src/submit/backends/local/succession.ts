// A dispatcher that has died with its standby is replaced by the next allot to look, if its items may run again.
// Each dispatcher takes the next number by a link, which only one process can make.

import { readlinkSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { errno } from "../../../errors.js";
import { makePrivateDirectories, namesIn, readJson, readOrEmpty } from "../../../system/files.js";
import { identify, type ProcessId, processLives } from "../../../system/process-id.js";
import { maxOf } from "../../../units/numbers.js";
import { parseObject } from "../../../units/shape-check.js";
import { mayRunAgain } from "../../attempts/policy.js";
import { DISPATCHER_FILE, type DispatcherSign } from "../../record/journal/dispatcher-files.js";
import { isSure, type SubmissionState } from "../../record/submission.js";
import { ENVIRONMENT_FILE } from "../../record/variables.js";
import { detach } from "../detach.js";

const CLAIMS = "dispatchers";

/** It, or the standby that is taking its place. `undefined` where that cannot be seen from here. */
export function dispatcherLives(sign: DispatcherSign): boolean | undefined {
  const lives = processLives(sign);
  return lives === false && sign.standby ? processLives({ ...sign, ...sign.standby }) : lives;
}

export function canBeReplaced({ record }: SubmissionState, sign: DispatcherSign | undefined): boolean {
  return mayRunAgain(record) && sign !== undefined && !sign.inJob && dispatcherLives(sign) === false;
}

/** False if another process has this number. `restarts` counts the dispatchers that have died. */
export function claimDispatch({ record, directory }: SubmissionState, restarts: number): boolean {
  if (!mayRunAgain(record)) return true;
  try {
    makePrivateDirectories(join(directory, CLAIMS));
    symlinkSync(JSON.stringify(identify()), join(directory, CLAIMS, `${restarts}`));
    return true;
  } catch (error) {
    if (errno(error) === "EEXIST") return false;
    throw error;
  }
}

export async function replaceDispatcher(submission: SubmissionState): Promise<void> {
  const { directory, items } = submission;
  if (items.every(isSure) || !canBeReplaced(submission, readJson(join(directory, DISPATCHER_FILE)))) return;
  const last = maxOf(namesIn(join(directory, CLAIMS)).map(Number));
  const claimant = parseObject<ProcessId>(
    readOrEmpty(() => readlinkSync(join(directory, CLAIMS, `${last}`))),
  );
  // It has not yet written its sign.
  if (claimant && processLives(claimant)) return;
  // The submitter's variables, so that it stands in the same line of leases.
  const env = readJson<Record<string, string>>(join(directory, ENVIRONMENT_FILE));
  // The next look tries again.
  if (env) await detach("dispatch", submission, env, last + 1).catch(() => {});
}
