// One round of asking: a call to one site's queue, however many jobs there are.

import { AllotError } from "../../../errors.js";
import { type Control, hasEnded, type Report, type Site } from "../../../schedulers/kit/control.js";
import { FINISHERS } from "../../../schedulers/tables/finish.js";
import { partTag } from "../../record/format.js";
import { addNote } from "../../record/journal/notes.js";
import { gateOf, unsureItems } from "../../record/submission.js";
import type { AskOptions } from "../backend.js";
import { addAccounts } from "./ask-accounts.js";
import { isHeld, type Reports, reportsFor, type SchedulerView } from "./view.js";

type Step = (views: SchedulerView[], control: Control, site: Site, options: AskOptions) => Promise<void>;

/** A scheduler that fails to answer leaves its jobs as they were. */
export async function askGuarded(views: SchedulerView[], options: AskOptions, step: Step): Promise<void> {
  const [first] = views;
  if (!first) return;
  try {
    await step(views, first.control, first.site(options.signal), options);
  } catch (error) {
    if (!(error instanceof AllotError)) throw error;
    for (const view of views) {
      view.submission.problem = error;
      view.listedAt = undefined;
      view.queue = new Map();
    }
  }
}

export const askQueue: Step = async (views, control, site, { explain = false }) => {
  for (const view of views) await recover(view, site);
  const targets = new Map(views.map((view) => [view, view.targetsOf(unsureItems(view.submission))]));
  const all = [...targets.values()].flat();
  const listedAt = Date.now();
  const queue = reportsFor(all.length > 0 ? await control.list(all, site) : [], all);
  await addReasons(views, control, site, queue, explain);
  await addAccounts(views, control, site, { queue, targets: all });
  for (const view of views) {
    // An id that a later job has been given says nothing of this one.
    view.queue = targets.get(view)?.length ? queue : new Map();
    view.listed = new Set(view.submission.journal.ids.values());
    view.listedAt = listedAt;
    view.submission.problem = control.hasSteps ? view.accounting.silence : undefined;
  }
};

/** While polling, only a job that is stuck is worth a second call, and only once. */
async function addReasons(
  views: SchedulerView[],
  control: Control,
  site: Site,
  queue: Reports,
  always: boolean,
): Promise<void> {
  if (!control.explain) return;
  const waiting = (view: SchedulerView): Report[] =>
    unsureItems(view.submission)
      .flatMap((item) => view.reportOf(queue, item) ?? [])
      .filter(({ state }) => state === "pending");
  const due = views.filter((view) => waiting(view).some(({ stuck }) => always || (stuck && !view.reasons)));
  if (due.length > 0) {
    const ids = new Set(due.flatMap(waiting).map(({ id }) => id));
    const reasons = await control.explain([...ids], site).catch(() => void site.signal?.throwIfAborted());
    for (const view of due) view.reasons = reasons ?? new Map();
  }
  for (const view of views) {
    for (const report of waiting(view)) {
      if (always || report.stuck) report.reason = view.reasons?.get(report.id) ?? report.reason;
    }
  }
}

/** Looks for a part whose id never came back. It is never sent again. */
async function recover(view: SchedulerView, site: Site): Promise<void> {
  const { journal, record, items, isBeingSent } = view.submission;
  const part = record.parts.findIndex((_, at) => !journal.ids.has(at));
  const mayHaveArrived = journal.halted
    ? journal.halted.unanswered && journal.halted.part === part
    : !isBeingSent;
  if (part < 0 || !mayHaveArrived) return;
  const ran = items.find((item) => item.part === part && journal.traces.get(item.number)?.id);
  const id = ran ? journal.traces.get(ran.number)?.id : await view.control.find(partTag(record, part), site);
  if (id !== undefined) view.noteSent(part, id);
}

/** Releases what allot held back and may now run, and ends what never may. */
export const releaseHeld: Step = async (views, control, site) => {
  for (const view of views) {
    if (control.waitsFor === "nothing") await releaseParts(view, site);
    else {
      await cancelStranded(view, site);
      await releaseWhole(view, site);
    }
  }
};

/** OpenPBS holds a job for ever if the one that it waits for is deleted before it starts. */
async function cancelStranded(view: SchedulerView, site: Site): Promise<void> {
  const { submission } = view;
  if (submission.journal.cancelOf("all")) return;
  if (!unsureItems(submission).some((item) => view.reportOf(view.queue, item)?.held)) return;
  const { failed } = gateOf(submission);
  if (failed) await cancelAfter(failed, view, site);
}

/** For a scheduler that cannot wait by itself. */
async function releaseParts(view: SchedulerView, site: Site): Promise<void> {
  const { submission, control } = view;
  const { record, items } = submission;
  const held = unsureItems(submission).filter(
    (item) => isHeld(control, record, item.part) && view.reportOf(view.queue, item)?.held,
  );
  if (held.length === 0) return;
  const { failed, waiting } = gateOf(submission);
  if (failed) return cancelAfter(failed, view, site);
  const busy = new Set(items.flatMap(({ part, outcome }) => (hasEnded(outcome.state) ? [] : part)));
  const free = held.filter(({ part }) => !waiting && !busy.has(record.parts[part]?.behind ?? -1));
  for (const { id } of view.targetsOf(free)) await control.release?.(id, site);
}

/** For one that can: it is held only for jobs with attempts, and the scheduler waits for the rest. */
async function releaseWhole(view: SchedulerView, site: Site): Promise<void> {
  const { submission, control } = view;
  const { record, journal, directory } = submission;
  const isSent = journal.ids.size === record.parts.length || !submission.isBeingSent;
  if (!isHeld(control, record, 0) || !isSent || journal.isReleased || journal.cancelOf("all")) return;
  const { failed, waiting } = gateOf(
    submission,
    submission.after.filter(({ runsAgain }) => runsAgain),
  );
  if (failed) return cancelAfter(failed, view, site);
  if (waiting) return;
  // Their ends are on file before it starts, since it may look at them.
  for (const earlier of submission.after) earlier.submission.save();
  for (const target of view.openTargets(null)) await FINISHERS[record.scheduler]?.hold?.release(target, site);
  addNote(directory, { released: true });
}

async function cancelAfter(failed: string, view: SchedulerView, site: Site): Promise<void> {
  const targets = view.openTargets(null);
  if (targets.length > 0) await view.control.cancel(targets, site);
  addNote(view.submission.directory, { cancelled: { reason: `${failed} did not succeed` } });
}
