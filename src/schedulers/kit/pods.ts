// What the submitter and the allot in a pod tell each other. Both are stored formats, since either may be the newer.

import type { Data } from "../../request/data.js";
import type { RequestFields } from "../../request/fields.js";
import type { Usage } from "../../units/usage.js";

/** Every pod's own empty directory, and what is mounted or put beside it. */
export const POD_PATHS = {
  own: "/allot-pod",
  programs: "/allot-pod/bin",
  copy: "/allot-pod/code",
  /** The frozen code's archive, in pieces that are named by their numbers. */
  archive: "/allot-code",
  /** The cluster keeps the first 4096 bytes of it with the pod's status. */
  end: "/dev/termination-log",
} as const;

export const POD_VARIABLES = {
  order: "ALLOT_POD",
  /** How many earlier pods of this index ended with the statuses `retry` and `resume`, or were taken to. */
  retries: "ALLOT_POD_RETRIES",
  resumes: "ALLOT_POD_RESUMES",
} as const;

/** The statuses by which a pod's allot tells the cluster what to do next. The command's own is in its `PodEnd`. */
export const POD_STATUS = {
  retry: 250,
  resume: 251,
  /** Not all of its job's pods came, and those that still wait for a node are to go too. */
  letGo: 252,
  /** It was told to stop, and does not run again. */
  stopped: 253,
  /** It has failed, and the job's other pods end by themselves. */
  failedTogether: 254,
} as const;

/** The first line of a pod's log, and the start of its last. With these a reader can tell that a part is gone. */
export function logMarks(tag: string): { start: string; end: string } {
  return { start: `allot-pod ${tag} starts`, end: `allot-pod ${tag} ends ` };
}

/** What follows the mark in a log's last line, as JSON. */
export interface LogEnd {
  /** Between the two marks. */
  lines: number;
  /** What the command wrote to `ALLOT_RESULT`, in base64. */
  result?: string | undefined;
}

/** What a pod's allot is to do, beside running its command. */
export interface PodOrder {
  /** The submission's. */
  tag: string;
  request: Pick<RequestFields, "signal" | "requeue">;
  finishing: { retries?: number | undefined; resume?: number | undefined; stallSeconds?: number | undefined };
  timeSeconds: number | null;
  gpus: number;
  /** Its index is its place in a sweep, or among its job's nodes. A plain job's means nothing. */
  isIndexed: boolean;
  /** How long it waits for its job's other pods. */
  startSeconds: number;
  /** Between the cluster's TERM and its KILL. */
  graceSeconds: number;
  /** The real tree, and the job's directory in it. */
  frozen?: { root: string; directory: string } | undefined;
}

/** How an attempt ended. Times are milliseconds since 1970. */
export interface PodEnd extends Usage {
  state: "completed" | "failed" | "timeout" | "out-of-memory" | "preempted" | "lost";
  /** Only in what allot wrote. All pods of a job write the same. */
  attempt?: number;
  exitCode?: number | undefined;
  reason?: string | undefined;
  startedAt?: number | undefined;
  endedAt?: number | undefined;
  warned?: boolean | undefined;
  lastLines?: string[] | undefined;
  failedRank?: number | undefined;
}

/** What the cluster says of one pod. */
export interface PodReport {
  name: string;
  /** The one that runs the command. */
  container: string;
  index: number;
  /** By the cluster's count of the pods before it. */
  attempt: number;
  createdAt: number;
  node?: string | undefined;
  /** Set once its command's container has started. */
  startedAt?: number | undefined;
  /** Its log has the marks, as that of a pod from allot 0.1.0 does not. */
  isMarked: boolean;
  isBeingDeleted?: boolean | undefined;
  /** Why the cluster is taking it away. */
  disruption?: string | undefined;
  /** The cluster's account of its end, and its own allot's. */
  end?: PodEnd | undefined;
  told?: PodEnd | undefined;
  /** Its status has the cluster make another in its place. */
  asksAgain?: boolean | undefined;
}

/** The pod template of a manifest that is submitted to its own scheduler. */
export interface PodTemplate {
  spec: Data;
  /** The name of the container that runs the command. */
  main: string;
  /** What its containers were read as asking for together. An amount that no flag changes stays as it was written. */
  amounts: { cpus: number; memoryBytes: number | null; gpus: number };
}

/** What goes with a request, to a scheduler with no shared files. */
export interface Carried {
  /** Each element's. */
  commands: readonly (readonly string[])[];
  variables: Record<string, string>;
  order: Omit<PodOrder, "graceSeconds" | "isIndexed" | "startSeconds">;
  /** The frozen code's archive. */
  code: Buffer | undefined;
  /** It is a script, which may have no use for allot. */
  isScript: boolean;
}
