import type { Data } from "../../request/data.js";
import { MiB } from "../../units/memory.js";
import { shellLine, shellQuote } from "../../units/shell.js";
import { listAt, textAt, wrongField } from "./fields.js";

/** A container's variables that have a plain value. */
export function variablesOf(container: Data, where: string): Map<string, string> {
  const variables = new Map<string, string>();
  const expand = expander(variables);
  for (const entry of listAt(container, "env", where)) {
    if (!entry.valueFrom) variables.set(textAt(entry, "name") ?? "", expand(String(entry.value ?? "")));
  }
  return variables;
}

/** What a container runs, as a shell script. */
export function bodyOf(container: Data, where: string, notes: Set<string>): string {
  const variables = variablesOf(container, where);
  const expand = expander(variables);
  const [command = [], args = []] = ["command", "args"].map((key) => {
    const words = container[key] ?? [];
    if (!Array.isArray(words))
      throw wrongField(where, `${key} must be a list`, `write ${key}: [first, second]`);
    return words.map((word) => expand(String(word)));
  });
  if (command.length === 0) {
    if (args.length > 0) notes.add(`${where}: its args are for the image's own command, and are left out`);
    return "";
  }
  const words = [...command, ...args];
  const own = (name: string): boolean => !name.startsWith("ALLOT_");
  const fetched = listAt(container, "env", where).flatMap((entry) =>
    entry.valueFrom ? String(entry.name) : [],
  );
  const names = [...variables.keys()].filter(own);
  const lost = [...fetched.filter(own), ...names.filter((name) => !isName(name))];
  if (lost.length > 0) notes.add(`${where}: only Kubernetes can set ${lost.join(", ")}`);

  const directory = textAt(container, "workingDir");
  const [, shell] =
    (words.length === 3 && words[1] === "-c" && /^(?:\/usr)?(?:\/bin\/)?(sh|bash)$/.exec(words[0] ?? "")) ||
    [];
  const script = shell ? (words[2] ?? "").replace(/\n$/, "") : shellLine(words);
  const lines = [
    ...(shell === "bash" ? ["#!/bin/bash"] : []),
    ...names.filter(isName).map((name) => `export ${name}=${shellQuote(variables.get(name) ?? "")}`),
    ...(directory ? [`cd -- ${shellQuote(directory)} || exit`] : []),
    script,
  ];
  return `${lines.join("\n")}\n`;
}

function isName(name: string): boolean {
  return /^[a-z_]\w*$/i.test(name);
}

/** About the most that Linux passes to a program; it stops variables that double one another. */
const MAX_ADDED = 2 * MiB;

/** Kubernetes replaces `$(NAME)` where it knows the name, and `$$` always. */
function expander(variables: ReadonlyMap<string, string>): (text: string) => string {
  let added = 0;
  return (text) =>
    text.replace(/\$\$|\$\(([^)]{0,253})\)/g, (whole, name?: string) => {
      const value = name === undefined ? "$" : (variables.get(name) ?? whole);
      added += value.length - whole.length;
      if (added > MAX_ADDED) throw wrongField(whole, "variables expand to more than 2 MiB");
      return value;
    });
}
