import type { JobState } from "../../../../schedulers/kit/control.js";
import { type TrialVerdict, trialItems, trialVerdict } from "../../../attempts/trial.js";
import type { Item, SubmissionState } from "../../../record/submission.js";

/** Where the items of a sweep's trial stand, as their dispatcher knows it. Without `--trial` it has passed. */
export class LocalTrial {
  readonly items: readonly Item[];
  private readonly states: Map<number, JobState | "again">;

  constructor({ record, items }: SubmissionState) {
    this.items = trialItems(record, items);
    this.states = new Map(this.items.map(({ number }) => [number, "pending"]));
  }

  get verdict(): TrialVerdict {
    return trialVerdict([...this.states.values()]);
  }

  noteEnd({ number }: Item, state: JobState | "again"): void {
    if (this.states.has(number)) this.states.set(number, state);
  }
}
