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
  notes: string[];
}

export function placeFiles(given: FilesToPlace): { options: NewOptions; steps: Step[] } {
  const { common, target, facts, notes } = given;
  const { directory, pathsFromSubmission, joined } = common;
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
  const [outputText, errorsText] = [output, errors].map((path) => path && forDirective(path, given));
  // A file that is one job's alone has nothing to add to.
  const isShared = (path: Path | undefined): boolean => path !== undefined && !hasFill(path, "id", "job");
  const appends = Boolean(common.appends) && (isShared(output) || isShared(errors));
  const sharedByElements =
    common.array && [output, errors].some((path) => path && !hasFill(path, "index", "job"));
  const adds = appends || Boolean(common.appends && sharedByElements);
  const arrow = adds ? ">>" : ">";
  if (output && !outputText)
    steps.push({ kind: "redirect", text: `${arrow}"${forShell(output, facts)}"${joined ? " 2>&1" : ""}` });
  if (errors && !errorsText) {
    const same = JSON.stringify(errors) === JSON.stringify(output);
    steps.push({ kind: "redirect", text: same ? "2>&1" : `2${arrow}"${forShell(errors, facts)}"` });
  }
  if (directory && !moved) steps.push(...changeDirectory(directory, given));
  const files = target.paths?.write({ output: outputText, errors: errorsText, joined, appends: adds });
  return { options: { ...moved, ...files }, steps };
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

function forDirective(path: Path, { target: { paths }, renumbered }: FilesToPlace): string | undefined {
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
