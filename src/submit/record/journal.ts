// What has become of a submission. Every file has one writer, so none needs a lock or a shared append.

import { closeSync, openSync, readFileSync, readSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isShortage } from "../../errors.js";
import { type JobState, STATES } from "../../schedulers/kit/control.js";
import { namesIn, randomName, readOrEmpty, writeAtomically } from "../../system/files.js";
import type { ProcessId } from "../../system/process-id.js";
import type { Env } from "../../units/env.js";
import { groupBy } from "../../units/group.js";
import { MiB } from "../../units/memory.js";
import { parseObject } from "../../units/shape-check.js";
import type { Usage } from "../../units/usage.js";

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
  arrayVariables?: Env | undefined;
  /** Where attempts differ in these: the scheduler's id for it, and its memory for each node. */
  jobId?: string | undefined;
  askedMemoryBytes?: number | undefined;
}

/** What an item's supervisor has seen of it so far. Times are milliseconds since 1970. */
export interface Trace extends Usage, Failure, AttemptPlace {
  item: number;
  /** In the dispatcher's log, from the second on. */
  attempt?: number | undefined;
  /** In a worker: which of the item's turns this is. */
  claim?: number;
  /** The last sign of life. */
  at: number;
  /** The scheduler's id for its part. */
  id?: string;
  host?: string;
  pid?: number;
  start?: string;
  output?: string;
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

export interface SentPart {
  part: number;
  id: string;
  /** The cluster that took it, if the scheduler named one. */
  cluster?: string;
  /** What it goes by here, if a job on another cluster already goes by its id. */
  alias?: string;
}

/** What a command did to a submission, or learnt of it. */
export interface Note {
  at: number;
  sent?: SentPart;
  /** Submission stopped at this part, which may have arrived if it was `unanswered`. With workers: no more are sent. */
  halted?: { part: number; reason: string; unanswered: boolean };
  /** With no items, all of them. */
  cancelled?: { items?: number[]; reason?: string };
  ended?: [item: number, outcome: Outcome][];
  /** Items whose end was in doubt, as when the scheduler no longer listed them. */
  missing?: number[];
  /** The scheduler refused a request for this much on each node. */
  refusedMemoryBytes?: number;
  /** The tag of a submission that is held until this one has ended; and in that one, that it has been released. */
  awaitedBy?: string;
  released?: boolean;
}

/** A local submission's dispatcher, its last sign of life, and what it waits for. */
export interface DispatcherSign extends ProcessId {
  at: number;
  waiting?: string;
  /** The item that stands in the leases' line, and the latest time at which it will start. */
  expected?: { item: number; at: number } | undefined;
  /** The process that becomes the next dispatcher if this one is killed, and how often that has happened. */
  standby?: Pick<ProcessId, "pid" | "start">;
  restarts?: number;
  /** It runs inside a scheduler's job, and so cannot be replaced from outside. */
  inJob?: boolean;
}

/** Tells a dispatcher to read its notes now. A process that does not listen for it ignores it. */
export const RELOAD_SIGNAL = "SIGURG";
/** The first part's id, by which the whole submission goes. */
export const ID_FILE = "id.json";
export const DISPATCHER_FILE = "dispatcher.json";
export const DISPATCH_LOG = "traces.jsonl";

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

function readNote(directory: string, name: string): Note | undefined {
  const [, at, item] = /^(\d+)-cancel-(\d+|all)$/.exec(name) ?? [];
  if (at === undefined) return readJson<Note>(join(directory, "notes", name));
  return { at: Number(at), cancelled: item === "all" ? {} : { items: [Number(item)] } };
}

export function tracePath(spool: string, item: number): string {
  return join(spool, "traces", `${item}.json`);
}

/** On a full disk an end goes into the name of an empty file, less its figures. A start is not worth that. */
export function writeTrace(spool: string, trace: Trace): void {
  try {
    writeAtomically(tracePath(spool, trace.item), JSON.stringify(trace));
  } catch (error) {
    const { item, at, startedAt, endedAt, exitCode, state, stopped, warned } = trace;
    if (!isShortage(error) || endedAt === undefined) throw error;
    const end = JSON.stringify({ at, startedAt, endedAt, exitCode, state, stopped, warned });
    writeFileSync(join(spool, "traces", `${item}.end.${Buffer.from(end).toString("base64url")}`), "", {
      mode: 0o600,
    });
  }
}

/** One item's, with an end that a full disk left in a name. */
export function readTrace(spool: string, item: number): Trace | undefined {
  const trace = readJson<Trace>(tracePath(spool, item));
  if (trace?.endedAt !== undefined) return trace;
  const names = namesIn(join(spool, "traces")).filter((name) => name.startsWith(`${item}.`));
  return traceAmong(spool, item, names);
}

/** `names` are those of the item's files. */
function traceAmong(spool: string, item: number, names: readonly string[]): Trace | undefined {
  let trace = readJson<Trace>(tracePath(spool, item));
  for (const name of names) {
    const end = parseObject<Trace>(Buffer.from(name.split(".end.")[1] ?? "", "base64url").toString());
    // A job that was requeued since has a later trace.
    if (end && end.at >= (trace?.at ?? 0)) trace = { ...trace, ...end, item };
  }
  return trace;
}

/** A file that is missing or damaged says nothing; the scheduler is then asked instead. */
export function readJson<Shape>(path: string): Shape | undefined {
  return parseObject(readOrEmpty(() => readFileSync(path, "utf8")));
}

/** Reads a record's notes and traces, and on each later call only what is new. */
export class Journal {
  readonly ids = new Map<number, string>();
  readonly aliases = new Map<number, string>();
  /** All parts are on one. */
  cluster: string | undefined;
  /** Ends that nothing can change. */
  readonly ended = new Map<number, Outcome>();
  readonly traces = new Map<number, Trace>();
  halted: Note["halted"];
  readonly missingSince = new Map<number, number>();
  private refusedMemoryBytes = Infinity;
  readonly awaitedBy = new Set<string>();
  isReleased = false;
  private readonly cancels = new Map<number | "all", Note>();
  private readonly seen = new Set<string>();
  private offset = 0;

