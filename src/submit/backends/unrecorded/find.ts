// Asks a scheduler for this user's jobs that have no record.

import { setUpHere } from "../../../schedulers/find.js";
import { hasEnded, type JobEntry } from "../../../schedulers/kit/control.js";
import { CONTROLS } from "../../../schedulers/tables/control.js";
import { stateDirectory } from "../../../system/files.js";
import type { Env } from "../../../units/env.js";
import { groupBy } from "../../../units/group.js";
import { aliasesIn, recordsOf } from "../../record/store.js";
import { Accounting, askAccounting } from "../scheduler/accounting.js";
import { type Entries, type JobSource, siteOf, UnrecordedJob } from "./job.js";

/** A job, and the item that an element's own id stands for. */
export interface FoundJob {
  job: UnrecordedJob;
  element: number | undefined;
}

/** It looks only at files and variables. */
export function sourceHere(env: Env): JobSource | undefined {
  for (const { scheduler } of setUpHere(env)) {
    const control = scheduler === "local" ? undefined : CONTROLS[scheduler];
    if (control?.directory)
      return { scheduler, control, directory: control.directory, env, accounting: new Accounting() };
  }
  return undefined;
}

/** By the ids that were asked for. One that the scheduler does not know is left out. */
export async function findByIds(
  source: JobSource,
  ids: readonly string[],
  signal: AbortSignal | undefined,
): Promise<Map<string, FoundJob>> {
  const { control, directory, accounting } = source;
  const site = siteOf(source, signal);
  const queued = await directory.queued(site);
  const isQueued = (id: string): boolean => entryOf(queued, id) !== undefined;
  // An array's earlier elements may have left the queue.
  const wanted = ids.filter((id) => {
    const entry = entryOf(queued, id);
    return !entry || hasEnded(entry.state) || entry.index !== undefined || entry.command.length === 0;
  });
  const call = { control, site, forDetail: wanted.every(isQueued) };
  const accounted =
    wanted.length === 0
      ? undefined
      : await askAccounting([accounting], call, (limited) => directory.accounted({ ids: wanted }, limited));
  if (accounting.silence && !call.forDetail) throw accounting.silence.cause;

  const entries = new Map(ids.map((id) => [id, entryOf(queued, id) ?? entryOf(accounted ?? [], id)]));
  const jobIds = new Set([...entries.values()].map((entry) => entry?.id));
  const jobs = jobsIn(source, { queued, accounted }, (id) => jobIds.has(id), true);
  const found = new Map<string, FoundJob>();
  for (const [id, entry] of entries) {
    const job = jobs.find(({ ownId }) => ownId === entry?.id);
    if (job && entry) found.set(id, { job, element: entry.id === id ? undefined : entry.index });
  }
  return found;
}

/** All that the queue has, and with `since` all that the accounting has from then on. */
export async function findAll(
  source: JobSource,
  since: number | undefined,
  signal: AbortSignal | undefined,
): Promise<UnrecordedJob[]> {
  const { control, directory, accounting } = source;
  const site = siteOf(source, signal);
  const queued = await directory.queued(site);
  const call = { control, site, forDetail: false };
  const accounted =
    since === undefined
      ? undefined
      : await askAccounting([accounting], call, (whole) => directory.accounted({ since }, whole));
  if (accounting.silence) throw accounting.silence.cause;
  // No end is held back for an accounting that will not be asked.
  if (!accounted) accounting.exists = false;
  return jobsIn(source, { queued, accounted }, () => true, false);
}

function entryOf(entries: readonly JobEntry[], id: string): JobEntry | undefined {
  return entries.find((entry) => entry.id === id) ?? entries.find(({ elementId }) => elementId === id);
}

function jobsIn(
  source: JobSource,
  { queued, accounted }: Entries,
  isWanted: (id: string) => boolean,
  findsOutput: boolean,
): UnrecordedJob[] {
  const inQueue = groupBy(queued, ({ id }) => id);
  const inAccounts = groupBy(accounted ?? [], ({ id }) => id);
  const ids = [...new Set([...inQueue.keys(), ...inAccounts.keys()])].filter(isWanted);
  const aliases = aliasesIn(stateDirectory(source.env), source.scheduler);
  return ids.flatMap((id) => {
    const entries = { queued: inQueue.get(id) ?? [], accounted: accounted && (inAccounts.get(id) ?? []) };
    const first = (entries.queued[0] ?? entries.accounted?.[0]) as JobEntry;
    const isRecorded = [id, ...(aliases.get(id) ?? [])].some((name) => hasRecord(source, name, first));
    return isRecorded ? [] : [new UnrecordedJob(source, entries, findsOutput)];
  });
}

/** A record with its id may be of an earlier job, or of one on another cluster. */
function hasRecord({ scheduler, env }: JobSource, id: string, entry: JobEntry): boolean {
  const [record] = recordsOf(stateDirectory(env), { schedulers: [scheduler], id });
  return record !== undefined && (entry.tag?.includes(record.tag) ?? true);
}
