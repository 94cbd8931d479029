// The prelude: the lines that run before a converted script's body, in the body's own shell.

import { exportLines, shellLine, shellQuote } from "../../units/shell.js";
import { codeLines, shellFamily } from "../kit/body.js";
import { interpreter } from "../kit/write-directives.js";

/** A `value` is for a POSIX shell, to stand between double quotes. */
export type Step =
  | { kind: "set"; name: string; value: string; exported: boolean }
  | { kind: "text"; name: string; text: string }
  | { kind: "file"; name: string; command: string }
  | { kind: "redirect"; text: string }
  | { kind: "mkdir" | "cd"; value: string };

/** The steps as lines of the script's own shell. A script that could not run them is put inside one that can. */
export function preludeFor(script: string, steps: readonly Step[]): { script: string; prelude: string[] } {
  const family = shellFamily(script);
  if (family === "csh" && steps.every(({ kind }) => kind !== "redirect"))
    return { script, prelude: steps.flatMap(forCsh) };
  const canRunThem = family === "sh" || steps.length === 0;
  return { script: canRunThem ? script : insideShell(script), prelude: steps.flatMap(forSh) };
}

/** It runs from a file, as before, so that it keeps its standard input and can be imported. */
function insideShell(script: string): string {
  const longest = (script.match(/^END_OF_SCRIPT_*$/gm) ?? []).reduce(
    (most, line) => Math.max(most, line.length),
    0,
  );
  const end = "END_OF_SCRIPT".padEnd(longest + 1, "_");
  const start = shellLine(interpreter(script.split("\n", 1)[0] ?? ""));
  return [
    "#!/bin/bash",
    'job_script="$(mktemp)"',
    `cat >"$job_script" <<'${end}'`,
    script.replace(/\n$/, ""),
    end,
    `exec ${start} "$job_script" "$@"\n`,
  ].join("\n");
}

function forSh(step: Step): string[] {
  switch (step.kind) {
    case "set":
      return [`${step.exported ? "export " : ""}${step.name}="${step.value}"`];
    case "text":
      return [`export ${step.name}=${shellQuote(step.text)}`];
    case "file":
      return [`export ${step.name}="$(mktemp)"`, `${step.command} >|"$${step.name}"`];
    case "redirect":
      return [`exec ${step.text}`];
    case "mkdir":
      return [`mkdir -p "${step.value}"`];
    case "cd":
      return [`cd "${step.value}" || exit`];
  }
}

/** A C shell has no defaults or arithmetic in a word, so those are left to sh. */
function forCsh(step: Step): string[] {
  const bySh = (command: string): string => `/bin/sh -c ${shellQuote(command).replaceAll("!", "\\!")}`;
  const word = (value: string): string =>
    /^([\w ./+-]|\$\{\w+\})*$/.test(value) ? `"${value}"` : `\`${bySh(`echo "${value}"`)}\``;
  switch (step.kind) {
    case "set":
      return [`setenv ${step.name} ${word(step.value)}`];
    case "text":
      return [exportLines({ [step.name]: step.text }, "csh").replace(/;\n$/, "")];
    case "file":
      return [`setenv ${step.name} \`mktemp\``, bySh(`${step.command} >"$${step.name}"`)];
    case "redirect":
      return [];
    case "mkdir":
      return [`mkdir -p ${word(step.value)}`];
    case "cd":
      return [`cd ${word(step.value)}`];
  }
}

/** The prelude goes after the `#!` line, under a comment that says what it is for. */
export function withPrelude(body: string, prelude: readonly string[], title: string): string {
  if (prelude.length === 0) return body;
  const [first = "", shebang] = /^(#!.*)\n?/.exec(body) ?? [];
  const top = [
    ...(shebang ? [shebang] : []),
    `# Added, since this script was written for ${title}`,
    ...prelude,
  ];
  return `${top.join("\n")}\n\n${body.slice(first.length).replace(/^\n+/, "")}`;
}

/** On the line of the first command, so that the line numbers in the script's errors stay right. */
export function withPreludeInline(text: string, steps: readonly Step[]): string {
  if (steps.length === 0) return text;
  const { script, prelude } = preludeFor(text, steps);
  const lines = script.split("\n");
  const at = (codeLines(script)[0]?.line ?? lines.length) - 1;
  // A C shell finds if, foreach and labels only at the start of a line.
  const joint = shellFamily(script) === "csh" ? "\n" : "; ";
  return lines.with(at, [...prelude, lines[at]].join(joint)).join("\n");
}
