// The job's directory and files: as directives where the new scheduler can say them, else in the prelude.

import { type Scheduler, TITLES } from "../../units/scheduler.js";
import { codeLines } from "../kit/body.js";
import {
  type CommonOptions,
  HOME,
  hasFill,
  isRelative,
  type Path,
  plainPath,
} from "../kit/common-options.js";
import type { Facts, NewOptions, TargetDialect } from "../kit/convert.js";
import { inQuotes } from "./facts.js";
import type { Step } from "./prelude.js";

export interface FilesToPlace {
  common: CommonOptions;
  target: TargetDialect;
  facts: Facts;
  /** The new scheduler's index is not the script's. */
  renumbered: boolean;
  /** It is an array, or reads an index that its submitter will give. */
  hasIndex: boolean;
  body: string;
  from: Scheduler;
  to: Scheduler;
  notes: string[];
}

export function placeFiles(given: FilesToPlace): { options: NewOptions; steps: Step[] } {
  const { common, target, facts, notes } = given;
  const { directory, pathsFromSubmission } = common;
  if (target.ownFiles) {
    if (common.output || common.errors || common.input || (directory && directory !== HOME))
      notes.push(
        "the job's directory and its files for input and output are left out, since it has files of its own",
      );
    return { options: {}, steps: [] };
  }
  const relative = [common.input, common.output, common.errors].some((path) => path && isRelative(path));
  const plain = directory && plainPath(directory);
  const moved = plain && !(pathsFromSubmission && relative) ? target.directory?.(plain) : undefined;
  const [input, output, errors] = [common.input, common.output, common.errors].map((path) => {
    const isInside = directory && !moved && !pathsFromSubmission;
    return (
      path && withoutFixedFills(isInside && isRelative(path) ? [...directory, "/", ...path] : path, given)
    );
  });

  const steps: Step[] = input ? [{ kind: "redirect", text: `<"${forShell(input, facts)}"` }] : [];
  // No scheduler could open a file in a directory that the job has yet to make.
  const isMade = directory && !plain && common.makesDirectory;
  if (isMade) steps.unshift({ kind: "mkdir", value: forShell(directory, facts) });
  const written = placeOutput({ output, errors }, !(isMade && relative), given);
  steps.push(...written.steps);
  if (directory && !moved) steps.push(...changeDirectory(directory, given));
  return { options: { ...moved, ...written.options }, steps };
}

function placeOutput(
  { output, errors }: Pick<CommonOptions, "output" | "errors">,
  mayBeDirectives: boolean,
  given: FilesToPlace,
): { options: NewOptions | undefined; steps: Step[] } {
  const { common, target, facts } = given;
  const { joined, appends = false, appendsErrors = appends } = common;
  // A file that is one job's alone has nothing to add to.
  const isShared = (path: Path | undefined): boolean =>
    path !== undefined &&
    (!hasFill(path, "id", "job") || Boolean(common.array && !hasFill(path, "index", "job")));
  // The new scheduler has one way for both files.
  const errorsDiffer = appendsErrors !== appends && isShared(errors) && isShared(output);
  const adds = isShared(output) ? appends : appendsErrors && isShared(errors);
  const outputText = output && mayBeDirectives ? forDirective(output, given) : undefined;
  const errorsText = errors && mayBeDirectives && !errorsDiffer ? forDirective(errors, given) : undefined;
  if ((outputText && isShared(output)) || (errorsText && isShared(errors))) noteOtherWay(adds, given);

  const into = (path: Path, adding: boolean): string =>
    `${adding && isShared(path) ? ">>" : ">"}"${forShell(path, facts)}"`;
  const steps: Step[] = [];
  if (output && !outputText)
    steps.push({ kind: "redirect", text: into(output, appends) + (joined ? " 2>&1" : "") });
  if (errors && !errorsText) {
    const same = JSON.stringify(errors) === JSON.stringify(output);
    steps.push({ kind: "redirect", text: same ? "2>&1" : `2${into(errors, appendsErrors)}` });
  }
  return {
    options: target.paths?.write({ output: outputText, errors: errorsText, joined, appends: adds }),
    steps,
  };
}

function noteOtherWay(adds: boolean, { target: { paths }, from, to, notes }: FilesToPlace): void {
  if (adds && !paths?.adds)
    notes.push(`${TITLES[to]} replaces an output file that exists, where ${TITLES[from]} adds to it`);
  if (!adds && paths?.adds === "always")
    notes.push(`${TITLES[to]} adds to an output file that exists, where ${TITLES[from]} replaces it`);
}

/** The step into a directory, unless it is only the old default and the body leaves it at once. */
function changeDirectory(directory: Path, { facts, body, from, notes }: FilesToPlace): Step[] {
  const step: Step = { kind: "cd", value: forShell(directory, facts) };
  if (directory !== HOME) return [step];
  const lines = codeLines(body).map(({ code }) => code);
  const goesElsewhere = (code: string): boolean => /(^|[\s;&(])(cd|pushd)\s+["']?[$/~]/.test(code);
  const needsNoDirectory = (code: string): boolean =>
    /^((module|ml|export|set|setenv|unset|ulimit|umask|date|echo|hostname)\b|\w+=)/.test(code) &&
    !/pwd|[<>`]|\$\(/i.test(code);
  const first = lines.find((code) => !needsNoDirectory(code));
  if (
    first === undefined ||
    (/^(cd|pushd)\s/.test(first) && goesElsewhere(first) && !/pwd|\$[(0]/i.test(first))
  )
    return [];
  if (!lines.some(goesElsewhere)) {
    notes.push(
      `the job starts in your home directory, as it does on ${TITLES[from]}; if it should start elsewhere, add a cd to the script`,
    );
  }
  return [step];
}

/** Fills in what is known now, or what has another form, where the new scheduler has no pattern for it. */
function withoutFixedFills(path: Path, { common, target, facts, hasIndex }: FilesToPlace): Path {
  const fills = target.paths?.fills ?? {};
  return path.flatMap((part): Path => {
    if (typeof part === "string") return [part];

    if (part.fill === "index" && !hasIndex) return ["0"];
    if (part.fill === "name" && !fills.name && /^[\w.+-]+$/.test(facts.name)) return [facts.name];
    if (part.fill === "id" && !common.array && fills.job) return [{ ...part, fill: "job" }];
    if (part.fill !== "job" || fills.job || !fills.id) return [part];
    return [{ ...part, fill: "id" }, ...(common.array ? ["_", { fill: "index" } as const] : [])];
  });
}

export function forDirective(
  path: Path,
  { target: { paths }, renumbered }: Pick<FilesToPlace, "target" | "renumbered">,
): string | undefined {
  const parts = path.map((part) => {
    if (typeof part === "string") return paths?.text(part);
    if (part.fill === "index" && renumbered) return undefined;
    const pattern = paths?.fills[part.fill];
    return pattern && part.width ? paths?.pad?.(pattern, part.width) : pattern;
  });
  return parts.includes(undefined) ? undefined : parts.join("");
}

export function forShell(path: Path, facts: Facts): string {
  const parts = path.map((part) => {
    if (typeof part === "string") return inQuotes(part);
    const fact = facts[part.fill];
    return part.width ? `$(printf %0${part.width}d "${fact}")` : fact;
  });
  return parts.join("");
}
