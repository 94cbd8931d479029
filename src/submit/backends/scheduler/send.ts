import { AllotError, messageOf, unsupported } from "../../../errors.js";
import { ClientError, isNoAnswer, isRefusal, runClient } from "../../../schedulers/kit/client.js";
import type { ClientRequest, Control, Site } from "../../../schedulers/kit/control.js";
import { onPath } from "../../../system/programs.js";
import { sleep } from "../../../system/timers.js";
import { type Env, pickVariables } from "../../../units/env.js";
import { count } from "../../../units/words.js";
import { addNote } from "../../record/journal/notes.js";
import type { SentPart } from "../../record/journal/types.js";
import { linkId } from "../../record/store.js";
import type { SubmissionState } from "../../record/submission.js";
import type { PlannedCall, PreparedSubmission } from "../backend.js";
import { detach } from "../detach.js";
import { removeRecord, writeRecord } from "../write-record.js";
import { callerSite, clientRequestOf, type Delivery, placeholderId } from "./client-request.js";
import { isHeld, type SchedulerView, viewOf } from "./view.js";

/** The pauses before each look for a job whose submission got no answer. */
const LOOKS_MS = [0, 1000, 3000];

type Sent = Pick<SentPart, "id" | "cluster">;

export function plannedCalls(
  control: Control,
  delivery: Delivery,
  prepared: PreparedSubmission,
): PlannedCall[] {
  const { record } = prepared;
  const site = callerSite(control, record.scheduler, prepared, record.site);
  return record.parts.map((_, part) => {
    const request = clientRequestOf(control, delivery, prepared, part, placeholderId);
    return { ...control.submitCall(request, site), script: delivery.workOf(prepared, part).script };
  });
}

export async function sendParts(
  control: Control,
  delivery: Delivery,
  prepared: PreparedSubmission,
): Promise<SubmissionState> {
  const { record, state } = prepared;
  const site = callerSite(control, record.scheduler, prepared, record.site);
  // What a part cannot be sent as is refused before anything is written.
  control.submitCall(clientRequestOf(control, delivery, prepared, 0, String), site);
  const submission = writeRecord(prepared, delivery.files(prepared));
  const view = viewOf(submission, control);
  linkId(state, record.scheduler, record.tag, record.tag);
  for (const part of record.parts.keys()) {
    let sent: Sent;
    try {
      const request = clientRequestOf(
        control,
        delivery,
        prepared,
        part,
        (earlier) => submission.journal.ids.get(earlier) ?? "",
      );
      sent = await sendPart(control, prepared, request, site, delivery.clientEnv(prepared, site.env));
      if (part > 0) await refuseOtherCluster(control, sent, site);
    } catch (error) {
      const unanswered = !(error instanceof AllotError) || isNoAnswer(error);
      if (part === 0 && !unanswered) removeRecord(submission);
      else addNote(submission.directory, { halted: { part, unanswered, reason: messageOf(error) } });
      if (part > 0) await startReleaser(prepared, view, site.env);
      throw explained(error, control, submission, part, unanswered);
    }
    view.noteSent(part, sent.id, sent.cluster);
    site.cluster = sent.cluster;
    if (part === 0) delivery.onFirstId?.(prepared, sent.id);
  }
  await startReleaser(prepared, view, site.env);
  return submission;
}

async function sendPart(
  control: Control,
  { record, notes }: PreparedSubmission,
  request: ClientRequest,
  site: Site,
  clientEnv: Env,
): Promise<Sent> {
  const { command, args, input } = control.submitCall(request, site);
  const env = pickVariables(clientEnv, (name) => !control.contraryVariables?.test(name));
  // A clean environment's PATH may not have the client.
  const program = (env.PATH !== site.env.PATH && onPath(command, site.env)) || command;
  let failure: unknown;
  let id: string | undefined;
  let cluster = site.cluster;
  try {
    const { stdout, stderr } = await runClient(program, args, { ...site, env, input, cwd: record.cwd });
    notes.push(...stderr.split("\n").filter((line) => line.trim() && !notes.includes(line)));
    id = control.idIn(stdout);
    cluster = control.clusterIn?.(stdout) ?? cluster;
    const words = (stdout.trim() || stderr.trim()).slice(-500);
    failure = new ClientError("no-answer", `${command} gave no job's id${words && `, but said: ${words}`}`);
  } catch (error) {
    if (!isNoAnswer(error)) {
      // The refusal is what the user must hear of.
      await control.refused?.(request.tag, site).catch(() => {});
      throw error;
    }
    failure = error;
  }
  // Sending again could run it twice, so it is only looked for.
  for (const pause of LOOKS_MS) {
    if (id !== undefined) break;
    await sleep(pause);
    id = await control.find(request.tag, site).catch(() => void site.signal?.throwIfAborted());
  }
  if (id === undefined) throw failure;
  await control.sent?.(id, request, { ...site, cluster }).catch(() => {});
  return { id, cluster };
}

/** A site may route each part by its own rules, but a submission is followed on one cluster. */
async function refuseOtherCluster(control: Control, { id, cluster }: Sent, site: Site): Promise<void> {
  if (cluster === site.cluster) return;
  await control.cancel([{ id, array: false }], { ...site, cluster });
  throw unsupported(
    `some items went to ${cluster}, not to ${site.cluster ?? "the cluster of the first"}, and were cancelled there`,
    "submit a sweep for each cluster",
  );
}

async function startReleaser(
  { record, notes }: PreparedSubmission,
  { submission, control }: SchedulerView,
  env: Env,
): Promise<void> {
  if (control.waitsFor !== "nothing" || !record.parts.some((_, part) => isHeld(control, record, part)))
    return;
  const who = await detach("release", submission, env).then(
    () => "a process on this machine releases it, as does any allot status or wait",
    () => "allot status or wait releases it",
  );
  notes.push(`${record.scheduler} cannot wait for another job, so this one is held; ${who}`);
}

function explained(
  error: unknown,
  control: Control,
  submission: SubmissionState,
  part: number,
  unanswered: boolean,
): unknown {
  if (!(error instanceof AllotError)) return error;
  const id = submission.idOf();
  const sent = submission.items.filter((item) => item.part < part).length;
  const hints = [
    unanswered
      ? `it may have arrived, so it was not sent again; allot status ${id} looks for it`
      : (control.hints.find(([pattern]) => isRefusal(error) && pattern.test(error.message))?.[1] ??
        error.hint),
    part > 0 &&
      `${count(sent, "item")} of ${submission.items.length} went out as ${id}; when they have ended, allot submit --retry-failed ${id} sends the rest`,
  ];
  return new AllotError(error.code, error.message, {
    hint: hints.filter(Boolean).join("\n  ") || undefined,
    cause: error,
  });
}
