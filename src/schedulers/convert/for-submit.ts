// A script as `allot submit` runs it. That opens the output, enters the directory and sets the variables itself.

import { extrasFor } from "../../request/extras.js";
import { type Resources, withoutExtras } from "../../request/resources.js";
import { shellFamily } from "../kit/body.js";
import { rangesText } from "../kit/common-options.js";
import type { OwnOptions } from "../kit/control.js";
import { indicesIn } from "../kit/control-steps.js";
import { type NewOptions, ScriptOptions, type SourceDialect, type TargetDialect } from "../kit/convert.js";
import { CONTROLS } from "../tables/control.js";
import { CONVERTERS } from "../tables/convert.js";
import { bodyNeeds } from "./body-needs.js";
import { allFacts, inQuotes } from "./facts.js";
import { forDirective, forShell, placeFiles } from "./paths.js";
import { withPreludeInline } from "./prelude.js";
import { convertedJob, type OldScript, translate, withNewOptions } from "./translate.js";

export type FileOptions = Pick<OwnOptions, "output" | "errors" | "appends" | "cwd" | "indices"> & {
  maxRunning?: number;
};

export interface SubmittedScript {
  text: string;
  request: Resources;
  options: FileOptions;
  variables: Record<string, string>;
  notes: string[];
}

export interface ScriptToSubmit extends OldScript {
  /** The script's own request, with nothing over it. */
  fileRequest: Resources;
  /** Its file's, which names a job that has no other name. */
  name: string;
  /** What is run. */
  text: string;
  /** Where it is submitted from. */
  directory: string;
}

export function scriptToSubmit(script: ScriptToSubmit): SubmittedScript {
  const { from, to, text, fileRequest } = script;
  const { source } = CONVERTERS[from];
  const asItIs = { text, request: fileRequest, options: {}, variables: {}, notes: [] };
  if (!source) return asItIs;
  if (from === to) return { ...asItIs, ...atHome(script, source) };
  const own: Pick<SubmittedScript, "options" | "variables"> = { options: {}, variables: {} };
  const { options, body, steps, notes } = translate(script, source, (target) => byAllot(target, script, own));
  const shebang = text.startsWith("#!") ? "" : (/^#!.*\n/.exec(body)?.[0] ?? "");
  return {
    ...own,
    text: withPreludeInline(shebang + text, steps),
    request: withNewOptions(fileRequest, from, to, options),
    notes,
  };
}

/** The new scheduler, less what allot does itself. That is put in `own`. */
function byAllot(
  target: TargetDialect,
  { to, directory, text, name, request }: ScriptToSubmit,
  own: Pick<SubmittedScript, "options" | "variables">,
): TargetDialect {
  const take = (options: FileOptions): NewOptions => {
    Object.assign(own.options, options);
    return {};
  };
  const localArray: TargetDialect["array"] = {
    firstIndex: 1,
    write: ({ ranges, maxRunning }) => take({ indices: indicesIn(rangesText(ranges)), maxRunning }),
  };
  // The local queue tells a job no id, but all of an array's items run one copy of the script.
  const id = to === "local" && shellFamily(text) === "sh" && { id: `$(echo "$0" | cksum | cut -d' ' -f1)` };
  return {
    ...target,
    facts: {
      name: inQuotes(request.name ?? name),
      ...target.facts,
      ...id,
      ...(!target.ownFiles && { submitDirectory: inQuotes(directory) }),
    },
    array: to === "local" ? localArray : target.array,
    paths: {
      fills: {
        id: "{id}",
        job: "{job}",
        index: "{index}",
        name: "{name}",
        user: "{user}",
        host: "{host}",
        home: "~",
      },
      pad: (pattern, width) => pattern.replace("}", `:${width}}`),
      text: (part) => (/\{[\w:]+\}/.test(part) ? undefined : part),
      adds: "if-asked",
      write: ({ output, errors, appends }) => take({ output, errors, ...(appends && { appends }) }),
    },
    directory: (cwd) => take({ cwd }),
    takesAnyValue: true,
    exports({ entries }) {
      for (const [key = "", value] of entries.map((entry) => entry.split(/=(.*)/))) {
        if (value !== undefined) own.variables[key] = value;
      }
      return {};
    },
  };
}

/** Its own scheduler gives it all but what allot's start of it would take away, and what a made body reads. */
function atHome(script: ScriptToSubmit, source: SourceDialect): Partial<SubmittedScript> {
  const { from, request, fileRequest, body } = script;
  const job = convertedJob(script);
  const { notes } = job;
  const own: Pick<SubmittedScript, "options" | "variables"> = { options: {}, variables: {} };
  const target = byAllot(CONVERTERS[from].target(job), script, own);
  const facts = allFacts(job, target, undefined, undefined);
  const extras = extrasFor(request.extraArgs, from);
  const common = source.read(new ScriptOptions(new Map(extras)), { ...job, original: undefined });
  const steps = source.makesBody
    ? bodyNeeds({ ...script, source, target, facts, isArray: false, notes: [] })
    : [];
  if (from === "local" || !source.startsAtHome) {
    if (common.input) steps.push({ kind: "redirect", text: `<"${forShell(common.input, facts)}"` });
    const appends = common.appends && (common.output ?? common.errors) !== undefined;
    // A file for errors that no directive names keeps them out of the output.
    const errors =
      source.makesBody && common.errors && forDirective(common.errors, { target, renumbered: false });
    return {
      text: withPreludeInline(script.text, steps),
      options: { ...(appends && { appends }), ...(errors && { errors }) },
    };
  }
  // Its files' names and places depend on its directory, so they are worked out as for any other scheduler.
  const hasIndex = Boolean(common.array);
  steps.push(
    ...placeFiles({ common, target, facts, renumbered: false, hasIndex, body, from, to: from, notes }).steps,
  );
  const shebang = common.shell && !script.text.startsWith("#!") ? `#!${common.shell}\n` : "";
  return {
    text: withPreludeInline(shebang + script.text, steps),
    request: withoutExtras(fileRequest, from, CONTROLS[from].ownOptions(extras).drop),
    options: own.options,
    notes,
  };
}
