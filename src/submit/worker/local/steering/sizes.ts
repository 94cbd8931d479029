import { nextAttempt, rulesOf } from "../../../attempts/policy.js";
import type { JobRecord } from "../../../record/format.js";
import { requestPlaceOf } from "../../../record/format.js";
import type { EndedAttempt } from "../../../record/journal/types.js";
import type { Item } from "../../../record/submission.js";
import { writeLearned } from "../../../sizing/learned-file.js";
import { type Learned, SAMPLES_KEPT, type Sample } from "../../../sizing/rule.js";
import { ceilingOf, learnedFor, sampleOf } from "../../../sizing/samples.js";

/** What is known of one of the submission's requests. */
interface Known {
  /** Oldest first. */
  samples: (Sample & { endedAt: number })[];
  learned: Learned | undefined;
  /** What was last written for others to see. */
  told?: string;
}

/** With `--learn`, how much memory each attempt books. */
export class Sizes {
  private readonly byRequest = new Map<number, Known>();

  constructor(
    private readonly record: JobRecord,
    private readonly spool: string,
    /** All that can be booked. */
    private readonly machineBytes: number,
  ) {}

  /** In any order, as a dispatcher that takes over finds them. */
  learnFrom(item: Item, attempt: EndedAttempt): void {
    const sample = this.record.steering?.learn && sampleOf(attempt);
    if (!sample) return;
    const known = this.knownOf(item);
    const samples = [...known.samples, { ...sample, endedAt: attempt.endedAt ?? 0 }];
    known.samples = samples.sort((a, b) => a.endedAt - b.endedAt).slice(-SAMPLES_KEPT);
    known.learned = learnedFor(this.record, this.requestOf(item), known.samples);
  }

  /** For an item's next attempt, by all that is known now. `undefined` without `--learn`. */
  memoryFor(item: Item, earlier: readonly EndedAttempt[]): number | undefined {
    const { record } = this;
    if (!record.steering?.learn) return undefined;
    const { samples, learned } = this.knownOf(item);
    const ceiling = ceilingOf(record, this.requestOf(item));
    const usual = learned?.bytes ?? ceiling;
    if (earlier.length === 0) return usual;
    const raised = nextAttempt(rulesOf(record, item.part, samples), earlier)?.memoryBytes;
    // No attempt gets less than the one before it.
    const bytes = Math.max(usual, raised ?? earlier.at(-1)?.askedMemoryBytes ?? 0);
    // Once it has the whole machine, further steps would only run it again.
    return bytes < this.machineBytes ? bytes : ceiling;
  }

  /** Lets `allot status` say what an item that starts now is sized by. */
  tell(item: Item): void {
    if (!this.record.steering?.learn) return;
    const known = this.knownOf(item);
    const text = JSON.stringify(known.learned ?? null);
    if (text !== known.told) writeLearned(this.spool, this.requestOf(item), known.learned);
    known.told = text;
  }

  private requestOf({ part }: Item): number {
    return requestPlaceOf(this.record, part);
  }

  private knownOf(item: Item): Known {
    const request = this.requestOf(item);
    const known = this.byRequest.get(request) ?? {
      samples: [],
      learned: learnedFor(this.record, request, []),
    };
    this.byRequest.set(request, known);
    return known;
  }
}
