// One loop serves every wait in this process, so a thousand of them share each call to the scheduler.

import { backendOf } from "../backends/table.js";
import { runsOf, standingItems } from "../record/retries/standing.js";
import { isDone, type Selection, type SubmissionState, unsureItems } from "../record/submission.js";
import { readAllFiles, round } from "./round.js";

/** The least and most milliseconds between looks at the files, rounds, and rounds while an end is expected. */
const PACE = { files: [20, 1000], rounds: [500, 30_000], due: [300, 10_000] } as const;

interface Watcher {
  submission: SubmissionState;
  /** Called after every look; true when it has seen enough. */
  check(): boolean;
  finish(error?: unknown): void;
}

interface Loop {
  stop: AbortController;
  /** A watcher has come since the last look. */
  joined: boolean;
  wake(): void;
}

interface Look {
  at: number;
  /** How many items were not known to have ended. */
  left: number;
}

const watchers = new Set<Watcher>();
let loop: Loop | undefined;
let batch: { submissions: SubmissionState[]; done: Promise<void> } | undefined;

/** Brings these jobs up to date. Calls made together share one round. */
export function refresh(submissions: readonly SubmissionState[], signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  if (signal) return round(submissions, { explain: true, signal });
  batch ??= {
    submissions: [],
    done: new Promise((resolve) => setImmediate(resolve)).then(() => {
      const all = batch?.submissions ?? [];
      batch = undefined;
      return round(all, { explain: true });
    }),
  };
  for (const submission of submissions) batch.submissions.push(submission);
  return batch.done;
}

/** Resolves when every selected item has ended, in its retries too. `onLook` is called after each look at it. */
export function untilEnded(selection: Selection, signal?: AbortSignal, onLook?: () => void): Promise<void> {
  return watch(selection.submission, signal, () => {
    onLook?.();
    // Not `every`: each missing item's grace must start now.
    let areDone = true;
    for (const standing of standingItems(selection)) {
      for (const { submission, item } of runsOf(selection.submission, standing))
        areDone = isDone(submission, item) && areDone;
    }
    return areDone;
  });
}

export function watch(
  submission: SubmissionState,
  signal: AbortSignal | undefined,
  check: () => boolean,
): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = (): void => watcher.finish(signal?.reason);
    const watcher: Watcher = {
      submission,
      check,
      finish(error) {
        signal?.removeEventListener("abort", abort);
        watchers.delete(watcher);
        submission.save();
        if (watchers.size === 0) {
          loop?.stop.abort();
          loop?.wake();
          loop = undefined;
        }
        if (error === undefined) resolve();
        else reject(error);
      },
    };
    signal?.addEventListener("abort", abort);
    watchers.add(watcher);
    if (loop) {
      loop.joined = true;
      loop.wake();
      return;
    }
    const own: Loop = { stop: new AbortController(), joined: true, wake(): void {} };
    loop = own;
    poll(own).catch((error) => {
      if (!own.stop.signal.aborted) for (const each of [...watchers]) each.finish(error);
    });
  });
}

async function poll(own: Loop): Promise<void> {
  const { signal } = own.stop;
  const gap = { files: 0, rounds: 0, due: 0 };
  const slower = (name: keyof typeof gap): void => {
    gap[name] = Math.min(PACE[name][1], Math.max(PACE[name][0], gap[name] * 1.4));
  };
  let askedAt = -Infinity;
  let last: Look | undefined;
  await rest(own, 0);
  while (!signal.aborted) {
    if (own.joined) Object.assign(gap, { files: 0, rounds: PACE.rounds[0] });
    own.joined = false;

    const began = performance.now();
    const present = [...watchers];
    const submissions = readAllFiles([...new Set(present.map(({ submission }) => submission))]);
    const cost = performance.now() - began;
    const due = submissions.some(({ items }) => items.some(({ outcome }) => outcome.certainty === "due"));
    if (!due) gap.due = PACE.due[0];
    if (began - askedAt >= Math.min(gap.rounds, due ? gap.due : Infinity)) {
      await round(submissions, { signal });
      askedAt = performance.now();
      slower("rounds");
      if (due) slower("due");
    }
    for (const watcher of present) if (watchers.has(watcher)) consult(watcher);
    if (signal.aborted) return;
    slower("files");
    const look = { at: began, left: submissions.flatMap(unsureItems).length };
    // The last end is what a wait is for, so the look that may see it is not put off.
    if (last) gap.files = Math.min(gap.files, Math.max(PACE.files[0], msToEnd(last, look)));
    last = look;
    const longest = submissions.reduce(
      (most, submission) => Math.max(most, backendOf(submission).filePollMs),
      0,
    );
    // However many files there are, reading them takes a small part of one CPU.
    await rest(own, Math.max(Math.min(gap.files, longest), cost * 20));
  }
}

/** If items go on ending as they did between these two looks. */
function msToEnd(earlier: Look, later: Look): number {
  const ended = earlier.left - later.left;
  return ended > 0 ? ((later.at - earlier.at) * later.left) / ended : Infinity;
}

function consult(watcher: Watcher): void {
  const { problem } = watcher.submission;
  try {
    if (watcher.check()) watcher.finish();
    // Silence passes, but a missing client does not.
    else if (problem?.code.startsWith("command-")) watcher.finish(problem);
  } catch (error) {
    watcher.finish(error);
  }
}

/** A new watcher cuts it short, but not to nothing: those that join together are seen to together. */
function rest(own: Loop, ms: number): Promise<void> {
  return new Promise((resolve) => {
    let timer = setTimeout(resolve, ms);
    let shortened = false;
    own.wake = () => {
      const stopped = own.stop.signal.aborted;
      if (shortened && !stopped) return;
      shortened = true;
      clearTimeout(timer);
      if (stopped) resolve();
      else timer = setTimeout(resolve, Math.min(ms, PACE.files[0]));
    };
  });
}
