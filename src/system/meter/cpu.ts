import { sum } from "../../units/numbers.js";
import type { ProcessTable } from "../process-table.js";

const TICKS_PER_SECOND = 100;

/** The least CPU time that some processes have used, from one look after another. */
export class CpuTime {
  seconds = 0;
  /** Each process that has gone is taken to have used as much after the last look as in the gap before it. */
  missedSeconds = 0;
  private ticksOfGone = 0;
  private last = new Map<string, { ticks: number; gained: number }>();

  look(processes: ProcessTable): void {
    const now: typeof this.last = new Map();
    for (const [pid, { start, ownTicks }] of processes) {
      const key = `${pid} ${start}`;
      now.set(key, { ticks: ownTicks, gained: ownTicks - (this.last.get(key)?.ticks ?? 0) });
    }
    for (const [key, { ticks, gained }] of this.last) {
      if (now.has(key)) continue;
      this.ticksOfGone += ticks;
      this.missedSeconds += gained / TICKS_PER_SECOND;
    }
    this.last = now;
    // A parent's count has the children that no look saw, but not those that outlived it.
    const living = [...processes.values()];
    const ended = Math.max(this.ticksOfGone, sum(living.map(({ reapedTicks }) => reapedTicks)));
    const ticks = ended + sum(living.map(({ ownTicks }) => ownTicks));
    this.seconds = Math.max(this.seconds, ticks / TICKS_PER_SECOND);
  }
}
