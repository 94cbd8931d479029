// From one scheduler's script to another's: its own options, and what its body needs in order to run.

import { unsupported } from "../../errors.js";
import { extrasFor } from "../../request/extras.js";
import type { Profile } from "../../request/profile.js";
import { Resources } from "../../request/resources.js";
import { fullShapeOf } from "../../request/shape.js";
import { MiB, showMemory } from "../../units/memory.js";
import { type Scheduler, TITLES } from "../../units/scheduler.js";
import { quoted } from "../../units/words.js";
import { shellFamily } from "../kit/body.js";
import {
  arraySize,
  type CommonOptions,
  isRelative,
  type JobArray,
  rangesText,
} from "../kit/common-options.js";
import {
  type ConvertedJob,
  type NewOptions,
  ScriptOptions,
  type SourceDialect,
  type TargetDialect,
} from "../kit/convert.js";
import { CONVERTERS } from "../tables/convert.js";
import { PARSERS } from "../tables/parse.js";
import { bodyNeeds } from "./body-needs.js";
import { allFacts } from "./facts.js";
import { leftOutNote } from "./left-out.js";
import { forShell, placeFiles } from "./paths.js";
import type { Step } from "./prelude.js";

export interface OldScript {
  /** With whatever goes over the script's own. */
  request: Resources;
  from: Scheduler;
  to: Scheduler;
  profile: Profile;
  body: string;
  /** The whole file, for the numbers of its lines. */
  original: string | undefined;
}

export interface Translation {
  /** The new scheduler's own options. */
  options: NewOptions;
  /** With a `#!` line, if a directive named the shell. */
  body: string;
  /** What to do before the body. */
  steps: Step[];
  notes: string[];
}

/** A value that any scheduler's list of variables can hold. */
const PLAIN_ENTRY = /^\w+(=[\w@%+=:./-]+)?$/;

/** `adapt` changes what the new scheduler can be told, for a caller that does some of it itself. */
export function translate(
  script: OldScript,
  source: SourceDialect,
  adapt: (target: TargetDialect) => TargetDialect = (target) => target,
): Translation {
  const { from, to } = script;
  const job = convertedJob(script);
  const { notes } = job;
  const old = new ScriptOptions(extrasFor({ [from]: script.request.extraArgs?.[from] ?? {} }, from));
  const common = source.read(old, { ...job, original: script.original });
  source.refuseGuesses?.({ ...job, original: script.original });
  refuseTinyMemory(job);
  const target = adapt(CONVERTERS[to].target(job));
  const body = withShell(script.body, common.shell, notes);

  const array = placeArray(common.array, target, script, notes);
  const facts = allFacts(job, target, common.array, array.firstIndex);
  if (common.directory) {
    const start = isRelative(common.directory) ? `${facts.submitDirectory}/` : "";
    facts.directory = start + forShell(common.directory, facts);
    if (common.movesSubmission) facts.submitDirectory = facts.directory;
  }
  const files = placeFiles({
    common,
    target,
    facts,
    renumbered: array.firstIndex !== undefined,
    hasIndex: Boolean(common.array) || source.indexVariables.some((name) => body.includes(name)),
    body,
    from,
    to,
    notes,
  });
  const exported = placeVariables(common, target);
  const needed = bodyNeeds({ ...script, source, target, facts, isArray: Boolean(common.array), notes });
  const options = {
    ...array.options,
    ...files.options,
    ...placeMail(common, target, script, notes),
    ...exported.options,
    ...placeConditions(common, target, script, notes),
  };
  notes.push(...leftOutNote(from, old.left, source.describe));
  const { constraint } = script.request;
  if (constraint)
    notes.push(`constraint ${quoted(constraint)} was written for ${TITLES[from]}; check its names`);
  const steps = [...exported.steps, ...needed, ...files.steps];
  return { options, body, steps, notes };
}

export function convertedJob({ request, to, profile }: OldScript): ConvertedJob {
  const extras = extrasFor(request.extraArgs, to);
  const openKeys = to === "local" ? [] : Object.keys(PARSERS[to].openNodes ?? {});
  const open = !request.nodes && openKeys.some((key) => extras.get(key) === false);
  return { request, shape: fullShapeOf(request), profile, open, notes: [] };
}

/** The request with the new scheduler's options in place of the old one's. Those that it has already win. */
export function withNewOptions(
  request: Resources,
  from: Scheduler,
  to: Scheduler,
  options: NewOptions,
): Resources {
  const { [from]: _old, ...others } = request.extraArgs ?? {};
  const own = extrasFor(others, to);
  const fresh = Object.entries(options).filter(([key, value]) => value !== undefined && !own.has(key));
  return new Resources({
    ...request.toJSON(),
    extraArgs: { ...others, [to]: { ...Object.fromEntries(fresh), ...Object(others[to]) } },
  });
}

