// Which item a worker takes next.

import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { tolerate } from "../../../system/files.js";
import { attemptsInWorkers, nextInWorkers } from "../../attempts/in-worker.js";
import { ROUNDING, rulesOf } from "../../attempts/policy.js";
import { trialItems } from "../../attempts/trial.js";
import type { Claims, DueTurn, Offers, Turn } from "../../backends/workers/claims.js";
import { itemsOf } from "../../record/format.js";
import { readTrace } from "../../record/journal/traces.js";
import type { EndedAttempt } from "../../record/journal/types.js";
import type { Whole } from "../batch/job.js";

export interface TakenTurn extends Turn {
  /** The item's attempts so far. */
  earlier: EndedAttempt[];
}

/** Why there is no turn to take. Only a `pause` before a retry, or a `trial`, may end with one. */
export type NoTurn = "pause" | "trial" | "none";

export class Turns {
  /** By number. */
  private readonly items: number[];
  private readonly trialSize: number;
  /** All items before this place have had their first turn. */
  private next = 0;

  /** `memoryBytes` is the worker's own, for each node. */
  constructor(
    private readonly whole: Whole,
    private readonly claims: Claims,
    private readonly worker: { name: string; memoryBytes: number | undefined },
  ) {
    this.items = whole.record.parts.flatMap(itemsOf).sort((a, b) => a - b);
    this.trialSize = trialItems(whole.record, this.items).length;
  }

  /** At most this many items have not had their first turn. */
  get unclaimed(): number {
    return this.items.length - this.next;
  }

  /** `isNew` if nearly all of its time is still ahead. */
  take(isNew = true): TakenTurn | NoTurn {
    const offers = this.claims.look();
    if (offers.has("cancel-all")) return "none";
    let why: NoTurn | undefined;
    for (const turn of offers.turns()) {
      const isTooLarge = (turn.memoryBytes ?? 0) > ROUNDING * (this.worker.memoryBytes ?? Infinity);
      if (isTooLarge || (turn.needsNewWorker && !isNew)) why ??= "none";
      else if (turn.notBefore > Date.now() && !offers.isCancelled(turn.item)) why = "pause";
      else if (!this.hasRoom()) break;
      else {
        const taken = this.takeAgain(turn);
        if (taken) return taken;
      }
    }
    // A worker that is too small or too old for what waits makes room for another.
    return this.takeFirst(offers) ?? why ?? (this.unclaimed > 0 ? "trial" : "none");
  }

  /** On a full disk an attempt leaves no count of those before it, so an item could run again without end. */
  private hasRoom(): boolean {
    const path = join(this.whole.spool, "traces", `.room-${this.worker.name}`);
    try {
      writeFileSync(path, "-");
      return true;
    } catch {
      return false;
    } finally {
      tolerate(() => rmSync(path, { force: true }));
    }
  }

  /** Whoever offered it may not have seen its latest trace. */
  private takeAgain(turn: DueTurn): TakenTurn | undefined {
    const { record, spool } = this.whole;
    const trace = readTrace(spool, turn.item);
    const earlier = trace ? attemptsInWorkers(trace, turn.interruption) : [];
    const isDue = !trace || nextInWorkers(rulesOf(record, 0), earlier) !== undefined;
    const isTaken = isDue && this.claims.take(turn, this.worker.name);
    this.claims.withdraw(turn);
    return isTaken ? { item: turn.item, claim: turn.claim, earlier } : undefined;
  }

  private takeFirst(offers: Offers): TakenTurn | undefined {
    const end = this.trialSize > 0 && !offers.has("trial-passed") ? this.trialSize : this.items.length;
    for (this.skipTaken(); this.next < end; this.skipTaken()) {
      const turn = this.firstTurnAt(this.next++);
      if (this.claims.take(turn, this.worker.name)) return { ...turn, earlier: [] };
    }
    return undefined;
  }

  /** In steps that double and then halve, so that a claim costs little however many others came between. */
  private skipTaken(): void {
    const isTaken = (place: number): boolean =>
      place < this.items.length && this.claims.isTaken(this.firstTurnAt(place));
    let step = 1;
    for (; isTaken(this.next + step - 1); step *= 2) this.next += step;
    for (step /= 2; step >= 1; step /= 2) if (isTaken(this.next + step - 1)) this.next += step;
  }

  private firstTurnAt(place: number): Turn {
    return { item: this.items[place] as number, claim: 1 };
  }
}
