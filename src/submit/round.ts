// One round of asking: a call to each scheduler's queue, however many jobs there are.
import { AllotError } from "../errors.js";
import { isRefusal } from "../schedulers/client.js";
import { type Control, hasEnded, type Report, type Site, type Target } from "../schedulers/controlling.js";
import { addNote } from "./journal.js";
import { partTag } from "./record.js";
import { isSending, reportOf, review } from "./review.js";
import { linkId, tagOf } from "./store.js";
import { gateOf, type Item, isSure, reportKey, type Tracked } from "./tracked.js";

export interface RoundOptions {
  /** Ask why jobs wait, where that takes a call of its own. */
  explain?: boolean;
  signal?: AbortSignal;
}

/** Reasons that took a call of their own, and jobs whose site keeps no accounts. */
const explained = new WeakMap<Tracked, Map<string, string>>();
const noAccounts = new WeakSet<Tracked>();

export async function round(wanted: readonly Tracked[], options: RoundOptions = {}): Promise<void> {
  const jobs = reviewAll(wanted);
  const sites = new Map<string, Tracked[]>();
  for (const job of jobs.filter((each) => each.control && openItems(each).length > 0)) {
    const key = JSON.stringify([job.record.scheduler, job.record.site]);
    if (!sites.get(key)?.push(job)) sites.set(key, [job]);
  }
  const groups = [...sites.values()];
  await Promise.all(groups.map((group) => guarded(group, options, askSite)));
  for (const job of jobs) review(job);
  await Promise.all(
    groups.map((group) =>
      guarded(
        group.filter(({ problem }) => !problem),
        options,
        openGates,
      ),
    ),
  );
  for (const job of jobs) job.save();
}

/** Reviews the jobs and those that they still wait for, the earliest first, and returns them all. */
export function reviewAll(wanted: readonly Tracked[]): Tracked[] {
  const jobs = new Set<Tracked>();
  const visit = (job: Tracked): void => {
    if (jobs.has(job)) return;
    review(job);
    if (
      job.record.after.length > 0 &&
      job.items.some(({ now }) => now.certainty !== "sure" && !now.startedAt)
    ) {
      for (const { job: earlier } of job.after) visit(earlier);
      review(job);
    }
    jobs.add(job);
  };
  wanted.forEach(visit);
  return [...jobs];
}

type Step = (jobs: Tracked[], control: Control, site: Site, options: RoundOptions) => Promise<void>;

/** A scheduler that fails to answer leaves its jobs as they were, and the others' are still asked about. */
async function guarded(jobs: Tracked[], options: RoundOptions, step: Step): Promise<void> {
  const [first] = jobs;
  if (!first?.control) return;
  try {
    await step(jobs, first.control, first.site(options.signal), options);
  } catch (error) {
    if (!(error instanceof AllotError)) throw error;
    for (const job of jobs) Object.assign(job, { problem: error, listedAt: undefined, queue: new Map() });
  }
}

const askSite: Step = async (jobs, control, site, { explain = false }) => {
  for (const job of jobs) await recover(job, control, site);
  const targets = new Map(jobs.map((job) => [job, targetsOf(job, openItems(job))]));
  const all = [...targets.values()].flat();
  const listedAt = Date.now();
  const queue = keyed(all.length > 0 ? await control.list(all, site) : [], all);
  await addReasons(jobs, control, site, queue, explain);
  await addAccounts(jobs, control, site, queue);
  for (const job of jobs) {
    // An id that a later job has been given says nothing of this one.
    job.queue = targets.get(job)?.length ? queue : new Map();
    Object.assign(job, { listed: new Set(job.journal.ids.values()), listedAt, problem: undefined });
  }
};

type Queue = Map<string, Report>;

/** While polling, only a job that is stuck is worth a second call, and only once. */
async function addReasons(
  jobs: Tracked[],
  control: Control,
  site: Site,
  queue: Queue,
  always: boolean,
): Promise<void> {
  if (!control.explain) return;
  const waiting = (job: Tracked): Report[] =>
    openItems(job)
      .flatMap((item) => reportOf(queue, job, item) ?? [])
      .filter(({ state }) => state === "pending");
  const due = jobs.filter((job) =>
    waiting(job).some(({ stuck }) => always || (stuck && !explained.has(job))),
  );
  if (due.length > 0) {
    const ids = new Set(due.flatMap(waiting).map(({ id }) => id));
    const reasons = await control.explain([...ids], site).catch(() => void site.signal?.throwIfAborted());
    for (const job of due) explained.set(job, reasons ?? new Map());
  }
  for (const job of jobs) {
    for (const report of waiting(job)) {
      if (always || report.stuck) report.reason = explained.get(job)?.get(report.id) ?? report.reason;
    }
  }
}

