import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./allot.js";

function blocksOf(page: string) {
  const text = readFileSync(join(ROOT, page), "utf8");
  return [...text.matchAll(/^```(\w+)\n(.*?)^```/gms)].map(([, language, body]) => ({ language, body }));
}

/** What a reader of the page types, in order. After a `$` prompt, `shown` is what the page says comes back. */
export function stepsOf(page: string): { command: string; shown?: string }[] {
  return blocksOf(page).flatMap(({ language, body }) => {
    if (language === "sh") return [{ command: body.trimEnd() }];
    if (language !== "console") return [];
    const prompts = body.split(/^\$ /m).slice(1);
    return prompts.map((text) => text.split(/\n(.*)/s)).map(([command, shown]) => ({ command, shown }));
  });
}

/** The page's Python files, which start with their name in a comment. */
export function filesOf(page: string): [name: string, text: string][] {
  return blocksOf(page).flatMap(({ language, body }) => {
    const name = /^# (\S+\.py)\n/.exec(body)?.[1];
    return language === "python" && name ? [[name, body]] : [];
  });
}
