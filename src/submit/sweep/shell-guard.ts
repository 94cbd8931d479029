// Tells whether a sweep's value would be read as code by a shell that the command starts.

import { basename } from "node:path";
import { type Dialect, type ShellScript, shellScriptsIn } from "./shell-scripts.js";

/** A stretch of one word of the command: the user's own text, or with a `name` the value of that placeholder. */
export interface Piece {
  text: string;
  name?: string;
}

type Quote = "" | "'" | '"';

const CODE = /[$`;&|<>()'"\\\n]/;
/** What a shell still reads inside quotes. */
const CODE_IN_QUOTES: Record<Dialect, Record<"'" | '"', RegExp>> = {
  sh: { "'": /'/, '"': /["$`\\]/ },
  fish: { "'": /['\\]/, '"': /["$\\]/ },
  csh: { "'": /['\\\n]/, '"': /["$`\\\n]/ },
};
/** csh expands its history even inside single quotes. */
const CSH_HISTORY = /![^\s=]/;
/** A script that hands text to a shell once more, by which time its quotes are gone. */
const READS_AGAIN = [
  /(?<![\w.-])(eval|trap|alias|ssh|su|sg|runuser|watch|parallel)\s/,
  /(?<![\w.-])(\w{0,3}sh|\$\{?SHELL\}?"?|flock|script)\s([^;|&\n]*\s)?(-[a-zA-Z]*c[a-zA-Z]*|--command)[\s=]/,
  /\|\s*(\S*\/)?\w{0,3}sh(\s|$)/,
  /--wrap[\s=]/,
];
/** Syntax in which quotes do not mean what they usually do. */
const OTHER_QUOTING = /`|<<|\$'|\$\[|\(\(|\[\[|\$\{[^}]*["'[:]|(?<![\w.-])(let|source)\s/;

/** Whether a value could matter to a shell at all. Most cannot, and need no closer look. */
export function mayBeCode(value: string): boolean {
  return CODE.test(value) || /[#!]|^-/.test(value);
}

/** The first value that a shell would take for code. Each word of the command is given as its pieces. */
export function valueReadAsCode(words: readonly (readonly Piece[])[]): Piece | undefined {
  const command = words.map((pieces) => pieces.map(({ text }) => text).join(""));
  const plainAt = plainScriptAt(command);
  const plain: ShellScript = { at: plainAt, from: 0, dialect: "sh" };
  const scripts = shellScriptsIn(command);
  for (const script of scripts.some(({ at }) => at === plainAt) ? scripts : [...scripts, plain]) {
    const piece = codeIn(words[script.at] ?? [], script, script.at === plainAt);
    if (piece) return piece;
  }
  return undefined;
}

/** The word after the first `-c` that follows sh, bash, dash, ksh or zsh, however far behind; else -1. */
function plainScriptAt(command: readonly string[]): number {
  const shell = command.findIndex((word) => /^(ba|da|k|z)?sh$/.test(basename(word)));
  const flag = command.findIndex((word, at) => at > shell && /^-[a-z]*c[a-z]*$/.test(word));
  return shell >= 0 && flag >= 0 ? flag + 1 : -1;
}

/** In a `plain` script quotes excuse nothing. Elsewhere they do, since commands that worked must go on working. */
function codeIn(pieces: readonly Piece[], script: ShellScript, plain: boolean): Piece | undefined {
  const { from, dialect, partial } = script;
  const [first, second] = pieces;
  // The value has itself supplied the flag, as `-cscript` does among the arguments of fish.
  if (from > 0 && first?.name !== undefined) return first;
  // A placeholder that is the whole script is plainly meant as code.
  const isWhole =
    from === 0 ? pieces.length === 1 : first?.text.length === from && second && pieces.length === 2;
  if (isWhole && !partial) return undefined;

  const own = pieces.map(({ text, name }) => (name === undefined ? text : "_")).join("");
  const readAgain = READS_AGAIN.some((pattern) => pattern.test(own));
  const trustsQuotes = !plain && !readAgain && !OTHER_QUOTING.test(own);
  let before = "";
  for (const piece of pieces) {
    if (piece.name !== undefined) {
      const quote = quoteAtEnd(before.slice(from), dialect);
      const code = quote && trustsQuotes ? CODE_IN_QUOTES[dialect][quote] : CODE;
      if (code.test(piece.text) || (dialect === "csh" && CSH_HISTORY.test(piece.text))) return piece;
      if ((!quote || readAgain) && startsComment(before.slice(from), piece.text, dialect)) return piece;
    }
    before += piece.text;
  }
  return undefined;
}

/** A `#` does so at the start of a word, and in csh anywhere. */
function startsComment(before: string, value: string, dialect: Dialect): boolean {
  if (dialect === "csh") return value.includes("#");
  return /[ \t]#/.test(value) || (value.startsWith("#") && /^$|[\s;&|<>()]/.test(before.slice(-1)));
}

/** The quote that is open at the end of this much of a script. */
function quoteAtEnd(script: string, dialect: Dialect): Quote {
  let quote: Quote = "";
  /** For each open bracket, the quote to go back to: `$(` starts afresh even inside double quotes. */
  const outer: Quote[] = [];
  for (let at = 0; at < script.length; at++) {
    const char = script.charAt(at);
    if (char === "\\" && backslashEscapes(quote, dialect)) at++;
    else if (quote === '"' && script.startsWith("$(", at)) {
      outer.push(quote);
      quote = "";
      at++;
    } else if (quote) quote = char === quote ? "" : quote;
    else if (char === "'" || char === '"') quote = char;
    else if (char === "(") outer.push("");
    else if (char === ")") quote = outer.pop() ?? "";
    else if (startsComment(script.charAt(at - 1), char, dialect)) at = `${script}\n`.indexOf("\n", at);
  }
  return quote;
}

function backslashEscapes(quote: Quote, dialect: Dialect): boolean {
  if (dialect === "csh") return quote === "";
  return dialect === "fish" || quote !== "'";
}
