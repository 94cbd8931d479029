import { AllotError, unsupported } from "../errors.js";
import { extrasFor } from "../request/extras.js";
import { FIELDS } from "../request/fields.js";
import { loadProfile, type Profile, type ProfileOptions } from "../request/profile.js";
import { type RequestLike, type Resources, resolveRequest } from "../request/resources.js";
import { fullShapeOf, type Shape, shapeOf } from "../request/shape.js";
import { shown } from "../request/values.js";
import { parseScheduler, SCHEDULERS, type Scheduler, TITLES } from "../units/scheduler.js";
import { shellQuote } from "../units/shell.js";
import { writeAtHome } from "./convert/home.js";
import { preludeFor, withPrelude } from "./convert/prelude.js";
import { translate, withNewOptions } from "./convert/translate.js";
import type { PodTemplate } from "./kit/pods.js";
import { type Context, leaveOut, type Rendering, type Work, type Written } from "./kit/render.js";
import { scriptWord } from "./kit/write-directives.js";
import { originalOf } from "./parse.js";
import { generalNotes } from "./render-notes.js";
import { CONVERTERS } from "./tables/convert.js";
import { RENDERERS } from "./tables/render.js";

export const FORMS = ["args", "directives", "script"] as const;
export type Form = (typeof FORMS)[number];

/**
 * Where a request goes, in what form, and what the job runs.
 *
 * @example
 * const options: RenderOptions = { to: "slurm", format: "script", command: ["python", "train.py"] };
 */
export interface RenderOptions<Args = unknown> extends Work, Omit<ProfileOptions, "name"> {
  /** By default the profile's scheduler. */
  to?: Scheduler;
  /** What `output` holds. By default a script if there is a command or a body, else directives. */
  format?: Form;
  /** A profile's name or path, to read after the usual ones. */
  profile?: string;
  /** What a request that is a function is called with. */
  taskArgs?: Args;
}

/**
 * A request in one scheduler's words.
 *
 * @example
 * const { args }: Rendered = render({ cpus: 4 }, { to: "slurm", format: "args" });
 */
export interface Rendered {
  scheduler: Scheduler;
  /** With the profile's defaults. */
  request: Resources;
  shape: Shape;
  /** The arguments for the scheduler's submit program; none for Kubernetes. */
  args: string[];
  output: string;
  /** What was rounded up or left out. */
  notes: string[];
}

/**
 * Writes a request for a scheduler. A quantity that it cannot express is refused, never dropped.
 *
 * @example
 * const { args } = render({ nodes: 2, gpusPerNode: 4, time: "4h" }, { to: "slurm" });
 * execFileSync("sbatch", [...args, "job.sh"]);
 */
export function render<Args>(request: RequestLike<Args>, options: RenderOptions<Args> = {}): Rendered {
  const profile = loadProfile({ name: options.profile, env: options.env, cwd: options.cwd });
  const to = options.to === undefined ? profile.scheduler : parseScheduler(String(options.to), "to");
  if (!to) {
    throw new AllotError("usage", "render needs a scheduler", {
      hint: `set the option "to", or scheduler in a profile, to one of ${SCHEDULERS.join(", ")}`,
    });
  }
  const rendered = renderAs(resolveRequest(request, options.taskArgs, profile.defaults), to, profile, {
    ...options,
    original: options.original ?? originalOf(request, options.body),
  });
  return { ...rendered, notes: [...profile.notes, ...rendered.notes] };
}

/** One form of a request that has its defaults already. */
export function renderAs(
  request: Resources,
  to: Scheduler,
  profile: Profile,
  options: Work & { format?: Form } = {},
): Rendered {
  const { format = options.command?.length || options.body ? "script" : "directives" } = options;
  if (!FORMS.includes(format)) {
    throw new AllotError("usage", `format cannot be ${shown(format)}`, {
      hint: `choose from ${FORMS.join(", ")}`,
    });
  }
  const { args, shape, notes, prelude, ...forms } = renderFor(request, to, profile, options);
  if (format === "args" && !args) {
    throw unsupported(`${TITLES[to]} takes a manifest, not arguments`, "leave the format out");
  }
  if (format !== "script" && prelude.length > 0)
    notes.push(`the script must start with these lines, which --format script adds: ${prelude.join("; ")}`);
  const output = format === "args" ? `${(args ?? []).map(argument).join(" ")}\n` : forms[format]();
  return { scheduler: to, request, shape, args: args ?? [], output, notes: [...new Set(notes)] };
}

/** Every form of a request that has its defaults already. */
export function renderFor(
  request: Resources,
  to: Scheduler,
  profile: Profile,
  work: Work = {},
  template?: PodTemplate,
): Rendering {
  const { command } = work;
  if (
    command !== undefined &&
    !(Array.isArray(command) && command.every((word) => typeof word === "string"))
  ) {
    throw new AllotError("usage", "command is not a list of words", { hint: 'write ["python", "train.py"]' });
  }
  const notes: string[] = [];
  const { request: asked, work: runs, prelude } = converted(request, to, profile, work, notes);
  const write = (each: Resources, site: Profile, said: string[]): Written => {
    const context: Context = {
      scheduler: to,
      request: each,
      shape: fullShapeOf(each),
      profile: site,
      work: runs.command?.length ? { command } : { body: runs.body, from: runs.from },
      template,
      extras: extrasFor(each.extraArgs, to),
      notes: said,
    };
    const { fields, render: writeAll } = RENDERERS[to];
    leaveOut(
      context,
      FIELDS.filter((field) => fields[field] === "noted"),
    );
    return writeAll(context);
  };
  const { header: _header, ...written } =
    writeAtHome({ request, to, profile, work, notes, write }) ?? write(asked, profile, notes);
  notes.push(...generalNotes(asked, to));
  return {
    ...written,
    scheduler: to,
    request,
    shape: shapeOf(request),
    setup: profile.setup,
    prelude,
    notes,
  };
}

/** A request and a body that were read from another scheduler's script, as this one needs them. */
function converted(
  request: Resources,
  to: Scheduler,
  profile: Profile,
  work: Work,
  notes: string[],
): { request: Resources; work: Work; prelude: string[] } {
  const { from, command } = work;
  const source = from && from !== to && CONVERTERS[from].source;
  if (!source) return { request, work, prelude: [] };
  const isCommand = Boolean(command?.length);
  const old = isCommand
    ? { body: "", original: undefined }
    : { body: work.body ?? "", original: work.original };
  const { options, body, steps, notes: said } = translate({ ...old, request, from, to, profile }, source);
  notes.push(...said);
  const asked = withNewOptions(request, from, to, options);
  if (isCommand && steps.length === 0) return { request: asked, work, prelude: [] };
  const runs = isCommand ? `#!/bin/sh\nexec ${command?.map(scriptWord).join(" ")}\n` : body;
  const { script, prelude } = preludeFor(runs, steps);
  return { request: asked, work: { from, body: withPrelude(script, prelude, TITLES[from]) }, prelude };
}

/** `gpu=1` needs quotes only where a command starts, and `qsub $(allot ...)` would pass them on. */
function argument(word: string): string {
  return /^\w+=[\w@%+=:,./-]*$/.test(word) ? word : shellQuote(word);
}
