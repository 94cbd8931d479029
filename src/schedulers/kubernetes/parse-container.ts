import type { Data } from "../../request/data.js";
import { shellLine, shellQuote } from "../../units/shell.js";
import { listAt, textAt, wrongField } from "./fields.js";

/** A container's variables that have a plain value. */
export function variablesOf(container: Data, where: string): Map<string, string> {
  const variables = new Map<string, string>();
  for (const entry of listAt(container, "env", where)) {
    if (!entry.valueFrom)
      variables.set(textAt(entry, "name") ?? "", expand(String(entry.value ?? ""), variables));
  }
  return variables;
}

/** What a container runs, as a shell script. */
export function bodyOf(container: Data, where: string, notes: Set<string>): string {
  const variables = variablesOf(container, where);
  const [command = [], args = []] = ["command", "args"].map((key) => {
    const words = container[key] ?? [];
    if (!Array.isArray(words))
      throw wrongField(where, `${key} must be a list`, `write ${key}: [first, second]`);
    return words.map((word) => expand(String(word), variables));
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

/** The most that Linux passes in one word; it also stops variables that double one another. */
const MAX_WORD = 128 * 1024;

/** Kubernetes replaces `$(NAME)` where it knows the name, and `$$` always. */
function expand(text: string, variables: ReadonlyMap<string, string>): string {
  let length = text.length;
  return text.replace(/\$\$|\$\(([^)]{0,253})\)/g, (whole, name?: string) => {
    const value = name === undefined ? "$" : (variables.get(name) ?? whole);
    length += value.length - whole.length;
    if (length > Math.max(MAX_WORD, text.length))
      throw wrongField(whole, "it makes a value longer than 128 KiB");
    return value;
  });
}
