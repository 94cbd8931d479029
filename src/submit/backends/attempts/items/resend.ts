// The next sending: the items that are due, each with the memory that it has grown to or is learned to need.

import { fullShapeOf } from "../../../../request/shape.js";
import type { Finisher } from "../../../../schedulers/kit/finish.js";
import { tailOf } from "../../../../system/files.js";
import { maxOf } from "../../../../units/numbers.js";
import { nextAttempt, rulesOf } from "../../../attempts/policy.js";
import { requestPlaceOf } from "../../../record/format.js";
import { addNote } from "../../../record/journal/notes.js";
import type { EndedAttempt } from "../../../record/journal/types.js";
import { outputPath } from "../../../record/output-path.js";
import type { Item, SubmissionState } from "../../../record/submission.js";
import { writeLearned, writeRecentSamples } from "../../../sizing/learned-file.js";
import { learnedFor, samplesByRequest } from "../../../sizing/samples.js";
import { preparedFrom } from "../prepared.js";
import { asManyAsTaken, isAboutMemory, type Sender, unlessRefused, wasRefused } from "../sender.js";
import type { Sendings } from "../sendings.js";
import { type ItemJob, jobsFor, newItemsNow } from "./jobs.js";
import type { DueItem } from "./read-files.js";

export async function resend(sendings: Sendings, due: readonly DueItem[], sender: Sender): Promise<void> {
  const { whole, nextTag: tag } = sendings;
  const { record } = whole;
  const { inner, finisher, signal } = sender;
  const again = due.filter(({ attempts }) => attempts.length > 0);
  const unsent = due.filter(({ attempts }) => attempts.length === 0).map(({ item }) => item);
  const fresh = newItemsNow(record, finisher, unsent, whole.items.length - unsent.length);
  const earlier = Object.fromEntries(
    again.map(({ item, attempts }) => [item.number, withFailedNode(whole, item.number, attempts, finisher)]),
  );
  const failed = Object.values(earlier).flatMap((attempts) =>
    attempts.flatMap((each) => each.failedNode ?? []),
  );
  const send = (avoid: string[], count: number): Promise<unknown> =>
    unlessRefused(Boolean(record.steering?.learn) && fresh.length > 0, (learns) => {
      const resends = { id: whole.ownId, spool: whole.spool, earlier, avoid };
      const jobs = jobsFor(record, sized(whole, again, fresh.slice(0, count), learns), finisher, false);
      return inner.send(preparedFrom(whole, { tag, resends, ...jobs }, signal));
    });
  try {
    await asManyAsTaken(sendings, { tag, count: fresh.length }, (count) =>
      send([...new Set(failed)], count).catch((error) => {
        // It may need those very nodes.
        if (failed.length > 0 && wasRefused(error)) return send([], count);
        throw error;
      }),
    );
  } catch (error) {
    const grown = again.flatMap(({ next }) => next.memoryBytes ?? []);
    if (grown.length === 0 || !isAboutMemory(error)) throw error;
    addNote(whole.directory, { refusedMemoryBytes: maxOf(grown) });
  }
}

/** It writes down what it has learned, for the jobs that go on from there. */
function sized(
  whole: SubmissionState,
  again: readonly DueItem[],
  fresh: readonly Item[],
  learns: boolean,
): ItemJob[] {
  const { record, spool } = whole;
  const samples = record.steering?.learn ? samplesByRequest(whole) : new Map<number, never>();
  const requestOf = ({ part }: Item): number => requestPlaceOf(record, part);
  const amounts = new Map<number, number | undefined>();
  for (const request of record.steering?.learn ? new Set(fresh.map(requestOf)) : []) {
    const own = samples.get(request) ?? [];
    const learned = learns ? learnedFor(record, request, own) : undefined;
    amounts.set(request, learned?.bytes);
    writeLearned(spool, request, learned);
    writeRecentSamples(spool, request, own);
  }
  const grownTo = ({ item, attempts }: DueItem): number | undefined =>
    nextAttempt(rulesOf(record, item.part, samples.get(requestOf(item))), attempts)?.memoryBytes ??
    attempts.at(-1)?.askedMemoryBytes;
  const jobOf = (
    { number, part }: Item,
    memoryBytes: number | undefined,
    isFirstAttempt: boolean,
  ): ItemJob => {
    return { number, part, memoryBytes, isFirstAttempt };
  };
  return [
    ...again.map((each) => jobOf(each.item, grownTo(each), false)),
    ...fresh.map((item) => jobOf(item, amounts.get(requestOf(item)), true)),
  ];
}

/** The first node, if that fell silent; otherwise the one that the job's output names. */
function withFailedNode(
  { record, ownId }: SubmissionState,
  item: number,
  attempts: readonly EndedAttempt[],
  finisher: Finisher,
): EndedAttempt[] {
  const last = attempts.at(-1);
  if (last?.state !== "lost" || last.output === undefined) return [...attempts];
  const errors = record.errors === null ? last.output : outputPath(record, ownId, item, record.errors);
  const isAlone = fullShapeOf(record.requests[0] ?? {}).nodes === 1;
  const failedNode =
    isAlone || last.endedAt === undefined ? last.node : finisher.failedNodeIn?.(tailOf(errors));
  return [...attempts.slice(0, -1), { ...last, failedNode }];
}
