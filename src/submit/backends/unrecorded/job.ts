// A job that allot did not submit, given the form of a submission so that it is followed like one.
// Its record is only in memory, and is made from what `Control.directory` tells.

import {
  type Control,
  hasEnded,
  type JobDirectory,
  type JobEntry,
  type Site,
} from "../../../schedulers/kit/control.js";
import { stateDirectory } from "../../../system/files.js";
import { identify } from "../../../system/process-id.js";
import type { Env } from "../../../units/env.js";
import { groupBy } from "../../../units/group.js";
import { rangesOf } from "../../../units/numbers.js";
import type { Scheduler } from "../../../units/scheduler.js";
import { type JobRecord, RECORD_VERSION } from "../../record/format.js";
import { type Item, SubmissionState, unsureItems } from "../../record/submission.js";
import type { Accounting } from "../scheduler/accounting.js";
import { stateOfEntries } from "./state.js";

/** A scheduler that is set up here, and can tell of jobs that have no record. */
export interface JobSource {
  scheduler: Scheduler;
  control: Control;
  directory: JobDirectory;
  env: Env;
  accounting: Accounting;
}

/** What the queue and the accounting have under one id, or under several. */
export interface Entries {
  queued: readonly JobEntry[];
  /** `undefined` if the accounting was not asked, or gave no answer. */
  accounted: readonly JobEntry[] | undefined;
}

export function siteOf({ env, control }: JobSource, signal: AbortSignal | undefined): Site {
  return { env, settings: {}, unreachable: control.unreachable, signal };
}

export class UnrecordedJob extends SubmissionState {
  /** When the queue's last answer was taken in. */
  listedAt = 0;
  /** Whether that answer had this job. Only then is its id known to be still its own. */
  isListed = false;
  /** When the accounting was last asked about each item's end. */
  private readonly accountAskedAt = new Map<number, number>();

  /** `entries` are of one id, and there is at least one. `findsOutput` costs a look at files for each item. */
  constructor(
    readonly source: JobSource,
    entries: Entries,
    private readonly findsOutput: boolean,
  ) {
    const current = [...entries.queued, ...sameJob(entries)];
    super(stateDirectory(source.env), recordFrom(source.scheduler, current), source.env);
    for (const part of this.record.parts.keys()) this.journal.ids.set(part, current[0]?.id ?? "");
    this.update(entries, false);
  }

  /** Whether a queued job with its id is this job, and not a later one that was given the id again. */
  isSame({ submittedAt, requeued, cwd }: JobEntry): boolean {
    return requeued ? cwd === this.record.cwd : submittedAt === this.record.submittedAt;
  }

  /** `queueIsWhole`: whatever has ended since the last answer is still in the queue. */
  update({ queued, accounted }: Entries, queueIsWhole: boolean): void {
    const own = queued.filter((entry) => this.isSame(entry));
    const isReused = own.length === 0 && queued.length > 0;
    const accounts = isReused
      ? []
      : accounted?.filter(({ submittedAt }) => submittedAt >= this.record.submittedAt);
    const [inQueue, inAccounts] = [byIndex(own), byIndex(accounts ?? [])];
    for (const item of unsureItems(this)) {
      const index = this.indexOf(item);
      const [entry, account] = [inQueue.get(index), inAccounts.get(index)];
      if (accounted && (!entry || hasEnded(entry.state))) this.accountAskedAt.set(item.number, Date.now());
      // An entry among the waiting elements is out of date only if the queue has the rest of the array.
      const isAccounted = inAccounts.size > 0 && (!account || own.length > 0);
      const hasOthers = isAccounted || (queueIsWhole && own.length > 0);
      const state = stateOfEntries({
        queued: entry,
        account,
        before: item.outcome,
        shape: this.shapeOf(item),
        accounting: this.source.accounting,
        askedAt: this.accountAskedAt.get(item.number),
        wouldShowStart: index !== undefined && hasOthers,
      });
      const output =
        entry?.output() ?? item.outcome.output ?? (this.findsOutput ? account?.output() : undefined);
      this.settle(item, { ...state, output });
    }
    this.isListed = own.length > 0;
    this.listedAt = Date.now();
    this.problem = this.source.accounting.silence;
  }

  indexOf({ number }: Item): number | undefined {
    return this.record.kind === "array" ? number : undefined;
  }
}

/** The accounting's entries, less those of an earlier job that had the queued one's id. */
function sameJob({ queued, accounted = [] }: Entries): JobEntry[] {
  const submitted = queued.find(({ requeued }) => !requeued)?.submittedAt;
  return accounted.filter(({ submittedAt }) => submitted === undefined || submittedAt >= submitted);
}

function byIndex(entries: readonly JobEntry[]): Map<number | undefined, JobEntry> {
  return new Map(entries.map((entry) => [entry.index, entry]));
}

/** Of two entries for one element, the earlier in the list counts. */
function recordFrom(scheduler: Scheduler, entries: readonly JobEntry[]): JobRecord {
  const first = entries[0] as JobEntry;
  const isArray = entries.some(({ index }) => index !== undefined);
  const elements = [...byIndex(entries.toReversed()).values()]
    .filter(({ index }) => !isArray || index !== undefined)
    .sort((a, b) => (a.index ?? 0) - (b.index ?? 0));
  const alike = [...groupBy(elements, ({ request }) => JSON.stringify(request)).values()];
  return {
    version: RECORD_VERSION,
    tag: `unrecorded-${first.id}`,
    scheduler,
    submittedAt: entries.reduce((least, { submittedAt }) => Math.min(least, submittedAt), Infinity),
    submitter: identify(),
    command: entries.find(({ command }) => command.length > 0)?.command ?? [],
    script: null,
    shell: null,
    cwd: first.cwd,
    output: null,
    errors: null,
    framework: null,
    threads: null,
    profile: null,
    setup: [],
    variables: {},
    cleanEnv: false,
    kind: isArray ? "array" : "job",
    columns: null,
    maxRunning: null,
    requests: alike.map((group) => group[0]?.request ?? {}),
    parts: alike.map((group, request) => ({
      request,
      items: rangesOf(group.map(({ index }) => index ?? 0)),
      array: isArray,
      maxRunning: null,
      behind: null,
    })),
    after: [],
    site: { variables: {}, clients: null, settings: {} },
    spool: null,
  };
}