/** A size with no unit is bytes to some schedulers, whose sites may never have enforced it. */
function refuseTinyMemory({ shape }: ConvertedJob): void {
  const bytes = shape.memoryBytesPerNode;
  if (bytes === null || bytes >= MiB) return;
  throw unsupported(
    `the script asks for ${showMemory(bytes)} of memory, in which no job can run`,
    "give --memory, or write the size with its unit",
  );
}

function withShell(body: string, shell: string | undefined, notes: string[]): string {
  if (!shell || body === "") return body;
  const shebang = shell.startsWith("/") ? `#!${shell}` : `#!/usr/bin/env ${shell}`;
  if (!body.startsWith("#!")) return `${shebang}\n${body}`;
  const [named, own] = [shebang, body].map((text) => /^#!.*?[/ ](\w*sh)\b/.exec(text)?.[1]);
  // Every shell of its family runs what was written for sh, but sh may not run what was written for another.
  const isCovered = named === "sh" && shellFamily(body) === "sh";
  if ((named !== own || shellFamily(body) !== shellFamily(shebang)) && !isCovered) {
    notes.push(
      `a directive names the shell ${quoted(shell)}, but the #! line names another, which is kept; if the script needs the first, write it on line 1`,
    );
  }
  return body;
}

/** `firstIndex` is set if the elements had to be numbered anew. */
function placeArray(
  array: JobArray | undefined,
  target: TargetDialect,
  { to }: OldScript,
  notes: string[],
): { options: NewOptions; firstIndex?: number } {
  if (!array) return { options: {} };
  const options = target.array?.write(array);
  if (options) return { options };
  const size = arraySize(array);
  if (size === 1) return { options: {}, firstIndex: 0 };
  const first = target.array?.firstIndex ?? 0;
  const ranges = [{ first, last: first + size - 1, step: 1 }];
  const renumbered = target.array?.write({ ...array, ranges });
  if (!renumbered) {
    throw unsupported(
      `the script is an array of ${size} jobs, which a script for ${TITLES[to]} cannot be`,
      to === "local" ? "run it with allot submit --file" : "take the array out, and use allot submit --each",
    );
  }
  notes.push(
    `${TITLES[to]} cannot number an array ${quoted(rangesText(array.ranges))}, so it lists ${rangesText(ranges)}; the script still sees the old numbers`,
  );
  return { options: renumbered, firstIndex: first };
}

function placeVariables(
  { exports }: CommonOptions,
  target: TargetDialect,
): { options: NewOptions; steps: Step[] } {
  const pattern = target.takesAnyValue ? /^[a-z_]\w*(=|$)/i : PLAIN_ENTRY;
  const fits = (entry: string): boolean => target.exports !== undefined && pattern.test(entry);
  const steps = exports.entries.flatMap((entry): Step[] => {
    const [, name, text = ""] = /^([a-z_]\w*)=(.*)$/i.exec(entry) ?? [];
    return name && !fits(entry) ? [{ kind: "text", name, text }] : [];
  });
  return { options: target.exports?.({ ...exports, entries: exports.entries.filter(fits) }) ?? {}, steps };
}

function placeMail(
  { mail }: CommonOptions,
  target: TargetDialect,
  { to }: OldScript,
  notes: string[],
): NewOptions {
  if (!mail) return {};
  if (target.mail) return target.mail({ ...mail, to: mail.to || undefined });
  if (mail.events.length > 0)
    notes.push(`mail about the job has no counterpart on ${TITLES[to]}, and is left out`);
  return {};
}

/** A job that started before its inputs were there could end well with nothing done, so it is held. */
function placeConditions(
  { held, dependencies = [], otherConditions = [] }: CommonOptions,
  target: TargetDialect,
  { from, to }: OldScript,
  notes: string[],
): NewOptions {
  const written = dependencies.length > 0 ? target.dependencies?.(dependencies) : {};
  const jobs = dependencies.map(({ job }) => job).join(", ");
  const lost = [...(written ? [] : [jobs]), ...otherConditions];
  if (written && /(^| )\d+(,|$)/.test(jobs))
    notes.push(
      `the job waits for ${quoted(jobs)}; if those are ids of ${TITLES[from]}, write those of ${TITLES[to]}`,
    );
  if (lost.length > 0) {
    const remedy = target.hold
      ? "so the job is held: release it when that has happened"
      : "and the job starts without waiting";
    notes.push(
      `waiting for ${quoted(lost.join(", "))} cannot be written for ${TITLES[to]}, ${remedy}; allot submit --after takes a job's id`,
    );
  }
  if (held && !target.hold)
    notes.push(`holding the job has no counterpart on ${TITLES[to]}, and is left out`);
  return { ...written, ...((held || lost.length > 0) && target.hold) };
}
