// One loop serves every wait in this process, so a thousand of them share each call to the scheduler.

import { type RoundOptions, reviewAll, round } from "../backends/scheduler/ask.js";
import { isDone, itemsIn, type Selection, type SubmissionState } from "../record/submission.js";

/** The least and most milliseconds between looks at the files, rounds, and rounds while an end is expected. */
const PACE = { files: [20, 1000], rounds: [500, 30_000], due: [300, 10_000] } as const;
/** This machine's queue is one file, which costs nothing to look at. */
const LOCAL_MS = 50;

interface Watcher {
  submission: SubmissionState;
  /** Called after every look; true when it has seen enough. */
  check(): boolean;
  finish(error?: unknown): void;
}

const watchers = new Set<Watcher>();
let loop: { stop: AbortController; joined: boolean; wake(): void } | undefined;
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

/** Resolves when every selected item has ended. `onLook` is called after each look at it. */
export function untilEnded(selection: Selection, signal?: AbortSignal, onLook?: () => void): Promise<void> {
  const items = itemsIn(selection);
  return watch(selection.submission, signal, () => {
    onLook?.();
    // Not `every`: each missing item's grace must start now.
    return items.reduce((all, item) => isDone(selection.submission, item) && all, true);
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
    const own = { stop: new AbortController(), joined: true, wake(): void {} };
    loop = own;
    poll(own).catch((error) => {
      if (!own.stop.signal.aborted) for (const each of [...watchers]) each.finish(error);
    });
  });
}

async function poll(own: NonNullable<typeof loop>): Promise<void> {
  const options: RoundOptions = { signal: own.stop.signal };
  const gap = { files: 0, rounds: 0, due: 0 };
  const slower = (name: keyof typeof gap): void => {
    gap[name] = Math.min(PACE[name][1], Math.max(PACE[name][0], gap[name] * 1.4));
  };
  let askedAt = -Infinity;
  for (let pause = 0; ; ) {
    await new Promise<void>((resolve) => {
      let timer = setTimeout(resolve, pause);
      // Those that join together are seen to together.
      own.wake = () => {
        clearTimeout(timer);
        if (own.stop.signal.aborted) resolve();
        else timer = setTimeout(resolve, Math.min(pause, PACE.files[0]));
        own.wake = () => void (own.stop.signal.aborted && resolve());
      };
    });
    if (own.stop.signal.aborted) return;
    if (own.joined) Object.assign(gap, { files: 0, rounds: PACE.rounds[0] });
    own.joined = false;

    const began = performance.now();
    const present = [...watchers];
    const submissions = reviewAll([...new Set(present.map(({ submission }) => submission))]);
    const cost = performance.now() - began;
    const due = submissions.some(({ items }) => items.some(({ outcome }) => outcome.certainty === "due"));
    if (!due) gap.due = PACE.due[0];
    if (began - askedAt >= Math.min(gap.rounds, due ? gap.due : Infinity)) {
      await round(submissions, options);
      askedAt = performance.now();
      slower("rounds");
      if (due) slower("due");
    }
    for (const watcher of present.filter((each) => watchers.has(each))) {
      try {
        if (watcher.check()) watcher.finish();
        // Silence passes, but a missing client does not.
        else if (watcher.submission.problem?.code.startsWith("command-"))
          watcher.finish(watcher.submission.problem);
      } catch (error) {
        watcher.finish(error);
      }
    }
    if (own.stop.signal.aborted) return;
    slower("files");
    const local = submissions.every(({ control }) => !control);
    pause = Math.max(local ? Math.min(gap.files, LOCAL_MS) : gap.files, cost * 20);
  }
}
