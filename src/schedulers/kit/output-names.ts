// Both kinds of qsub take a directory for a job's output, and name the files themselves.

import { statSync } from "node:fs";
import { readOrEmpty } from "../../system/files.js";
import { quoted } from "../../units/words.js";
import { type CommonOptions, type Path, plainPath } from "./common-options.js";

type Files = Pick<CommonOptions, "output" | "errors" | "joined">;

/** Where only one file is named, the other keeps its usual name, so that errors stay out of the output. */
export function withUsualNames(files: Files, options: { indexAfter?: string; notes: string[] }): Files {
  const { output, errors, joined } = files;
  if (!output && (!errors || joined)) return { joined };
  const index: Path = options.indexAfter ? [options.indexAfter, { fill: "index" }] : [];
  const named = (path: Path | undefined, letter: string): Path => {
    const usual: Path = [{ fill: "name" }, `.${letter}`, { fill: "id" }, ...index];
    if (!path) return usual;
    if (!isDirectory(path, options.notes)) return path;
    return String(path.at(-1)).endsWith("/") ? [...path, ...usual] : [...path, "/", ...usual];
  };
  return { output: named(output, "o"), errors: joined ? undefined : named(errors, "e"), joined };
}

function isDirectory(path: Path, notes: string[]): boolean {
  const last = path.at(-1);
  if (typeof last !== "string") return last?.fill === "home";
  if (/(^|\/)\.{0,2}$/.test(last)) return true;
  const text = plainPath(path);
  // Only the file system can tell, and a script is mostly converted where it is submitted.
  const kind = readOrEmpty(() => (statSync(text ?? "").isDirectory() ? "directory" : "file"));
  const name = last.slice(last.lastIndexOf("/") + 1);
  if (kind === "" && /^\w{0,40}(logs?|outs|outputs?|errs|errors|dir|reports)$/i.test(name)) {
    notes.push(
      `the output path ${quoted(text ?? last)} is taken for a file; if it is a directory, end it with /`,
    );
  }
  return kind === "directory";
}
