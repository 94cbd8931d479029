import { closeSync, constants, existsSync, lstatSync, openSync, renameSync, statSync } from "node:fs";
import { basename, dirname, extname, resolve } from "node:path";
import { errno } from "../../errors.js";
import { userOf } from "../../schedulers/kit/control-steps.js";
import { makeDirectories } from "../../system/files.js";
import { identify } from "../../system/process-id.js";
import { OUTPUT_PLACEHOLDER } from "../sweep/output-names.js";
import { type JobRecord, partOfItem, requestOfPart } from "./format.js";

/** Where an item's output goes, given its submission's id and the path that the user asked for. */
export function outputPath(record: JobRecord, id: string, item: number, asked = record.output): string {
  const job = record.kind === "job" ? id : `${id}_${item}`;
  const usual = `allot-${job}.out`;
  if (asked === null) return resolve(record.cwd, usual);
  const values: Record<string, () => string> = {
    id: () => id,
    job: () => job,
    index: () => `${item}`,
    name: () => requestOfPart(record, partOfItem(record, item)).name ?? basename(record.script ?? "allot"),
    user: () => userOf({ env: {} }),
    host: () => identify().host,
  };
  const columns = (asked === record.output && record.outputValues) || undefined;
  const path = asked.replace(OUTPUT_PLACEHOLDER, (all, name: string) => {
    if (columns && Object.hasOwn(columns, name)) return columns[name]?.[item - 1] ?? all;
    const [, key = "", width = 0] = /^(id|job|index|name|user|host)(?::(\d\d?))?$/.exec(name) ?? [];
    return values[key]?.().padStart(Number(width), "0") ?? all;
  });
  if (path.endsWith("/")) return resolve(record.cwd, path, usual);
  // That no two items have the same values was checked at submission.
  if (columns) return resolve(record.cwd, path);
  // Items that shared one file would overwrite each other, unless they are an array's that add to it.
  const mayShare = record.kind === "job" || (record.kind === "array" && record.appends);
  if (mayShare || /\{(job|index)(:\d+)?\}|^\/dev\//.test(asked)) return resolve(record.cwd, path);
  const ending = extname(path);
  return resolve(record.cwd, `${path.slice(0, path.length - ending.length)}_${item}${ending}`);
}

/** Two schedulers can give one id, and the output of the first job must outlast the second. */
export function freshOutputPath(record: JobRecord, id: string, item: number, before = Infinity): string {
  const path = outputPath(record, id, item);
  const usual = record.output === null || record.output.endsWith("/");
  const taken =
    usual && existsSync(path) && (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0) < before;
  return taken ? path.replace(/\.out$/, `.${record.tag.slice(0, 6)}.out`) : path;
}

/** A retried item takes its failed run's file name, so that file becomes `NAME.before-ID`, with the retry's id. */
export function setAsideOutput(path: string, id: string): void {
  const aside = `${path}.before-${id}`;
  // If that is there, the file is already this retry's own.
  if (lstatSync(path, { throwIfNoEntry: false })?.isFile() && !existsSync(aside)) renameSync(path, aside);
}

/** Opens it to append, so that several tasks and a requeued job lose nothing. */
export function openOutput(path: string, fresh: boolean): number {
  const { O_WRONLY, O_CREAT, O_APPEND, O_TRUNC } = constants;
  const open = (): number => openSync(path, O_WRONLY | O_CREAT | O_APPEND | (fresh ? O_TRUNC : 0), 0o666);
  try {
    return open();
  } catch (error) {
    if (errno(error) !== "ENOENT") throw error;
    makeDirectories(dirname(path));
    return open();
  }
}

export function closeAll(fds: readonly number[]): void {
  for (const fd of new Set(fds)) closeSync(fd);
}
