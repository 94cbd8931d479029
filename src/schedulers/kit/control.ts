// What every scheduler's control is given, and what it gives back.

import type { RequestFields } from "../../request/fields.js";
import type { Profile } from "../../request/profile.js";
import type { Env } from "../../units/env.js";
import type { Carried, PodReport } from "./pods.js";
import type { Rendering } from "./render.js";

export const STATES = [
  "pending",
  "running",
  "completed",
  "failed",
  "timeout",
  "out-of-memory",
  "preempted",
  "cancelled",
  "lost",
] as const;

/**
 * Where a submitted job stands. All but `pending` and `running` are ends.
 *
 * @example
 * const state: JobState = (await attach("slurm:81").wait()).state;
 */
export type JobState = (typeof STATES)[number];

export function hasEnded(state: JobState): boolean {
  return state !== "pending" && state !== "running";
}

/** One installation of a scheduler, and the way to it. */
export interface Site {
  env: Env;
  /** What `Control.pin` gave at submission. `ownCluster` is the one that the submitter reached unasked. */
  settings: Readonly<Record<string, string>>;
  /** The one that took the submission, as `Control.clusterIn` gave it. */
  cluster?: string;
  /** As `Control.unreachable`. */
  unreachable: RegExp;
  signal?: AbortSignal;
  /** The longest that a call may take, where that is less than usual. */
  mostSeconds?: number;
}

/** A job, a whole array, or one element of an array. */
export interface Target {
  id: string;
  array: boolean;
  index?: number;
  /** As `Site.cluster`. */
  cluster?: string;
  /** Its record's tag, if it has a record. */
  tag?: string;
}

/** One submission: a job, or an array of jobs with one request. */
export interface ClientRequest {
  rendering: Rendering;
  /** Unique to it, so that it can be found if the answer is lost. `script` and `log` hold it too. */
  tag: string;
  script: string;
  /** The scheduler's own messages go to this path, a dash, the array index or 0, and `.log` if it can. */
  log: string;
  cwd: string;
  array?: { size: number; maxRunning: number | undefined };
  /** The request's own options make it an array. */
  ownArray: boolean;
  /** For a scheduler with no shared files. */
  carried?: Carried;
  afterSuccess: Target[];
  afterEnd: Target[];
  held: boolean;
}

/** One call of a client. */
export interface ClientCall {
  command: string;
  args: string[];
  input?: string;
}

/** What a scheduler says of one job. With no `index` it also stands for the elements that have no report. */
export interface Report {
  id: string;
  index?: number;
  state: JobState;
  reason?: string;
  /** The scheduler's own estimate for one that waits, in milliseconds since 1970. */
  expectedStartAt?: number | undefined;
  /** It will wait until someone acts. */
  stuck?: boolean;
  /** Its image has not been found since this time, and the scheduler would try for ever. */
  stuckSince?: number | undefined;
  /** What kept some of its pods from starting, if the rest have let go. */
  obstacle?: string | undefined;
  /** Those that the scheduler still has, of all its attempts. */
  pods?: PodReport[];
  /** It is not listed, and is only taken to be waiting: any sign that it ran overrules this. */
  guess?: boolean;
  /** It was ended from outside, by a person or by a limit. */
  vague?: boolean;
  /** It has ended, and the scheduler keeps nothing of how, not even whether it ran. */
  blank?: boolean;
  /** It waits for `release`, or on PBS for another job. */
  held?: boolean;
  /** The limit that ended it may as well have been memory, of which it had this much mapped. */
  orMemory?: number;
  exitCode?: number;
  /** Text that holds its order's tag, where the listing has it. Ids are used again; tags are not. */
  tag?: string;
  seconds?: number;
  cpuSeconds?: number;
  memoryBytes?: number;
  /** The two above are the least that it used. */
  lowerBound?: boolean;
  /** Its node could not start the batch script. */
  notLaunched?: boolean;
  /** Only from an accounting that `hasSteps`. */
  steps?: Steps;
}

