import { badInput, unsupported } from "../../errors.js";
import { nearest, quoted } from "../../units/words.js";
import { collectFailure, type Reading, type Setting, worthGuessing } from "./parse.js";

export const MAX_DIRECTIVES = 10_000;
const MAX_DIRECTIVE_LENGTH = 16_384;
const MAX_HEADER_LENGTH = 262_144;

/** How one scheduler finds its directives, and splits them into words. */
export interface Syntax {
  /** The submit program, for messages. */
  program: string;
  marker: string;
  /** The marker's forms, if it has several. */
  spellings?: RegExp;
  /** It has options with two dashes. */
  longOptions?: boolean;
  /** It reads a directive that is indented. */
  indented?: boolean;
  /** It reads directives below the first command. */
  scansAll?: boolean;
  /** A last backslash joins the next line. */
  continues?: boolean;
  /** A backslash takes the next character as it is. */
  escapes?: boolean;
  /** `#` starts a comment even inside a word; `always`, even inside quotes. */
  comments?: "unquoted" | "always";
  /** Variables that the scheduler itself fills in, in a path. */
  pathVariables?: RegExp;
}

export interface Directive {
  line: number;
  /** The last of the lines that continue it. */
  last: number;
  words: string[];
}

/** The directives that the scheduler would read, and the script without them. */
export function scanHeader(
  reading: Reading,
  text: string,
  syntax: Syntax,
): { directives: Directive[]; body: string } {
  const { program } = syntax;
  const lines = text.split("\n");
  const directives: Directive[] = [];
  const body: string[] = [];
  let firstCommand: number | undefined;
  let hereEnd: string | undefined;
  let marked = 0;
  let length = 0;

  for (let index = 0; index < lines.length; index++) {
    const raw = lines[index] ?? "";
    const line = index + 1;
    const trimmed = raw.trimStart();
    const marker = syntax.spellings?.exec(trimmed)?.[0] ?? syntax.marker;
    const ignored = (why: string, hint: string): void => {
      reading.findings.push({ line, message: `${program} ignores ${quoted(trimmed)}, since ${why}`, hint });
    };
    if (!trimmed.startsWith(marker)) {
      body.push(raw);
      if (hereEnd !== undefined) hereEnd = trimmed === hereEnd ? undefined : hereEnd;
      else if (trimmed !== "" && !trimmed.startsWith("#")) {
        firstCommand ??= line;
        hereEnd = /(?<!<)<<-? ?\\?["']?([a-z_]\w*)/i.exec(trimmed)?.[1];
      } else if (misspells(trimmed, marker, reading.markers))
        ignored(`it does not start with ${marker}`, `write ${marker}`);
      continue;
    }
    if (++marked > MAX_DIRECTIVES)
      throw badInput(`it has more than ${MAX_DIRECTIVES} directives, the most that allot reads`);
    const late = firstCommand !== undefined && !syntax.scansAll;
    if (late || (raw !== trimmed && !syntax.indented)) {
      body.push(raw);
      // In a here-document it is meant for another script, and with no option it is only a comment.
      if (hereEnd !== undefined || !/^\s*[-‐-―−]/.test(trimmed.slice(marker.length))) continue;
      if (late) ignored(`it comes after the first command, on line ${firstCommand}`, "move it above that");
      else ignored("it is indented", "start it in the first column");
      continue;
    }
    if (hereEnd !== undefined) {
      body.push(raw);
      reading.findings.push({
        line,
        message: `${program} obeys ${quoted(trimmed)}, although it is in a here-document`,
      });
    }
    let rest = trimmed.slice(marker.length);
    while (
      syntax.continues &&
      rest.endsWith("\\") &&
      index + 1 < lines.length &&
      rest.length <= MAX_DIRECTIVE_LENGTH
    ) {
      rest = rest.slice(0, -1) + lines[++index];
    }
    if (rest.length > MAX_DIRECTIVE_LENGTH)
      throw badInput(`line ${line}: a directive is longer than ${MAX_DIRECTIVE_LENGTH} characters`);
    length += rest.length;
    if (length > MAX_HEADER_LENGTH)
      throw badInput(`its directives are longer than ${MAX_HEADER_LENGTH} characters in all`);
    const words = collectFailure(reading, line, () => splitWords(reading, rest, line, syntax));
    if (words?.length) directives.push({ line, last: index + 1, words });
  }
  return { directives, body: body.join("\n") };
}

/** `#sbatch -c 4` or `#SBACTH -c 4`. `##SBATCH` and `# SBATCH` are how people turn a directive off. */
function misspells(comment: string, marker: string, markers: readonly string[]): boolean {
  const word = /^#([a-z]{3,8})\s+-/i.exec(comment)?.[1];
  if (word === undefined || markers.includes(`#${word}`)) return false;
  const isCapitals = word === word.toUpperCase() && word.length > 3;
  return (
    `#${word.toUpperCase()}` === marker || (isCapitals && nearest(word, [marker.slice(1)]) !== undefined)
  );
}

/** What a word processor or a web page put in is read as what was meant, and reported. */
function splitWords(reading: Reading, text: string, line: number, syntax: Syntax): string[] {
  const words: string[] = [];
  const pasted = new Set<string>();
  let word: string | undefined;
  let closers = "";
  let atValue = true;
  for (let at = 0; at < text.length; at++) {
    const char = text.charAt(at);
    if (
      char === "#" &&
      (syntax.comments === "always" || (!closers && (syntax.comments || word === undefined)))
    ) {
      if (closers) {
        reading.findings.push({
          line,
          message: `${syntax.program} cuts the value short at #, even inside quotes`,
          hint: "leave out the #",
        });
      }
      closers = "";
      break;
    }
    if (char === "\\" && syntax.escapes) word = (word ?? "") + text.charAt(++at);
    else if (closers) {
      if (closers.includes(char)) closers = "";
      else word += char;
    } else if (/[\s\u200b]/.test(char)) {
      if (char > "~") pasted.add("a no-break or invisible space");
      if (word !== undefined) words.push(word);
      word = undefined;
    } else if (char === '"' || char === "'") [word, closers] = [word ?? "", char];
    else if (atValue && /[“”„‘’]/.test(char)) {
      pasted.add("curly quotes");
      [word, closers] = [word ?? "", /[‘’]/.test(char) ? "‘’'" : '“”"'];
    } else if (/[‐-―−]/.test(char) && /^-?$/.test(word ?? "")) {
      pasted.add("a long dash");
      // One long dash is what two hyphens turn into.
      const isLong =
        syntax.longOptions && word === undefined && /^[a-z][a-z-]/.test(text.slice(at + 1, at + 3));
      word = (word ?? "") + (isLong ? "--" : "-");
    } else word = (word ?? "") + char;
    atValue = word === undefined || char === "=";
  }
  if (closers) throw badInput("a quote is not closed", "close it, or remove it");
  if (word !== undefined) words.push(word);
  if (pasted.size > 0) reading.mends.push({ line });
  for (const what of pasted) {
    reading.findings.push({
      line,
      message: `the directive has ${what}, which ${syntax.program} does not read as such`,
      hint: "type it again in plain characters",
    });
  }
  return words;
}

/** Reports a shell variable in a directive, where no shell ever sees it. */
export function reportShellVariables(
  reading: Reading,
  { line, key, value = "" }: Setting,
  syntax: Syntax,
): void {
  if (key === "wrap" || /^Ep?$/.test(key)) return;
  const isPath = /^[oeiS]$/.test(key);
  const found = [...value.matchAll(/\$(?:\{?([a-z_]\w*|\d)\}?|\()/gi)].find(
    ([, name = ""]) => !(isPath && syntax.pathVariables?.test(name)),
  );
  if (!found) return;
  reading.findings.push({
    line,
    message: `${syntax.program} does not expand ${found[0] === "$(" ? "$(...)" : found[0]} in a directive`,
    hint: `write the value itself, or give the option on ${syntax.program}'s command line`,
  });
}

/** Options that are whole words after one dash, as for Grid Engine and LSF. A value of two words has a space. */
export function wordOptions(
  reading: Reading,
  { line, words }: Directive,
  syntax: Syntax,
  arity: (name: string, next: string | undefined) => number | undefined,
  names: string,
): Setting[] {
  const settings: Setting[] = [];
  collectFailure(reading, line, () => {
    for (let at = 0; at < words.length; ) {
      const word = words[at++] ?? "";
      const key = word.slice(1);
      const count = word.startsWith("-") ? arity(key, words[at]) : undefined;
      if (count === undefined)
        throw noSuchOption(
          word,
          syntax,
          worthGuessing(reading) ? names.split(/\s+/).map((name) => `-${name}`) : [],
        );
      if (at + count > words.length) throw badInput(`${word} needs ${count > 1 ? "two values" : "a value"}`);
      if (key === "@")
        throw unsupported("allot does not follow -@ to another file", "put its options in the script");
      settings.push({ line, key, value: count > 0 ? words.slice(at, at + count).join(" ") : undefined });
      at += count;
    }
  });
  for (const setting of settings) reportShellVariables(reading, setting, syntax);
  return settings;
}

export function noSuchOption(word: string, { program }: Syntax, options: readonly string[] = []): Error {
  if (!word.startsWith("-")) {
    return badInput(
      `${quoted(word)} is not an option`,
      "quote a value that has spaces, and put # before a comment",
    );
  }
  const meant = word.length > 3 ? nearest(word, options) : undefined;
  return badInput(
    `${program} has no option ${quoted(word)}`,
    meant ? `did you mean ${meant}?` : `see man ${program}`,
  );
}
