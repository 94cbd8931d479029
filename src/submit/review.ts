// Brings a submission's items up to date from its files and the scheduler's last answer. It starts no process.
import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { join } from "node:path";
import type { Report } from "../schedulers/controlling.js";
import { attempt, isAlive } from "./identity.js";
import { DISPATCHER_FILE, type Dispatcher, readJson } from "./journal.js";
import { partTag } from "./record.js";
import { gateOf, type Item, isSure, reportKey, SILENCE_MS, type Tracked } from "./tracked.js";
import { byStatus, factsOf, judge, type Verdict } from "./verdict.js";

export function review(job: Tracked): void {
  if (job.items.every(isSure)) return;
  job.journal.readNotes();
  if (job.control) reviewSent(job);
  else reviewLocal(job);
}

function reviewSent(job: Tracked): void {
  const { journal, record, control } = job;
  journal.readTraces();
  const gate = gateOf(job);
  const sending = !journal.halted && isSending(job);
  for (const item of job.items) {
    if (isSure(item)) continue;
    const ended = journal.ended.get(item.number);
    const trace = journal.traces.get(item.number);
    const id = journal.ids.get(item.part);
    if (ended) {
      job.settle(item, { ...ended, certainty: "sure" });
      continue;
    }
    if (id === undefined && !trace) {
      job.settle(item, unsent(job, item, sending));
      continue;
    }
    const verdict = judge({
      layout: job.layoutOf(item),
      trace,
      report: reportOf(job.accounts, job, item) ?? reportOf(job.queue, job, item),
      listedAt: id !== undefined && job.listed.has(id) ? job.listedAt : undefined,
      cancel: journal.cancelOf(item.number),
      mayRequeue: record.script !== null || record.requests.some(({ requeue }) => requeue),
      failedBefore: gate.failed,
      messages() {
        const path = join(job.spool, "logs", `${partTag(record, item.part)}-${item.index ?? 0}`);
        const text = tail(`${path}.log`) || tail(path);
        return { text, end: control?.endIn?.(text) };
      },
    });
    if (verdict.state === "pending" && gate.waiting) verdict.reason = `waiting for ${gate.waiting}`;
    job.settle(item, verdict);
  }
}

export function reportOf(reports: Map<string, Report>, job: Tracked, item: Item): Report | undefined {
  const id = job.journal.ids.get(item.part);
  if (id === undefined) return undefined;
  // HTCondor numbers even a job that is alone.
  const report = reports.get(reportKey(id, item.index ?? 0)) ?? reports.get(reportKey(id));
  return report?.tag === undefined || report.tag.includes(job.record.tag) ? report : undefined;
}

export function isSending({ record }: Tracked): boolean {
  return isAlive(record.submitter) ?? Date.now() - record.submittedAt < SILENCE_MS;
}

function unsent({ journal, listedAt }: Tracked, { part }: Item, sending: boolean): Verdict {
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

function reviewLocal(job: Tracked): void {
  const { journal, directory } = job;
  // Before the log: a dispatcher that is dead now has written all that it ever will.
  const dispatcher = readJson<Dispatcher>(join(directory, DISPATCHER_FILE));
  const alive = dispatcher ? isAlive(dispatcher) : !journal.halted && isSending(job);
  const lives = alive ?? Date.now() - (dispatcher?.at ?? 0) < SILENCE_MS;
  journal.readLog();
  const queued: Verdict = { state: "pending", reason: dispatcher?.waiting, certainty: "open" };
  for (const item of job.items) {
    if (isSure(item)) continue;
    const trace = journal.traces.get(item.number);
    if (!trace && lives) {
      item.now = queued;
      continue;
    }
    const [facts, cancel] = [factsOf(trace), journal.cancelOf(item.number)];
    const orphan =
      !lives &&
      dispatcher &&
      trace?.pid &&
      isAlive({ ...dispatcher, pid: trace.pid, start: trace.start ?? "" });
    if (trace?.endedAt !== undefined) {
      job.settle(item, {
        ...facts,
        ...byStatus(trace),
        ...(trace.state && { state: trace.state }),
        certainty: "sure",
      });
    } else if (lives || orphan) {
      item.now = {
        ...facts,
        state: "running",
        reason: orphan ? "its dispatcher has died" : undefined,
        certainty: "open",
      };
    } else if (cancel) {
      job.settle(item, { ...facts, state: "cancelled", reason: cancel.cancelled?.reason, certainty: "sure" });
    } else {
      const reason = "its dispatcher was killed, or the machine was restarted";
      job.settle(item, { ...facts, state: "lost", reason, certainty: alive === false ? "sure" : "due" });
    }
  }
}

function tail(path: string): string {
  return attempt(() => {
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
