import { delimiter } from "node:path";
import type { Control, Report, Site, Target } from "../../../schedulers/kit/control.js";
import { pickVariables } from "../../../units/env.js";
import { isOwnArray, type JobRecord } from "../../record/format.js";
import { aliasOf, linkId, tagOf } from "../../record/store.js";
import { type Item, SubmissionState, unendedItems } from "../../record/submission.js";
import { Accounting } from "./accounting.js";

/** Reports by `reportKey`. */
export type Reports = Map<string, Report>;

/** A submission in its scheduler's terms, and what that has said of it. */
export class SchedulerView {
  /** The queue as last listed, and the accounting. */
  queue: Reports = new Map();
  readonly accounts: Reports = new Map();
  /** The ids that the scheduler was last asked about, and when it answered. */
  listed = new Set<string>();
  listedAt: number | undefined;
  /** Why its jobs wait, by id, where that took a call of its own. */
  reasons: Map<string, string> | undefined;
  readonly accounting = new Accounting();
  /** When the accounting was last asked about each item's end. */
  readonly accountAskedAt = new Map<number, number>();

  constructor(
    readonly submission: SubmissionState,
    readonly control: Control,
  ) {}

  /** The scheduler that took it, whatever this shell is set up for. */
  site(signal?: AbortSignal): Site {
    const { env, record, journal } = this.submission;
    const { variables, clients, settings } = record.site;
    const kept = pickVariables(env, (name) => !this.control.siteVariables.test(name));
    const PATH = [env.PATH, clients].filter(Boolean).join(delimiter);
    return {
      env: { ...kept, ...variables, PATH },
      settings,
      cluster: journal.cluster,
      unreachable: this.control.unreachable,
      signal,
    };
  }

  /** An item's index in its array. */
  indexOf({ number, part, position }: Item): number | undefined {
    const { record } = this.submission;
    if (isOwnArray(record)) return number;
    return record.parts[part]?.array ? position + this.control.firstIndex : undefined;
  }

  /** The parts that hold these items, if they were sent and their ids are still theirs. */
  targetsOf(items: readonly Item[]): Target[] {
    const { state, record, journal, isRecorded } = this.submission;
    const parts = [...new Set(items.map(({ part }) => part))];
    const hasItsId = (part: number): boolean => {
      const id = journal.aliases.get(part) ?? journal.ids.get(part) ?? "";
      return (tagOf(state, record.scheduler, id) || record.tag) === record.tag;
    };
    // The parts of a job with no record are all one job.
    const own = isRecorded ? parts.filter(hasItsId) : parts.slice(0, 1);
    return own.flatMap((part) => this.submission.targetOf(part) ?? []);
  }

  /** What has not ended of the whole submission, or of its one item. */
  openTargets(item: number | null): Target[] {
    const open = unendedItems({ submission: this.submission, item });
    const index = item !== null && open[0] ? this.indexOf(open[0]) : undefined;
    return this.targetsOf(open).map((target) => ({ ...target, index }));
  }

  reportOf(reports: Reports, item: Item): Report | undefined {
    const { journal, record } = this.submission;
    const id = journal.ids.get(item.part);
    if (id === undefined) return undefined;
    const index = this.indexOf(item);
    // What is left of an array whose waiting elements were cancelled says nothing of one that ran.
    const ranApart = this.control.listsEndsFor && index !== undefined && journal.traces.has(item.number);
    // Some schedulers number even a job that is alone.
    const report =
      reports.get(reportKey(id, index ?? 0)) ?? (ranApart ? undefined : reports.get(reportKey(id)));
    return report?.tag === undefined || report.tag.includes(record.tag) ? report : undefined;
  }

  noteSent(part: number, id: string, cluster = this.submission.journal.cluster): void {
    const { state, record } = this.submission;
    const isTaken = this.control.clusterIn && this.isTakenElsewhere(id, cluster);
    const alias = isTaken ? aliasOf(id, cluster ?? this.submission.cluster) : undefined;
    this.submission.noteSent(part, id, { cluster, alias });
    linkId(state, record.scheduler, alias ?? id, record.tag);
  }

  /** Whether a job on another cluster goes by this id. It keeps it, or a cancel meant for it would end this one. */
  private isTakenElsewhere(id: string, cluster: string | undefined): boolean {
    const { state, record, env } = this.submission;
    const tag = tagOf(state, record.scheduler, id);
    if (!tag || tag === record.tag) return false;
    try {
      const other = new SubmissionState(state, tag, env);
      const own = cluster ?? this.submission.cluster;
      // Where no cluster was named for either, one that is not known is taken to be the same.
      const isKnown = (cluster ?? other.journal.cluster) !== undefined || Boolean(own && other.cluster);
      return isKnown && own !== other.cluster;
    } catch {
      // Its record has been pruned, or is damaged.
      return false;
    }
  }
}

const views = new WeakMap<SubmissionState, SchedulerView>();

export function viewOf(submission: SubmissionState, control: Control): SchedulerView {
  const view = views.get(submission) ?? new SchedulerView(submission, control);
  views.set(submission, view);
  return view;
}

/** The reports of these jobs, by `reportKey`. */
export function reportsFor(reports: readonly Report[], targets: readonly Target[]): Reports {
  const ids = new Set(targets.map(({ id }) => id));
  const wanted = reports.filter(({ id }) => ids.has(id));
  return new Map(wanted.map((report) => [reportKey(report.id, report.index), report]));
}

export function reportKey(id: string, index?: number): string {
  return `${id}_${index ?? ""}`;
}

/** Whether a part is submitted on hold, for allot to release. */
export function isHeld(control: Control, { after, parts }: JobRecord, part: number): boolean {
  if (control.waitsFor !== "nothing") return after.some(({ runsAgain }) => runsAgain);
  return after.length > 0 || parts[part]?.behind !== null;
}
