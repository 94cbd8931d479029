// Nothing in a record takes a lock. A file has one writer, unless its module says that the last one wins. Files appear
// by rename and ids by symlink, both atomic on NFS too. A file that grows is appended to from one machine, and is read
// up to its last whole line. Listings pass over names that start with a dot, which is how drafts are named.

import { readlinkSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { AllotError, errno, messageOf } from "../../errors.js";
import { CONTROLS } from "../../schedulers/tables/control.js";
import { makePrivateDirectories, namesIn, randomName, readOrEmpty, tolerate } from "../../system/files.js";
import { groupBy } from "../../units/group.js";
import { parseScheduler, SCHEDULERS, type Scheduler } from "../../units/scheduler.js";
import { quoted } from "../../units/words.js";

/** In the spool, as `{ id }`: the first part's id, by which the whole submission goes. */
export const ID_FILE = "id.json";

export function recordDirectory(state: string, tag: string): string {
  return join(state, "jobs", tag);
}

// The records of a submission's later sendings and of its follow-up jobs lie beside its own: TAG.N for sending N,
// from 2, and TAG.Nf for the follow-up job of sending N, from 1. Only one process can rename its draft into place.
// A steered submission has TAG.1 too. Its own record is then never sent: it has all the items, with the user's request.

export function wholeTag(tag: string): string {
  return tag.replace(/\..*/, "");
}

export function sendingTag(tag: string, number: number): string {
  return `${tag}.${number}`;
}

export function nextSendingTag(tag: string): string {
  return sendingTag(wholeTag(tag), Number(tag.split(".")[1] ?? 1) + 1);
}

export function followUpTag(tag: string, sending: number): string {
  return `${tag}.${sending}f`;
}

/** Out of sight first, so that no reader meets half a record. Another process may have got there before. */
export function removeRecordDirectory(directory: string): void {
  const away = join(dirname(directory), `.${basename(directory)}`);
  tolerate(() => renameSync(directory, away));
  rmSync(away, { recursive: true, force: true });
}

export function unwritable(state: string, cause: unknown): AllotError {
  return new AllotError("failed", `the job's record cannot be written in ${state}: ${messageOf(cause)}`, {
    hint: "make room there, or set XDG_STATE_HOME to a directory that you and your jobs can write to",
    cause,
  });
}

export function linkPath(state: string, scheduler: Scheduler, id: string): string {
  return join(state, "ids", `${scheduler}-${id}`);
}

/** A scheduler that starts counting again gives an id to a new job, which then has it. */
export function linkId(state: string, scheduler: Scheduler, id: string, tag: string): void {
  const draft = join(state, "ids", `.${randomName()}`);
  makePrivateDirectories(dirname(draft));
  symlinkSync(`../jobs/${tag}`, draft);
  renameSync(draft, linkPath(state, scheduler, id));
}

export function tagOf(state: string, scheduler: Scheduler, id: string): string {
  return basename(readOrEmpty(() => readlinkSync(linkPath(state, scheduler, id))));
}

export function lastLocalId(state: string): number {
  const numbers = namesIn(join(state, "ids")).map((name) => Number(/^local-(\d+)$/.exec(name)?.[1] ?? 0));
  return numbers.reduce((most, number) => Math.max(most, number), 0);
}

/** The next number that no other submission has taken. */
export function takeLocalId(state: string, tag: string): string {
  makePrivateDirectories(join(state, "ids"));
  for (let id = lastLocalId(state) + 1; ; id++) {
    try {
      symlinkSync(`../jobs/${tag}`, linkPath(state, "local", `${id}`));
      return `${id}`;
    } catch (error) {
      if (errno(error) !== "EEXIST") throw error;
    }
  }
}

/** An id as the user wrote it. */
export interface TypedId {
  /** The one that it names, else all. */
  schedulers: readonly Scheduler[];
  id: string;
  item: number | null;
  /** An element's index in the array `id`, which need not be its item's number. */
  index?: number | undefined;
  /** The server that a PBS id names. */
  cluster?: string;
}

/** What a job goes by when its id is already that of a job on another cluster. */
export function aliasOf(id: string, cluster: string | undefined): string {
  return `${id}-${cluster?.replace(/[^a-z\d]/gi, "-") ?? "here"}`;
}

/** The aliases that are in use, by the id that each stands for. */
export function aliasesIn(state: string, scheduler: Scheduler): Map<string, string[]> {
  const link = new RegExp(`^${scheduler}-(\\d+-.+)$`);
  const aliases = namesIn(join(state, "ids")).flatMap((name) => link.exec(name)?.[1] ?? []);
  return groupBy(aliases, (alias) => alias.slice(0, alias.indexOf("-")));
}

/** `slurm:81`, a bare `81`, or `slurm:81_3` for one item of a sweep; or as the scheduler itself writes it. */
export function parseId(typed: string): TypedId {
  const [, prefix, rest = ""] = /^(?:([a-z\d]+):)?(.*)$/i.exec(typed.trim()) ?? [];
  const schedulers = prefix ? [parseScheduler(prefix, `in ${typed},`)] : SCHEDULERS;
  const [, id, item] = /^([a-z\d][a-z\d-]*)(?:\.0|_(\d+))?$/i.exec(rest) ?? [];
  if (id !== undefined) return { schedulers, id, item: item === undefined ? null : Number(item) };

  const read = (scheduler: Scheduler) => scheduler !== "local" && CONTROLS[scheduler].ownId?.(rest);
  const readers = schedulers.filter(read);
  const own = readers[0] && read(readers[0]);
  if (!own) {
    throw new AllotError("bad-input", `${quoted(typed)} is not a job's id`, {
      hint: "write it as allot submit printed it, such as slurm:81, or slurm:81_3 for one item of a sweep",
    });
  }
  return { schedulers: readers, ...own, item: null };
}

/** The records that have this id. */
export function recordsOf(
  state: string,
  { schedulers, id, cluster }: Omit<TypedId, "item">,
): { scheduler: Scheduler; tag: string }[] {
  return schedulers.flatMap((scheduler) => {
    const tag = (cluster && tagOf(state, scheduler, aliasOf(id, cluster))) || tagOf(state, scheduler, id);
    return tag && namesIn(recordDirectory(state, tag)).length > 0 ? [{ scheduler, tag }] : [];
  });
}

export function lookUp(state: string, typed: string): TypedId & { tag: string } {
  const parsed = parseId(typed);
  const found = recordsOf(state, parsed);
  const [only, other] = found;
  if (only && !other) return { ...parsed, tag: only.tag };
  if (!only) {
    throw new AllotError("not-found", `there is no record of a job ${typed} in ${state}`, {
      hint: "allot status lists the jobs that allot submitted and that have not been pruned",
    });
  }
  throw new AllotError("usage", `${typed} names more than one job`, {
    hint: `write ${found.map(({ scheduler }) => `${scheduler}:${typed}`).join(" or ")}`,
  });
}
