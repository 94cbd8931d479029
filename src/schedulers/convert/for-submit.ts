// A script as `allot submit` runs it. That opens the output, enters the directory and sets the variables itself.

import { type Extras, extrasFor } from "../../request/extras.js";
import type { Resources } from "../../request/resources.js";
import { shellFamily } from "../kit/body.js";
import { HOME, rangesText } from "../kit/common-options.js";
import { indicesIn, type OwnOptions } from "../kit/control.js";
import { type NewOptions, ScriptOptions, type SourceDialect, type TargetDialect } from "../kit/convert.js";
import { CONVERTERS } from "../tables/convert.js";
import { bodyNeeds } from "./body-needs.js";
import { allFacts, inQuotes } from "./facts.js";
import { changeDirectory, placeFiles } from "./paths.js";
import { withPreludeInline } from "./prelude.js";
import { convertedJob, type OldScript, translate, withNewOptions } from "./translate.js";

export type FileOptions = Pick<OwnOptions, "output" | "errors" | "cwd" | "indices"> & { maxRunning?: number };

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
  { to, directory, text }: ScriptToSubmit,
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
    facts: { ...target.facts, ...id, ...(!target.ownFiles && { submitDirectory: inQuotes(directory) }) },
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
      write: ({ output, errors }) => take({ output, errors }),
    },
    directory: (cwd) => take({ cwd }),
    exports({ entries }) {
      for (const [name = "", value] of entries.map((entry) => entry.split(/=(.*)/))) {
        if (value !== undefined) own.variables[name] = value;
      }
      return {};
    },
  };
}

/** Its own scheduler gives it all but the default directory, since allot starts it, and what a made body reads. */
function atHome(script: ScriptToSubmit, source: SourceDialect): Partial<SubmittedScript> {
  const { from, request, fileRequest, body, directory } = script;
  const job = convertedJob(script);
  const common = source.startsAtHome
    ? source.read(new ScriptOptions(extrasFor(request.extraArgs, from)), {
        ...job,
        notes: [],
        original: undefined,
      })
    : undefined;
  const target = CONVERTERS[from].target(job);
  const facts = { ...allFacts(job, target, undefined, undefined), submitDirectory: inQuotes(directory) };
  const { notes } = job;
  const steps = source.makesBody
    ? bodyNeeds({ ...script, source, target, facts, isArray: false, notes: [] })
    : [];
  if (common?.directory !== HOME) return { text: withPreludeInline(script.text, steps) };
  steps.push(...changeDirectory(HOME, { facts, body, from, notes }));
  const shell = common.shell && !script.text.startsWith("#!") ? `#!${common.shell}\n` : "";
  const text = withPreludeInline(shell + script.text, steps);
  if (common.pathsFromSubmission) return { text, notes };
  const { options } = placeFiles({
    common,
    target,
    facts,
    renumbered: false,
    hasIndex: true,
    body,
    from,
    notes: [],
  });
  const typed = extrasFor(fileRequest.extraArgs, from);
  const moved = Object.entries(options).filter(([key, value]) => value !== undefined && typed.has(key));
  return {
    text,
    notes,
    request: fileRequest.update({ extraArgs: { [from]: Object.fromEntries(moved) as Extras } }),
  };
}
