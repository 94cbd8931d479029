// The one way to a spec, for the command, the library and a retry.

import { resolve } from "node:path";
import { readUserFile } from "../host/user-file.js";
import type { GivenRequest } from "../request/given.js";
import { loadProfile, type Profile } from "../request/profile.js";
import { findScheduler } from "../schedulers/find.js";
import type { ParsedScript } from "../schedulers/kit/parse.js";
import type { Env } from "../units/env.js";
import type { Scheduler } from "../units/scheduler.js";
import type { SubmitOptions } from "./options.js";
import { submitDirectory } from "./paths.js";
import { RUN_CHOICES, type RunChoices } from "./record/format.js";
import type { JobSpec } from "./record/spec.js";
import { checkVariables } from "./record/variables.js";
import type { Sweep } from "./sweep/sweep.js";

/** What a retry may change. A fresh submission is these same changes to an empty spec. */
export type SpecChanges = RunChoices &
  Pick<SubmitOptions, "output" | "after" | "maxRunning" | "variables" | "cleanEnv">;

export interface SpecInput extends SpecChanges, Pick<SubmitOptions, "profile" | "file" | "cwd" | "signal"> {
  to?: string | undefined;
  sweep?: Sweep | undefined;
  /** One for all, or one for each item. */
  requests: GivenRequest[];
  env: Env;
}

/** A spec, and what goes with it for as long as one command runs. */
export interface OpenSpec {
  spec: JobSpec;
  profile: Profile;
  env: Env;
  signal: AbortSignal | undefined;
  /** From reading its files. */
  notes: string[];
}

export async function specOf(command: readonly string[], input: SpecInput): Promise<OpenSpec> {
  const { to, file, cwd, sweep, requests, env, signal } = input;
  const profile = loadProfile({ name: input.profile, env, cwd });
  const { scheduler, notes: choiceNotes } = findScheduler({ to, profile, env });
  const read = file === undefined ? undefined : await readJobFile(file, cwd, profile, scheduler);
  const bare: JobSpec = {
    command: [...command],
    script: read?.script ?? null,
    sweep: sweep ? { name: sweep.name, columns: sweep.columns, entries: sweep.entries } : null,
    requests,
    fileRequest: read?.request.toJSON() ?? {},
    defaults: profile.defaults.toJSON(),
    run: {},
    scheduler,
    profile: input.profile ?? null,
    directory: submitDirectory(cwd, env),
    output: null,
    after: [],
    variables: {},
    cleanEnv: false,
    maxRunning: null,
  };
  const notes = [...profile.notes, ...(read?.notes ?? []), ...choiceNotes, ...(sweep?.notes ?? [])];
  return { spec: withChanges(bare, input), profile, env, signal, notes };
}

export function withChanges(spec: JobSpec, changes: SpecChanges): JobSpec {
  const choices = RUN_CHOICES.map((key) => [key, changes[key] ?? spec.run[key]]);
  return {
    ...spec,
    run: Object.fromEntries(choices.filter(([, value]) => value !== undefined && value !== false)),
    output: changes.output ?? spec.output,
    after: changes.after === undefined ? spec.after : [changes.after].flat().map(String),
    variables: { ...spec.variables, ...checkVariables(changes.variables ?? {}) },
    cleanEnv: changes.cleanEnv ?? spec.cleanEnv,
    maxRunning: changes.maxRunning ?? spec.maxRunning,
  };
}

/** Its request, and what it runs: the file itself if it is a script, else the commands that were read from it. */
async function readJobFile(
  name: string,
  cwd: string | undefined,
  profile: Profile,
  prefer: Scheduler,
): Promise<ParsedScript & Pick<JobSpec, "script">> {
  const { isScriptDialect, parseText } = await import("../schedulers/parse.js");
  const file = readUserFile(cwd === undefined ? name : resolve(cwd, name));
  const parsed = parseText(file, profile, prefer);
  // With its directives, so that the line numbers in its errors are right.
  const text = isScriptDialect(parsed.scheduler) ? file.text : parsed.body;
  return { ...parsed, script: parsed.body ? { name, text } : null };
}
