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

const NEVER_STARTED = "not started, since no item of the trial completed";

/** Where an item stands that is held back by a trial. */
export function behindTrial({ steering }: JobRecord, verdict: Exclude<TrialVerdict, "passed">): ItemState {
  if (verdict === "failed") return { state: "cancelled", reason: NEVER_STARTED, certainty: "sure" };
  const reason = `waiting for the trial of ${count(steering?.trial ?? 0, "item")}`;
  return { state: "pending", reason, certainty: "open" };
}

/** For the whole sweep, from its items. */
export function whyTrialStopped(items: readonly { outcome: ItemState }[]): string | undefined {
  const isStopped = items.some(({ outcome }) => outcome.reason === NEVER_STARTED);
  return isStopped ? "no item of the trial completed, so the rest never started" : undefined;
}
