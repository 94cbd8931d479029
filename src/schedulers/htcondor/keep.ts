import type { OwnScript } from "../kit/keep-directives.js";
import type { Written } from "../kit/render.js";

/** A submit file as it was typed. A later command replaces an earlier one, so changes go just above its `queue`. */
export function keepCommands({ original, keepsBody, mends, before, after, anew }: OwnScript): Written {
  const lines = original.split("\n");
  for (const { line, typed, meant } of mends) {
    const text = lines[line - 1] ?? "";
    if (typed !== undefined) lines[line - 1] = `${text.slice(0, text.indexOf("=") + 1)} ${meant}`;
  }
  const old = new Set(before.description?.map(String));
  const changes = (after.description ?? []).filter((command) => !old.has(String(command)));
  const found = lines.findIndex((line) => /^\s*queue(\s+(?![\s=])|$)/i.test(line));
  const queue = found < 0 ? lines.push("queue", "") - 2 : found;
  lines.splice(queue, 0, ...changes.map(([key, value]) => `${key} = ${value}`));
  const written = anew();
  const queueOf = (each: Written): string | undefined => each.script().split("\n").at(-2);
  const isKept = (): boolean => keepsBody && (before === after || queueOf(before) === queueOf(after));
  return { ...written, script: () => (isKept() ? lines.join("\n") : written.script()) };
}
