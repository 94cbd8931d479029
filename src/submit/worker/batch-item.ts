// What a scheduler's job really runs. It restores the caller's variables, starts the command, and
// leaves a trace, so that the job's end is known without the scheduler's help.

import { basename, dirname, join } from "node:path";
import { AllotError } from "../../errors.js";
import type { Env } from "../../host/host.js";
import { fullShapeOf } from "../../request/shape.js";
import { parseSignal } from "../../request/signal.js";
import type { Control } from "../../schedulers/kit/control.js";
import { controlOf } from "../../schedulers/tables/control.js";
import { self } from "../../system/self.js";
import { sleep } from "../../system/timers.js";
import { review } from "../backends/scheduler/read-files.js";
import { itemsOf, type JobRecord, type Part, readRecord } from "../record/format.js";
import { afterSetup, scriptWords } from "../record/item-command.js";
import { readJson, type Trace, tracePath } from "../record/journal.js";
import { outputPath } from "../record/output-path.js";
import { writeAtomically } from "../record/store.js";
import { gateOf, SubmissionState } from "../record/submission.js";
import { ENVIRONMENT_FILE, jobVariables } from "../record/variables.js";
import { storedEntries } from "../sweep/read.js";
import { fillTemplate } from "../sweep/template.js";
import { relaySignals } from "./relay-signals.js";
import { type RunningItem, runItem } from "./run-item.js";

/** The first part's id, by which the whole submission goes. */
export const ID_FILE = "id.json";

/** `run` is what follows `allot` on the command line, with its placeholders. Returns the status for the scheduler. */
export async function runBatchItem(
  spool: string,
  partNumber: number,
  run: string[],
  given: Env,
): Promise<number> {
  const record = readRecord(spool);
  const [part, control] = [record.parts[partNumber], controlOf(record.scheduler)];
  const place = control?.locate(given);
  const item = part && control && itemAt(record, part, control, place?.index);
  if (!part || !control || !place || item === undefined) {
    throw new AllotError("failed", `this is not a job of the submission in ${spool}`);
  }
  const request = record.requests[part.request] ?? {};
  const shape = fullShapeOf(request);
  const flags: Partial<Trace> = { id: place.id };
  const leave = (trace: Trace): void => {
    // Of several nodes only this one is seen, and a part of the truth would mislead.
    const unseen = shape.nodes > 1 && { cpuSeconds: undefined, memoryBytes: undefined };
    try {
      if (!place.extra)
        writeAtomically(tracePath(spool, item), JSON.stringify({ ...trace, ...flags, ...unseen }));
    } catch {
      // A full home directory must not end the work. The scheduler still knows how it went.
    }
  };

  const failed = control.waitsFor === "end" && failedBefore(record, spool, given);
  if (failed) {
    leave({
      item,
      at: Date.now(),
      endedAt: Date.now(),
      state: "cancelled",
      reason: `${failed} did not succeed`,
    });
    return 1;
  }
  const saved = readJson<Record<string, string>>(join(spool, ENVIRONMENT_FILE));
  if (!saved && control.variablesBy === "file")
    throw new AllotError("failed", `${join(spool, ENVIRONMENT_FILE)} cannot be read`);
  const { front, frontEnv } = self();
  // The batch script may have chosen a leaner way to start Node.
  const node = given.ALLOT_NODE && frontEnv.ALLOT_NODE ? { ALLOT_NODE: given.ALLOT_NODE } : frontEnv;
  const env = { ...jobVariables(given, saved ?? {}, control), ...node, ...record.variables };
  const split = run.indexOf("--") + 1;
  const command =
    record.kind === "sweep" ? fillTemplate(run.slice(split), storedEntries(spool)(item)) : run.slice(split);
  const words = record.script
    ? [...scriptWords(record, spool), ...command]
    : [front, ...run.slice(0, split), ...command];
  const id = (partNumber === 0 && place.id) || (await firstId(spool)) || record.tag;

  const warning = request.signal ? parseSignal(request.signal).name : undefined;
  let running: RunningItem | undefined;
  const endRelay = relaySignals(
    () => running?.pid,
    (name) => {
      if (name === warning && !flags.warned) flags.warned = true;
      else if (name === "TERM" || name === "INT") flags.stopped = true;
      if (running) leave(running.trace());
    },
  );
  const earlier = readJson<Trace>(tracePath(spool, item))?.output;
  running = runItem({
    record,
    id,
    item,
    words: afterSetup(record, words),
    env,
    resume: place.extra ? outputPath(record, id, item) : earlier,
    alone: true,
    seconds: control.laxTime ? shape.timeSeconds : undefined,
  });
  const endBeat = beat(() => running && leave(running.trace()), shape.timeSeconds);
  const end = await running.done;
  // The signal that ended the command may be a moment behind on its way here.
  await sleep(20);
  endBeat();
  endRelay();
  running = undefined;
  if (flags.warned && end.reason === `ended by SIG${warning}`) {
    Object.assign(end, { state: "timeout", reason: `it did not handle the warning, SIG${warning}` });
  }
  leave(end);
  const status = end.exitCode ?? 1;
  // Jobs that wait for this one go by its status, whatever the command made of being stopped.
  return control.reserved?.includes(status) || (status === 0 && (end.state || flags.stopped)) ? 1 : status;
}

function itemAt(
  record: JobRecord,
  part: Part,
  control: Control,
  index: number | undefined,
): number | undefined {
  if (record.kind === "array") return index;
  return itemsOf(part)[part.array ? Number(index) - control.firstIndex : 0];
}

/** For a scheduler that only waits for an end. Whatever has not left a success by now has not had one. */
function failedBefore(record: JobRecord, spool: string, env: Env): string | undefined {
  if (record.after.length === 0) return undefined;
  const submission = new SubmissionState(dirname(dirname(spool)), basename(spool), env);
  for (const { submission: earlier } of submission.after) review(earlier);
  const { failed, waiting } = gateOf(submission);
  return failed ?? waiting;
}

/** A job can start before the command that submitted it has had its answer. */
async function firstId(spool: string): Promise<string | undefined> {
  for (let tries = 0; tries < 50; tries++) {
    const id = readJson<{ id: string }>(join(spool, ID_FILE))?.id;
    if (id) return id;
    await sleep(100);
  }
  return undefined;
}

/** Now, then ever more rarely, and again just before the time limit: a job that is killed leaves only these. */
function beat(write: () => void, limitSeconds: number | null): () => void {
  const began = Date.now();
  let timer: NodeJS.Timeout;
  const next = (): void => {
    write();
    const age = Date.now() - began;
    const left = (limitSeconds ?? Infinity) * 1000 - age;
    const usual = Math.min(300_000, Math.max(2000, age / 2));
    timer = setTimeout(next, left > 0 ? Math.min(usual, Math.max(1000, left / 2)) : usual);
  };
  next();
  return () => clearTimeout(timer);
}