/** The accounting is asked only about what has left the queue with no plain success to show. */
async function addAccounts(jobs: Tracked[], control: Control, site: Site, queue: Queue): Promise<void> {
  const gone = jobs.flatMap((job) => {
    if (!control.history || noAccounts.has(job)) return [];
    review(job);
    const items = openItems(job).filter((item) => {
      const report = reportOf(queue, job, item);
      // A supervisor sees what is used on one node only.
      const wantsUsage = report && hasEnded(report.state) && job.layoutOf(item).nodes > 1;
      return wantsUsage || !report || (report.guess && item.now.startedAt !== undefined);
    });
    return items.length > 0 ? [{ job, items }] : [];
  });
  const asked = gone.flatMap(({ job, items }) => targetsOf(job, items));
  if (asked.length === 0) return;
  const since = gone.reduce((least, { job }) => Math.min(least, job.record.submittedAt), Infinity);
  const past = await control.history?.(asked, since, site).catch((error) => {
    site.signal?.throwIfAborted();
    // Grid Engine refuses until the first entry is there, so not every refusal lasts.
    if (!isRefusal(error) || /disabled|not configured/i.test(error.message))
      for (const job of jobs) noAccounts.add(job);
    return [];
  });
  const accounts = keyed(past ?? [], asked);
  for (const { job, items } of gone) {
    for (const item of items) {
      const report = reportOf(accounts, job, item);
      if (!report || !hasEnded(report.state)) continue;
      job.accounts.set(reportKey(report.id, report.index), report);
      queue.delete(reportKey(report.id, report.index));
    }
  }
}

/** Looks for a part whose id never came back. It is never sent again. */
async function recover(job: Tracked, control: Control, site: Site): Promise<void> {
  const { journal, record } = job;
  const part = record.parts.findIndex((_, at) => !journal.ids.has(at));
  if (
    part < 0 ||
    (journal.halted ? !journal.halted.unanswered || journal.halted.part !== part : isSending(job))
  )
    return;
  const ran = job.items.find((item) => item.part === part && journal.traces.get(item.number)?.id);
  const id = ran ? journal.traces.get(ran.number)?.id : await control.find(partTag(record, part), site);
  if (id !== undefined) noteSent(job, part, id);
}

export function noteSent(job: Tracked, part: number, id: string): void {
  addNote(job.directory, { sent: { part, id } });
  linkId(job.state, job.record.scheduler, id, job.record.tag);
  job.journal.ids.set(part, id);
}

/** For a scheduler that cannot wait by itself: releases what may now run, and ends what never may. */
const openGates: Step = async (jobs, control, site) => {
  if (!control.release) return;
  for (const job of jobs) {
    const held = openItems(job).filter(
      (item) => isHeld(job, item.part) && reportOf(job.queue, job, item)?.held,
    );
    if (held.length === 0) continue;
    const { failed, waiting } = gateOf(job);
    if (failed) {
      await control.cancel(targetsOf(job, openItems(job)), site);
      addNote(job.directory, { cancelled: { reason: `${failed} did not succeed` } });
      continue;
    }
    const busy = new Set(job.items.flatMap(({ part, now }) => (hasEnded(now.state) ? [] : part)));
    const free = held.filter(({ part }) => !waiting && !busy.has(job.record.parts[part]?.behind ?? -1));
    for (const { id } of targetsOf(job, free)) await control.release(id, site);
  }
};

/** Whether a part is submitted on hold, for allot to release. */
export function isHeld({ record, control }: Pick<Tracked, "record" | "control">, part: number): boolean {
  return control?.waitsFor === "nothing" && (record.after.length > 0 || record.parts[part]?.behind !== null);
}

function openItems(job: Tracked): Item[] {
  return job.items.filter((item) => !isSure(item));
}

/** The parts that hold these items, if they were sent and their ids are still theirs. */
export function targetsOf(job: Tracked, items: readonly Item[]): Target[] {
  const { scheduler, tag } = job.record;
  const targets = [...new Set(items.map(({ part }) => part))].flatMap((part) => job.targetOf(part) ?? []);
  return targets.filter(({ id }) => (tagOf(job.state, scheduler, id) || tag) === tag);
}

function keyed(reports: readonly Report[], targets: readonly Target[]): Queue {
  const ids = new Set(targets.map(({ id }) => id));
  const wanted = reports.filter(({ id }) => ids.has(id));
  return new Map(wanted.map((report) => [reportKey(report.id, report.index), report]));
}
