// What notes and traces hold. Both are stored, so later releases read every key.

import type { JobState } from "../../../schedulers/kit/control.js";
import type { Env } from "../../../units/env.js";
import type { Usage } from "../../../units/usage.js";

/** What explains an end that was no success. */
export interface Failure {
  /** The end of its errors; with several tasks, of the first to fail. */
  lastLines?: string[];
  failedRank?: number;
}

/** What a later attempt needs to know of this one. */
export interface AttemptPlace {
  /** The attempts before it. In a scheduler's job, only those that the scheduler requeued. */
  earlier?: EndedAttempt[] | undefined;
  /** The scheduler's name for its first node. */
  node?: string | undefined;
  /** What told it which element of its array it is. Only a first attempt has that from the scheduler. */
  arrayVariables?: Env | undefined;
  /** Where attempts differ in these: the scheduler's id for it, and its memory for each node. */
  jobId?: string | undefined;
  askedMemoryBytes?: number | undefined;
}

/** What an item's supervisor has seen of it so far. Times are milliseconds since 1970. */
export interface Trace extends Usage, Failure, AttemptPlace {
  /** A job that is no sweep has the one item 0. */
  item: number;
  /** Its number: in the dispatcher's log, from the second on. */
  attempt?: number | undefined;
  /** In a worker: which of the item's turns this is. */
  claim?: number;
  /** The last sign of life. */
  at: number;
  /** The scheduler's id for its part. */
  id?: string;
  /** Where it runs. `start` tells the process from a later one with its pid. */
  host?: string;
  pid?: number;
  start?: string;
  output?: string;
  /** With none of these three, it still waits. */
  startedAt?: number;
  endedAt?: number;
  exitCode?: number;
  /** It was told to end, or warned of its time limit. */
  stopped?: boolean;
  warned?: boolean;
  /** Some of its tasks were started without allot, so the scheduler may know more of their use and their ends. */
  unseenTasks?: boolean;
  /** An end that the supervisor itself brought about or saw the cause of. */
  state?: JobState;
  reason?: string;
}

/** Where an item stands, all things considered. */
export interface Outcome extends Usage, Failure, AttemptPlace {
  /** It was warned of its time limit. */
  warned?: boolean;
  state: JobState;
  reason?: string;
  exitCode?: number;
  seconds?: number;
  host?: string;
  output?: string;
  startedAt?: number;
  endedAt?: number;
}

export interface EndedAttempt extends Omit<Outcome, "earlier" | "lastLines"> {
  /** The scheduler started the next one by itself. */
  requeued?: boolean;
  failedNode?: string | undefined;
}

/** A part, and the scheduler's id for it. */
export interface SentPart {
  part: number;
  id: string;
  /** The cluster that took it, if the scheduler named one. */
  cluster?: string;
  /** What it goes by here, if a job on another cluster already goes by its id. */
  alias?: string;
}

/** What a command did to a submission, or learnt of it. It has `at`, and one of the others. */
export interface Note {
  at: number;
  sent?: SentPart;
  /** Submission stopped at this part, which may have arrived if it was `unanswered`. With workers: no more are sent. */
  halted?: { part: number; reason: string; unanswered: boolean };
  /** With no items, all of them. */
  cancelled?: { items?: number[]; reason?: string };
  /** Ends that nothing can change any more. */
  ended?: [item: number, outcome: Outcome][];
  /**
   * Items whose end was in doubt, as when the scheduler no longer listed them. If it still is after `GRACE_MS`, it is
   * taken as it is, and the next attempt may go.
   */
  missing?: number[];
  /** The scheduler refused a request for this much on each node, so no item grows to it. */
  refusedMemoryBytes?: number;
  /** The tag of a submission that is held until this one has ended; and in that one, that it has been released. */
  awaitedBy?: string;
  released?: boolean;
}
