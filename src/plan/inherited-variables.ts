import type { Env, Variables } from "../units/env.js";

/** Lists, as NAME=VALUE, the thread and framework variables that allot set, so that an inner allot can set them anew. */
const PLANNED = "ALLOT_PLANNED";

/** The caller's variables, sorted by who set them. */
export interface Inherited {
  /** A value that the user set, which a plan keeps. */
  chosen(name: string): string | undefined;
  /** Set by the scheduler or an outer allot, and so to be planned anew. */
  replaceable(name: string): boolean;
  /** `planned`, and the variable that lists it. */
  listed(planned: Record<string, string>): Variables;
}

/** `preset` are the variables that the scheduler set. */
export function inheritedFrom(env: Env, preset: readonly string[] = []): Inherited {
  // With the value, a variable that the user has changed since then counts as the user's.
  const outer = (env[PLANNED] ?? "").split(" ").filter((entry) => {
    const name = entry.split("=", 1)[0] ?? "";
    return entry === `${name}=${env[name]}`;
  });
  const replaceable = (name: string): boolean =>
    outer.includes(`${name}=${env[name]}`) || preset.includes(name);
  const chosen = (name: string): string | undefined =>
    replaceable(name) ? undefined : env[name] || undefined;
  return {
    chosen,
    replaceable,
    listed(planned) {
      const own = Object.entries(planned).filter(
        ([name, value]) => chosen(name) !== value && !/\s/.test(value),
      );
      const kept = outer.filter((entry) => !((entry.split("=", 1)[0] ?? "") in planned));
      const entries = [...kept, ...own.map(([name, value]) => `${name}=${value}`)];
      return entries.length > 0 ? { ...planned, [PLANNED]: entries.join(" ") } : planned;
    },
  };
}
