// From a spec to a record. Everything that can be refused is refused here, and nothing is written.

import { resolve } from "node:path";
import { badInput, unsupported, usageError } from "../errors.js";
import { checkOptions } from "../plan/options.js";
import type { Spell } from "../request/fields.js";
import { withoutExtras } from "../request/resources.js";
import { lowerWords } from "../request/values.js";
import type { OwnOptions } from "../schedulers/kit/control.js";
import { renderFor } from "../schedulers/render.js";
import { randomName, stateDirectory } from "../system/files.js";
import { identify } from "../system/process-id.js";
import { pickVariables } from "../units/env.js";
import { formatTime } from "../units/time.js";
import { quoted } from "../units/words.js";
import type { Backend, PreparedSubmission } from "./backends/backend.js";
import { schedulersRequest } from "./backends/scheduler/client-request.js";
import { onlyPart, partsOf } from "./backends/split.js";
import { backendFor } from "./backends/table.js";
import { earlierJobs } from "./earlier-jobs.js";
import { finishingOf, timesWarning } from "./finishing.js";
import { prepareCode } from "./freeze/code.js";
import { checkedOutput, checkOutputNames, checkWritable, jobDirectory } from "./paths.js";
import { type JobRecord, RECORD_VERSION, STEERED_VERSION } from "./record/format.js";
import type { JobSpec } from "./record/spec.js";
import { recordDirectory } from "./record/store.js";
import { basicVariables, callerVariables } from "./record/variables.js";
import { commonOwnOptions, groupRequests } from "./requests.js";
import type { OpenSpec } from "./spec.js";
import { capOf, steeringOf } from "./steering/choices.js";
import { outputValuesOf } from "./sweep/output-names.js";
import { templateFor } from "./sweep/template.js";

/**
 * Turns any spec into a record, and refuses all that can be refused before anything is written. A `Backend` does the rest.
 * `spell` is how an error names a request's field.
 */
export async function prepare(open: OpenSpec, spell?: Spell): Promise<PreparedSubmission> {
  const { spec, profile, env, signal } = open;
  const { scheduler, sweep } = spec;
  const backend = backendFor(scheduler);
  const notes = [...open.notes, ...checkSpec(spec)];
  const command = sweep ? templateFor(spec.command, sweep) : spec.command;
  const groups = groupRequests(spec, command, spell, notes);
  const own = commonOwnOptions(groups, backend, spec.fileOptions);
  if (sweep && own.indices)
    throw unsupported("the request makes an array already", "leave out either its array option or --each");
  const places = placesOf(open, own, backend);
  const requests = groups.map(({ request }) => request);
  const finishing = await finishingOf(open, requests, [places.output, places.errors], notes);
  const work = {
    command,
    script: spec.script?.name ?? null,
    requests: requests.map((each) => each.toJSON()),
  };
  const steering = await steeringOf(open, work, notes);
  const timed = { scheduler, timesWarning: timesWarning(spec, requests, notes) || undefined };
  // The scheduler is asked for a worker's time, and allot keeps each item's.
  const workerTime = steering?.workers && formatTime(steering.workers.seconds);
  const asked = workerTime ? requests.map((request) => request.update({ time: workerTime })) : requests;
  const renderings = asked.map((request) =>
    renderFor(
      withoutExtras(schedulersRequest(timed, request), scheduler, own.drop),
      scheduler,
      profile,
      {
        command: ["allot"],
        original: spec.script?.text,
      },
      spec.template,
    ),
  );
  const survey = await backend.survey({ spec, command, renderings, profile, env, signal });
  notes.push(...renderings.flatMap((rendering) => rendering.notes), ...survey.notes);
  const after = await earlierJobs(open, backend);

  const tag = randomName();
  const state = stateDirectory(env);
  // The stand-in cannot enter root's home, but it must be able to enter the job's directory.
  const spool = survey.standIn ? resolve(places.cwd, `.allot-${tag}`) : null;
  const code = await prepareCode({
    spec,
    env,
    signal,
    state,
    cwd: places.cwd,
    spool: spool ?? recordDirectory(state, tag),
    standIn: survey.standIn,
    frozenBy: open.frozenBy,
  });
  notes.push(...code.notes);
  const record: JobRecord = {
    ...copiedFrom(spec),
    ...code.recorded,
    version: steering ? STEERED_VERSION : RECORD_VERSION,
    cards: spec.cards,
    finishing,
    steering,
    timesWarning: timed.timesWarning,
    tag,
    submittedAt: Date.now(),
    submitter: identify(),
    command,
    maxRunning: capOf(spec) ?? spec.fileOptions?.maxRunning ?? null,
    shell: own.shell ?? null,
    ...places,
    setup: profile.setup,
    kind: sweep ? "sweep" : own.indices ? "array" : "job",
    requests: work.requests,
    parts: sweep
      ? partsOf(
          groups.map(({ items }) => items),
          survey.arrayLimits,
          backend.capsWholeSweep ? null : spec.maxRunning,
        )
      : [onlyPart(own.indices)],
    // For a job with no record, the scheduler alone does the waiting.
    after: after
      .filter(({ submission }) => submission.isRecorded)
      .map(({ submission, item, any, runsAgain }) => ({
        tag: submission.record.tag,
        id: submission.idOf(item),
        item,
        any,
        runsAgain,
      })),
    site: survey.site,
    spool,
    retryOf: open.retryOf,
    outputValues: sweep ? outputValuesOf(spec.output, sweep, notes) : undefined,
  };
  checkOutputNames(record, sweep?.entries.length ?? 0);
  const caller = callerVariables(env, scheduler);
  const variables = spec.cleanEnv ? basicVariables(caller, survey.site) : caller;
  return {
    spec,
    record,
    profile,
    env,
    signal,
    after,
    state,
    storeCode: code.store,
    inherited: pickVariables(variables, (name) => !own.sets?.includes(name)),
    standIn: survey.standIn,
    notes: [...new Set(notes)],
  };
}

