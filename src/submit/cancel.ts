import { join } from "node:path";
import { AllotError } from "../errors.js";
import { hasEnded, type Target } from "../schedulers/controlling.js";
import { POKE } from "./dispatch.js";
import { look, untilEnded } from "./follow.js";
import { isAlive, signalTo } from "./identity.js";
import { addNote, DISPATCHER_FILE, type Dispatcher, readJson } from "./journal.js";
import { endTree } from "./launch.js";
import { saveOutput } from "./logs.js";
import { targetsOf } from "./round.js";
import { type Item, itemsIn, type Selection, type Tracked } from "./tracked.js";

/** How long to wait for cancelled jobs to be gone. They go in any case. */
const PATIENCE_MS = 15_000;

/** Cancels what has not ended, in one call for each scheduler, and waits a little for its end. Gives those that it cancelled. */
export async function cancel(selections: readonly Selection[], signal?: AbortSignal): Promise<Selection[]> {
  await look(
    selections.map(({ job }) => job),
    signal,
  );
  const openIn = (selection: Selection): Item[] =>
    itemsIn(selection).filter(({ now }) => !hasEnded(now.state));
  const open = selections.filter((selection) => openIn(selection).length > 0);
  const sites = new Map<string, Selection[]>();
  for (const selection of open) {
    const { scheduler, site } = selection.job.record;
    const key = JSON.stringify([scheduler, site]);
    if (!sites.get(key)?.push(selection)) sites.set(key, [selection]);
  }

  for (const group of sites.values()) {
    const { job: first } = group[0] as Selection;
    const targets = group.flatMap((selection): Target[] => {
      const { job, item } = selection;
      const items = openIn(selection);
      if (job.control && items.some(({ part }) => !job.targetOf(part))) {
        throw (
          job.problem ??
          new AllotError("failed", `${job.idOf()} is still being submitted`, {
            hint: "try again in a moment",
          })
        );
      }
      return targetsOf(job, items).map((target) =>
        item === null ? target : { ...target, index: items[0]?.index },
      );
    });
    // Deleting a pod deletes its output.
    for (const selection of group) await saveOutput(selection, signal);
    if (targets.length > 0) await first.control?.cancel(targets, first.site(signal));
    for (const { job, item } of group) {
      addNote(job.directory, { cancelled: item === null ? {} : { items: [item] } });
      if (!job.control) await stopLocal(job, openIn({ job, item }));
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
async function stopLocal({ directory, journal }: Tracked, items: readonly Item[]): Promise<void> {
  const dispatcher = readJson<Dispatcher>(join(directory, DISPATCHER_FILE));
  if (!dispatcher) return;
  if (isAlive(dispatcher)) return void signalTo(dispatcher.pid, POKE);
  const orphans = items.flatMap(({ number }) => {
    const { pid, start } = journal.traces.get(number) ?? {};
    return pid && start && isAlive({ ...dispatcher, pid, start }) ? [pid] : [];
  });
  await Promise.all(orphans.map((pid) => endTree(pid)));
}
