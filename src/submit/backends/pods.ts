import { closeSync, existsSync, renameSync, rmSync, writeSync } from "node:fs";
import { unsupported } from "../../errors.js";
import { withUnbufferedPython } from "../../run/unbuffered.js";
import { hasEnded, type PodControl } from "../../schedulers/kit/control.js";
import { startProcess } from "../../system/spawn.js";
import { onAbort } from "../../system/timers.js";
import { type Scheduler, TITLES } from "../../units/scheduler.js";
import { shellLine } from "../../units/shell.js";
import { itemsOf, type Part } from "../record/format.js";
import { filledCommand, runWordsOfPart } from "../record/item-command.js";
import { openOutput, outputPath } from "../record/output-path.js";
import { type Item, itemsIn, type Selection, type SubmissionState } from "../record/submission.js";
import type { Backend, OutputOptions, PreparedSubmission } from "./backend.js";
import { fromFile } from "./file-output.js";
import { schedulerBackend } from "./scheduler/backend.js";
import type { Delivery } from "./scheduler/client-request.js";
import { viewOf } from "./scheduler/view.js";

/** What a pod's command has beside the user's words. */
const COMMAND_OVERHEAD_BYTES = 80;

/** A scheduler whose jobs see none of the submitter's files. Commands go in the request, and output comes from the client. */
export function podBackend(scheduler: Scheduler, control: PodControl): Backend {
  const delivery: Delivery = {
    files: () => [],
    workOf: (prepared, part) => workOf(control, prepared, part),
    clientEnv: (_prepared, caller) => caller,
    longestCommand({ spec, command }) {
      const sizes =
        spec.sweep?.entries.map((entry) => Buffer.byteLength(shellLine(filledCommand(command, entry)))) ?? [];
      return sizes.reduce((most, size) => Math.max(most, size), 0) + COMMAND_OVERHEAD_BYTES;
    },
  };
  const common = schedulerBackend(scheduler, control, delivery);
  return {
    ...common,
    sharesFiles: false,
    output(submission, item, options) {
      const saved = outputPath(submission.record, submission.ownId, item.number);
      if (hasEnded(item.outcome.state) && existsSync(saved)) return fromFile(saved, options.from);
      return fromClient(control, submission, item, options);
    },
    saveOutput: (selection, signal) => saveOutput(control, selection, signal),
    async cancel(selections, signal) {
      // Deleting a pod deletes its output.
      for (const selection of selections) await saveOutput(control, selection, signal);
      await common.cancel(selections, signal);
    },
  };
}

function workOf(
  control: PodControl,
  { record, spec }: PreparedSubmission,
  number: number,
): ReturnType<Delivery["workOf"]> {
  const { script, sweep } = spec;
  if (script && (sweep || record.command.length > 0)) {
    throw unsupported(
      `on ${TITLES[record.scheduler]} a script takes no arguments`,
      "put it in the image, and give it as the command",
    );
  }
  const part = record.parts[number] as Part;
  const run = ["allot", ...runWordsOfPart(record, number)];
  const commands = itemsOf(part).map((item) => {
    const entry = sweep?.entries[item - 1];
    return [...(entry ? ["env", `ALLOT_ITEM=${item}`] : []), ...run, ...filledCommand(record.command, entry)];
  });
  const work = script ? { body: script.text } : { command: part.array ? control.arrayCommand : commands[0] };
  return { work, carried: { commands, variables: withUnbufferedPython(record.variables) } };
}

/** The client starts from the top each time, so what was given already is passed over. */
async function* fromClient(
  control: PodControl,
  submission: SubmissionState,
  item: Item,
  { from, follow, signal }: OutputOptions,
): AsyncGenerator<Uint8Array> {
  const target = submission.targetOf(item.part);
  if (!target || item.outcome.state === "pending") return;
  signal?.throwIfAborted();
  const view = viewOf(submission, control);
  const site = view.site();
  const { command, args } = control.output({ ...target, index: view.indexOf(item) }, follow, site);
  const child = startProcess([command, ...args], { env: site.env, stdio: ["ignore", "pipe", "ignore"] });
  const stopListening = onAbort(signal, () => child.signal("SIGTERM"));
  try {
    let skip = from;
    for await (const chunk of (child.stdout ?? []) as AsyncIterable<Buffer>) {
      if (chunk.length > skip) yield chunk.subarray(skip);
      skip = Math.max(0, skip - chunk.length);
    }
  } finally {
    stopListening();
    child.signal("SIGTERM");
  }
}

/** The cluster keeps a job's output only as long as its pod. */
async function saveOutput(
  control: PodControl,
  selection: Selection,
  signal: AbortSignal | undefined,
): Promise<void> {
  const { submission } = selection;
  const { record, ownId } = submission;
  for (const item of itemsIn(selection)) {
    const path = outputPath(record, ownId, item.number);
    if (existsSync(path) && (record.output === null || path.startsWith("/dev/"))) continue;
    const draft = `${path}.${record.tag}`;
    let fd: number | undefined;
    try {
      for await (const chunk of fromClient(control, submission, item, { from: 0, follow: false, signal })) {
        fd ??= openOutput(draft, true);
        writeSync(fd, chunk);
      }
      signal?.throwIfAborted();
      if (fd !== undefined) renameSync(draft, path);
    } catch {
      // allot logs can still ask the cluster.
      if (fd !== undefined) rmSync(draft, { force: true });
    } finally {
      if (fd !== undefined) closeSync(fd);
    }
  }
}
