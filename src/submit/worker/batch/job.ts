// What every one of a scheduler's jobs finds out about itself, whether it runs one item or is a worker.

import { join } from "node:path";
import { AllotError } from "../../../errors.js";
import type { Detection } from "../../../job/job.js";
import type { FullShape } from "../../../request/shape.js";
import type { BatchControl } from "../../../schedulers/kit/control.js";
import { CONTROLS } from "../../../schedulers/tables/control.js";
import { readJson } from "../../../system/files.js";
import { logOfNode } from "../../../system/meter/log.js";
import { self } from "../../../system/self.js";
import { sleep } from "../../../system/timers.js";
import type { Env } from "../../../units/env.js";
import { readFiles } from "../../follow/round.js";
import { isOwnArray, itemsOf, type JobRecord, readRecord } from "../../record/format.js";
import { meterLogOf } from "../../record/reaped.js";
import { ID_FILE } from "../../record/store.js";
import { gateOf, openAt } from "../../record/submission.js";
import { ENVIRONMENT_FILE, jobVariables } from "../../record/variables.js";
import { ItemMeter } from "../item-meter.js";

/** One of a scheduler's jobs, as an item of its own sending's record. */
export interface BatchJob {
  record: JobRecord;
  control: BatchControl;
  spool: string;
  part: number;
  item: number;
  place: ReturnType<BatchControl["locate"]>;
  /** What the scheduler gave it. */
  given: Env;
}

/** What all of a submission's sendings share. */
export interface Whole {
  record: JobRecord;
  spool: string;
  /** Without its scheduler. */
  id: string;
}

export function locateJob(spool: string, part: number, given: Env): BatchJob {
  const record = readRecord(spool);
  const control = record.scheduler === "local" ? undefined : CONTROLS[record.scheduler];
  const own = record.parts[part];
  if (control?.kind === "batch" && own) {
    const place = control.locate(given);
    const position = own.array ? Number(place.index) - control.firstIndex : 0;
    const item = isOwnArray(record) ? place.index : itemsOf(own)[position];
    if (item !== undefined) return { record, control, spool, part, item, place, given };
  }
  throw new AllotError("failed", `this is not a job of the submission in ${spool}`);
}

export async function wholeOf({ record, spool, part, place }: BatchJob): Promise<Whole> {
  const { resends } = record;
  const id = resends?.id || (part === 0 && place.id) || (await firstId(spool)) || record.tag;
  return resends ? { record: readRecord(resends.spool), spool: resends.spool, id } : { record, spool, id };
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

/** The variables that its items start with. */
export function itemVariables({ record, control, spool, given }: BatchJob): Env {
  const saved = readJson<Record<string, string>>(join(spool, ENVIRONMENT_FILE));
  if (!saved && control.variablesBy === "file")
    throw new AllotError("failed", `${join(spool, ENVIRONMENT_FILE)} cannot be read`);
  const { frontEnv } = self();
  // The batch script may have chosen a leaner way to start Node.
  const node = given.ALLOT_NODE && frontEnv.ALLOT_NODE ? { ALLOT_NODE: given.ALLOT_NODE } : frontEnv;
  return { ...jobVariables(given, saved ?? {}, control), ...node, ...record.variables };
}

/** For one item, whose logs are in `spool`. */
export function meterOf(
  { place, given }: BatchJob,
  { spool, item }: { spool: string; item: number },
  { nodes, gpusPerNode }: FullShape,
  { job, devices }: Detection,
): ItemMeter {
  const named = job.hosts.filter((host) => host !== job.host);
  // Nodes that the job does not name leave no log, and its figures are then unknown.
  const others = named.length < nodes - 1 && job.worldSize > 1 ? [...named, "unnamed"] : named;
  // A copy on a further node measures nothing for the trace, and must keep out of the first node's logs.
  const log = meterLogOf(spool, item);
  const meter = new ItemMeter(place.extra ? logOfNode(log, `copy-${job.rank}`) : log, {
    here: job.host,
    others: place.extra ? [] : others,
    // Where nothing hides them, a job that asked for none sees others' cards.
    devices: gpusPerNode > 0 ? (devices ?? []) : [],
    env: given,
  });
  meter.clearLogs();
  return meter;
}

/** For a scheduler that only waits for an end. Whatever has not left a success by now has not had one. */
export function failedBefore({ record, control, spool, given }: BatchJob): string | undefined {
  if (control.waitsFor !== "end" || record.after.length === 0) return undefined;
  const submission = openAt(spool, given);
  // Where any end will do, the scheduler has seen it. That of a job that was stopped is in no file.
  const mustSucceed = submission.after.filter(({ any }) => !any);
  for (const { submission: earlier } of mustSucceed) readFiles(earlier);
  const { failed, waiting } = gateOf(submission, mustSucceed);
  return failed ?? waiting;
}

/** Now, then ever more rarely, and again just before the time limit: a job that is killed leaves only these. */
export function beat(write: () => void, limitSeconds: number | null): () => void {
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
