import { existsSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf } from "../../../errors.js";
import { hasEnded, type PodControl } from "../../../schedulers/kit/control.js";
import { makePrivateDirectories } from "../../../system/files.js";
import { sleep } from "../../../system/timers.js";
import type { Scheduler } from "../../../units/scheduler.js";
import { formatTime } from "../../../units/time.js";
import { podsByAttempt } from "../../attempts/pods.js";
import { addNote } from "../../record/journal/notes.js";
import { resultPath } from "../../record/result-file.js";
import {
  type Item,
  itemsIn,
  type Selection,
  type SubmissionState,
  unendedItems,
} from "../../record/submission.js";
import type { Backend } from "../backend.js";
import { fromFile } from "../file-output.js";
import { askGuarded } from "../scheduler/ask.js";
import { schedulerBackend } from "../scheduler/backend.js";
import { type SchedulerView, viewOf } from "../scheduler/view.js";
import { podDelivery } from "./delivery.js";
import { ensureKeeper, type KeptItem, keeperOf, keptOutputPath, readKept } from "./kept.js";
import { readPods } from "./read-pods.js";

const KEEPER_POLL_MS = 50;
const CANCEL_PATIENCE_MS = 10_000;

/** A scheduler whose jobs see none of the submitter's files. Their work goes in the request, and a keeper copies their output. */
export function podBackend(scheduler: Scheduler, control: PodControl): Backend {
  const common = schedulerBackend(scheduler, control, podDelivery(control));
  return {
    ...common,
    sharesFiles: false,
    filePollMs: 250,
    async survey(input) {
      const survey = await common.survey(input);
      Object.assign(survey.site.settings, control.podSettings(input.profile));
      if (input.spec.freeze)
        survey.notes.push("what the job writes is lost with its pod, unless it is on a volume");
      return survey;
    },
    async send(prepared) {
      const submission = await common.send(prepared);
      await ensureKeeper(submission).catch((error) => {
        prepared.notes.push(
          `its output is copied only by a later allot status, logs or wait: ${messageOf(error)}`,
        );
      });
      return submission;
    },
    readFiles: (submission) => readPods(viewOf(submission, control)),
    async release(submissions, options) {
      await common.release(submissions, options);
      const views = submissions.map((submission) => viewOf(submission, control));
      await askGuarded(views, options, async () => {
        for (const view of views) await endIfStuck(view, options.signal);
      });
      const sent = submissions.filter(
        ({ journal, record }) => journal.halted || journal.ids.size === record.parts.length,
      );
      // The next look tries again.
      for (const submission of sent) await ensureKeeper(submission).catch(() => {});
    },
    async *output(submission, item, { from, follow, signal }) {
      const kept = follow ? readKept(submission, item.number) : await untilKept(submission, item, signal);
      // Until the keeper has opened it, the file may be an earlier job's.
      if (kept.attempt > 0 || kept.isWhole) yield* fromFile(keptOutputPath(submission, item.number), from);
      if (!follow && kept.problem)
        yield Buffer.from(`allot: the rest of the output cannot be had now: ${kept.problem}\n`);
    },
    saveOutput: keepAll,
    saveResults: keepAll,
    async cancel(selections, signal) {
      // Deleting a pod deletes its log. A log that cannot be had must not keep a job running.
      const patience = AbortSignal.timeout(CANCEL_PATIENCE_MS);
      for (const selection of selections) {
        for (const item of unendedItems(selection))
          await untilKept(selection.submission, item, patience).catch(() => {});
      }
      await common.cancel(selections, signal);
    },
  };
}

/** Waits for the output of the items that have ended, and puts their results where they are looked for. */
async function keepAll(selection: Selection, signal: AbortSignal | undefined): Promise<void> {
  const { submission } = selection;
  for (const item of itemsIn(selection).filter(({ outcome }) => hasEnded(outcome.state))) {
    const kept = await untilKept(submission, item, signal);
    item.outputProblem = kept.problem;
    // The rest would wait for the same failure, one after another.
    if (kept.problem && !keeperOf(submission).lives) return;
    const result = podsByAttempt(kept.pods)
      .at(-1)
      ?.find(({ copied }) => copied?.result)?.copied?.result;
    const attempt = (item.outcome.earlier?.length ?? 0) + 1;
    const path = resultPath({ spool: submission.spool, item: item.number, attempt });
    if (result === undefined || existsSync(path)) continue;
    makePrivateDirectories(dirname(path));
    writeFileSync(path, result, { encoding: "base64", mode: 0o600 });
  }
}

/** Until a keeper has copied all that the item has written so far, or has a `problem`. */
async function untilKept(
  submission: SubmissionState,
  item: Item,
  signal: AbortSignal | undefined,
): Promise<KeptItem> {
  const isOver = hasEnded(item.outcome.state);
  let started = 0;
  for (; ; await sleep(KEEPER_POLL_MS)) {
    signal?.throwIfAborted();
    const { number, lives } = keeperOf(submission);
    const kept = readKept(submission, item.number);
    if (kept.isWhole || (!isOver && (submission.problem || (lives && kept.keeper === number)))) return kept;
    if (!isOver && item.outcome.state === "pending" && !item.outcome.earlier) return kept;
    if (kept.problem && kept.keeper === number && (lives || started > 0)) return kept;
    if (!lives && started > 1)
      return { ...kept, problem: `its keeper ended; see ${submission.directory}/logs/keep.log` };
    if (lives) continue;
    started++;
    // It must know of the end that this process has seen.
    submission.save();
    try {
      await ensureKeeper(submission);
    } catch (error) {
      return { ...kept, problem: messageOf(error) };
    }
  }
}

/** The cluster would try for ever to pull an image that is not there, while the pod holds its node. */
async function endIfStuck(view: SchedulerView, signal: AbortSignal | undefined): Promise<void> {
  const { submission, control } = view;
  const seconds = Number(submission.record.site.settings.startSeconds);
  const open = unendedItems({ submission, item: null });
  const reports = open.map((item) => view.reportOf(view.queue, item));
  const stuck = reports.find((report) => Date.now() - (report?.stuckSince ?? Infinity) > seconds * 1000);
  if (!stuck || open.some(({ outcome }) => outcome.state === "running")) return;
  const reason = `its image was not to be had for ${formatTime(seconds)}: ${stuck.reason}`;
  const targets = view.targetsOf(open).filter(({ id }) => id === stuck.id);
  const items = open.filter(({ part }) => submission.targetOf(part)?.id === stuck.id);
  await control.cancel(targets, view.site(signal));
  addNote(submission.directory, { ended: items.map(({ number }) => [number, { state: "failed", reason }]) });
}
