// A script for its own scheduler. Each directive stays as it was typed, unless the request now says otherwise.

import { groupBy } from "../../units/group.js";
import { collectFailure, type Mend, type Reading, type Setting } from "./parse.js";
import { type Directive, type Syntax, scanHeader } from "./read-directives.js";
import type { Option, Written } from "./render.js";

/** A script, and what allot would write for the request that it holds and for the one that is wanted. */
export interface OwnScript {
  original: string;
  /** Its body is to be kept, in its place among the directives. */
  keepsBody: boolean;
  mends: readonly Mend[];
  before: Written;
  /** The same as `before`, and perhaps empty, if nothing has changed. */
  after: Written;
  /** The wanted request in allot's own words, even then. */
  anew(): Written;
  /** An empty reading, whose findings nobody sees. */
  scratch: Reading;
  /** Whether these directives ask for the amounts that are wanted. */
  hasWantedAmounts(directives: string): boolean;
  notes: string[];
}

/** How one scheduler's directives are taken apart, and put together again. */
export interface DirectiveRules {
  syntax: Syntax;
  settings(reading: Reading, directive: Directive): Setting[];
  /** An option that holds a list, as one for each thing that it sets. */
  pieces?(setting: Setting): Setting[];
  /** What an option sets. Two ways to say one thing have one subject. */
  subject(setting: Setting): string;
  /** The subjects that together give the nodes, CPUs, GPUs and memory. */
  amounts: RegExp;
  option(setting: Setting): Option;
  /** The scheduler refuses a script with no `#!` line. */
  needsShebang?: boolean;
}

interface KeptLine {
  directive: Directive;
  options: Option[];
  isAsTyped: boolean;
}

export function keepDirectives(own: OwnScript, rules: DirectiveRules): Written {
  const { original, after, scratch } = own;
  const { directives } = scanHeader(scratch, original, rules.syntax);
  const subjectsOf = (option: Option): string[] => {
    const settings = rules.settings(scratch, { line: 0, last: 0, words: option });
    const subjects = settings.flatMap((setting) => rules.pieces?.(setting) ?? setting).map(rules.subject);
    return subjects.length > 0 ? subjects : option.slice(0, 1);
  };
  const [old = [], wanted = []] = [own.before.header?.options, after.header?.options];
  const changed = new Set([...onlyIn(old, wanted), ...onlyIn(wanted, old)].flatMap(subjectsOf));
  const write = (options: readonly Option[]): string => after.header?.write(options) ?? "";
  const mends = groupBy(own.mends, ({ line }) => line);
  const arrange = (replaces: (subject: string) => boolean): { kept: KeptLine[]; added: Option[] } => ({
    kept: directives.map((directive) =>
      keptLine(directive, replaces, mends.get(directive.line) ?? [], scratch, rules),
    ),
    added: wanted.filter((option) => subjectsOf(option).some(replaces)),
  });
  const optionsOf = ({ kept, added }: ReturnType<typeof arrange>): Option[] => [
    ...kept.flatMap(({ options }) => options),
    ...added,
  ];

  const isAmount = (subject: string): boolean => rules.amounts.test(subject);
  let header = arrange((subject) => changed.has(subject));
  if ([...changed].some(isAmount)) {
    const amounts = optionsOf(header).filter((option) => subjectsOf(option).some(isAmount));
    if (!collectFailure(scratch, null, () => own.hasWantedAmounts(write(amounts)))) {
      own.notes.push(
        "the script's nodes, CPUs, GPUs and memory depend on what was changed, so all are written anew",
      );
      header = arrange((subject) => changed.has(subject) || isAmount(subject));
    }
  }

  const { kept, added } = header;
  const lines = original.split("\n");
  const textOf = ({ directive: { line, last }, options, isAsTyped }: KeptLine): string =>
    isAsTyped ? `${lines.slice(line - 1, last).join("\n")}\n` : write(options);
  const directivesText = (): string => kept.map(textOf).join("") + write(added);
  return {
    args: optionsOf(header).flat(),
    directives: directivesText,
    script() {
      if (own.keepsBody) return inPlace(lines, kept, textOf, write(added), rules);
      const whole = after.script();
      const start = whole.indexOf("\n") + 1;
      return whole.slice(0, start) + directivesText() + whole.slice(start + after.directives().length);
    },
  };
}

function onlyIn(options: readonly Option[], others: readonly Option[]): Option[] {
  const known = new Set(others.map((option) => option.join("\0")));
  return options.filter((option) => !known.has(option.join("\0")));
}

function keptLine(
  directive: Directive,
  replaces: (subject: string) => boolean,
  slips: readonly Mend[],
  scratch: Reading,
  rules: DirectiveRules,
): KeptLine {
  let isAsTyped = slips.length === 0;
  const options = rules.settings(scratch, directive).flatMap((typed) => {
    const setting = { ...typed, value: slips.reduce(mended, typed.value) };
    const pieces = rules.pieces?.(setting) ?? [setting];
    const staying = pieces.filter((piece) => !replaces(rules.subject(piece)));
    if (staying.length === pieces.length) return [rules.option(setting)];
    isAsTyped = false;
    return staying.map(rules.option);
  });
  return { directive, options, isAsTyped };
}

/** Only a whole value, or a whole item of a list, is replaced. */
function mended(value: string | undefined, { typed, meant = "" }: Mend): string | undefined {
  if (value === undefined || typed === undefined) return value;
  if (value === typed) return meant;
  return value.replace(/(?<==)[^=,:+]+/g, (item) => (item.trim() === typed ? meant : item));
}

/** New directives go after the last that stands above the first command. */
function inPlace(
  lines: readonly string[],
  kept: readonly KeptLine[],
  textOf: (kept: KeptLine) => string,
  added: string,
  { needsShebang }: DirectiveRules,
): string {
  const pieces = lines.map((line, index) => (index < lines.length - 1 ? `${line}\n` : line));
  for (const each of kept) {
    const { line, last } = each.directive;
    pieces.fill("", line - 1, last)[line - 1] = textOf(each);
  }
  const firstCommand = pieces.findIndex((text) => /^\s*[^\s#]/.test(text));
  const above = kept.findLast(({ directive }) => firstCommand < 0 || directive.line <= firstCommand);
  const hasShebang = lines[0]?.startsWith("#!");
  pieces.splice(above?.directive.last ?? (hasShebang ? 1 : 0), 0, added);
  return (needsShebang && !hasShebang ? "#!/bin/bash\n" : "") + pieces.join("");
}
