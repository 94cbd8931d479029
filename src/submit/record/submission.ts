import { rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { AllotError } from "../../errors.js";
import { type FullShape, fullShapeOf } from "../../request/shape.js";
import { hasEnded, type Target } from "../../schedulers/kit/control.js";
import { CONTROLS } from "../../schedulers/tables/control.js";
import { stateDirectory, tolerate } from "../../system/files.js";
import { processLives } from "../../system/process-id.js";
import type { Env } from "../../units/env.js";
import { sameHost } from "../../units/host-list.js";
import { isOwnArray, itemsOf, type JobRecord, readRecord, requestPlaceOf } from "./format.js";
import { Journal } from "./journal/journal.js";
import { addCancelNote, addNote } from "./journal/notes.js";
import type { Outcome, SentPart } from "./journal/types.js";
import type { ItemState } from "./outcome.js";
import { lookUp, recordDirectory, wholeTag } from "./store.js";
import { ENVIRONMENT_FILE } from "./variables.js";

/** One item of a submission. */
export interface Item {
  number: number;
  part: number;
  /** Its place in its part, from 0. */
  position: number;
  outcome: ItemState;
  missingSince: number | undefined;
  /** Its last attempt's, where that may differ from its part's. */
  shape?: FullShape;
  /** Why its output could not all be copied from where it ran, when this process asked for that. */
  outputProblem?: string | undefined;
}

/** A whole submission, or one item of it. */
export interface Selection {
  submission: SubmissionState;
  item: number | null;
}

/** One that another submission waits for. */
export interface EarlierJob extends Selection {
  /** Any end of it will do. */
  any?: boolean | undefined;
  runsAgain?: boolean | undefined;
}

/** A process that cannot be seen from here is taken to live for this long after its last sign. */
export const SILENCE_MS = 5 * 60_000;
/** For this long after a job goes missing, its last file or its accounting entry may still be on the way. */
export const GRACE_MS = 20_000;

/** Between an item's TERM and its KILL. */
export const KILL_AFTER_MS = 10_000;

const UNSEEN: ItemState = { state: "pending", certainty: "open" };

/** A record, and all that this process has learnt of it. */
export class SubmissionState {
  readonly record: JobRecord;
  readonly directory: string;
  readonly spool: string;
  /** False for a job that allot did not submit, whose record is made from its scheduler's word and never stored. */
  readonly isRecorded: boolean;

  readonly journal: Journal;
  readonly shapes: FullShape[];
  /** By number. */
  readonly items: Item[];

  /** Why the scheduler could not be asked last time. */
  problem: AllotError | undefined;
  private earlier: EarlierJob[] | undefined;
  private readonly kept: SubmissionState[] = [];
  private readonly unsaved: [number, Outcome][] = [];

  constructor(
    readonly state: string,
    source: string | JobRecord,
    readonly env: Env,
    name?: string,
  ) {
    const isTag = typeof source === "string";
    this.isRecorded = isTag;
    this.directory = recordDirectory(state, isTag ? source : source.tag);
    this.record = isTag ? readRecord(this.directory, name ?? `job ${source}`) : source;
    const { record } = this;
    this.spool = record.spool ?? this.directory;

    this.journal = new Journal(this.directory, this.spool);
    this.journal.readNotes();
    this.shapes = record.requests.map(fullShapeOf);

    this.items = record.parts
      .flatMap((each, part) =>
        itemsOf(each).map((number, position) => ({
          number,
          part,
          position,
          outcome: UNSEEN,
          missingSince: undefined,
        })),
      )
      .sort((a, b) => a.number - b.number);
  }

  /** The scheduler's id for the first part; until that is known, the tag. */
  get ownId(): string {
    return this.journal.ids.get(0) ?? wholeTag(this.record.tag);
  }

  idOf(item: number | null = null): string {
    const suffix = item === null || this.record.kind === "job" ? "" : `_${item}`;
    return `${this.record.scheduler}:${this.journal.aliases.get(0) ?? this.ownId}${suffix}`;
  }

  shapeOf({ part, shape }: Item): FullShape {
    return shape ?? (this.shapes[requestPlaceOf(this.record, part)] as FullShape);
  }

  /** The same record, with items of its own. The jobs that it waits for are shared. */
  reopened(): SubmissionState {
    const other = new SubmissionState(this.state, this.record.tag, this.env);
    other.earlier = this.after;
    return other;
  }

  /** Has another record saved whenever this one is. */
  keepWith(other: SubmissionState): SubmissionState {
    this.kept.push(other);
    return other;
  }

  /** The cluster that has it, where that is known. */
  get cluster(): string | undefined {
    return this.journal.cluster ?? this.record.site.settings.ownCluster;
  }

  targetOf(part: number): Target | undefined {
    const id = this.journal.ids.get(part);
    if (id === undefined) return undefined;
    const tag = this.isRecorded ? this.record.tag : undefined;
    return { id, array: this.record.parts[part]?.array ?? false, cluster: this.cluster, tag };
  }

  /** The jobs that it waits for. One whose record has gone is left out. */
  get after(): EarlierJob[] {
    this.earlier ??= this.record.after.flatMap(({ tag, item, any, runsAgain }) => {
      try {
        return [{ submission: new SubmissionState(this.state, tag, this.env), item, any, runsAgain }];
      } catch {
        return [];
      }
    });
    return this.earlier;
  }

  /** Whether the command that submits it is still at work. */
  get isBeingSent(): boolean {
    const { submitter, submittedAt } = this.record;
    return !this.journal.halted && (processLives(submitter) ?? Date.now() - submittedAt < SILENCE_MS);
  }

  noteSent(part: number, id: string, place: Pick<SentPart, "cluster" | "alias"> = {}): void {
    const sent = { part, id, ...place };
    addNote(this.directory, { sent });
    this.journal.addSent(sent);
  }

  settle(item: Item, outcome: ItemState): void {
    item.outcome = outcome;
    if (isSure(item)) this.journal.traces.delete(item.number);
  }

  /** As `settle`, for an end that a scheduler will forget. `save` writes it down. */
  settleAndKeep(item: Item, state: ItemState): void {
    this.settle(item, state);
    if (!isSure(item) || this.journal.ended.has(item.number)) return;
    const { certainty: _, ...outcome } = state;
    this.journal.ended.set(item.number, outcome);
    this.unsaved.push([item.number, outcome]);
  }

  save(): void {
    for (const other of this.kept) other.save();
    if (this.unsaved.length === 0) return;
    try {
      addNote(this.directory, { ended: this.unsaved.splice(0) });
      if (this.items.every(isSure)) {
        rmSync(join(this.spool, ENVIRONMENT_FILE), { force: true });
      }
    } catch {
      // A full or read-only disk must not hide a job's state.
    }
  }
}

/** From its record's directory, as a job knows it. */
export function openAt(directory: string, env: Env): SubmissionState {
  return new SubmissionState(dirname(dirname(directory)), basename(directory), env);
}

export function select(id: string, env: Env, known = new Map<string, SubmissionState>()): Selection {
  const state = stateDirectory(env);
  const { tag, item, index, id: partId, cluster } = lookUp(state, id);
  const open = (each: string): SubmissionState => {
    const submission = known.get(each) ?? new SubmissionState(state, each, env, id);
    known.set(each, submission);
    return submission;
  };
  if (cluster !== undefined) refuseOtherServer(id, cluster, open(tag));
  // The scheduler's id for any attempt, or for a follow-up job, leads to the whole submission.
  return selectionOf(open(wholeTag(tag)), index === undefined ? item : itemAtIndex(open(tag), partId, index));
}

function refuseOtherServer(typed: string, named: string, submission: SubmissionState): void {
  const { cluster } = submission;
  if (cluster === undefined || sameHost(named, cluster)) return;
  throw new AllotError("not-found", `there is no record of a job ${typed}`, {
    hint: `${submission.idOf()} is a job of the server ${cluster}`,
  });
}

/** The item that its scheduler knows as this element of the array `id`. */
function itemAtIndex({ record, journal, items }: SubmissionState, id: string, index: number): number {
  if (record.kind === "job" || isOwnArray(record) || record.steering?.workers || record.scheduler === "local")
    return index;
  const wanted = index - CONTROLS[record.scheduler].firstIndex;
  const item = items.find(({ part, position }) => journal.ids.get(part) === id && position === wanted);
  if (item) return item.number;
  throw new AllotError("not-found", `the array ${record.scheduler}:${id} has no element ${index}`);
}

export function selectionOf(submission: SubmissionState, item: number | null): Selection {
  if (
    item === null ||
    (submission.record.kind !== "job" && submission.items.some(({ number }) => number === item))
  ) {
    return { submission, item };
  }
  const [first, last] = [submission.items[0]?.number, submission.items.at(-1)?.number];
  throw new AllotError("not-found", `${submission.idOf()} has no item ${item}`, {
    hint: submission.record.kind === "job" ? "it is not a sweep" : `its items are ${first} to ${last}`,
  });
}

export function itemsIn({ submission, item }: Selection): Item[] {
  return item === null ? submission.items : submission.items.filter(({ number }) => number === item);
}

export function isOver(selection: Selection): boolean {
  return itemsIn(selection).every(({ outcome }) => hasEnded(outcome.state));
}

export function isSure({ outcome }: Item): boolean {
  return outcome.certainty === "sure";
}

/** Whether an item has ended, and is not just missing for the moment. */
export function isDone(submission: SubmissionState, item: Item): boolean {
  if (item.outcome.state !== "lost" || isSure(item)) {
    item.missingSince = undefined;
    return hasEnded(item.outcome.state);
  }
  item.missingSince ??= Date.now();
  const lastSign = submission.journal.traces.get(item.number)?.at ?? Date.now();
  return Date.now() - item.missingSince > GRACE_MS || Date.now() - lastSign > 3 * SILENCE_MS;
}

/** How the jobs that it waits for stand: the first that failed, and the first that has not ended as it must. */
export function gateOf(
  submission: SubmissionState,
  earlierJobs = submission.after,
): { failed: string | undefined; waiting: string | undefined } {
  const first = (test: (earlier: EarlierJob, item: Item) => boolean): string | undefined => {
    const found = earlierJobs.find((each) => itemsIn(each).some((item) => test(each, item)));
    return found?.submission.idOf(found.item);
  };
  // Only a job that has ended is pruned.
  const gone = submission.record.after.find(
    ({ tag, any }) => !any && !submission.after.some((each) => each.submission.record.tag === tag),
  );
  const isPassed = ({ submission: earlier, any }: EarlierJob, item: Item): boolean =>
    any ? isDone(earlier, item) : item.outcome.state === "completed";
  return {
    failed: gone?.id ?? first((each, item) => !isPassed(each, item) && isDone(each.submission, item)),
    waiting: first((each, item) => !isPassed(each, item)),
  };
}

export function unsureItems({ items }: SubmissionState): Item[] {
  return items.filter((item) => !isSure(item));
}

export function unendedItems(selection: Selection): Item[] {
  return itemsIn(selection).filter(({ outcome }) => !hasEnded(outcome.state));
}

/** The same for submissions that one call to a scheduler can serve. */
export function siteKey({ record, journal, isRecorded }: SubmissionState): string {
  return JSON.stringify([record.scheduler, record.site, journal.cluster, isRecorded]);
}

export function stillBeingSubmitted(submission: SubmissionState): AllotError {
  return new AllotError("failed", `${submission.idOf()} is still being submitted`, {
    hint: "try again in a moment",
  });
}

/** Once a scheduler has taken the cancellation, which holds whether or not it can be written down. */
export function noteCancelled({ submission, item }: Selection): void {
  tolerate(() => addCancelNote(submission.directory, item));
}
