// What a backend does differently for jobs that have no record. Nothing is written for them.

import { AllotError } from "../../../errors.js";
import { hasEnded, type JobEntry } from "../../../schedulers/kit/control.js";
import { groupBy } from "../../../units/group.js";
import { unsureItems } from "../../record/submission.js";
import type { Backend } from "../backend.js";
import { outputFromFile } from "../file-output.js";
import { askAccounting, listsEndsSince } from "../scheduler/accounting.js";
import { type JobSource, siteOf, UnrecordedJob } from "./job.js";

export const followUnrecorded: Pick<Backend, "readFiles" | "ask" | "release" | "cancel" | "output"> = {
  readFiles() {},
  async ask(submissions, { signal }) {
    const jobs = submissions.filter((each) => each instanceof UnrecordedJob);
    // Each caller's variables may lead to another cluster.
    for (const group of groupBy(jobs, ({ env }) => env).values()) {
      await askAbout(group, signal).catch((error) => {
        if (!(error instanceof AllotError)) throw error;
        for (const job of group) Object.assign(job, { problem: error, isListed: false });
      });
    }
  },
  async release() {},
  async cancel(selections, signal) {
    for (const [job, own] of groupBy(selections, ({ submission }) => submission)) {
      if (!(job instanceof UnrecordedJob)) continue;
      if (!job.isListed)
        throw job.problem ?? new AllotError("not-found", `${job.idOf()} is not in the queue`);
      const array = job.record.kind === "array";
      const targets = own.map(({ item }) => ({ id: job.ownId, array, index: item ?? undefined }));
      await job.source.control.cancel(targets, siteOf(job.source, signal));
    }
  },
  // Until it starts, a file of that name is an earlier job's.
  output: (submission, item, options) =>
    item.outcome.startedAt === undefined ? [] : outputFromFile(submission, item, options),
};

async function askAbout(jobs: readonly UnrecordedJob[], signal: AbortSignal | undefined): Promise<void> {
  const source = jobs[0]?.source as JobSource;
  const { control, directory } = source;
  const site = siteOf(source, signal);
  const queue = groupBy(await directory.queued(site), ({ id }) => id);
  const changes = new Map(jobs.map((job) => [job, changeIn(job, queue.get(job.ownId) ?? [])]));
  const due = jobs.filter((job) => {
    const change = changes.get(job);
    return change !== "none" && job.source.accounting.mayAsk(change === "gone" && job.isListed);
  });
  const call = { control, site, forDetail: due.every((job) => changes.get(job) === "ended") };
  const askers = due.map((job) => job.source.accounting);
  const ids = due.map(({ ownId }) => ownId);
  const accounted =
    due.length === 0
      ? undefined
      : await askAccounting(askers, call, (limited) => directory.accounted({ ids }, limited));
  for (const job of jobs) {
    const missesElement = changes.get(job) === "gone" && job.record.kind === "array" && job.isListed;
    const queueIsWhole = missesElement && (await listsEndsSince(job.listedAt, control, site));
    const own = due.includes(job) ? accounted?.filter(({ id }) => id === job.ownId) : undefined;
    job.update({ queued: queue.get(job.ownId) ?? [], accounted: own }, queueIsWhole);
  }
}

/** What the queue shows of the items whose end is not yet sure: that one has gone, else that one has ended. */
function changeIn(job: UnrecordedJob, queued: readonly JobEntry[]): "gone" | "ended" | "none" {
  const states = new Map(
    queued.filter((entry) => job.isSame(entry)).map(({ index, state }) => [index, state]),
  );
  const shown = unsureItems(job).map((item) => states.get(job.indexOf(item)));
  if (shown.includes(undefined)) return "gone";
  return shown.some((state) => state && hasEnded(state)) ? "ended" : "none";
}
