// How workers share out a sweep's items. Every entry is a symbolic link, which only one process can make, on NFS too.
//
//   claims/ITEM-N  leads to the name of the worker that has an item's Nth turn. First turns are taken in order.
//   due/ITEM-N     says that the turn before is over, and what the Nth needs. Whoever takes that removes it.
//   due/cancel-ITEM, due/cancel-all, due/trial-passed

import { lstatSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { errno } from "../../../errors.js";
import { namesIn, readOrEmpty, tolerate } from "../../../system/files.js";
import { parseObject } from "../../../units/shape-check.js";
import type { Interruption } from "../../attempts/in-worker.js";

export const CLAIM_DIRECTORIES = ["claims", "due"];

/** One worker's go at an item. It is an attempt, unless the worker ends before the start. */
export interface Turn {
  item: number;
  claim: number;
}

export interface DueTurn extends Turn {
  /** Milliseconds since 1970. */
  notBefore: number;
  /** Only a worker with this much for each node may take it. */
  memoryBytes?: number | undefined;
  /** Its last worker had too little time left, so only one that has just started may take it. */
  needsNewWorker?: boolean | undefined;
  interruption?: Interruption | undefined;
}

export type Mark = `cancel-${number | "all"}` | "trial-passed";

const nameOf = ({ item, claim }: Turn): string => `${item}-${claim}`;

function turnsIn(names: readonly string[]): Turn[] {
  return names.flatMap((name) => {
    const [, item, claim] = /^(\d+)-(\d+)$/.exec(name) ?? [];
    return item ? { item: Number(item), claim: Number(claim) } : [];
  });
}

export class Claims {
  private readonly claims: string;
  private readonly due: string;

  constructor(spool: string) {
    this.claims = join(spool, "claims");
    this.due = join(spool, "due");
  }

  take(turn: Turn, worker: string): boolean {
    return this.win(nameOf(turn), worker);
  }

  /** Whether this worker is the one to get this name, of all that try. */
  win(name: string, worker: string): boolean {
    const path = join(this.claims, name);
    // NFS may send a request twice, and then refuses the second.
    return link(worker, path) || readlinkSync(path) === worker;
  }

  /** NFS may remember that it was not, so only `take` is sure. */
  isTaken(turn: Turn): boolean {
    return lstatSync(join(this.claims, nameOf(turn)), { throwIfNoEntry: false }) !== undefined;
  }

  ownerOf(turn: Turn): string {
    return readOrEmpty(() => readlinkSync(join(this.claims, nameOf(turn))));
  }

  /** The number of each item's last turn. */
  latest(): Map<number, number> {
    const latest = new Map<number, number>();
    for (const { item, claim } of turnsIn(namesIn(this.claims)))
      latest.set(item, Math.max(claim, latest.get(item) ?? 0));
    return latest;
  }

  offer({ item, claim, ...needs }: DueTurn): void {
    link(JSON.stringify(needs), join(this.due, nameOf({ item, claim })));
  }

  withdraw(turn: Turn): void {
    // If it stays, nobody can take it again.
    tolerate(() => rmSync(join(this.due, nameOf(turn)), { force: true }));
  }

  mark(mark: Mark): void {
    link("-", join(this.due, mark));
  }

  /** What is in `due/` now. */
  look(): Offers {
    return new Offers(this.due, new Set(namesIn(this.due)));
  }
}

export class Offers {
  constructor(
    private readonly directory: string,
    private readonly names: ReadonlySet<string>,
  ) {}

  has(entry: Mark | Turn): boolean {
    return this.names.has(typeof entry === "string" ? entry : nameOf(entry));
  }

  isCancelled(item: number): boolean {
    return this.has("cancel-all") || this.has(`cancel-${item}`);
  }

  /** One at a time, since a worker takes the first that will do. */
  *turns(): Generator<DueTurn> {
    for (const turn of turnsIn([...this.names]).sort((a, b) => a.item - b.item)) {
      const needs = parseObject<DueTurn>(readOrEmpty(() => readlinkSync(join(this.directory, nameOf(turn)))));
      if (needs) yield { ...needs, ...turn };
    }
  }
}

/** False if the name is taken. */
function link(text: string, path: string): boolean {
  try {
    symlinkSync(text, path);
    return true;
  } catch (error) {
    if (errno(error) === "EEXIST") return false;
    throw error;
  }
}
