// The next sending: the items that are due, each with the memory that it has grown to.

import { AllotError } from "../../../errors.js";
import { extrasFor } from "../../../request/extras.js";
import type { RequestFields } from "../../../request/fields.js";
import { fullShapeOf } from "../../../request/shape.js";
import { isRefusal } from "../../../schedulers/kit/client.js";
import type { BatchControl } from "../../../schedulers/kit/control.js";
import type { Finisher } from "../../../schedulers/kit/finish.js";
import { tailOf } from "../../../system/files.js";
import { groupBy } from "../../../units/group.js";
import { formatMemory, MiB } from "../../../units/memory.js";
import { maxOf } from "../../../units/numbers.js";
import { itemsOf, type JobRecord, requestOfPart } from "../../record/format.js";
import { addNote, type EndedAttempt } from "../../record/journal.js";
import { outputPath } from "../../record/output-path.js";
import { sendingTag } from "../../record/store.js";
import type { SubmissionState } from "../../record/submission.js";
import type { Backend } from "../backend.js";
import { partsOf } from "../split.js";
import { preparedFrom, withOptions } from "./prepared.js";
import type { DueItem } from "./read-files.js";
import type { Sendings } from "./sendings.js";

/** Every scheduler's arrays may be this large, unless its site says otherwise. */
const USUAL_ARRAY_LIMIT = 1000;

export interface Sender {
  inner: Backend;
  control: BatchControl;
  finisher: Finisher;
  signal: AbortSignal | undefined;
}

export async function resend(sendings: Sendings, due: readonly DueItem[], sender: Sender): Promise<void> {
  const { whole, newest } = sendings;
  const { inner, finisher, signal } = sender;
  const earlier = Object.fromEntries(
    due.map(({ item, attempts }) => [item.number, withFailedNode(whole, item.number, attempts, finisher)]),
  );
  const failed = Object.values(earlier).flatMap((attempts) =>
    attempts.flatMap((each) => each.failedNode ?? []),
  );
  const send = (avoid: string[]): Promise<unknown> => {
    const resends = { id: whole.ownId, spool: whole.spool, earlier, avoid };
    const tag = sendingTag(whole.record.tag, newest.number + 1);
    return inner.send(preparedFrom(whole, { tag, resends, ...requestsFor(whole, due, finisher) }, signal));
  };
  try {
    await send([...new Set(failed)]).catch((error) => {
      // It may need those very nodes.
      if (failed.length > 0 && wasRefused(error)) return send([]);
      throw error;
    });
  } catch (error) {
    const grown = due.flatMap(({ next }) => next.memoryBytes ?? []);
    if (grown.length === 0 || !wasRefused(error) || !/memory/i.test(`${error.message} ${error.hint}`))
      throw error;
    addNote(whole.directory, { refusedMemoryBytes: maxOf(grown) });
  }
}

export function wasRefused(error: unknown): error is AllotError {
  return error instanceof AllotError && isRefusal(error.cause);
}

function requestsFor(
  { record }: SubmissionState,
  due: readonly DueItem[],
  finisher: Finisher,
): Pick<JobRecord, "requests" | "parts"> {
  const memoryOf = ({ next, attempts }: DueItem): number | undefined =>
    next.memoryBytes ?? attempts.at(-1)?.askedMemoryBytes;
  const groups = [
    ...groupBy(due, (each) => `${record.parts[each.item.part]?.request} ${memoryOf(each)}`).values(),
  ];
  const firsts = groups.map(([first]) => first as DueItem);
  const requests = firsts.map((first) => {
    const request = withMemory(requestOfPart(record, first.item.part), memoryOf(first));
    return withOptions(request, record.scheduler, (key) => !finisher.firstOnly.test(key));
  });
  // The scheduler has taken an array of this size before.
  const limits = firsts.map(({ item }) => {
    const part = record.parts[item.part];
    return Math.min(USUAL_ARRAY_LIMIT, part ? itemsOf(part).length : 1);
  });
  const ownCap = finisher.arrayCap?.(extrasFor(record.requests[0]?.extraArgs, record.scheduler));
  const numbers = groups.map((group) => group.map(({ item }) => item.number));
  return { requests, parts: partsOf(numbers, limits, record.maxRunning ?? ownCap ?? null) };
}

/** In the request's own terms. */
function withMemory(request: RequestFields, bytesPerNode: number | undefined): RequestFields {
  const { memoryBytesPerNode, cpusPerNode } = fullShapeOf(request);
  if (bytesPerNode === undefined || bytesPerNode === memoryBytesPerNode) return request;
  if (request.memory) return { ...request, memory: formatMemory(bytesPerNode) };
  return { ...request, memoryPerCpu: formatMemory(Math.floor(bytesPerNode / cpusPerNode / MiB) * MiB) };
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
