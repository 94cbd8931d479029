import { chmodSync, chownSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { AllotError, messageOf } from "../../../errors.js";
import { onPath } from "../../../schedulers/find.js";
import { ClientError, isRefusal, runClient } from "../../../schedulers/kit/client.js";
import type { ClientCall, ClientRequest, Control } from "../../../schedulers/kit/control.js";
import { makePrivateDirectories } from "../../../system/files.js";
import { sleep } from "../../../system/timers.js";
import { shellLine } from "../../../units/shell.js";
import { count } from "../../../units/words.js";
import type { PreparedSubmission } from "../../prepare.js";
import { itemsOf } from "../../record/format.js";
import { runWords, SCRIPT_FILE } from "../../record/item-command.js";
import { addNote } from "../../record/journal.js";
import { linkId, linkPath, recordDirectory, takeLocalId, unwritable } from "../../record/store.js";
import { SubmissionState } from "../../record/submission.js";
import { ENVIRONMENT_FILE, fragileVariables, pickVariables } from "../../record/variables.js";
import { dispatcherVariables } from "../../requests.js";
import { ITEMS_FILE } from "../../sweep/read.js";
import { fillTemplate } from "../../sweep/template.js";
import { ID_FILE } from "../../worker/batch-item.js";
import { countsOf } from "../../worker/local-item.js";
import { batchScript, LEAN_NODE_FILE, leanNode, orderOf, scriptName, spoolOf } from "../batch.js";
import { detach } from "../detach.js";
import { isHeld, noteSent } from "./ask.js";

/** The pauses before each look for a job whose submission got no answer. */
const LOOKS_MS = [0, 1000, 3000];

/** Writes the record, and only then sends: whatever happens next, the job can be found. */
export async function sendSubmission(draft: PreparedSubmission): Promise<SubmissionState> {
  const { record, control, state, wish } = draft;
  wish.signal?.throwIfAborted();
  // What a part cannot be sent as is refused before anything is written.
  if (control) control.submitCall(orderOf(draft, 0, String), draft.site);
  writeRecord(draft);
  const submission = new SubmissionState(state, record.tag, wish.env);
  const forget = (): void => {
    for (const path of [
      submission.spool,
      submission.directory,
      linkPath(state, record.scheduler, record.tag),
    ]) {
      rmSync(path, { recursive: true, force: true });
    }
  };
  if (!control) {
    try {
      const id = takeLocalId(state, record.tag);
      addNote(submission.directory, { sent: { part: 0, id } });
      submission.journal.ids.set(0, id);
      await detach("dispatch", submission, dispatcherVariables(wish.env));
    } catch (error) {
      forget();
      throw error;
    }
    return submission;
  }

  linkId(state, record.scheduler, record.tag, record.tag);
  for (const part of record.parts.keys()) {
    let id: string;
    try {
      id = await sendPart(
        draft,
        control,
        orderOf(draft, part, (earlier) => submission.journal.ids.get(earlier) ?? ""),
      );
    } catch (error) {
      const unanswered =
        !(error instanceof AllotError) || (error instanceof ClientError && !isRefusal(error));
      if (part === 0 && !unanswered) forget();
      else addNote(submission.directory, { halted: { part, unanswered, reason: messageOf(error) } });
      if (part > 0) await startReleaser(draft, submission);
      throw explained(error, control, submission, part, unanswered);
    }
    noteSent(submission, part, id);
    if (part === 0 && control.variablesBy !== "none") put(draft, ID_FILE, JSON.stringify({ id }));
  }
  await startReleaser(draft, submission);
  return submission;
}

async function sendPart(draft: PreparedSubmission, control: Control, order: ClientRequest): Promise<string> {
  const { site, record, inherited } = draft;
  const { command, args, input } = control.submitCall(order, site);
  // A client that passes its variables on gets the job's, and the defaults that the user has set for it.
  const passes = control.variablesBy === "client" && record.cleanEnv;
  const all = passes
    ? { ...inherited, ...pickVariables(site.env, (name) => name.startsWith("SBATCH_")) }
    : site.env;
  const env = pickVariables(all, (name) => !control.contraryVariables?.test(name));
  const program = (passes && onPath(command, site.env)) || command;
  let failure: unknown;
  let id: string | undefined;
  try {
    const { stdout, stderr } = await runClient(program, args, {
      env,
      input,
      cwd: record.cwd,
      signal: site.signal,
    });
    draft.notes.push(...stderr.split("\n").filter((line) => line.trim() && !draft.notes.includes(line)));
    id = control.idIn(stdout);
    const words = (stdout.trim() || stderr.trim()).slice(-500);
    failure = new ClientError("no-answer", `${command} gave no job's id${words && `, but said: ${words}`}`);
  } catch (error) {
    if (!(error instanceof ClientError) || isRefusal(error)) throw error;
    failure = error;
  }
  // Sending again could run it twice, so it is only looked for.
  for (const pause of LOOKS_MS) {
    if (id !== undefined) break;
    await sleep(pause);
    id = await control.find(order.tag, site).catch(() => void site.signal?.throwIfAborted());
  }
  if (id === undefined) throw failure;
  await control.sent?.(id, order, site).catch(() => {});
  return id;
}

async function startReleaser(draft: PreparedSubmission, submission: SubmissionState): Promise<void> {
  if (!draft.record.parts.some((_, part) => isHeld(draft, part))) return;
  const who = await detach("release", submission, draft.site.env).then(
    () => "a process on this machine releases it, as does any allot status or wait",
    () => "allot status or wait releases it",
  );
  draft.notes.push(`${draft.record.scheduler} cannot wait for another job, so this one is held; ${who}`);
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

/** Under a draft's name first, so that no reader meets half a record. */
function writeRecord(draft: PreparedSubmission): void {
  const { record, state, wish, control, standIn, inherited } = draft;
  const directory = recordDirectory(state, record.tag);
  const early = join(dirname(directory), `.${record.tag}`);
  const spool = record.spool ?? early;
  try {
    for (const name of ["notes", "logs"]) makePrivateDirectories(join(early, name));
    // Root stays its owner, so the stand-in cannot put links where root will write.
    if (standIn) makeDirectory(spool, 0o711);
    for (const name of ["logs", "traces"]) {
      makePrivateDirectories(join(spool, name));
      if (standIn) chownSync(join(spool, name), standIn.uid, standIn.gid);
    }
    const text = `${JSON.stringify(record, null, 2)}\n`;
    if (standIn) writeFileSync(join(early, "record.json"), text, { mode: 0o600, flush: true });
    const write = (name: string, content: string): void => put(draft, name, content, spool);
    write("record.json", text);
    if (wish.script) write(SCRIPT_FILE, wish.script.text);
    if (wish.sweep)
      write(ITEMS_FILE, wish.sweep.entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
    if (control?.variablesBy !== "none") {
      // A client passes the others on by itself.
      const needed = control?.variablesBy === "client" ? fragileVariables(inherited) : inherited;
      write(ENVIRONMENT_FILE, JSON.stringify(needed));
    }
    if (control && control.variablesBy !== "none") {
      write(LEAN_NODE_FILE, leanNode());
      for (const part of record.parts.keys()) {
        const name = scriptName(record, part);
        makeDirectory(dirname(join(spool, name)), standIn ? 0o711 : 0o700);
        write(name, batchScript(draft, part));
      }
    }
    renameSync(early, directory);
  } catch (error) {
    try {
      for (const path of [spool, early]) rmSync(path, { recursive: true, force: true });
    } catch {
      // It could not be made either.
    }
    throw error instanceof AllotError ? error : unwritable(state, error);
  }
}

/** With this mode whatever the umask. */
function makeDirectory(path: string, mode: number): void {
  mkdirSync(path, { mode });
  chmodSync(path, mode);
}

function put(draft: PreparedSubmission, name: string, text: string, spool = spoolOf(draft)): void {
  const path = join(spool, name);
  writeFileSync(path, text, {
    mode: name === LEAN_NODE_FILE ? 0o700 : 0o600,
    flag: "wx",
    flush: name === "record.json",
  });
  if (draft.standIn) chownSync(path, draft.standIn.uid, draft.standIn.gid);
}

/** One call that `send` would make, and the batch script that it names. */
interface Rehearsed extends ClientCall {
  script?: { path: string; text: string };
}

/** What `send` would send. On this machine that is each item's command, as `allot run` would be given it. */
export function rehearse(draft: PreparedSubmission): Rehearsed[] {
  const { record, control, site, wish } = draft;
  return record.parts.flatMap((part, number): Rehearsed[] => {
    if (control) {
      const order = orderOf(draft, number, (earlier) => `ID-OF-PART-${earlier + 1}`);
      const script = order.carried ? undefined : { path: order.script, text: batchScript(draft, number) };
      return [{ ...control.submitCall(order, site), script }];
    }
    const request = record.requests[part.request] ?? {};
    return itemsOf(part).map((item) => {
      const entry = wish.sweep?.entries[item - 1];
      const words = entry ? fillTemplate(record.command, entry) : record.command;
      if (record.script) return { command: record.script, args: words };
      return { command: "allot", args: [...runWords(record, request, countsOf(request)), ...words] };
    });
  });
}

export function rehearsalText(calls: readonly Rehearsed[]): string {
  const texts = calls.map(({ command, args, input, script }) => {
    const line = shellLine([command, ...args]);
    return `${input === undefined ? line : `${line} <<'END'\n${input}END`}\n${script ? `\n# ${script.path}\n${script.text}` : ""}`;
  });
  return texts.join(calls.some(({ input, script }) => input ?? script) ? "\n" : "");
}