/** What a job's steps add to its own entry. The batch script is one, and each launch of tasks another. */
export interface Steps {
  /** The name of the first that ran out of memory. */
  outOfMemory?: string;
  /** The end of one has not been entered yet. */
  unfinished?: boolean;
  /** As `Report.memoryBytes`, but without the batch script. */
  taskMemoryBytes?: number;
}

/** All that a scheduler knows of one job or element, whoever submitted it. Times are milliseconds since 1970. */
export interface JobEntry extends Report {
  /** An element's id as a job of its own. */
  elementId?: string;
  name?: string;
  command: string[];
  cwd: string;
  /** What it was given, or while it waits what it asks for. */
  request: RequestFields;
  /** The file with its output. Finding that may take a look at other files. */
  output(): string | undefined;
  host?: string;
  submittedAt: number;
  /** It has been put back in the queue, which gave it a new `submittedAt`. */
  requeued?: boolean;
  startedAt?: number;
  endedAt?: number;
}

/** How to learn of jobs that have no record. It tells only of this user's own. */
export interface JobDirectory {
  /** The form of its ids. */
  id: RegExp;
  queued(site: Site): Promise<JobEntry[]>;
  /** It is refused where there is no accounting. */
  accounted(which: { ids: readonly string[] } | { since: number }, site: Site): Promise<JobEntry[]>;
}

export type ExtraOptions = ReadonlyMap<string, boolean | string[]>;

/** What a request's own options say of things that allot does itself. */
export interface OwnOptions {
  /** The options to keep from the scheduler. */
  drop: string[];
  /** Paths in which `{id}`, `{index}` and `{name}` are filled in. */
  output?: string;
  errors?: string;
  /** Those files are added to, and not started anew. */
  appends?: boolean;
  cwd?: string;
  /** The program that reads a script with no `#!` line. */
  shell?: string;
  /** The variables that they set, which the caller's must not replace. */
  sets?: string[];
  /** The elements of an array that they ask for. */
  indices?: number[];
}

export interface SetUpSearch {
  env: Env;
  /** Where the client is installed, such as `/usr`. */
  prefix: string;
  /** The first of these that is set, that exists, or that exists under the machine's root. */
  variable(...names: string[]): string | undefined;
  file(...paths: (string | undefined)[]): string | undefined;
  systemFile(...paths: string[]): string | undefined;
}

interface CommonControl {
  client: string;
  /** What shows that the client is set up here: a variable's name or a file's path. */
  setUp(search: SetUpSearch): string | undefined;
  /** How its clients say that the server is away. What was asked may then have been done, and is not asked again. */
  unreachable: RegExp;
  /** The variables by which its clients find their server. */
  siteVariables: RegExp;
  /** The variables that describe one of its jobs, and hold in no other. Common words count only inside a job. */
  jobVariables(env: Env): RegExp;
  /** The variables that it has set for this process unasked, and that are therefore not the user's. */
  presetVariables?(env: Env): string[];
  /** The user's defaults for its client. They apply even to a job with a clean environment. */
  clientDefaults?: RegExp;
  /** The user's defaults for its client that would undo what allot sends, or make a job of it twice. */
  contraryVariables?: RegExp;

  /** What it can wait for by itself. */
  waitsFor: "success" | "end" | "nothing";
  firstIndex: 0 | 1;

  /** The field to change, by the words of a refusal. */
  hints: readonly (readonly [RegExp, string])[];
  ownOptions(extras: ExtraOptions): OwnOptions;
  /** The name to submit under, where names must be unique. */
  name?(own: string | undefined, tag: string): string;
  /** The cluster or namespace that a request itself names. A submission goes to only one. */
  destination?(rendering: Rendering): string | undefined;
  /**
   * The `siteVariables` that lead out of the job that `env` is in, where a job has a scheduler of its own
   * that ends with it. `undefined` anywhere else.
   */
  outerSite?(env: Env, site: Site): Promise<Record<string, string> | undefined>;
  /** What later calls need in order to reach the same place. */
  pin?(rendering: Rendering, profile: Profile, site: Site): Promise<Record<string, string>>;

