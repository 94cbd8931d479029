import { join } from "node:path";
import { readJson } from "../../../system/files.js";
import { processLives } from "../../../system/process-id.js";
import { ProcessTree } from "../../../system/process-tree.js";
import { signalPid } from "../../../system/signals.js";
import { itemsOf } from "../../record/format.js";
import { filledCommand, itemCommand, runWords } from "../../record/item-command.js";
import {
  DISPATCHER_FILE,
  type DispatcherSign,
  RELOAD_SIGNAL,
} from "../../record/journal/dispatcher-files.js";
import { addCancelNote } from "../../record/journal/notes.js";
import { SCRIPT_FILE } from "../../record/spec.js";
import { takeLocalId } from "../../record/store.js";
import {
  KILL_AFTER_MS,
  type Selection,
  type SubmissionState,
  unendedItems,
} from "../../record/submission.js";
import { ENVIRONMENT_FILE } from "../../record/variables.js";
import type { Backend, PlannedCall, PreparedSubmission } from "../backend.js";
import { detach } from "../detach.js";
import { outputFromFile } from "../file-output.js";
import { removeRecord, spoolOf, writeRecord } from "../write-record.js";
import { checkLocal, detectQueue, dispatcherVariables, localRunOptions } from "./fit.js";
import { readLocalFiles } from "./read-files.js";
import { canBeReplaced, dispatcherLives, replaceDispatcher } from "./succession.js";

/** This machine's own queue. Each submission has a dispatcher, whose files say all that there is to know. */
export const localBackend: Backend = {
  sharesFiles: true,
  capsWholeSweep: true,
  // The queue is one file, which costs nothing to look at.
  filePollMs: 50,
  ownOptions: () => ({ drop: [] }),
  async survey({ spec, renderings, env }) {
    const requests = renderings.map(({ request }) => request);
    return {
      site: { variables: {}, clients: null, settings: {} },
      arrayLimits: requests.map(() => Infinity),
      notes: checkLocal(requests, spec, env),
    };
  },
  canWaitFor: () => true,
  calls,
  send,
  readFiles: readLocalFiles,
  async ask() {},
  async release(submissions) {
    for (const submission of submissions) await replaceDispatcher(submission);
  },
  async cancel(selections) {
    for (const selection of selections) await cancel(selection);
  },
  output: outputFromFile,
  async saveOutput() {},
  siteEnv: ({ env }) => env,
};

/** Each item's command. */
function calls(prepared: PreparedSubmission): PlannedCall[] {
  const { record, spec, env } = prepared;
  const detection = detectQueue(env, record.cards !== undefined);
  const script = spec.script
    ? { path: join(spoolOf(prepared), SCRIPT_FILE), text: spec.script.text }
    : undefined;
  const commands = record.parts.flatMap((part, number) => {
    const run = ["allot", ...runWords(localRunOptions(record, number, detection))];
    return itemsOf(part).map((item) =>
      itemCommand(record, script, run, filledCommand(record.command, spec.sweep?.entries[item - 1])),
    );
  });
  return commands.map(([command = "", ...args], at) => ({
    command,
    args,
    script: at === commands.length - 1 ? script : undefined,
  }));
}

async function send(prepared: PreparedSubmission): Promise<SubmissionState> {
  const { record, state, env, inherited } = prepared;
  const submission = writeRecord(prepared, [{ name: ENVIRONMENT_FILE, text: JSON.stringify(inherited) }]);
  try {
    submission.noteSent(0, takeLocalId(state, record.tag));
    await detach("dispatch", submission, dispatcherVariables(env));
    return submission;
  } catch (error) {
    removeRecord(submission);
    throw error;
  }
}

/** The dispatcher ends its own commands. If it has died, they are ended from here. */
async function cancel(selection: Selection): Promise<void> {
  const { directory, journal } = selection.submission;
  const dispatcher = readJson<DispatcherSign>(join(directory, DISPATCHER_FILE));
  let signal: NodeJS.Signals = RELOAD_SIGNAL;
  try {
    addCancelNote(directory, selection.item);
  } catch (error) {
    // With no way to tell it which, it can still be told to end them all.
    if (selection.item !== null || !dispatcher || processLives(dispatcher) === undefined) throw error;
    signal = "SIGTERM";
  }
  if (!dispatcher) return;
  if (processLives(dispatcher)) return void signalPid(dispatcher.pid, signal);
  // The next one reads the note as it starts.
  if (dispatcherLives(dispatcher) || canBeReplaced(selection.submission, dispatcher)) return;
  const orphans = new ProcessTree();
  for (const { number } of unendedItems(selection)) {
    const { pid, start } = journal.traces.get(number) ?? {};
    if (pid && start && processLives({ ...dispatcher, pid, start })) orphans.adopt(pid, true);
  }
  await orphans.end(KILL_AFTER_MS);
}
