import { join } from "node:path";
import { tailOf } from "../../../system/files.js";
import { partTag, requestOfPart } from "../../record/format.js";
import { decideState, type Evidence, type ItemState } from "../../record/outcome.js";
import { gateOf, type Item, unsureItems } from "../../record/submission.js";
import type { SchedulerView } from "./view.js";

export function readSentFiles(view: SchedulerView): void {
  const { submission } = view;
  const { journal } = submission;
  journal.readTraces();
  const gate = gateOf(submission);
  const sending = submission.isBeingSent;
  for (const item of unsureItems(submission)) {
    const ended = journal.ended.get(item.number);
    if (ended) submission.settle(item, { ...ended, certainty: "sure" });
    else if (!journal.ids.has(item.part) && !journal.traces.has(item.number))
      submission.settleAndKeep(item, unsent(view, item, sending));
    else {
      const state = decideState(evidenceOf(view, item, gate.failed));
      if (state.state === "pending" && gate.waiting) state.reason = `waiting for ${gate.waiting}`;
      submission.settleAndKeep(item, state);
    }
  }
}

function evidenceOf(view: SchedulerView, item: Item, failedBefore: string | undefined): Evidence {
  const { submission, control } = view;
  const { journal, record, spool } = submission;
  const id = journal.ids.get(item.part);
  return {
    shape: submission.shapeOf(item),
    trace: journal.traces.get(item.number),
    report: view.reportOf(view.accounts, item) ?? view.reportOf(view.queue, item),
    accounts: accountsToCome(view, item),
    listedAt: id !== undefined && view.listed.has(id) ? view.listedAt : undefined,
    cancel: journal.cancelOf(item.number),
    mayRequeue: record.script !== null || Boolean(requestOfPart(record, item.part).requeue),
    timesWarning: record.timesWarning,
    failedBefore,
    messages() {
      const path = join(spool, "logs", `${partTag(record, item.part)}-${view.indexOf(item) ?? 0}`);
      const text = tailOf(`${path}.log`) || tailOf(path);
      return { text, end: control.endIn?.(text) };
    },
  };
}

function accountsToCome(view: SchedulerView, item: Item): Evidence["accounts"] {
  const { submission, control, accounting } = view;
  const trace = submission.journal.traces.get(item.number);
  const missedNodes = control.history && trace?.unseenTasks && submission.shapeOf(item).nodes > 1;
  if (!(control.hasSteps || missedNodes) || view.reportOf(view.accounts, item)) return undefined;
  const prospect = accounting.prospect({
    endedAt: trace?.at ?? submission.record.submittedAt,
    askedAt: view.accountAskedAt.get(item.number),
    isListed: view.reportOf(view.queue, item) !== undefined,
    isCutOff: submission.problem !== undefined,
  });
  // With no steps it can add figures, but cannot change the end.
  return control.hasSteps ? prospect : prospect && "late";
}

function unsent({ submission, listedAt }: SchedulerView, { part }: Item, sending: boolean): ItemState {
  const { halted } = submission.journal;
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
