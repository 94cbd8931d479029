// The job's directory and output, checked now and not after hours in the queue.

import { accessSync, constants, existsSync, realpathSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { AllotError, badInput } from "../errors.js";
import { readOrEmpty } from "../system/files.js";
import { RAW_BYTES } from "../units/bytes.js";
import type { Env } from "../units/env.js";
import type { JobRecord } from "./record/format.js";
import { outputPath } from "./record/output-path.js";

/** File systems take 255, and a retry adds to the name. */
const MAX_NAME_BYTES = 230;

/** As the caller's shell spells it, since an automounter's real path may differ from node to node. */
export function submitDirectory(cwd: string | undefined, env: Env): string {
  const here = readOrEmpty(() => process.cwd());
  const { PWD = "" } = env;
  const base = PWD.startsWith("/") && readOrEmpty(() => realpathSync.native(PWD)) === here ? PWD : here;
  if (base || cwd?.startsWith("/")) return resolve(base || "/", cwd ?? "");
  throw noDirectory("the current one");
}

/** `own` is where the request's own options move it to. */
export function jobDirectory(directory: string, own = ""): string {
  const path = resolve(directory, own);
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) return path;
  // Node puts U+FFFD in place of such bytes, and can start nothing in a directory that it cannot name.
  if (path.includes("\ufffd") || path.search(RAW_BYTES) >= 0) {
    throw badInput(
      `the job's directory, ${path}, has a name that is not UTF-8`,
      'rename it, or submit through a link: ln -s "$PWD" ~/job && cd ~/job',
    );
  }
  throw noDirectory(path);
}

function noDirectory(name: string): AllotError {
  return badInput(`the job's directory, ${name}, does not exist`, "submit from one that does");
}

/** A directory gets a slash at its end. */
export function checkedOutput(typed: string | undefined, cwd: string, env: Env): string | undefined {
  if (typed === undefined) return undefined;
  if (typed === "") throw new AllotError("usage", "--output needs a file's name");
  if (/^(-|\/dev\/(stdout|stderr|tty|fd\/\d+))$/.test(typed)) {
    throw new AllotError(
      "usage",
      `the output cannot go to ${typed}, since the job does not run in this shell`,
      {
        hint: "name a file, and add --wait to see it here",
      },
    );
  }
  const path = resolve(cwd, typed.replace(/^~(?=\/|$)/, env.HOME ?? "~"));
  const isDirectory =
    typed.endsWith("/") || readOrEmpty(() => (statSync(path).isDirectory() ? path : "")) !== "";
  let nearest = path;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  if (nearest !== path && !statSync(nearest).isDirectory()) {
    throw new AllotError("bad-input", `the output cannot go to ${path}, since ${nearest} is a file`, {
      hint: "give another --output",
    });
  }
  checkWritable(nearest, path);
  return isDirectory ? `${path}/` : path;
}

/** Where columns name the output: each item, whether or not a retry runs it, must have a file of its own. */
export function checkOutputNames(record: JobRecord, items: number): void {
  if (!record.outputValues) return;
  const owners = new Map<string, number>();
  for (let item = 1; item <= items; item++) {
    const path = outputPath(record, "ID", item);
    const other = owners.get(path);
    if (other !== undefined)
      throw badInput(
        `items ${other} and ${item} would both write to ${path}`,
        "add {index} to --output, or more columns",
      );
    if (path.split("/").some((name) => Buffer.byteLength(name) > MAX_NAME_BYTES))
      throw badInput(
        `the values of item ${item} are too long for a file's name`,
        "write {index} in --output instead",
      );
    owners.set(path, item);
  }
}

export function checkWritable(existing: string, path: string): void {
  try {
    accessSync(existing, constants.W_OK);
  } catch (cause) {
    throw new AllotError(
      "bad-input",
      `the output cannot go to ${path}, since ${existing} cannot be written`,
      { hint: "give another place with --output", cause },
    );
  }
}
