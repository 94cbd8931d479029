import type { Profile } from "../../request/profile.js";
import type { Resources } from "../../request/resources.js";
import type { ClientCall, OwnOptions, Target } from "../../schedulers/kit/control.js";
import type { Rendering } from "../../schedulers/kit/render.js";
import type { Env } from "../../units/env.js";
import type { JobRecord } from "../record/format.js";
import type { StoredScript } from "../record/item-command.js";
import type { JobSpec } from "../record/spec.js";
import type { EarlierJob, Item, Selection, SubmissionState } from "../record/submission.js";

/**
 * All that differs between this machine's queue, a batch scheduler and a cluster of pods.
 *
 *     backend   the work travels                         the state comes from
 *     local     in the record, to a dispatcher           the dispatcher's files
 *     batch     in the record, named by a batch script   the job's trace, and the scheduler's `Control`
 *     pods      inside the manifest                      the `Control`, and what the keeper has copied of each pod
 *
 * test/clusters/backends.test.ts is one suite for all three.
 */
export interface Backend {
  /** Its jobs write their output to the submitter's own files. */
  sharesFiles: boolean;
  /** It holds a sweep to its cap as a whole. Otherwise the cap is shared out among the parts. */
  capsWholeSweep: boolean;
  /** The longest pause between two looks at a job's files. */
  filePollMs: number;

  /** What a request's own options say of things that allot does itself. */
  ownOptions(request: Resources): OwnOptions;
  /** Learns what a submission needs to know of the site, and refuses what it can never run. It only reads. */
  survey(input: SurveyInput): Promise<SiteSurvey>;
  canWaitFor(earlier: Selection): boolean;
  /** What `send` would send, built by the code that it uses. `--dry-run` prints these. */
  calls(prepared: PreparedSubmission): PlannedCall[];
  /** Writes the record, and only then sends: whatever happens next, the job can be found. */
  send(prepared: PreparedSubmission): Promise<SubmissionState>;

  /** Brings the items up to date from their files and from the last answer. It starts no process. */
  readFiles(submission: SubmissionState): void;
  /** One call for all of one site's submissions. A failure becomes each one's `problem`. */
  ask(submissions: readonly SubmissionState[], options: AskOptions): Promise<void>;
  /** After `ask`: starts what allot held back and may now run, and ends what never may. */
  release(submissions: readonly SubmissionState[], options: AskOptions): Promise<void>;
  /** For one site. It does not wait for their end. */
  cancel(selections: readonly Selection[], signal: AbortSignal | undefined): Promise<void>;
  /** What an item has written from byte `from` on. With `follow` it may wait for more. */
  output(
    submission: SubmissionState,
    item: Item,
    options: OutputOptions,
  ): Iterable<Uint8Array> | AsyncIterable<Uint8Array>;
  /** Where no file holds a job's output, writes it to the usual one. */
  saveOutput(selection: Selection, signal: AbortSignal | undefined): Promise<void>;
  /** Where jobs cannot write to the record, brings the results of those that have ended to their `resultPath`. */
  saveResults?(selection: Selection, signal: AbortSignal | undefined): Promise<void>;
  /** The caller's variables, changed so that they lead to the site that took this submission. */
  siteEnv(submission: SubmissionState): Env;
}

export interface SurveyInput {
  spec: JobSpec;
  /** The command with its placeholders. */
  command: readonly string[];
  /** One for each distinct request. */
  renderings: readonly Rendering[];
  profile: Profile;
  env: Env;
  signal: AbortSignal | undefined;
}

export interface SiteSurvey {
  site: JobRecord["site"];
  /** For a sweep: the largest array of each request. */
  arrayLimits: number[];
  /** The account that the job runs as, if it is not the caller's. */
  standIn?: { uid: number; gid: number } | undefined;
  notes: string[];
}

/** A submission that has been checked in full. Nothing of it is written yet. */
export interface PreparedSubmission {
  spec: JobSpec;
  record: JobRecord;
  profile: Profile;
  /** The directory of all records. */
  state: string;
  env: Env;
  signal: AbortSignal | undefined;
  /** The caller's variables, as the job is to have them. */
  inherited: Record<string, string>;
  after: EarlierJob[];
  /** For a follow-up job: the jobs of its sending. */
  follows?: Target[];
  standIn: SiteSurvey["standIn"];
  /** With `--freeze`, writes the code for the record that is being made in `spool`. */
  storeCode(spool: string): void;
  notes: string[];
}

/** A call, and the script that it names. */
export interface PlannedCall extends ClientCall {
  script?: StoredScript;
}

export interface AskOptions {
  /** Ask why jobs wait, where that takes a call of its own. */
  explain?: boolean;
  signal?: AbortSignal;
}

export interface OutputOptions {
  from: number;
  follow: boolean;
  signal: AbortSignal | undefined;
}
