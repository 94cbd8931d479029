import type { Claim } from "../tickets/format.js";

/** A limit that the taker keeps with TERM, and KILL after the grace. */
export interface TimeLimit {
  seconds: number;
  graceSeconds: number;
}

/** For the command to start, and for its cards to pass on after the KILL. */
const MARGIN_SECONDS = 1;

/** From the grant until whatever still holds the lease is killed. */
export function killAfter({ seconds, graceSeconds }: TimeLimit): number {
  return Math.ceil(seconds + graceSeconds) + MARGIN_SECONDS;
}

/** From the grant until another can have its cards. */
export function endsWithin(limit: TimeLimit): number {
  return killAfter(limit) + MARGIN_SECONDS;
}

export function endsOf(limit: TimeLimit, since: number): Pick<Claim, "limitAt" | "endsBy"> {
  return { limitAt: since + Math.ceil(limit.seconds * 1000), endsBy: since + endsWithin(limit) * 1000 };
}
