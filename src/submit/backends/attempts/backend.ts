// Wraps the batch backend where items may run again.
//
// The next attempt is decided outside the job, from its true end: the kernel may kill the job's own allot, and only the
// scheduler knows a cancel from a time limit. A scheduler's own requeueing is not used. It is barred at many sites,
// needs a live process to ask for it, and cannot change the request everywhere.

import { rmSync } from "node:fs";
import { join } from "node:path";
import { AllotError, messageOf } from "../../../errors.js";
import type { BatchControl } from "../../../schedulers/kit/control.js";
import type { Finisher } from "../../../schedulers/kit/finish.js";
import { tolerate } from "../../../system/files.js";
import { groupBy } from "../../../units/group.js";
import type { JobRecord } from "../../record/format.js";
import { addCancelNote } from "../../record/journal/notes.js";
import {
  isSure,
  type Selection,
  type SubmissionState,
  siteKey,
  stillBeingSubmitted,
} from "../../record/submission.js";
import { CALLER_FILE } from "../../record/variables.js";
import type { Backend, PreparedSubmission } from "../backend.js";
import { detach } from "../detach.js";
import { AccountingSilence } from "../scheduler/accounting.js";
import { viewOf } from "../scheduler/view.js";
import { workerMode } from "../workers/mode.js";
import { carryOn, dropFollowUp } from "./carry-on.js";
import { plannedFirstSending, readUnsent, sendFirstSending, takeFirstId } from "./first-sending.js";
import { plannedFollowUp, sendFollowUp } from "./follow-up.js";
import { itemMode } from "./items/mode.js";
import type { Sender } from "./sender.js";
import { sendingsOf } from "./sendings.js";

/** For a submission that goes to its scheduler in sendings. `inner` serves each of them as it would any submission. */
export function attemptsBackend(inner: Backend, control: BatchControl, finisher: Finisher): Backend {
  const bySite = (submissions: readonly SubmissionState[]): SubmissionState[][] => [
    ...groupBy(submissions, siteKey).values(),
  ];
  const senderOf = ({ steering }: JobRecord, signal?: AbortSignal): Sender => {
    return { inner, control, finisher, mode: steering?.workers ? workerMode : itemMode, signal };
  };
  const begun = (wholes: readonly SubmissionState[]): SubmissionState[] =>
    wholes.filter((whole) => sendingsOf(whole).hasBegun);
  return {
    ...inner,
    calls(prepared) {
      const first = plannedFirstSending(prepared, senderOf(prepared.record));
      const followUp = prepared.standIn ? [] : [plannedFollowUp(prepared, first.record.parts, finisher)];
      return [first, ...followUp].flatMap((each) => inner.calls(each));
    },
    send: (prepared) => sendFirst(prepared, senderOf(prepared.record, prepared.signal)),
    readFiles: (whole) => readWhole(whole, senderOf(whole.record)),
    async ask(all, options) {
      const wholes = begun(all);
      const open = wholes.map((whole) => openRecords(whole, senderOf(whole.record)));
      for (const group of bySite(open.flat())) await inner.ask(group, options);
      for (const [at, whole] of wholes.entries()) {
        const [newest] = open[at] ?? [];
        // A silent accounting must not hold up the next attempt.
        whole.problem = newest?.problem instanceof AccountingSilence ? undefined : newest?.problem;
        for (const each of open[at] ?? []) inner.readFiles(each);
      }
    },
    async release(all, options) {
      const wholes = begun(all);
      const firsts = wholes.map((whole) => sendingsOf(whole).newest).filter(({ number }) => number === 1);
      for (const group of bySite(firsts.map(({ submission }) => submission)))
        await inner.release(group, options);
      for (const whole of wholes) {
        const sender = senderOf(whole.record, options.signal);
        await carryOn(whole, sender, () => readWhole(whole, sender));
      }
    },
    async cancel(selections, signal) {
      for (const selection of selections)
        await cancel(selection, senderOf(selection.submission.record, signal));
    },
  };
}

function readWhole(whole: SubmissionState, { mode, inner }: Sender): void {
  const sendings = sendingsOf(whole);
  if (sendings.hasBegun) {
    whole.journal.readNotes();
    sendings.look();
    mode.read(sendings, inner);
    if (whole.record.steering) takeFirstId(whole);
  } else readUnsent(whole);
  if (whole.items.every(isSure)) tolerate(() => rmSync(join(whole.directory, CALLER_FILE), { force: true }));
}

/** The records whose jobs a scheduler may still have. */
function openRecords(whole: SubmissionState, { mode }: Sender): SubmissionState[] {
  const sendings = sendingsOf(whole);
  const followUp = sendings.followUpOf(sendings.newest);
  followUp?.journal.readNotes();
  return [...mode.open(sendings), ...(followUp ? [followUp] : [])].filter(
    ({ items }) => !items.every(isSure),
  );
}

async function sendFirst(prepared: PreparedSubmission, sender: Sender): Promise<SubmissionState> {
  const whole = await sendFirstSending(prepared, sender);
  const obstacle = await followUpObstacle(whole, sender);
  if (obstacle === undefined) return whole;
  const who = await detach("release", whole, prepared.env).then(
    () => "a process on this machine does, as does any allot status or wait",
    () => "allot status or wait does",
  );
  const next = whole.record.steering ? "jobs that are to follow" : "next attempt";
  prepared.notes.push(`no job here can send the ${next}, since ${obstacle}; ${who}`);
  return whole;
}

/** Queues the first follow-up job, and says why that will not do. */
async function followUpObstacle(whole: SubmissionState, sender: Sender): Promise<string | undefined> {
  if (whole.record.spool !== null) return "jobs run as another account";
  try {
    await sendFollowUp(sendingsOf(whole), sender);
  } catch (error) {
    // One of its own jobs has been quicker.
    const isQueued = error instanceof AllotError && error.code === "busy";
    if (!isQueued) return `the follow-up job was not taken (${messageOf(error)})`;
  }
  const site = viewOf(whole, sender.control).site(sender.signal);
  return sender.finisher.whyNodesCannotSubmit?.(site).catch(() => undefined);
}

async function cancel(selection: Selection, sender: Sender): Promise<void> {
  const { submission: whole, item } = selection;
  const sendings = sendingsOf(whole);
  if (!sendings.hasBegun) throw stillBeingSubmitted(whole);
  let isNoted = false;
  await sender.mode.cancel(selection, sender, () => {
    tolerate(() => {
      addCancelNote(whole.directory, item);
      isNoted = true;
    });
    readWhole(whole, sender);
  });
  // It must still run if other jobs wait for this one, to cancel or release them.
  if (item === null && (!isNoted || whole.journal.awaitedBy.size === 0))
    await dropFollowUp(sendings.followUpOf(sendings.newest), sender);
}
