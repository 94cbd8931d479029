// Brings a submission's items up to date from its files and the scheduler's last answer. It starts no process.

import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { join } from "node:path";
import type { Report } from "../../../schedulers/kit/control.js";
import { processLives, readOrEmpty } from "../../../system/process-id.js";
import { partTag } from "../../record/format.js";
import { DISPATCHER_FILE, type Dispatcher, readJson } from "../../record/journal.js";
import { byStatus, decideState, factsOf, type ItemState } from "../../record/outcome.js";
import {
  gateOf,
  type Item,
  isSure,
  reportKey,
  SILENCE_MS,
  type SubmissionState,
} from "../../record/submission.js";

export function review(submission: SubmissionState): void {
  if (submission.items.every(isSure)) return;
  submission.journal.readNotes();
  if (submission.control) reviewSent(submission);
  else reviewLocal(submission);
}

function reviewSent(submission: SubmissionState): void {
  const { journal, record, control } = submission;
  journal.readTraces();
  const gate = gateOf(submission);
  const sending = !journal.halted && isSending(submission);
  for (const item of submission.items) {
    if (isSure(item)) continue;
    const ended = journal.ended.get(item.number);
    const trace = journal.traces.get(item.number);
    const id = journal.ids.get(item.part);
    if (ended) {
      submission.settle(item, { ...ended, certainty: "sure" });
      continue;
    }
    if (id === undefined && !trace) {
      submission.settle(item, unsent(submission, item, sending));
      continue;
    }
    const verdict = decideState({
      shape: submission.shapeOf(item),
      trace,
      report: reportOf(submission.accounts, submission, item) ?? reportOf(submission.queue, submission, item),
      listedAt: id !== undefined && submission.listed.has(id) ? submission.listedAt : undefined,
      cancel: journal.cancelOf(item.number),
      mayRequeue: record.script !== null || record.requests.some(({ requeue }) => requeue),
      failedBefore: gate.failed,
      messages() {
        const path = join(submission.spool, "logs", `${partTag(record, item.part)}-${item.index ?? 0}`);
        const text = tail(`${path}.log`) || tail(path);
        return { text, end: control?.endIn?.(text) };
      },
    });
    if (verdict.state === "pending" && gate.waiting) verdict.reason = `waiting for ${gate.waiting}`;
    submission.settle(item, verdict);
  }
}

export function reportOf(
  reports: Map<string, Report>,
  submission: SubmissionState,
  item: Item,
): Report | undefined {
  const id = submission.journal.ids.get(item.part);
  if (id === undefined) return undefined;
  // HTCondor numbers even a job that is alone.
  const report = reports.get(reportKey(id, item.index ?? 0)) ?? reports.get(reportKey(id));
  return report?.tag === undefined || report.tag.includes(submission.record.tag) ? report : undefined;
}

export function isSending({ record }: SubmissionState): boolean {
  return processLives(record.submitter) ?? Date.now() - record.submittedAt < SILENCE_MS;
}

function unsent({ journal, listedAt }: SubmissionState, { part }: Item, sending: boolean): ItemState {
  const { halted } = journal;
  if (halted && (part > halted.part || !halted.unanswered)) {
    return { state: "failed", reason: `not submitted: ${halted.reason}`, certainty: "sure" };
  }
  if (sending) return { state: "pending", reason: "being submitted", certainty: "open" };
  if (listedAt === undefined)
    return { state: "pending", reason: "its submission got no answer", certainty: "open" };
  return {
    state: "lost",
    reason: "its submission got no answer, and the scheduler does not have it",
    certainty: "due",
  };
}

function reviewLocal(submission: SubmissionState): void {
  const { journal, directory } = submission;
  // Before the log: a dispatcher that is dead now has written all that it ever will.
  const dispatcher = readJson<Dispatcher>(join(directory, DISPATCHER_FILE));
  const alive = dispatcher ? processLives(dispatcher) : !journal.halted && isSending(submission);
  const lives = alive ?? Date.now() - (dispatcher?.at ?? 0) < SILENCE_MS;
  journal.readLog();
  const queued: ItemState = { state: "pending", reason: dispatcher?.waiting, certainty: "open" };
  for (const item of submission.items) {
    if (isSure(item)) continue;
    const trace = journal.traces.get(item.number);
    if (!trace && lives) {
      item.outcome = queued;
      continue;
    }
    const [facts, cancel] = [factsOf(trace), journal.cancelOf(item.number)];
    const orphan =
      !lives &&
      dispatcher &&
      trace?.pid &&
      processLives({ ...dispatcher, pid: trace.pid, start: trace.start ?? "" });
    if (trace?.endedAt !== undefined) {
      submission.settle(item, {
        ...facts,
        ...byStatus(trace),
        ...(trace.state && { state: trace.state }),
        certainty: "sure",
      });
    } else if (lives || orphan) {
      item.outcome = {
        ...facts,
        state: "running",
        reason: orphan ? "its dispatcher has died" : undefined,
        certainty: "open",
      };
    } else if (cancel) {
      submission.settle(item, {
        ...facts,
        state: "cancelled",
        reason: cancel.cancelled?.reason,
        certainty: "sure",
      });
    } else {
      const reason = "its dispatcher was killed, or the machine was restarted";
      submission.settle(item, {
        ...facts,
        state: "lost",
        reason,
        certainty: alive === false ? "sure" : "due",
      });
    }
  }
}

function tail(path: string): string {
  return readOrEmpty(() => {
    const fd = openSync(path, "r");
    try {
      const buffer = Buffer.alloc(8192);
      const length = readSync(fd, buffer, 0, buffer.length, Math.max(0, fstatSync(fd).size - buffer.length));
      return buffer.toString("utf8", 0, length);
    } finally {
      closeSync(fd);
    }
  });
}
