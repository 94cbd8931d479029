import { join } from "node:path";
import { AllotError } from "../../errors.js";
import { hasEnded, type Target } from "../../schedulers/kit/control.js";
import { processLives, signalTo } from "../../system/process-id.js";
import { targetsOf } from "../backends/scheduler/ask.js";
import { addNote, DISPATCHER_FILE, type Dispatcher, readJson } from "../record/journal.js";
import { type Item, itemsIn, type Selection, type SubmissionState } from "../record/submission.js";
import { RELOAD_SIGNAL } from "../worker/dispatcher.js";
import { endTree } from "../worker/run-item.js";
import { saveOutput } from "./logs.js";
import { refresh, untilEnded } from "./poll.js";

/** How long to wait for cancelled jobs to be gone. They go in any case. */
const PATIENCE_MS = 15_000;

/** Cancels what has not ended, in one call for each scheduler, and waits a little for its end. Gives those that it cancelled. */
export async function cancelSelections(
  selections: readonly Selection[],
  signal?: AbortSignal,
): Promise<Selection[]> {
  await refresh(
    selections.map(({ submission }) => submission),
    signal,
  );
  const openIn = (selection: Selection): Item[] =>
    itemsIn(selection).filter(({ outcome }) => !hasEnded(outcome.state));
  const open = selections.filter((selection) => openIn(selection).length > 0);
  const sites = new Map<string, Selection[]>();
  for (const selection of open) {
    const { scheduler, site } = selection.submission.record;
    const key = JSON.stringify([scheduler, site]);
    if (!sites.get(key)?.push(selection)) sites.set(key, [selection]);
  }

  for (const group of sites.values()) {
    const { submission: first } = group[0] as Selection;
    const targets = group.flatMap((selection): Target[] => {
      const { submission, item } = selection;
      const items = openIn(selection);
      if (submission.control && items.some(({ part }) => !submission.targetOf(part))) {
        throw (
          submission.problem ??
          new AllotError("failed", `${submission.idOf()} is still being submitted`, {
            hint: "try again in a moment",
          })
        );
      }
      return targetsOf(submission, items).map((target) =>
        item === null ? target : { ...target, index: items[0]?.index },
      );
    });
    // Deleting a pod deletes its output.
    for (const selection of group) await saveOutput(selection, signal);
    if (targets.length > 0) await first.control?.cancel(targets, first.site(signal));
    for (const { submission, item } of group) {
      addNote(submission.directory, { cancelled: item === null ? {} : { items: [item] } });
      if (!submission.control) await stopLocal(submission, openIn({ submission, item }));
    }
  }

  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), PATIENCE_MS);
  const abort = (): void => patience.abort();
  signal?.addEventListener("abort", abort);
  await Promise.allSettled(open.map((selection) => untilEnded(selection, patience.signal)));
  clearTimeout(timer);
  signal?.removeEventListener("abort", abort);
  signal?.throwIfAborted();
  return open;
}

/** The dispatcher ends its own commands. If it has died, they are ended from here. */
async function stopLocal({ directory, journal }: SubmissionState, items: readonly Item[]): Promise<void> {
  const dispatcher = readJson<Dispatcher>(join(directory, DISPATCHER_FILE));
  if (!dispatcher) return;
  if (processLives(dispatcher)) return void signalTo(dispatcher.pid, RELOAD_SIGNAL);
  const orphans = items.flatMap(({ number }) => {
    const { pid, start } = journal.traces.get(number) ?? {};
    return pid && start && processLives({ ...dispatcher, pid, start }) ? [pid] : [];
  });
  await Promise.all(orphans.map((pid) => endTree(pid)));
}
