import { type Scheduler, TITLES } from "../units/scheduler.js";
import { allParsers } from "./tables/parse.js";

/** What a file is: one scheduler's script, a script with no directives (`local`), or TOML, YAML or JSON. */
export function kindOf(
  text: string,
  name: string,
  prefer: Scheduler | null,
  notes: string[],
): Scheduler | "document" {
  const isScript = text.startsWith("#!");
  if (!isScript && (/\.(toml|ya?ml|json)$/i.test(name) || /^(apiVersion|kind):/m.test(text)))
    return "document";
  const marked = allParsers()
    .map(([scheduler, { marker }]) => ({ scheduler, at: marker ? text.search(marker.pattern) : -1 }))
    .filter(({ at }) => at >= 0)
    .sort((a, b) => a.at - b.at);
  // Directives below the start of a here-document are those of a script that this one writes.
  const hereAt = text.search(/^[^#\n]*<</m);
  const above = marked.filter(({ at }) => at < hereAt);
  const found = (above.length > 0 ? above : marked).map(({ scheduler }) => scheduler);
  const chosen = found.find((scheduler) => scheduler === prefer) ?? found[0];
  if (chosen && found.length > 1) {
    const others = found.filter((scheduler) => scheduler !== chosen).map((scheduler) => TITLES[scheduler]);
    notes.push(
      `${name} also has directives for ${others.join(" and ")}; only those for ${TITLES[chosen]} are read`,
    );
  }
  if (chosen) return chosen;
  if (isScript || /\.(ba)?sh$/.test(name)) return "local";
  return allParsers().find(([, { recognises }]) => recognises?.(text))?.[0] ?? "document";
}
