import { rmSync } from "node:fs";
import { join } from "node:path";
import { AllotError } from "../../errors.js";
import { type FullShape, fullShapeOf } from "../../request/shape.js";
import { hasEnded, type Target } from "../../schedulers/kit/control.js";
import { CONTROLS } from "../../schedulers/tables/control.js";
import { stateDirectory, tolerate } from "../../system/files.js";
import { processLives } from "../../system/process-id.js";
import type { Env } from "../../units/env.js";
import { itemsOf, type JobRecord, readRecord } from "./format.js";
import { addCancelNote, addNote, Journal, type Outcome, type SentPart } from "./journal.js";
import type { ItemState } from "./outcome.js";
import { lookUp, recordDirectory } from "./store.js";
import { ENVIRONMENT_FILE } from "./variables.js";

/** One item of a submission. */
export interface Item {
  number: number;
  part: number;
  /** Its place in its part, from 0. */
  position: number;
  outcome: ItemState;
  missingSince: number | undefined;
}

/** A whole submission, or one item of it. */
export interface Selection {
  submission: SubmissionState;
  item: number | null;
}

/** A process that cannot be seen from here is taken to live for this long after its last sign. */
export const SILENCE_MS = 5 * 60_000;
/** For this long after a job goes missing, its last file or its accounting entry may still be on the way. */
const GRACE_MS = 20_000;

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
  private earlier: Selection[] | undefined;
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
    return this.journal.ids.get(0) ?? this.record.tag;
  }

  idOf(item: number | null = null): string {
    const suffix = item === null || this.record.kind === "job" ? "" : `_${item}`;
    return `${this.record.scheduler}:${this.journal.aliases.get(0) ?? this.ownId}${suffix}`;
  }

  shapeOf({ part }: Item): FullShape {
    return this.shapes[this.record.parts[part]?.request ?? 0] as FullShape;
  }

  targetOf(part: number): Target | undefined {
    const id = this.journal.ids.get(part);
    if (id === undefined) return undefined;
    const tag = this.isRecorded ? this.record.tag : undefined;
    return { id, array: this.record.parts[part]?.array ?? false, cluster: this.journal.cluster, tag };
  }

  /** The jobs that it waits for. One whose record has gone is left out. */
  get after(): Selection[] {
    this.earlier ??= this.record.after.flatMap(({ tag, item }) => {
      try {
        return [{ submission: new SubmissionState(this.state, tag, this.env), item }];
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

export function select(id: string, env: Env, known = new Map<string, SubmissionState>()): Selection {
  const state = stateDirectory(env);
  const { tag, item, index, id: partId } = lookUp(state, id);
  const submission = known.get(tag) ?? new SubmissionState(state, tag, env, id);
  known.set(tag, submission);
  return selectionOf(submission, index === undefined ? item : itemAtIndex(submission, partId, index));
}

/** The item that its scheduler knows as this element of the array `id`. */
function itemAtIndex({ record, journal, items }: SubmissionState, id: string, index: number): number {
  if (record.kind !== "sweep" || record.scheduler === "local") return index;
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

/** How the jobs that it waits for stand: the first that failed, and the first that has not completed. */
export function gateOf(submission: SubmissionState): {
  failed: string | undefined;
  waiting: string | undefined;
} {
  const first = (test: (earlier: SubmissionState, item: Item) => boolean): string | undefined => {
    const found = submission.after.find((each) => itemsIn(each).some((item) => test(each.submission, item)));
    return found?.submission.idOf(found.item);
  };
  const gone = submission.record.after.find(
    ({ tag }) => !submission.after.some((each) => each.submission.record.tag === tag),
  );
  return {
    failed: gone?.id ?? first((earlier, item) => item.outcome.state !== "completed" && isDone(earlier, item)),
    waiting: first((_, { outcome }) => outcome.state !== "completed"),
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
/** Once a scheduler has taken the cancellation, which holds whether or not it can be written down. */
export function noteCancelled({ submission, item }: Selection): void {
  tolerate(() => addCancelNote(submission.directory, item));
}
