// One round of asking: a call to each scheduler's queue, however many jobs there are.

import { AllotError } from "../../../errors.js";
import { isRefusal } from "../../../schedulers/kit/client.js";
import {
  type Control,
  hasEnded,
  type Report,
  type Site,
  type Target,
} from "../../../schedulers/kit/control.js";
import { partTag } from "../../record/format.js";
import { addNote } from "../../record/journal.js";
import { linkId, tagOf } from "../../record/store.js";
import { gateOf, type Item, isSure, reportKey, type SubmissionState } from "../../record/submission.js";
import { isSending, reportOf, review } from "./read-files.js";

export interface RoundOptions {
  /** Ask why jobs wait, where that takes a call of its own. */
  explain?: boolean;
  signal?: AbortSignal;
}

/** Reasons that took a call of their own, and jobs whose site keeps no accounts. */
const explained = new WeakMap<SubmissionState, Map<string, string>>();
const noAccounts = new WeakSet<SubmissionState>();

export async function round(wanted: readonly SubmissionState[], options: RoundOptions = {}): Promise<void> {
  const submissions = reviewAll(wanted);
  const sites = new Map<string, SubmissionState[]>();
  for (const submission of submissions.filter((each) => each.control && openItems(each).length > 0)) {
    const key = JSON.stringify([submission.record.scheduler, submission.record.site]);
    if (!sites.get(key)?.push(submission)) sites.set(key, [submission]);
  }
  const groups = [...sites.values()];
  await Promise.all(groups.map((group) => guarded(group, options, askSite)));
  for (const submission of submissions) review(submission);
  await Promise.all(
    groups.map((group) =>
      guarded(
        group.filter(({ problem }) => !problem),
        options,
        openGates,
      ),
    ),
  );
  for (const submission of submissions) submission.save();
}

/** Reviews the jobs and those that they still wait for, the earliest first, and returns them all. */
export function reviewAll(wanted: readonly SubmissionState[]): SubmissionState[] {
  const submissions = new Set<SubmissionState>();
  const visit = (submission: SubmissionState): void => {
    if (submissions.has(submission)) return;
    review(submission);
    if (
      submission.record.after.length > 0 &&
      submission.items.some(({ outcome }) => outcome.certainty !== "sure" && !outcome.startedAt)
    ) {
      for (const { submission: earlier } of submission.after) visit(earlier);
      review(submission);
    }
    submissions.add(submission);
  };
  wanted.forEach(visit);
  return [...submissions];
}

type Step = (
  submissions: SubmissionState[],
  control: Control,
  site: Site,
  options: RoundOptions,
) => Promise<void>;

/** A scheduler that fails to answer leaves its jobs as they were, and the others' are still asked about. */
async function guarded(submissions: SubmissionState[], options: RoundOptions, step: Step): Promise<void> {
  const [first] = submissions;
  if (!first?.control) return;
  try {
    await step(submissions, first.control, first.site(options.signal), options);
  } catch (error) {
    if (!(error instanceof AllotError)) throw error;
    for (const submission of submissions)
      Object.assign(submission, { problem: error, listedAt: undefined, queue: new Map() });
  }
}

const askSite: Step = async (submissions, control, site, { explain = false }) => {
  for (const submission of submissions) await recover(submission, control, site);
  const targets = new Map(
    submissions.map((submission) => [submission, targetsOf(submission, openItems(submission))]),
  );
  const all = [...targets.values()].flat();
  const listedAt = Date.now();
  const queue = keyed(all.length > 0 ? await control.list(all, site) : [], all);
  await addReasons(submissions, control, site, queue, explain);
  await addAccounts(submissions, control, site, queue);
  for (const submission of submissions) {
    // An id that a later job has been given says nothing of this one.
    submission.queue = targets.get(submission)?.length ? queue : new Map();
    Object.assign(submission, {
      listed: new Set(submission.journal.ids.values()),
      listedAt,
      problem: undefined,
    });
  }
};

type Queue = Map<string, Report>;

/** While polling, only a job that is stuck is worth a second call, and only once. */
async function addReasons(
  submissions: SubmissionState[],
  control: Control,
  site: Site,
  queue: Queue,
  always: boolean,
): Promise<void> {
  if (!control.explain) return;
  const waiting = (submission: SubmissionState): Report[] =>
    openItems(submission)
      .flatMap((item) => reportOf(queue, submission, item) ?? [])
      .filter(({ state }) => state === "pending");
  const due = submissions.filter((submission) =>
    waiting(submission).some(({ stuck }) => always || (stuck && !explained.has(submission))),
  );
  if (due.length > 0) {
    const ids = new Set(due.flatMap(waiting).map(({ id }) => id));
    const reasons = await control.explain([...ids], site).catch(() => void site.signal?.throwIfAborted());
    for (const submission of due) explained.set(submission, reasons ?? new Map());
  }
  for (const submission of submissions) {
    for (const report of waiting(submission)) {
      if (always || report.stuck) report.reason = explained.get(submission)?.get(report.id) ?? report.reason;
    }
  }
}

