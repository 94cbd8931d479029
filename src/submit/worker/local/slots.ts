// A new lease and a new reaper cost ten times as much as a trivial item. So an item that ends soon and leaves no
// process or inner lease behind passes both on to the next, unless someone else is waiting for the same.

import type { LeaseRequest } from "../../../lease/resolve.js";
import type { HeldLease, TakeOptions } from "../../../lease/take.js";
import { takeLease } from "../../../lease/take.js";
import type { OwnTicket } from "../../../lease/tickets/ticket.js";
import { ReusableReaper } from "../../../system/reusable-reaper.js";
import { Labels } from "./labels.js";
import type { Machine } from "./machine.js";

/** For how long a card that the driver showed idle is handed on without asking it again. */
const TRUST_DRIVER_SECONDS = 30;

/** For how long after its grant a lease is passed on. One with a time limit has little to spare beyond one item's. */
const PASS_ON_MS = { unlimited: 10_000, limited: 1000 };

/** What one item needs. Items of one part differ in nothing but their memory and their command. */
export interface Wanted extends Pick<TakeOptions, "command" | "name" | "limit"> {
  item: number;
  part: number;
  request: LeaseRequest;
  /** Whether a later item may have the same slot. */
  passesOn: boolean;
}

/** A lease, and the reaper of the items that run under it. Brief items pass it on to the next. */
export interface Slot {
  lease: HeldLease;
  reaper: ReusableReaper | undefined;
  madeFor: Wanted;
}

export interface LineListener {
  onQueued(): void;
  /** `expected` has the latest time at which an item will start, if that is known. */
  onWait(message: string, expected: { item: number; at: number } | undefined): void;
}

/** The one ticket that stands in line. It stays there while items take slots that are passed on. */
interface Waiter {
  wanted: Wanted;
  stop: AbortController;
  ticket?: OwnTicket;
  message?: string;
  latestStart?: number | undefined;
  outcome?: { lease: HeldLease } | { error: unknown };
}

export class Slots {
  private readonly taken = new Set<Slot>();
  private readonly spares: Slot[] = [];
  private readonly labels = new Labels<OwnTicket>();
  private waiter: Waiter | undefined;
  private wake = (): void => {};

  constructor(
    private readonly machine: Machine,
    private readonly listener: LineListener,
  ) {}

  /**
   * `wantedNow` is asked again whenever something has changed, and gives `undefined` to give up.
   * The caller closes the lease once its command holds it, and gives the slot back when that has ended.
   */
  async take(wantedNow: () => Wanted | undefined): Promise<Slot | undefined> {
    for (let wanted = wantedNow(); wanted; wanted = wantedNow()) {
      const slot = this.granted(wanted) ?? this.spare(wanted);
      if (slot) return slot;
      this.standInLine(wanted);
      await new Promise<void>((resolve) => {
        this.wake = resolve;
      });
    }
    this.leaveLine();
    return undefined;
  }

  /** Makes `take` ask again what is wanted. */
  reconsider(): void {
    this.wake();
  }

  giveBack(slot: Slot): void {
    if (slot.reaper?.isIdle) this.spares.push(slot);
    else this.close(slot);
    this.wake();
  }

  /** For as long as there is no item to start, nothing is held or waited for. */
  rest(): void {
    for (const slot of this.spares.splice(0)) this.close(slot);
    this.leaveLine();
  }

  private granted(wanted: Wanted): Slot | undefined {
    const { waiter } = this;
    if (!waiter?.outcome || !isAlike(waiter.wanted, wanted)) return undefined;
    this.waiter = undefined;
    if ("error" in waiter.outcome) throw waiter.outcome.error;
    const { lease } = waiter.outcome;
    const ms = wanted.limit ? PASS_ON_MS.limited : PASS_ON_MS.unlimited;
    const reaper = wanted.passesOn ? new ReusableReaper(lease.share(), ms) : undefined;
    const slot = { lease, reaper, madeFor: wanted };
    this.taken.add(slot);
    if (waiter.wanted.item !== wanted.item) this.relabel(lease.ticket, wanted);
    return slot;
  }

  private spare(wanted: Wanted): Slot | undefined {
    for (let slot = this.spares.pop(); slot; slot = this.spares.pop()) {
      if (slot.reaper?.isIdle && isAlike(slot.madeFor, wanted) && slot.lease.holdAgain(this.ticketIds())) {
        this.relabel(slot.lease.ticket, wanted);
        return slot;
      }
      this.close(slot);
    }
    return undefined;
  }

  private standInLine(wanted: Wanted): void {
    const last = this.waiter;
    if (last && isAlike(last.wanted, wanted)) {
      if (last.wanted.item === wanted.item || !last.ticket) return;
      last.wanted = wanted;
      const { ticket } = last;
      this.labels.set(ticket, () => {
        ticket.relabel(wanted.command);
        this.tellWait(last);
      });
      return;
    }
    this.leaveLine();
    const waiter: Waiter = { wanted, stop: new AbortController() };
    this.waiter = waiter;
    const { command, name, limit } = wanted;
    const settle = (outcome: Waiter["outcome"]): void => {
      waiter.outcome = outcome;
      if (waiter === this.waiter) this.wake();
      else dropGrant(waiter);
    };
    takeLease(wanted.request, this.machine.detection, {
      env: this.machine.ownEnv,
      command,
      name,
      limit,
      signal: waiter.stop.signal,
      trustDriverSeconds: TRUST_DRIVER_SECONDS,
      // A change of size costs it no place in line.
      inPlaceOf: last?.wanted.part === wanted.part && !last.outcome ? last.ticket?.id : undefined,
      onTicket(ticket) {
        waiter.ticket = ticket;
      },
      onQueued: () => this.listener.onQueued(),
      onForecast(at) {
        waiter.latestStart = at;
      },
      onWait: (message) => {
        waiter.message = message.split("\n", 1)[0];
        this.tellWait(waiter);
      },
    }).then(
      (lease) => settle({ lease }),
      (error) => settle({ error }),
    );
  }

  private tellWait(waiter: Waiter): void {
    const { message, latestStart: at, wanted } = waiter;
    if (message && waiter === this.waiter)
      this.listener.onWait(message, at === undefined ? undefined : { item: wanted.item, at });
  }

  private leaveLine(): void {
    const { waiter } = this;
    if (!waiter) return;
    this.waiter = undefined;
    if (waiter.ticket) this.labels.forget(waiter.ticket);
    waiter.stop.abort();
    dropGrant(waiter);
  }

  private relabel(ticket: OwnTicket, { command }: Wanted): void {
    this.labels.set(ticket, () => ticket.relabel(command));
  }

  private ticketIds(): string[] {
    const ids = [...this.taken].map(({ lease }) => lease.id);
    return this.waiter?.ticket ? [...ids, this.waiter.ticket.id] : ids;
  }

  private close(slot: Slot): void {
    this.taken.delete(slot);
    this.labels.forget(slot.lease.ticket);
    slot.reaper?.retire();
  }
}

function isAlike(a: Wanted, b: Wanted): boolean {
  return a.part === b.part && a.request.memoryBytes === b.request.memoryBytes;
}

function dropGrant({ outcome }: Waiter): void {
  if (outcome && "lease" in outcome) outcome.lease.close();
}
