import { AllotError } from "../../../errors.js";
import { isRefusal } from "../../../schedulers/kit/client.js";
import type { BatchControl } from "../../../schedulers/kit/control.js";
import type { Finisher } from "../../../schedulers/kit/finish.js";
import type { JobRecord } from "../../record/format.js";
import type { Selection, SubmissionState } from "../../record/submission.js";
import type { Backend } from "../backend.js";
import type { Sendings } from "./sendings.js";

/** All that it takes to send more for one submission. */
export interface Sender {
  inner: Backend;
  control: BatchControl;
  finisher: Finisher;
  mode: SendingMode;
  signal: AbortSignal | undefined;
}

/** The jobs of one sending. */
export type SendingJobs = Pick<JobRecord, "requests" | "parts">;

/** What a submission's jobs are: its items' attempts, or workers that run those. */
export interface SendingMode {
  /** For a submission that is not sent as it stands. Without `learns`, each job has the user's own request. */
  first(record: JobRecord, finisher: Finisher, learns: boolean): SendingJobs;
  /** Brings the whole submission's items up to date from the files. */
  read(sendings: Sendings, inner: Backend): void;
  /** The sendings whose jobs a scheduler may still have. */
  open(sendings: Sendings): SubmissionState[];
  sendDue(sendings: Sendings, sender: Sender): Promise<void>;
  /** `note` writes the cancel down, and reads the files again. */
  cancel(selection: Selection, sender: Sender, note: () => void): Promise<void>;
  /** For a cancel that came while a sending was being made. */
  cancelLate(sendings: Sendings, sender: Sender): Promise<void>;
}

export function wasRefused(error: unknown): error is AllotError {
  return error instanceof AllotError && isRefusal(error.cause);
}

export function isAboutMemory(error: unknown): boolean {
  return wasRefused(error) && /memory/i.test(`${error.message} ${error.hint}`);
}

/**
 * Under a limit on queued jobs an array is refused whole, and would be for ever, so half as many are tried.
 * `send` is to make the sending `tag` with that many jobs.
 */
export async function asManyAsTaken(
  sendings: Sendings,
  { tag, count }: { tag: string; count: number },
  send: (count: number) => Promise<unknown>,
): Promise<void> {
  try {
    await send(count);
  } catch (error) {
    const isPartlySent = sendings.exists(tag);
    if (count <= 1 || isPartlySent || !wasRefused(error) || isAboutMemory(error)) throw error;
    await asManyAsTaken(sendings, { tag, count: Math.floor(count / 2) }, send);
  }
}

/** A site may have a least amount of memory, which a learned one falls under. */
export function unlessRefused<Sent>(
  learns: boolean,
  send: (learns: boolean) => Promise<Sent>,
): Promise<Sent> {
  return send(learns).catch((error) => {
    if (learns && isAboutMemory(error)) return send(false);
    throw error;
  });
}
