// The jobs of a sending of workers, and how large each is.

import type { Finisher } from "../../../schedulers/kit/finish.js";
import { groupBy } from "../../../units/group.js";
import { maxOf } from "../../../units/numbers.js";
import { formatTime } from "../../../units/time.js";
import type { JobRecord } from "../../record/format.js";
import { addNote } from "../../record/journal/notes.js";
import { writeLearned } from "../../sizing/learned-file.js";
import { ceilingOf, learnedFor, samplesByRequest } from "../../sizing/samples.js";
import { arrayLimitOf, forLaterSending, preparedFrom, withMemory } from "../attempts/prepared.js";
import {
  asManyAsTaken,
  isAboutMemory,
  type Sender,
  type SendingJobs,
  unlessRefused,
} from "../attempts/sender.js";
import type { Sendings } from "../attempts/sendings.js";
import { partsOf } from "../split.js";
import type { DueTurn } from "./claims.js";

/** `memories` has each worker's, for each node; by default the request's. `later` is given for all but the first sending. */
export function workerJobs(
  record: JobRecord,
  memories: readonly (number | undefined)[],
  later: Finisher | undefined,
): SendingJobs {
  const time = formatTime(record.steering?.workers?.seconds ?? 0);
  const numbers = memories.map((_, at) => at + 1);
  const groups = groupBy(numbers, (number) => memories[number - 1]);
  const requests = [...groups.keys()].map((bytes) => {
    // The warning is each item's, and a worker's timer gives it.
    const request = { ...withMemory(record.requests[0] ?? {}, bytes), time, signal: undefined };
    return later ? forLaterSending(request, record, later) : request;
  });
  const limits = requests.map(() => arrayLimitOf(record, 0));
  return { requests, parts: partsOf([...groups.values()], limits, null) };
}

/** Only as many are larger than usual as there are items that need it. They come first. */
export function memoriesOf(
  count: number,
  usualBytes: number,
  needs: readonly number[],
): (number | undefined)[] {
  const large = needs.filter((bytes) => bytes > usualBytes);
  const largest = maxOf([usualBytes, ...large]);
  return Array.from({ length: count }, (_, at) => (at < large.length ? largest : usualBytes) || undefined);
}

export async function sendWorkers(
  sendings: Sendings,
  wanted: number,
  due: readonly DueTurn[],
  { inner, finisher, signal }: Sender,
): Promise<void> {
  const { whole, nextTag: tag } = sendings;
  const { record, spool, ownId } = whole;
  const resends = { id: ownId, spool, earlier: {}, avoid: [] };
  const needs = due.flatMap(({ memoryBytes }) => memoryBytes ?? []);
  const ceiling = ceilingOf(record, 0);
  const samples = record.steering?.learn ? (samplesByRequest(whole).get(0) ?? []) : [];
  const send = (count: number): Promise<unknown> =>
    unlessRefused(Boolean(record.steering?.learn), (learns) => {
      const learned = learns ? learnedFor(record, 0, samples) : undefined;
      if (record.steering?.learn) writeLearned(spool, 0, learned);
      const jobs = workerJobs(record, memoriesOf(count, learned?.bytes ?? ceiling, needs), finisher);
      return inner.send(preparedFrom(whole, { tag, resends, ...jobs }, signal));
    });
  try {
    await asManyAsTaken(sendings, { tag, count: wanted }, send);
  } catch (error) {
    const grown = needs.filter((bytes) => bytes > ceiling);
    if (grown.length === 0 || !isAboutMemory(error)) throw error;
    addNote(whole.directory, { refusedMemoryBytes: maxOf(grown) });
  }
}
