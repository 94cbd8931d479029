// What has become of a submission. Every file has one writer, so none needs a lock or a shared append.
// A note or trace that is damaged is passed over, and the scheduler is asked instead.

import { closeSync, openSync, readSync } from "node:fs";
import { join } from "node:path";
import { STATES } from "../../../schedulers/kit/control.js";
import { namesIn } from "../../../system/files.js";
import { groupBy } from "../../../units/group.js";
import { MiB } from "../../../units/memory.js";
import { parseObject } from "../../../units/shape-check.js";
import type { Usage } from "../../../units/usage.js";
import { DISPATCH_LOG } from "./dispatcher-files.js";
import { attemptEndedBy } from "./ended-attempt.js";
import { readNote } from "./notes.js";
import { traceAmong } from "./traces.js";
import type { EndedAttempt, Note, Outcome, SentPart, Trace } from "./types.js";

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
