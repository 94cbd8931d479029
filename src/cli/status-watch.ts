// `allot status --watch`.

import { hasEnded } from "../schedulers/kit/control.js";
import { saveOutputOf } from "../submit/follow/logs.js";
import { untilEnded } from "../submit/follow/poll.js";
import { statusOf } from "../submit/follow/status/status.js";
import type { JobStatus } from "../submit/follow/status/types.js";
import { hasFailed } from "../submit/record/retries/standing.js";
import type { Selection } from "../submit/record/submission.js";
import type { Call } from "./command.js";
import { CLEAR, isTerminal, print, sayWarnings } from "./output.js";
import { interruptibly } from "./submission-follow.js";
import { details, isInDoubt, listingWarnings, overview, progress } from "./views/submission.js";

const FRAME_MS = 1000;

/** Shows the jobs until all have ended: on a terminal in place, and elsewhere again at each change. */
export function watchStatus(call: Call, selections: readonly Selection[]): Promise<number> {
  const isJson = call.has("json");
  const redraws = !isJson && isTerminal(1);
  const last = { dueAt: 0, news: "" };
  const printLine = (statuses: readonly JobStatus[]): void => {
    const brief = statuses.map((status) => ({ ...status, items: undefined }));
    print(`${JSON.stringify(call.args.length === 1 ? brief[0] : brief)}\n`);
  };
  const draw = (): void => {
    const began = Date.now();
    if (began < last.dueAt) return;
    const statuses = selections.map((each) => statusOf(each, redraws ? hasFailed : () => false));
    // The end is shown in full below.
    if (statuses.every(({ state }) => hasEnded(state))) return;
    // However many items there are, this takes a small part of one CPU.
    last.dueAt = began + Math.max(FRAME_MS, 10 * (Date.now() - began));
    // In a pipe or a file, time going by is no news.
    const news = JSON.stringify(
      statuses.map(({ state, counts, reason, warning }) => [state, counts, reason, warning]),
    );
    if (news === last.news && !redraws) return;
    last.news = news;
    if (isJson) printLine(statuses);
    else print(`${redraws ? CLEAR : ""}${progress(statuses, redraws)}`);
    sayWarnings(listingWarnings(statuses));
  };
  return interruptibly(selections, async (signal) => {
    await Promise.all(selections.map((selection) => untilEnded(selection, signal, draw)));
    for (const selection of selections) await saveOutputOf(selection, signal);
    const statuses = selections.map((selection) => statusOf(selection, isInDoubt));
    if (isJson) printLine(statuses);
    else
      print(
        `${redraws ? CLEAR : last.news && "\n"}${statuses.length > 1 ? overview(statuses) : statuses.map(details).join("")}`,
      );
    return 0;
  });
}
