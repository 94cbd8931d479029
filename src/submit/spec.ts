// The one way to a spec, for the command, the library and a retry. A submission goes from `specOf`, or for a retry from
// the stored spec and `retrySpec`, to `prepare`, and then to its backend's `send`.

import { basename, resolve } from "node:path";
import { readUserFile } from "../host/user-file.js";
import type { RequestFields } from "../request/fields.js";
import { type GivenRequest, givesAmounts, mergeRequest } from "../request/given.js";
import { loadProfile, type Profile } from "../request/profile.js";
import type { Resources } from "../request/resources.js";
import { findScheduler } from "../schedulers/find.js";
import type { Env } from "../units/env.js";
import { outsideCopies } from "./freeze/code.js";
import type { SubmitOptions } from "./options.js";
import { submitDirectory } from "./paths.js";
import { type CardChoices, type RetryLink, RUN_CHOICES, type RunChoices } from "./record/format.js";
import {
  FINISHING_CHOICES,
  type FinishingChoices,
  type JobSpec,
  STEERING_CHOICES,
  type SteeringChoices,
} from "./record/spec.js";
import type { SubmissionState } from "./record/submission.js";
import { checkVariables } from "./record/variables.js";
import type { Sweep } from "./sweep/sweep.js";

/** What a retry may change. A fresh submission is these same changes to an empty spec. */
export type SpecChanges = RunChoices &
  CardChoices &
  FinishingChoices &
  SteeringChoices &
  Pick<SubmitOptions, "output" | "after" | "afterAny" | "maxRunning" | "variables" | "cleanEnv" | "freeze">;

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
  /** For a retry, the submission whose frozen code it runs. */
  frozenBy?: SubmissionState | undefined;
  /** For a retry of a sweep. */
  retryOf?: RetryLink | undefined;
}

export async function specOf(command: readonly string[], input: SpecInput): Promise<OpenSpec> {
  const { to, file, cwd, sweep, requests, env, signal } = input;
  const profile = loadProfile({ name: input.profile, env, cwd });
  const { scheduler, notes: choiceNotes } = findScheduler({ to, profile, env });
  const bare: JobSpec = {
    command: [...command],
    script: null,
    sweep: sweep ? { name: sweep.name, columns: sweep.columns, entries: sweep.entries } : null,
    requests,
    fileRequest: {},
    defaults: profile.defaults.toJSON(),
    run: {},
    scheduler,
    profile: input.profile ?? null,
    directory: outsideCopies(submitDirectory(cwd, env)),
    output: null,
    after: [],
    variables: {},
    cleanEnv: false,
    maxRunning: null,
  };
  const { notes: fileNotes = [], ...read } =
    file === undefined ? {} : await readJobFile(file, cwd, bare, profile);
  const notes = [...profile.notes, ...fileNotes, ...choiceNotes, ...(sweep?.notes ?? [])];
  return { spec: withChanges({ ...bare, ...read }, input), profile, env, signal, notes };
}

export function withChanges(spec: JobSpec, changes: SpecChanges): JobSpec {
  const choices = RUN_CHOICES.map((key) => [key, changes[key] ?? spec.run[key]]);
  const finishing = FINISHING_CHOICES.map((key) => [key, changes[key] ?? spec.finishing?.[key]]).filter(
    ([, value]) => value !== undefined,
  );
  const steering = STEERING_CHOICES.map((key) => [key, changes[key] ?? spec.steering?.[key]]).filter(
    ([key, value]) => value !== undefined && !(key === "learn" && value === false),
  );
  const afterAny = [changes.afterAny ?? []].flat().map(String);
  return {
    ...spec,
    ...withCards(spec, changes),
    ...(finishing.length > 0 && { finishing: Object.fromEntries(finishing) }),
    ...(steering.length > 0 && { steering: Object.fromEntries(steering) }),
    ...(afterAny.length > 0 && { afterAny }),
    run: Object.fromEntries(choices.filter(([, value]) => value !== undefined && value !== false)),
    output: changes.output ?? spec.output,
    after: changes.after === undefined ? spec.after : [changes.after].flat().map(String),
    variables: { ...spec.variables, ...checkVariables(changes.variables ?? {}) },
    cleanEnv: changes.cleanEnv ?? spec.cleanEnv,
    maxRunning: changes.maxRunning ?? spec.maxRunning,
    ...(changes.freeze && { freeze: true }),
  };
}

/** As in `allot run`, a choice of cards asks for those that it names, or for one, unless a count is given. */
function withCards(spec: JobSpec, changes: CardChoices): Pick<JobSpec, "cards" | "requests"> | undefined {
  if ((changes.gpuIds ?? changes.gpuMemory) === undefined) return undefined;
  const { gpuIds = spec.cards?.gpuIds, gpuMemory = spec.cards?.gpuMemory } = changes;
  const ids = gpuIds && [...new Set(gpuIds.map(String))];
  const isCounted = ({ gpus, gpusPerNode }: RequestFields): boolean => (gpus ?? gpusPerNode) !== undefined;
  const requests = spec.requests.map((given): GivenRequest => {
    if (!ids || isCounted(given.fields) || isCounted(spec.fileRequest)) return { ...given, impliesGpu: true };
    return { ...given, fields: { ...given.fields, gpus: ids.length } };
  });
  return {
    cards: { gpuIds: ids, gpuMemory: gpuMemory === undefined ? undefined : String(gpuMemory) },
    requests,
  };
}

type JobFile = Pick<JobSpec, "script" | "fileRequest" | "fileOptions" | "template" | "variables"> & {
  notes: string[];
};

/** Its request, and what it runs: the file itself if it is a script, else the commands that were read from it. */
async function readJobFile(
  name: string,
  cwd: string | undefined,
  spec: JobSpec,
  profile: Profile,
): Promise<JobFile> {
  const { isScriptDialect, keptTemplateOf, parseText } = await import("../schedulers/parse.js");
  const { scriptToSubmit } = await import("../schedulers/convert/for-submit.js");
  const file = readUserFile(cwd === undefined ? name : resolve(cwd, name));
  const {
    request,
    body,
    original,
    scheduler: from,
    notes,
  } = parseText(file, profile, spec.scheduler, !spec.requests.some(givesAmounts));
  // With its directives, so that the line numbers in its errors are right.
  const whole = isScriptDialect(from) ? file.text : body;
  const submitted = scriptToSubmit({
    request: underFlags(request, spec),
    fileRequest: request,
    from: from ?? "local",
    to: spec.scheduler,
    profile,
    body,
    original,
    name: basename(name),
    text: whole,
    directory: spec.directory,
  });
  const kept = from === spec.scheduler ? keptTemplateOf(file, from, profile) : undefined;
  return {
    ...(kept && { template: kept.template }),
    script: body ? { name, text: submitted.text } : null,
    fileRequest: submitted.request.toJSON(),
    ...(Object.keys(submitted.options).length > 0 && { fileOptions: submitted.options }),
    variables: checkVariables(submitted.variables),
    notes: [...(kept?.notes ?? notes), ...submitted.notes],
  };
}

function underFlags(file: Resources, { requests: [given = { fields: {} }], defaults }: JobSpec): Resources {
  try {
    return mergeRequest(given, file, defaults).request;
  } catch {
    // `prepare` reports the conflict, in the words of its caller.
    return file;
  }
}