  /** The most elements in one array; 1 where there are no arrays. `longest` is a command's size in bytes. */
  arrayLimit(site: Site, job: { nodes: number; longest: number }): Promise<number>;
  submitCall(order: ClientRequest, site: Site): ClientCall;
  idIn(stdout: string): string | undefined;
  /** The cluster that took the job, where one client reaches several that each count their own ids. */
  clusterIn?(stdout: string): string | undefined;
  /** An id in a form that only the scheduler itself writes. `index` is an element's in its array. */
  ownId?(typed: string): { id: string; index: number | undefined; cluster?: string } | undefined;
  /** A last step, whose failure does the job no harm. */
  sent?(id: string, order: ClientRequest, site: Site): Promise<void>;
  /** Removes what a refused submission has left behind. */
  refused?(tag: string, site: Site): Promise<void>;
  find(tag: string, site: Site): Promise<string | undefined>;
  /** One call, however many jobs. It may report other jobs too. */
  list(jobs: readonly Target[], site: Site): Promise<Report[]>;
  /** One call to the accounting, for jobs submitted after `since`. It is refused where there is none. */
  history?(jobs: readonly Target[], since: number, site: Site): Promise<Report[]>;
  /** Its accounting has each step of a job, and so knows of ends and use that its queue does not show. */
  hasSteps?: boolean;
  /**
   * For how many seconds its queue lists a job that has ended. Only a scheduler has this in which
   * an element of an array that is cancelled while it waits may leave no entry anywhere.
   */
  listsEndsFor?(site: Site): Promise<number | undefined>;
  directory?: JobDirectory;
  /** Why jobs wait, by id, where the listing does not say. */
  explain?(ids: readonly string[], site: Site): Promise<Map<string, string>>;
  /** The end that the scheduler's own messages tell of. */
  endIn?(log: string): JobState | undefined;
  cancel(targets: readonly Target[], site: Site): Promise<void>;
  release?(id: string, site: Site): Promise<void>;
}

/** A scheduler whose jobs see the submitter's files, and start from a batch script. */
export interface BatchControl extends CommonControl {
  kind: "batch";
  /** `client`: it passes the client's variables on, in private. `file`: others could read them. */
  variablesBy: "client" | "file";
  /** What its launcher starts writes to the batch script's own output, and not to the launcher's. */
  launchesWriteToLog?: boolean;
  /** The time limit is allot's to enforce. */
  laxTime?: boolean;
  /** Whether the end of a job's own output has the scheduler's word that one of its tasks ran out of memory. */
  ranOutOfMemory?(output: string, env: Env): boolean;
  /** Whether a cgroup's path shows it to hold this job alone. */
  isJobCgroup?(path: string, env: Env): boolean;
  /** Statuses that a batch script must not exit with, since they are orders to the scheduler. */
  reserved?: readonly number[];
  /** The account that root's jobs run as, where that is another. */
  standIn?(site: Site): Promise<{ uid: number; gid: number } | undefined>;
  /** Which job a batch script is. An `extra` copy runs on the job's further nodes. */
  locate(env: Env): { id: string | undefined; index: number | undefined; extra?: boolean };
}

/** A scheduler whose jobs share no files with the submitter, so that all they need is sent with them. */
export interface PodControl extends CommonControl {
  kind: "pods";
  /** What each element of an array runs, in order to find its own command among those that were carried. */
  arrayCommand: string[];
  /** For `Site.settings`: how long pods may take to start, and the image that brings allot. */
  podSettings(profile: Profile): { startSeconds: string; allotImage?: string };
  /** The call that prints a pod's log, with an RFC 3339 time and a space before each line. `since` is such a time. */
  logs(pod: PodReport, options: { since: string | undefined; follow: boolean }, site: Site): ClientCall;
  /** How that call says that the log is there no more. */
  logIsGone: RegExp;
  /** The call that prints a line for each pod of these parts, and another whenever one changes. */
  watch(tags: readonly string[], site: Site): ClientCall;
  changeIn(line: string): { tag: string; pod: PodReport; isGone: boolean } | undefined;
}

export type Control = BatchControl | PodControl;
