import type { Env } from "../host/host.js";
import type { Variables } from "../units/shell.js";

/** Lists, as NAME=VALUE, the thread and framework variables that allot set, so that an inner allot can set them anew. */
const PLANNED = "ALLOT_PLANNED";

/** What HTCondor sets to the slot's CPUs, unless the user did. */
export const SLOT_VARIABLES = [
  "OMP_NUM_THREADS",
  "MKL_NUM_THREADS",
  "OPENBLAS_NUM_THREADS",
  "JULIA_NUM_THREADS",
  "NUMEXPR_NUM_THREADS",
  "GOMAXPROCS",
  "OMP_THREAD_LIMIT",
  "PYTHON_CPU_COUNT",
  "TF_NUM_THREADS",
  "ROOT_MAX_THREADS",
];

/** The caller's variables, sorted by who set them. */
export interface Inherited {
  /** A value that the user set, which a plan keeps. */
  chosen(name: string): string | undefined;
  /** Set by HTCondor or an outer allot, and so to be planned anew. */
  replaceable(name: string): boolean;
  /** `planned`, and the variable that lists it. */
  listed(planned: Record<string, string>): Variables;
}

export function inheritedFrom(env: Env, slotCpus?: number): Inherited {
  // With the value, a variable that the user has changed since then counts as the user's.
  const outer = (env[PLANNED] ?? "").split(" ").filter((entry) => {
    const name = entry.split("=", 1)[0] ?? "";
    return entry === `${name}=${env[name]}`;
  });
  const replaceable = (name: string): boolean =>
    outer.includes(`${name}=${env[name]}`) ||
    (slotCpus !== undefined && SLOT_VARIABLES.includes(name) && env[name] === `${slotCpus}`);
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
