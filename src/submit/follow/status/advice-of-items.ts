import type { RequestFields } from "../../../request/fields.js";
import { mergeRequest } from "../../../request/given.js";
import { hasEnded } from "../../../schedulers/kit/control.js";
import { requestOfPart, runChoicesOf } from "../../record/format.js";
import { type ItemRun, lastRunOf, type StandingItem } from "../../record/retries/standing.js";
import { readSpec } from "../../record/spec.js";
import type { Item, SubmissionState } from "../../record/submission.js";
import { adviceFor } from "../advice.js";

/** None until all have ended, nor for items whose requests differ, since no one flag would serve them. */
export function adviceOf(submission: SubmissionState, items: readonly StandingItem[]): string[] {
  const { record } = submission;
  const first = items[0] as Item;
  const shape = submission.shapeOf(first);
  // Each sending has shapes of its own.
  const isSameShape = (item: Item): boolean =>
    JSON.stringify(submission.shapeOf(item)) === JSON.stringify(shape);
  if (!items.every((item) => hasEnded(item.outcome.state) && isSameShape(item))) return [];
  return adviceFor({
    request: typedRequest(lastRunOf(submission, first)),
    shape,
    run: runChoicesOf(record),
    isScript: record.script !== null,
    isLocal: record.scheduler === "local",
    outcomes: items.map(({ outcome }) => outcome),
  });
}

/** The record's own request may be spelt otherwise, where a framework chose the tasks. */
function typedRequest({ submission: { record, directory }, item: { number, part } }: ItemRun): RequestFields {
  const spec = readSpec(directory);
  const given = spec?.requests[number - 1] ?? spec?.requests[0];
  try {
    if (spec && given) return mergeRequest(given, spec.fileRequest, spec.defaults).request.toJSON();
  } catch {
    // A damaged spec is passed over, as a missing one is.
  }
  return requestOfPart(record, part);
}