/** Returns its notes. */
function checkSpec({ command, script, sweep, maxRunning, run, cards, scheduler }: JobSpec): string[] {
  if (!script && !command[0])
    throw usageError("submit needs a command", "write allot submit -- COMMAND, or --file job.sh");
  const odd = command.find((word) => word.includes("\0"));
  if (odd !== undefined) throw badInput(`no command can hold a NUL character, as ${quoted(odd)} does`);
  if (maxRunning !== null && !sweep)
    throw usageError("--max-running caps a sweep", "add --each FILE or --grid NAME=VALUES");
  if (cards && scheduler !== "local")
    throw unsupported(
      `--gpu-ids and --gpu-memory choose among this machine's GPUs, but ${scheduler} chooses a job's`,
      "ask for a model with --gpu-type, or add --to local",
    );
  checkOptions(run);
  const flags = Object.keys(run).map((key) => `--${lowerWords(key)}`);
  if (!script || flags.length === 0) return [];
  return [
    `a script runs as it is, without ${flags.join(" and ")}; write ${flags.length > 1 ? "them" : "it"} after allot run in the script`,
  ];
}

function placesOf(
  { spec, env }: OpenSpec,
  own: OwnOptions,
  backend: Backend,
): Pick<JobRecord, "cwd" | "output" | "errors" | "appends"> {
  const cwd = jobDirectory(spec.directory, own.cwd);
  const output = checkedOutput(spec.output ?? own.output, cwd, env) ?? null;
  if (output === null && backend.sharesFiles) checkWritable(cwd, "allot-ID.out");
  return { cwd, output, errors: checkedOutput(own.errors, cwd, env) ?? null, appends: own.appends };
}

type Copied =
  | "scheduler"
  | "script"
  | "framework"
  | "threads"
  | "run"
  | "profile"
  | "variables"
  | "cleanEnv"
  | "columns"
  | "maxRunning";

/** What a job needs of its spec while it runs. */
function copiedFrom({
  scheduler,
  script,
  sweep,
  run,
  profile,
  variables,
  cleanEnv,
  maxRunning,
}: JobSpec): Pick<JobRecord, Copied> {
  const { framework = null, threads = null } = run;
  return {
    scheduler,
    script: script?.name ?? null,
    framework,
    threads,
    run,
    profile,
    variables,
    cleanEnv,
    columns: sweep?.columns ?? null,
    maxRunning,
  };
}