/** The accounting is asked only about what has left the queue with no plain success to show. */
async function addAccounts(
  submissions: SubmissionState[],
  control: Control,
  site: Site,
  queue: Queue,
): Promise<void> {
  const gone = submissions.flatMap((submission) => {
    if (!control.history || noAccounts.has(submission)) return [];
    review(submission);
    const items = openItems(submission).filter((item) => {
      const report = reportOf(queue, submission, item);
      // A supervisor sees what is used on one node only.
      const wantsUsage = report && hasEnded(report.state) && submission.shapeOf(item).nodes > 1;
      return wantsUsage || !report || (report.guess && item.outcome.startedAt !== undefined);
    });
    return items.length > 0 ? [{ submission, items }] : [];
  });
  const asked = gone.flatMap(({ submission, items }) => targetsOf(submission, items));
  if (asked.length === 0) return;
  const since = gone.reduce(
    (least, { submission }) => Math.min(least, submission.record.submittedAt),
    Infinity,
  );
  const past = await control.history?.(asked, since, site).catch((error) => {
    site.signal?.throwIfAborted();
    // Grid Engine refuses until the first entry is there, so not every refusal lasts.
    if (!isRefusal(error) || /disabled|not configured/i.test(error.message))
      for (const submission of submissions) noAccounts.add(submission);
    return [];
  });
  const accounts = keyed(past ?? [], asked);
  for (const { submission, items } of gone) {
    for (const item of items) {
      const report = reportOf(accounts, submission, item);
      if (!report || !hasEnded(report.state)) continue;
      submission.accounts.set(reportKey(report.id, report.index), report);
      queue.delete(reportKey(report.id, report.index));
    }
  }
}

/** Looks for a part whose id never came back. It is never sent again. */
async function recover(submission: SubmissionState, control: Control, site: Site): Promise<void> {
  const { journal, record } = submission;
  const part = record.parts.findIndex((_, at) => !journal.ids.has(at));
  if (
    part < 0 ||
    (journal.halted ? !journal.halted.unanswered || journal.halted.part !== part : isSending(submission))
  )
    return;
  const ran = submission.items.find((item) => item.part === part && journal.traces.get(item.number)?.id);
  const id = ran ? journal.traces.get(ran.number)?.id : await control.find(partTag(record, part), site);
  if (id !== undefined) noteSent(submission, part, id);
}

export function noteSent(submission: SubmissionState, part: number, id: string): void {
  addNote(submission.directory, { sent: { part, id } });
  linkId(submission.state, submission.record.scheduler, id, submission.record.tag);
  submission.journal.ids.set(part, id);
}

/** For a scheduler that cannot wait by itself: releases what may now run, and ends what never may. */
const openGates: Step = async (submissions, control, site) => {
  if (!control.release) return;
  for (const submission of submissions) {
    const held = openItems(submission).filter(
      (item) => isHeld(submission, item.part) && reportOf(submission.queue, submission, item)?.held,
    );
    if (held.length === 0) continue;
    const { failed, waiting } = gateOf(submission);
    if (failed) {
      await control.cancel(targetsOf(submission, openItems(submission)), site);
      addNote(submission.directory, { cancelled: { reason: `${failed} did not succeed` } });
      continue;
    }
    const busy = new Set(
      submission.items.flatMap(({ part, outcome }) => (hasEnded(outcome.state) ? [] : part)),
    );
    const free = held.filter(
      ({ part }) => !waiting && !busy.has(submission.record.parts[part]?.behind ?? -1),
    );
    for (const { id } of targetsOf(submission, free)) await control.release(id, site);
  }
};

/** Whether a part is submitted on hold, for allot to release. */
export function isHeld(
  { record, control }: Pick<SubmissionState, "record" | "control">,
  part: number,
): boolean {
  return control?.waitsFor === "nothing" && (record.after.length > 0 || record.parts[part]?.behind !== null);
}

function openItems(submission: SubmissionState): Item[] {
  return submission.items.filter((item) => !isSure(item));
}

/** The parts that hold these items, if they were sent and their ids are still theirs. */
export function targetsOf(submission: SubmissionState, items: readonly Item[]): Target[] {
  const { scheduler, tag } = submission.record;
  const targets = [...new Set(items.map(({ part }) => part))].flatMap(
    (part) => submission.targetOf(part) ?? [],
  );
  return targets.filter(({ id }) => (tagOf(submission.state, scheduler, id) || tag) === tag);
}

function keyed(reports: readonly Report[], targets: readonly Target[]): Queue {
  const ids = new Set(targets.map(({ id }) => id));
  const wanted = reports.filter(({ id }) => ids.has(id));
  return new Map(wanted.map((report) => [reportKey(report.id, report.index), report]));
}