  constructor(
    private readonly directory: string,
    private readonly spool: string,
  ) {}

  get cancelCount(): number {
    return this.cancels.size;
  }

  cancelOf(item: number | "all"): Note | undefined {
    return this.cancels.get(item) ?? this.cancels.get("all");
  }

  /** Whether the scheduler has refused about this much for each node, or less. */
  isRefusedMemory(bytes = 0): boolean {
    return bytes > this.refusedMemoryBytes - MiB;
  }

  addSent({ part, id, cluster, alias }: SentPart): void {
    this.ids.set(part, id);
    if (typeof alias === "string") this.aliases.set(part, alias);
    if (typeof cluster === "string") this.cluster = cluster;
  }

  readNotes(): void {
    for (const name of namesIn(join(this.directory, "notes")).sort()) {
      const note = this.seen.has(name) ? undefined : readNote(this.directory, name);
      if (!note) continue;
      this.seen.add(name);
      if (typeof note.sent?.id === "string") this.addSent(note.sent);
      this.halted ??= note.halted;
      this.addOfAttempts(note);
      const { items } = note.cancelled ?? {};
      if (note.cancelled)
        for (const item of Array.isArray(items) ? items : ["all" as const]) this.cancels.set(item, note);
      for (const entry of Array.isArray(note.ended) ? note.ended : []) {
        if (STATES.includes(entry?.[1]?.state)) this.ended.set(entry[0], withBound(entry[1]));
      }
    }
  }

  private addOfAttempts({ at, missing, refusedMemoryBytes, awaitedBy, released }: Note): void {
    for (const item of Array.isArray(missing) ? missing : []) this.missingSince.set(item, at);
    if (typeof refusedMemoryBytes === "number")
      this.refusedMemoryBytes = Math.min(this.refusedMemoryBytes, refusedMemoryBytes);
    if (typeof awaitedBy === "string") this.awaitedBy.add(awaitedBy);
    this.isReleased ||= released === true;
  }

  readTraces(): void {
    const byItem = groupBy(namesIn(join(this.spool, "traces")), (name) => Number.parseInt(name, 10));
    for (const [item, names] of byItem) {
      if (!this.ended.has(item)) this.add(traceAmong(this.spool, item, names));
    }
  }

  /** The dispatcher's log, up to its last whole line. */
  readLog(): void {
    let fd: number;
    try {
      fd = openSync(join(this.directory, DISPATCH_LOG), "r");
    } catch {
      return;
    }
    const buffer = Buffer.allocUnsafe(64 * 1024);
    for (let length = 1; length > 0; this.offset += length) {
      const read = readSync(fd, buffer, 0, buffer.length, this.offset);
      // A line that fills the buffer is damage, and is passed over.
      length = buffer.subarray(0, read).lastIndexOf("\n") + 1 || (read === buffer.length ? read : 0);
      for (const line of buffer.toString("utf8", 0, length).split("\n")) {
        const trace = parseObject<Trace>(line);
        this.add(trace?.attempt ? { ...trace, earlier: this.earlierThan(trace) } : trace);
      }
    }
    closeSync(fd);
  }

  /** The log does not repeat an item's earlier attempts, whose ends are further up in it. */
  private earlierThan({ item, attempt = 1 }: Trace): EndedAttempt[] | undefined {
    const last = this.traces.get(item);
    if (!last || (last.attempt ?? 1) === attempt) return last?.earlier;
    return [...(last.earlier ?? []), attemptEndedBy(last)];
  }

  private add(trace: Trace | undefined): void {
    const times = [trace?.at, trace?.startedAt ?? 0, trace?.endedAt ?? 0];
    if (trace && times.every((time) => typeof time === "number" && time >= 0 && time < 8e15)) {
      this.traces.set(trace.item, withBound(trace));
    }
  }
}

/** The meter of 0.1.0 missed spikes and other nodes, and had no key to say so. */
function withBound<Stored extends Usage>(stored: Stored): Stored {
  const hasFigures = (stored.cpuSeconds ?? stored.memoryBytes) !== undefined;
  return hasFigures ? { lowerBound: true, ...stored } : stored;
}

/** For an item that never ran. */
export function unstartedEnd(item: number, end: Pick<Trace, "state" | "reason" | "exitCode">): Trace {
  const now = Date.now();
  return { item, at: now, endedAt: now, ...end };
}

export function endedAttempt(outcome: Outcome & { certainty?: unknown }): EndedAttempt {
  const { earlier: _earlier, lastLines: _lines, certainty: _certainty, ...attempt } = outcome;
  return attempt;
}

/** As far as its own last trace tells. */
export function attemptEndedBy(trace: Trace): EndedAttempt {
  const {
    item: _item,
    attempt: _attempt,
    claim: _claim,
    id: _id,
    pid: _pid,
    start: _start,
    at,
    stopped,
    ...facts
  } = trace;
  const byStatus = trace.exitCode === 0 ? "completed" : "failed";
  const state = trace.state ?? (stopped ? "preempted" : trace.endedAt === undefined ? "lost" : byStatus);
  const seconds = trace.startedAt && ((trace.endedAt ?? at) - trace.startedAt) / 1000;
  return endedAttempt({ ...facts, state, seconds });
}
