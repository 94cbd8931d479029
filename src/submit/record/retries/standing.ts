// Where a sweep's items stand, once their later retries are counted.

import { hasEnded } from "../../../schedulers/kit/control.js";
import { groupBy } from "../../../units/group.js";
import { type Item, itemsIn, type Selection, type SubmissionState } from "../submission.js";
import { retriesOf } from "./links.js";

/** An item in one of the submissions that have it. */
export interface ItemRun {
  submission: SubmissionState;
  item: Item;
}

/** An item as it stands after its retries. Its outcome and shape are those of its last run. */
export interface StandingItem extends Item {
  /** If it has been retried: each of its runs, the first one too. */
  runs?: ItemRun[];
}

export function standingItems(selection: Selection): StandingItem[] {
  const { submission } = selection;
  const items = itemsIn(selection);
  const retries = retriesOf(submission);
  if (retries.length === 0) return items;
  const later = groupBy(
    retries.flatMap((retry) => retry.items.filter(counts).map((item) => ({ submission: retry, item }))),
    ({ item }) => item.number,
  );
  return items.map((item) => {
    const runs = later.get(item.number) ?? [];
    const last = runs.at(-1);
    if (!last) return item;
    const shape = last.submission.shapeOf(last.item);
    return { ...item, outcome: last.item.outcome, shape, runs: [{ submission, item }, ...runs] };
  });
}

/** A retry that was cancelled before the item started leaves it as it was. */
function counts({ outcome: { state, startedAt, earlier } }: Item): boolean {
  return state !== "cancelled" || startedAt !== undefined || Boolean(earlier?.length);
}

/** A selection, and as much of each later retry as is part of it. */
export function withRetries(selection: Selection): Selection[] {
  const { submission, item } = selection;
  const retries = retriesOf(submission).map((retry) => ({ submission: retry, item }));
  if (retries.length === 0) return [selection];
  const numbers = new Set(itemsIn(selection).map(({ number }) => number));
  return [selection, ...retries.filter((retry) => itemsIn(retry).some(({ number }) => numbers.has(number)))];
}

export function runsOf(submission: SubmissionState, item: StandingItem): ItemRun[] {
  return item.runs ?? [{ submission, item }];
}

export function lastRunOf(submission: SubmissionState, item: StandingItem): ItemRun {
  return item.runs?.at(-1) ?? { submission, item };
}

/**
 * What has not ended of a selection and of its retries, in the fewest selections. A submission is taken whole
 * if the rest of its items pass `mayJoin`.
 */
export function unendedSelections(selection: Selection, mayJoin: (item: Item) => boolean): Selection[] {
  const open = standingItems(selection)
    .filter(({ outcome }) => !hasEnded(outcome.state))
    .map((item) => lastRunOf(selection.submission, item));
  return [...groupBy(open, (run) => run.submission)].flatMap(([submission, runs]): Selection[] => {
    if (selection.item !== null) return [{ submission, item: selection.item }];
    const items = new Set(runs.map(({ item }) => item));
    const isWhole = submission.items.every((item) => items.has(item) || mayJoin(item));
    return isWhole
      ? [{ submission, item: null }]
      : runs.map(({ item }) => ({ submission, item: item.number }));
  });
}

export function hasFailed({ outcome }: Item): boolean {
  return hasEnded(outcome.state) && outcome.state !== "completed";
}
