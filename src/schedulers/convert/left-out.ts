import { type Scheduler, TITLES } from "../../units/scheduler.js";
import { quoted } from "../../units/words.js";
import type { SourceDialect } from "../kit/convert.js";
import { RENDERERS } from "../tables/render.js";

const MOST_ITEMS = 20;
const LONGEST_VALUE = 80;

/** Names those of one scheduler's options that go nowhere. Without `describe`, as the user gave them. */
export function leftOutNote(
  owner: Scheduler,
  options: ReadonlyMap<string, boolean | string[]>,
  describe: SourceDialect["describe"] = (key, value) =>
    value === undefined ? key : `${key} ${quoted(value)}`,
): string[] {
  const cut = (value: string): string =>
    value.length > LONGEST_VALUE ? `${value.slice(0, LONGEST_VALUE)}...` : value;
  const items = [...options].flatMap(([key, values]) => {
    if (values === false || RENDERERS[owner].inBody?.includes(key)) return [];
    return values === true ? [describe(key, undefined)] : values.map((value) => describe(key, cut(value)));
  });
  return items.length > 0
    ? [`these options are ${TITLES[owner]}'s own, and are left out: ${firstFew(items)}`]
    : [];
}

export function firstFew(items: readonly (string | number)[]): string {
  const more = items.length > MOST_ITEMS ? ` and ${items.length - MOST_ITEMS} more` : "";
  return items.slice(0, MOST_ITEMS).join(", ") + more;
}
