// Whether the rest of a sweep may follow its first items. Pure.

import { hasEnded, type JobState } from "../../schedulers/kit/control.js";
import { count } from "../../units/words.js";
import type { JobRecord } from "../record/format.js";
import type { ItemState } from "../record/outcome.js";
import type { SubmissionState } from "../record/submission.js";

export type TrialVerdict = "open" | "passed" | "failed";

/** `items` are all of a sweep's, by number. Without a trial there are none. */
export function trialItems<Item>({ steering }: JobRecord, items: readonly Item[]): Item[] {
  return items.slice(0, steering?.trial ?? 0);
}

/**
 * `states` are those of the trial's items. One that has ended an attempt and is to run again is `again`:
 * it holds the rest up only while none has completed.
 */
export function trialVerdict(states: readonly (JobState | "again")[]): TrialVerdict {
  if (states.some((state) => state !== "again" && !hasEnded(state))) return "open";
  if (states.length === 0 || states.includes("completed")) return "passed";
  return states.includes("again") ? "open" : "failed";
}

/** From where the trial's items were last seen to stand. */
export function verdictOn({ record, items }: SubmissionState): TrialVerdict {
  return trialVerdict(trialItems(record, items).map(({ outcome }) => trialStateOf(outcome)));
}

function trialStateOf({ state, earlier, certainty }: ItemState): JobState | "again" {
  if (hasEnded(state) && certainty === "sure") return state;
  return earlier?.length ? "again" : "running";
}

/** Where an item stands that is held back by a trial. */
export function behindTrial(record: JobRecord, verdict: Exclude<TrialVerdict, "passed">): ItemState {
  const trial = `the trial of ${count(record.steering?.trial ?? 0, "item")}`;
  if (verdict === "open") return { state: "pending", reason: `waiting for ${trial}`, certainty: "open" };
  return { state: "cancelled", reason: `not started, since none completed in ${trial}`, certainty: "sure" };
}
