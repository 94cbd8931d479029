// What `submit --wait`, `wait` and `logs -f` share.

import { writeSync } from "node:fs";
import { AllotError } from "../errors.js";
import { AccountingSilence } from "../submit/backends/scheduler/accounting.js";
import { listJobs } from "../submit/follow/list.js";
import { logsOf, saveOutputOf } from "../submit/follow/logs.js";
import { untilEnded } from "../submit/follow/poll.js";
import { exitStatusOf } from "../submit/follow/status/exit-status.js";
import { statusOf } from "../submit/follow/status/status.js";
import { stateCounts } from "../submit/follow/status/sweep.js";
import { caveatOf, selectJobs } from "../submit/follow/unrecorded.js";
import { standingItems } from "../submit/record/retries/standing.js";
import { isOver, itemsIn, type Selection } from "../submit/record/submission.js";
import { secondsLeft } from "../submit/sweep/time-left.js";
import type { Call } from "./command.js";
import { isTerminal, print, printJson, say, sayWarnings } from "./output.js";
import {
  explanation,
  failures,
  isInDoubt,
  leftText,
  listingWarnings,
  progressText,
  summary,
} from "./views/submission.js";

/** Left alone, V8 gives a process that polls for hours some 40 MB more than it needs, and login nodes are crowded. */
export function keepHeapSmall(): void {
  if (process.versions.bun) return;
  const { setFlagsFromString } = require("node:v8") as typeof import("node:v8");
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--optimize-for-size");
}

/** The jobs that a command line names. */
export async function selectAll(call: Call, name: string): Promise<Selection[]> {
  if (call.args.length === 0) {
    throw new AllotError("usage", `${name} needs a job's id`, { hint: "allot status lists your jobs" });
  }
  const selections = await selectJobs(call.args, call.env);
  sayWarnings(selections.flatMap((selection) => caveatOf(selection) ?? []));
  return selections;
}

/** All that allot submitted and that has not ended. */
export async function selectUnended(call: Call): Promise<Selection[]> {
  const { submissions, unreadable } = await listJobs(call.env, { lastEnded: 0 });
  sayWarnings(listingWarnings([], unreadable));
  return submissions.map((submission) => ({ submission, item: null })).filter((each) => !isOver(each));
}

/** Ctrl-C ends the waiting and not the job. */
export async function interruptibly(
  selections: readonly Selection[],
  work: (signal: AbortSignal) => Promise<number>,
): Promise<number> {
  keepHeapSmall();
  const stop = new AbortController();
  (require("node:events") as typeof import("node:events")).setMaxListeners(0, stop.signal);
  const interrupt = (): void => stop.abort();
  process.on("SIGINT", interrupt);
  try {
    return await work(stop.signal);
  } catch (error) {
    if (!stop.signal.aborted) throw error;
    const ids = selections.map(({ submission, item }) => submission.idOf(item));
    const [all, first] = [ids.join(" "), ids[0]];
    clearLine();
    say(
      `${all} ${ids.length > 1 ? "go" : "goes"} on\n  attach again with allot wait ${all} or allot logs -f ${first}; end it with allot cancel ${all}`,
    );
    return 130;
  } finally {
    process.off("SIGINT", interrupt);
    stop.abort();
  }
}

/** Waits for the jobs, says how they ended, and gives the status of the first that did not complete. */
export function awaitJobs(
  call: Call,
  selections: readonly Selection[],
  withOutput: boolean,
): Promise<number> {
  return interruptibly(selections, async (signal) => {
    const onLook = reporter(selections);
    await Promise.all(
      selections.map(async (selection) => {
        if (withOutput && !isSweep(selection) && !call.has("json")) {
          for await (const chunk of logsOf(selection, { follow: true, signal }, onLook)) print(chunk);
        } else await untilEnded(selection, signal, onLook);
        await saveOutputOf(selection, signal);
      }),
    );
    clearLine();
    sayWarnings(selections.flatMap(outputWarnings));
    const statuses = selections.map((selection) =>
      statusOf(selection, call.has("json") ? undefined : isInDoubt),
    );
    if (call.has("json")) printJson(statuses.length > 1 ? statuses : statuses[0]);
    else {
      // Output that was followed has just been printed, but a separate error file has not.
      const wereSeen =
        withOutput && selections.every((each) => !isSweep(each) && !each.submission.record.errors);
      for (const [at, status] of statuses.entries()) {
        const table = failures(status);
        print(table);
        const explained = explanation(wereSeen ? { ...status, lastLines: null } : status);
        if (explained) say(explained);
        const canRetry = table && selections[at]?.submission.isRecorded;
        say(
          summary(status) +
            (canRetry ? `\n  run those again with allot submit --retry-failed ${status.id}` : ""),
        );
      }
    }
    return statuses.map(exitStatusOf).find((status) => status !== 0) ?? 0;
  });
}

function outputWarnings(selection: Selection): string[] {
  const item = itemsIn(selection).find(({ outputProblem }) => outputProblem);
  if (!item) return [];
  const id = selection.submission.idOf();
  return [`the output of ${id} is not whole, and allot logs will try again: ${item.outputProblem}`];
}

function isSweep({ submission, item }: Selection): boolean {
  return item === null && submission.record.kind !== "job";
}

let drawn = "";

/** Says why a job waits and when its scheduler is silent. On a terminal it keeps a line of progress for several. */
export function reporter(selections: readonly Selection[]): () => void {
  const submissions = [...new Set(selections.map(({ submission }) => submission))];
  const began = Date.now();
  // A look goes through every item, and must not keep a CPU busy.
  const pauseMs = Math.max(100, selections.flatMap(itemsIn).length / 20);
  const last = { at: 0, reason: "", silent: false };
  return () => {
    if (Date.now() - last.at < pauseMs) return;
    last.at = Date.now();
    const problem = submissions.find((submission) => submission.problem?.code === "scheduler")?.problem;
    if (problem && !last.silent) {
      clearLine();
      const advice =
        problem instanceof AccountingSilence ? problem.hint : "the job is not affected; still trying";
      say(`warning: ${problem.message}\n  ${advice}`);
    }
    last.silent = problem !== undefined;

    const items = selections.flatMap(standingItems);
    const counts = stateCounts(items);
    // Most jobs wait for a moment, which is not worth a line.
    const reason =
      counts.pending === items.length && last.at - began > 2000 ? items[0]?.outcome.reason : undefined;
    if (reason && reason !== last.reason) {
      clearLine();
      say(`${selections[0]?.submission.idOf(selections[0].item)} is pending: ${reason}`);
      last.reason = reason;
    }
    if (items.length === 1 || !isTerminal(2)) return;
    // Different submissions have no one pace.
    const left =
      submissions.length > 1
        ? null
        : secondsLeft(
            items.map(({ outcome }) => outcome),
            last.at,
          );
    const line = progressText(counts, leftText(left && last.at + left * 1000));
    if (line !== drawn) {
      writeSync(2, `\r${line.padEnd(drawn.length)}`);
      drawn = line;
    }
  };
}

function clearLine(): void {
  if (drawn) writeSync(2, `\r${" ".repeat(drawn.length)}\r`);
  drawn = "";
}
