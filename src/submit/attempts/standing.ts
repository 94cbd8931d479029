// Where an item stands once an attempt has ended. Pure.

import { formatTime } from "../../units/time.js";
import type { Finishing } from "../record/format.js";
import { endedAttempt } from "../record/journal/ended-attempt.js";
import type { EndedAttempt } from "../record/journal/types.js";
import type { ItemState } from "../record/outcome.js";
import { type NextAttempt, whyNotAgain } from "./policy.js";

export function attemptsUpTo(end: ItemState): EndedAttempt[] {
  return [...(end.earlier ?? []), endedAttempt(end)];
}

export function asLastAttempt(finishing: Finishing, end: ItemState): ItemState {
  const reason = [end.reason, whyNotAgain(finishing, end)].filter(Boolean).join("; ");
  return { ...end, reason: reason || undefined };
}

/** `waitsFor` is what holds it up, once its pause is over. */
export function betweenAttempts(
  earlier: EndedAttempt[],
  next: NextAttempt,
  waitsFor: string | undefined,
): ItemState {
  const pause = (next.notBefore - (earlier.at(-1)?.endedAt ?? 0)) / 1000;
  const why =
    next.notBefore > Date.now() ? `, after a pause of ${formatTime(pause)}` : waitsFor && `: ${waitsFor}`;
  return {
    state: "pending",
    reason: `attempt ${next.number} is next${why ?? ""}`,
    output: outputOfAttempts(earlier),
    earlier,
    certainty: "open",
  };
}

export function outputOfAttempts(attempts: readonly EndedAttempt[]): string | undefined {
  return attempts.find(({ output }) => output !== undefined)?.output;
}

/** The line between two attempts in an item's output. */
export function attemptLine(earlier: readonly EndedAttempt[]): string | undefined {
  const last = earlier.at(-1);
  if (!last) return undefined;
  const status = last.state === "failed" && last.exitCode ? ` with status ${last.exitCode}` : "";
  const cause = `${last.state}${status}${last.reason ? `: ${last.reason.split("\n", 1)[0]}` : ""}`;
  return `attempt ${earlier.length + 1} starts; attempt ${earlier.length} ended as ${cause}`;
}
