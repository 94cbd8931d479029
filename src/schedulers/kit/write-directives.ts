import { AllotError, unsupported } from "../../errors.js";
import { TITLES } from "../../units/scheduler.js";
import { shellQuote } from "../../units/shell.js";
import { quoted } from "../../units/words.js";
import { shellFamily } from "./body.js";
import type { Context, Option, Written } from "./render.js";

/** How one scheduler's directives are written. */
export interface Header {
  marker: string;
  /** One word as the scheduler will read it back, or `undefined` if no directive can hold it. */
  quote(word: string): string | undefined;
  /** Lines that the scheduler would take for directives. */
  directive: RegExp;
  /** It looks for directives past the first command. */
  scansAll?: boolean;
  /** Options that only a whole script needs. */
  forScript?(parts: ScriptParts): Option[];
  /** A line to run first. */
  prelude?: string;
}

export interface ScriptParts {
  shebang: string;
  /** Set-up lines, then the command or the body. */
  text: string;
}

/** The three forms of a scheduler that takes options, on its command line or at the top of a script. */
export function withHeader(context: Context, options: Option[], header: Header): Written {
  const lines = (list: readonly Option[]): string =>
    list
      .map(
        (option) => `${header.marker} ${option.map((word) => quoteWord(word, context, header)).join(" ")}\n`,
      )
      .join("");
  return {
    args: options.flat(),
    header: { options, write: lines },
    directives: () => lines(options),
    script() {
      const parts = scriptParts(context, header.prelude);
      const top = lines([...options, ...(header.forScript?.(parts) ?? [])]);
      return `${parts.shebang}\n${top}${parts.text && `\n${disarmed(parts.text, context, header)}`}`;
    },
  };
}

/** What the job runs, as a script. */
export function scriptParts({ work, profile, notes }: Context, prelude?: string): ScriptParts {
  const body = work.command ? `exec ${work.command.map(scriptWord).join(" ")}\n` : (work.body ?? "");
  const [first = "", own] = /^(#!.*)\n?/.exec(body) ?? [];
  // `module` is a shell function, which only a login shell is sure to have.
  const usual = profile.setup.length > 0 ? "#!/bin/bash -l" : work.command ? "#!/bin/sh" : "#!/bin/bash";
  const shebang = own ?? usual;
  const isShell = shellFamily(shebang) !== undefined;
  if (!isShell && profile.setup.length > 0) {
    notes.push(`the profile's set-up lines are left out, since ${quoted(shebang)} is not a shell`);
  }
  const rest = body.slice(first.length).replace(/^\n+/, "");
  // A script that allot wrote has them already.
  const wanted = [...(prelude ? [prelude] : []), ...profile.setup].map((line) => `${line}\n`).join("");
  const before = isShell && !rest.startsWith(wanted) ? wanted : "";
  return { shebang, text: before + rest + (rest === "" || rest.endsWith("\n") ? "" : "\n") };
}

/** The words that start a script's interpreter. */
export function interpreter(shebang: string): string[] {
  return shebang.slice(2).trim().split(/\s+/);
}

/** One word for a shell, such that no line of it can look like a directive, and none ends in CRLF. */
export function scriptWord(word: string): string {
  if (word.includes("\0")) {
    throw new AllotError("bad-input", `no command can hold a NUL character, as ${quoted(word)} does`);
  }
  // Empty quotes are not enough for Flux, whose marker may follow any punctuation.
  return shellQuote(word)
    .replace(/[\r\n]/g, "$&''")
    .replace(/(flux):/gi, (all, name: string) => (word.includes("\n") ? `${name}'':` : all));
}

/** A word for a scheduler that groups by quotes but has no escapes, and may cut the line at `#`. */
export function quoteSimply(word: string): string | undefined {
  if (/["'#]|\\$/.test(word) || word === "") return undefined;
  return /^[\w@%+=:,./*-]+$/.test(word) ? word : `"${word}"`;
}

/** A word for a scheduler that reads double quotes and backslashes. Only an option's value is quoted. */
export function quoteWithEscapes(word: string): string {
  const [, key = "", value = word] = /^(--[\w-]+=)(.*)$/.exec(word) ?? [];
  return /^[\w@%+=:,./-]+$/.test(value) ? word : `${key}"${value.replace(/["\\]/g, "\\$&")}"`;
}

function quoteWord(word: string, { scheduler }: Context, header: Header): string {
  const text = header.quote(word);
  if (text !== undefined) return text;
  throw unsupported(
    `a ${TITLES[scheduler]} directive cannot hold ${quoted(word)}`,
    "leave out the quotes, # and backslashes, or pass the request as arguments",
  );
}

/** A comment in the body must not turn into a directive under another scheduler. */
function disarmed(text: string, { scheduler, notes }: Context, header: Header): string {
  let scanning = true;
  let changed = 0;
  const lines = text.split("\n").map((line) => {
    if (!header.scansAll && /^\s*[^\s#]/.test(line)) scanning = false;
    if (!scanning || !header.directive.test(line) || !/^\s*#/.test(line)) return line;
    changed++;
    return `# was: ${line}`;
  });
  if (changed > 0) {
    notes.push(
      `lines of the body that ${TITLES[scheduler]} would read as directives now start with "# was:"`,
    );
  }
  return lines.join("\n");
}
