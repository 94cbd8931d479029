// Which of the items that are due go in one sending, and with how much memory.

import { extrasFor } from "../../../../request/extras.js";
import type { Finisher } from "../../../../schedulers/kit/finish.js";
import { groupBy } from "../../../../units/group.js";
import { trialItems } from "../../../attempts/trial.js";
import { itemsOf, type JobRecord, requestOfPart } from "../../../record/format.js";
import { SAMPLES_KEPT } from "../../../sizing/rule.js";
import { learnedFor, withEarlierJobs } from "../../../sizing/samples.js";
import { partsOf } from "../../split.js";
import { arrayLimitOf, forLaterSending, withMemory } from "../prepared.js";
import type { SendingJobs } from "../sender.js";

/** Where jobs that wait cannot be resized, a sending takes a few items, or this many for each run that is known. */
const NEW_ITEMS = { least: 5, forEachRun: 20 };
/** To wait for a sending's last item costs time, which is only worth it for this many times as many. */
const WORTH_WAITING = 4;

/** One item's job. */
export interface ItemJob {
  number: number;
  /** In the whole submission's record. */
  part: number;
  /** For each node; by default its request's. */
  memoryBytes: number | undefined;
  isFirstAttempt: boolean;
}

export function firstJobs(record: JobRecord, finisher: Finisher, learns: boolean): SendingJobs {
  const memories = record.parts.map(({ request }) => (learns ? learnedFor(record, request, []) : undefined));
  const all = record.parts
    .flatMap((each, part) =>
      itemsOf(each).map((number) => ({
        number,
        part,
        memoryBytes: memories[part]?.bytes,
        isFirstAttempt: true,
      })),
    )
    .sort((a, b) => a.number - b.number);
  // A script's own array goes as its directive has it.
  if (record.kind === "array") {
    const requests = record.requests.map((request) => withMemory(request, memories[0]?.bytes));
    return { requests, parts: record.parts };
  }
  const jobs = record.steering?.trial ? trialItems(record, all) : newItemsNow(record, finisher, all, 0);
  return jobsFor(record, jobs, finisher, true);
}

/** Of the items that have not been sent, those that go now. `sent` is how many others have been. */
export function newItemsNow<Item>(
  record: JobRecord,
  finisher: Finisher,
  items: readonly Item[],
  sent: number,
): readonly Item[] {
  const runs = sent + withEarlierJobs(record, 0, []).length;
  const isResized = finisher.resize && !(finisher.makesCappedLate && record.maxRunning);
  if (!record.steering?.learn || isResized || runs >= SAMPLES_KEPT) return items;
  const most = Math.max(NEW_ITEMS.least, runs * NEW_ITEMS.forEachRun);
  return items.length > WORTH_WAITING * most ? items.slice(0, most) : items;
}

export function jobsFor(
  record: JobRecord,
  jobs: readonly ItemJob[],
  finisher: Finisher,
  isFirstSending: boolean,
): SendingJobs {
  // First attempts are kept apart, since only they are resized.
  const keyOf = ({ part, memoryBytes, isFirstAttempt }: ItemJob): string =>
    `${record.parts[part]?.request} ${memoryBytes} ${isFirstAttempt}`;
  const groups = [...groupBy(jobs, keyOf).values()];
  const firsts = groups.map(([first]) => first as ItemJob);
  const requests = firsts.map(({ part, memoryBytes }) => {
    const request = withMemory(requestOfPart(record, part), memoryBytes);
    return isFirstSending ? request : forLaterSending(request, record, finisher);
  });
  const ownCap = finisher.arrayCap?.(extrasFor(record.requests[0]?.extraArgs, record.scheduler));
  const parts = partsOf(
    groups.map((group) => group.map(({ number }) => number)),
    firsts.map(({ part }) => arrayLimitOf(record, part)),
    record.maxRunning ?? ownCap ?? null,
  );
  return { requests, parts };
}
