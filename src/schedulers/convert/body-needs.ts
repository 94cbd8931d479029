// What a body takes from its old scheduler: variables, which can be set, and programs, which can only be named.

import { groupBy } from "../../units/group.js";
import { type Scheduler, TITLES } from "../../units/scheduler.js";
import { type CodeLine, codeLines, mpiCommand, programsIn } from "../kit/body.js";
import type { Facts, SourceDialect, TargetDialect } from "../kit/convert.js";
import { firstFew } from "./left-out.js";
import type { Step } from "./prelude.js";

export interface BodyToRun {
  body: string;
  original: string | undefined;
  from: Scheduler;
  to: Scheduler;
  source: SourceDialect;
  target: TargetDialect;
  facts: Facts;
  isArray: boolean;
  notes: string[];
}

/** The steps that set the variables that the body uses. What cannot be given is noted, with its line. */
export function bodyNeeds(given: BodyToRun): Step[] {
  const { body, original, source, facts, from, to, isArray, notes } = given;
  const lines = codeLines(source.makesBody ? body : (original ?? body));
  const place = (numbers: readonly number[]): string =>
    `${numbers.length > 1 ? "lines" : "line"} ${firstFew(numbers)}${original && !source.makesBody ? "" : " of the body"}`;
  const values = source.variables(facts, original);
  const read = namesRead(lines);
  const used = Object.keys(values).filter((name) => read.has(name) && values[name] !== "");
  const indexUsed = source.indexVariables.find((name) => read.has(name));
  // If the body does not read the index, a program that it starts must.
  if (isArray && !indexUsed) used.push(...source.indexVariables);
  if (!isArray && indexUsed)
    notes.push(
      `the script reads ${indexUsed}, but no directive makes it an array; give the range when you submit it`,
    );

  const unset = [...read]
    .filter(([name, { isExpanded }]) => isExpanded && source.ownVariables.test(name) && !used.includes(name))
    .map(([name, { line }]) => `${name} on ${place([line])}`);
  if (unset.length > 0)
    notes.push(
      `the script reads what is not set on ${TITLES[to]}; set each, or take it out: ${firstFew(unset)}`,
    );
  notes.push(...programNotes(lines, given, place));

  const hidden = mpiCommand(body) ? (source.misleadsMpi ?? []) : [];
  const steps = used.flatMap((name): Step[] => {
    const value = values[name] ?? "";
    if (typeof value !== "string") return [{ kind: "file", name, command: value.fileOf }];
    if (value === `\${${name}}`) return [];
    if (value.includes("mktemp"))
      notes.push(`${name} is a new directory, which ${TITLES[to]} does not remove when the job ends`);
    return [{ kind: "set", name, value, exported: !hidden.includes(name) }];
  });
  // The old names would make allot look for the old scheduler.
  const runsAllot =
    from !== to && steps.length > 0 && lines.some(({ code }) => programsIn(code).includes("allot"));
  return runsAllot ? [...steps, { kind: "text", name: "ALLOT_SCHEDULER", text: to }] : steps;
}

interface Use {
  line: number;
  /** It stands after a `$`, and not only in a program's text, as in `environ["NAME"]`. */
  isExpanded: boolean;
}

/** The names in capitals that the body reads, less those that it is sure to have set itself. */
function namesRead(lines: readonly CodeLine[]): Map<string, Use> {
  const read = new Map<string, Use>();
  const assigned = new Set<string>();
  const alwaysRun = linesAlwaysRun(lines);
  for (const { line, code } of lines) {
    const [, shName, cshName] = /^(?:(?:export|set) +)?(\w+) ?=|^setenv +(\w+)/.exec(code) ?? [];
    const setHere = shName ?? cshName;
    for (const [, dollar, name = ""] of code.matchAll(/(\$\{?[#?]?)?\b(_?[A-Z][A-Z\d_]+)\b/g)) {
      if (assigned.has(name) || (name === setHere && !dollar)) continue;
      if (!read.get(name)?.isExpanded) read.set(name, { line, isExpanded: Boolean(dollar) });
    }
    if (setHere && alwaysRun.has(line) && !isForOneCommand(code)) assigned.add(setHere);
  }
  return read;
}

/** Those outside any branch, loop, function and here-document. */
function linesAlwaysRun(lines: readonly CodeLine[]): Set<number> {
  const found = new Set<number>();
  let depth = 0;
  let documentEnd: string | undefined;
  for (const { line, code } of lines) {
    if (documentEnd !== undefined) {
      if (code === documentEnd) documentEnd = undefined;
      continue;
    }
    if (/^(if|case|switch|for|foreach|while|until)\b|(^|[\s)])[{(]$/.test(code)) depth++;
    if (/(^|; *)(fi|esac|endif|endsw|done|end)\b|^[})]/.test(code)) depth = Math.max(0, depth - 1);
    if (depth === 0) found.add(line);
    documentEnd = /(?<!<)<<-? *['"\\]?([a-z_]\w*)/i.exec(code)?.[1];
  }
  return found;
}

/** As in `TMPDIR=/var/tmp sort`. */
function isForOneCommand(code: string): boolean {
  const bare = code.replace(/"[^"]*"|'[^']*'|`[^`]*`|\$\([^()]*\)/g, "");
  return /^\w+=[^\s;]*\s+[^\s;]/.test(bare);
}

function programNotes(
  lines: readonly CodeLine[],
  { source, target, from, to }: BodyToRun,
  place: (numbers: readonly number[]) => string,
): string[] {
  if (from === to) return [];
  const own = [...source.launchers, ...source.commands];
  const calls = lines.flatMap(({ line, code }) =>
    [...new Set(programsIn(code))]
      .filter((program) => own.includes(program))
      .map((program) => ({ line, program })),
  );
  return [...groupBy(calls, ({ program }) => program)].map(([program, each]) => {
    const remedy = source.launchers.includes(program)
      ? `start the tasks with ${target.launcher ?? "allot run --"} or mpirun`
      : "change it, or take it out";
    return `${program}, on ${place(each.map(({ line }) => line))}, belongs to ${TITLES[from]} and will not work on ${TITLES[to]}; ${remedy}`;
  });
}
