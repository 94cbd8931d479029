import { rmSync } from "node:fs";
import { processPlace } from "../../../system/process-id.js";
import { leaseRequestOf } from "../../backends/local/fit.js";
import { requestOfPart } from "../../record/format.js";
import { filledCommand } from "../../record/item-command.js";
import { meterLogOf } from "../../record/reaped.js";
import { type Item, KILL_AFTER_MS, type SubmissionState } from "../../record/submission.js";
import { storedEntries } from "../../sweep/read.js";
import type { Entry } from "../../sweep/sweep.js";
import { startLocalItem } from "./local-item.js";
import type { Machine } from "./machine.js";
import type { ItemQueue } from "./queue.js";
import type { Slots, Wanted } from "./slots.js";

/** An item's time starts up to a second after its lease's, and a reaper that takes over is a second late. */
const START_SECONDS = 3;

/** Waits for an item's slot, and starts it there. */
export class Starter {
  private readonly entryOf: ((item: number) => Entry) | undefined;

  constructor(
    private readonly submission: SubmissionState,
    private readonly machine: Machine,
    private readonly queue: ItemQueue,
    private readonly slots: Slots,
  ) {
    const { record, directory } = submission;
    this.entryOf = record.kind === "sweep" ? storedEntries(directory) : undefined;
  }

  /** If it throws, the item still waits. One that is cancelled meanwhile does not start. */
  async start(item: Item, output: string): Promise<void> {
    const { submission, machine, queue, slots } = this;
    const { number } = item;
    const command = filledCommand(submission.record.command, this.entryOf?.(number));
    const earlier = queue.attempts.earlierOf(number);
    const wanted = this.wantedBy(item, command);
    // Items that end while it waits may change its size.
    const slot = await slots.take(() =>
      queue.left.has(number) ? withMemory(wanted, queue.sizes.memoryFor(item, earlier)) : undefined,
    );
    if (!slot) return;
    try {
      if (submission.record.steering?.learn)
        queue.attempts.setAsked(number, slot.madeFor.request.memoryBytes);
      queue.sizes.tell(item);
      // A dispatcher that takes over must not take the last attempt's end for this one's.
      if (earlier.length > 0) rmSync(meterLogOf(submission.spool, number), { force: true });
      // Before the start: a dispatcher that takes over must never find a started item waiting.
      const now = Date.now();
      queue.write({ item: number, at: now, startedAt: now, host: processPlace().host, output });
      const granted = { submission, item, command, output, earlier, slot };
      const running = await startLocalItem(granted, machine, (next) => queue.write(next));
      queue.write(running.started);
      queue.follow(item, running, () => slots.giveBack(slot));
      const limit = wanted.limit ? undefined : this.limitOf(item);
      // Without it the item keeps its limit all the same, and others do not count on that.
      if (limit) await slot.lease.limitFromNow(limit).catch(() => {});
    } catch (error) {
      queue.waitAgain(item);
      slots.giveBack(slot);
      throw error;
    } finally {
      // The command holds it from here on.
      slot.lease.close();
    }
  }

  private wantedBy(item: Item, command: readonly string[]): Wanted {
    const { submission } = this;
    const { record } = submission;
    // A frozen job's time starts once its code is in place, and how long that takes is not known.
    const isFrozen = Boolean(record.code?.frozen);
    return {
      item: item.number,
      part: item.part,
      request: leaseRequestOf(record, item.part, this.machine.detection),
      command: [submission.idOf(item.number), ...(record.script ? [record.script] : []), ...command],
      name: requestOfPart(record, item.part).name,
      limit: isFrozen ? undefined : this.limitOf(item),
      passesOn: !isFrozen && submission.items.length > 1,
    };
  }

  private limitOf(item: Item): Wanted["limit"] {
    const { timeSeconds: seconds } = this.submission.shapeOf(item);
    return seconds ? { seconds, graceSeconds: KILL_AFTER_MS / 1000 + START_SECONDS } : undefined;
  }
}

function withMemory(wanted: Wanted, memoryBytes: number | undefined): Wanted {
  return memoryBytes === undefined ? wanted : { ...wanted, request: { ...wanted.request, memoryBytes } };
}
