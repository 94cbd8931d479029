import { chmodSync, chownSync, existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { AllotError } from "../../errors.js";
import { FINISHERS } from "../../schedulers/tables/finish.js";
import { makePrivateDirectories, randomName, tolerate } from "../../system/files.js";
import { mayRunAgain } from "../attempts/policy.js";
import type { JobRecord, RetryLink } from "../record/format.js";
import { RESULTS_DIRECTORY } from "../record/result-file.js";
import { linkRetry } from "../record/retries/links.js";
import { type JobSpec, SCRIPT_FILE, SPEC_FILE, specText } from "../record/spec.js";
import { linkPath, recordDirectory, removeRecordDirectory, unwritable, wholeTag } from "../record/store.js";
import { SubmissionState } from "../record/submission.js";
import { CALLER_FILE, callerVariables, type StoredCaller } from "../record/variables.js";
import { ITEMS_FILE } from "../sweep/read.js";
import type { PreparedSubmission } from "./backend.js";
import { CLAIM_DIRECTORIES } from "./workers/claims.js";

export interface SpoolFile {
  /** It may lie one directory down. */
  name: string;
  text: string;
  executable?: boolean;
}

export function spoolOf({ record, state }: PreparedSubmission): string {
  return record.spool ?? recordDirectory(state, record.tag);
}

/** With the backend's own `files`. Under a draft's name first, so that no reader meets half a record. */
export function writeRecord(prepared: PreparedSubmission, files: readonly SpoolFile[]): SubmissionState {
  const { record, spec, state, standIn, env, signal } = prepared;
  signal?.throwIfAborted();
  const directory = recordDirectory(state, record.tag);
  const draft = join(dirname(directory), `.${record.tag}-${randomName()}`);
  const spool = record.spool ?? draft;
  const recordFile = { name: "record.json", text: `${JSON.stringify(record, null, 2)}\n` };
  try {
    for (const name of ["notes", "logs"]) makePrivateDirectories(join(draft, name));
    makeSpool(spool, record, standIn);
    writeFileSync(join(draft, SPEC_FILE), specText(spec), { mode: 0o600 });
    if (mayRunAgain(record) && !record.resends && FINISHERS[record.scheduler]) {
      const caller: StoredCaller = {
        env: callerVariables(env, record.scheduler),
        inherited: prepared.inherited,
      };
      writeFileSync(join(draft, CALLER_FILE), JSON.stringify(caller), { mode: 0o600 });
    }
    writeFileSync(join(draft, recordFile.name), recordFile.text, { mode: 0o600, flush: true });
    for (const file of [...(standIn ? [recordFile] : []), ...copiesOf(spec), ...files])
      writeSpoolFile(spool, file, standIn);
    prepared.storeCode(spool);
    renameSync(draft, directory);
  } catch (error) {
    // They may not have been made either.
    for (const path of [spool, draft]) tolerate(() => rmSync(path, { recursive: true, force: true }));
    if (existsSync(directory)) throw new AllotError("busy", `another process has made ${directory}`);
    throw error instanceof AllotError ? error : unwritable(state, error);
  }
  const submission = new SubmissionState(state, record.tag, env);
  // Its later sendings and follow-up jobs have a copy of its record.
  if (record.retryOf && wholeTag(record.tag) === record.tag) linkOrRemove(submission, record.retryOf);
  return submission;
}

function linkOrRemove(retry: SubmissionState, link: RetryLink): void {
  try {
    linkRetry(retry.state, link, retry.record.tag);
  } catch (error) {
    removeRecord(retry);
    throw error instanceof AllotError ? error : unwritable(retry.state, error);
  }
}

export function writeSpoolFile(
  spool: string,
  { name, text, executable }: SpoolFile,
  standIn: PreparedSubmission["standIn"],
): void {
  const path = join(spool, name);
  if (name.includes("/")) makeDirectory(dirname(path), standIn ? 0o711 : 0o700);
  writeFileSync(path, text, { mode: executable ? 0o700 : 0o600, flag: "wx" });
  if (standIn) chownSync(path, standIn.uid, standIn.gid);
}

/** For a submission of which nothing was sent. */
export function removeRecord({ directory, state, record }: SubmissionState): void {
  if (record.spool) rmSync(record.spool, { recursive: true, force: true });
  removeRecordDirectory(directory);
  rmSync(linkPath(state, record.scheduler, record.tag), { force: true });
}

function copiesOf({ script, sweep }: JobSpec): SpoolFile[] {
  const lines = sweep?.entries.map((entry) => `${JSON.stringify(entry)}\n`);
  return [
    ...(script ? [{ name: SCRIPT_FILE, text: script.text }] : []),
    ...(lines ? [{ name: ITEMS_FILE, text: lines.join("") }] : []),
  ];
}

function makeSpool(spool: string, record: JobRecord, standIn: PreparedSubmission["standIn"]): void {
  // Root stays its owner, so the stand-in cannot put links where root will write.
  if (standIn) makeDirectory(spool, 0o711);
  const forWorkers = record.steering?.workers && !record.resends ? CLAIM_DIRECTORIES : [];
  for (const name of ["logs", "traces", RESULTS_DIRECTORY, ...forWorkers]) {
    makePrivateDirectories(join(spool, name));
    if (standIn) chownSync(join(spool, name), standIn.uid, standIn.gid);
  }
}

/** With this mode whatever the umask. */
function makeDirectory(path: string, mode: number): void {
  mkdirSync(path, { mode });
  chmodSync(path, mode);
}
