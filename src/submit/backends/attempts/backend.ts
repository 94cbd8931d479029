import { messageOf } from "../../../errors.js";
import type { BatchControl } from "../../../schedulers/kit/control.js";
import type { Finisher } from "../../../schedulers/kit/finish.js";
import { groupBy } from "../../../units/group.js";
import { addCancelNote } from "../../record/journal.js";
import {
  isSure,
  type Selection,
  type SubmissionState,
  siteKey,
  unendedItems,
  unsureItems,
} from "../../record/submission.js";
import type { Backend, PreparedSubmission } from "../backend.js";
import { detach } from "../detach.js";
import { AccountingSilence } from "../scheduler/accounting.js";
import { viewOf } from "../scheduler/view.js";
import { carryOn, dropFollowUp } from "./carry-on.js";
import { plannedFollowUp, sendFollowUp } from "./follow-up.js";
import { readSendings } from "./read-files.js";
import type { Sender } from "./resend.js";
import { sendingsOf } from "./sendings.js";

/** For a submission whose items may run again. `inner` serves each of its sendings as it would any submission. */
export function attemptsBackend(inner: Backend, control: BatchControl, finisher: Finisher): Backend {
  const bySite = (submissions: readonly SubmissionState[]): SubmissionState[][] => [
    ...groupBy(submissions, siteKey).values(),
  ];
  return {
    ...inner,
    calls: (prepared) => [
      ...inner.calls(prepared),
      ...(prepared.standIn ? [] : inner.calls(plannedFollowUp(prepared, finisher))),
    ],
    send: (prepared) => sendFirst(prepared, { inner, control, finisher, signal: prepared.signal }),
    readFiles: (whole) => readSendings(whole, inner),
    async ask(wholes, options) {
      const open = wholes.map(openRecords);
      for (const group of bySite(open.flat())) await inner.ask(group, options);
      for (const [at, whole] of wholes.entries()) {
        const [newest] = open[at] ?? [];
        // A silent accounting must not hold up the next attempt.
        whole.problem = newest?.problem instanceof AccountingSilence ? undefined : newest?.problem;
        for (const each of open[at] ?? []) inner.readFiles(each);
      }
    },
    async release(wholes, options) {
      const firsts = wholes.map((whole) => sendingsOf(whole).newest).filter(({ number }) => number === 1);
      for (const group of bySite(firsts.map(({ submission }) => submission)))
        await inner.release(group, options);
      for (const whole of wholes) await carryOn(whole, { inner, control, finisher, signal: options.signal });
    },
    async cancel(selections, signal) {
      for (const selection of selections) await cancel(selection, { inner, control, finisher, signal });
    },
  };
}

/** The records whose jobs a scheduler may still have. */
function openRecords(whole: SubmissionState): SubmissionState[] {
  const sendings = sendingsOf(whole);
  const followUp = sendings.followUpOf(sendings.newest);
  followUp?.journal.readNotes();
  const all = [...new Set(unsureItems(whole).map(({ number }) => sendings.lastWith(number).submission))];
  return [...all, ...(followUp ? [followUp] : [])].filter(({ items }) => !items.every(isSure));
}

async function sendFirst(prepared: PreparedSubmission, sender: Sender): Promise<SubmissionState> {
  const whole = (await sender.inner.send(prepared)).reopened();
  const obstacle = await followUpObstacle(whole, sender);
  if (obstacle === undefined) return whole;
  const who = await detach("release", whole, prepared.env).then(
    () => "a process on this machine does, as does any allot status or wait",
    () => "allot status or wait does",
  );
  prepared.notes.push(`no job here can send the next attempt, since ${obstacle}; ${who}`);
  return whole;
}

/** Queues the first follow-up job, and says why that will not do. */
async function followUpObstacle(whole: SubmissionState, sender: Sender): Promise<string | undefined> {
  if (whole.record.spool !== null) return "jobs run as another account";
  try {
    await sendFollowUp(sendingsOf(whole), sender);
  } catch (error) {
    return `the follow-up job was not taken (${messageOf(error)})`;
  }
  const site = viewOf(whole, sender.control).site(sender.signal);
  return sender.finisher.whyNodesCannotSubmit?.(site).catch(() => undefined);
}

async function cancel({ submission: whole, item }: Selection, sender: Sender): Promise<void> {
  const { inner, signal } = sender;
  const sendings = sendingsOf(whole);
  // First, so that whoever is sending the next attempt either sees this or is seen from here.
  const isNoted = tryTo(() => addCancelNote(whole.directory, item));
  readSendings(whole, inner);
  const { submission } = sendings.newest;
  const current = { submission, item };
  if (unendedItems(current).some(({ part }) => submission.targetOf(part)))
    await inner.cancel([current], signal);
  // It must still run if other jobs wait for this one, to cancel or release them.
  if (item === null && (!isNoted || whole.journal.awaitedBy.size === 0))
    await dropFollowUp(sendings.followUpOf(sendings.newest), sender);
}

function tryTo(action: () => void): boolean {
  try {
    action();
    return true;
  } catch {
    return false;
  }
}
