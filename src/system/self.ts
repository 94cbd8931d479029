import { basename, dirname, join } from "node:path";

declare const ALLOT_VERSION: string | undefined;

/** Filled in by the build. */
export const VERSION: string = typeof ALLOT_VERSION === "string" ? ALLOT_VERSION : "0.0.0";

/** How one allot starts another: on a job's other nodes, in a batch script, from a hook. */
export interface Self {
  /** The shell front: the path that users call. */
  front: string;
  /** Variables with which `front` works on any `PATH`. */
  frontEnv: Record<string, string>;
  /** The words that start allot with no shell front and no look at the environment. */
  direct: string[];
}

export function self(): Self {
  const { execPath } = process;
  if (process.versions.bun && basename(execPath).startsWith("allot")) {
    return { front: join(dirname(execPath), "allot"), frontEnv: {}, direct: [execPath] };
  }
  // Bundles lie in dist/; the tests also load this file from the source tree.
  const dist = __filename.endsWith(".ts") ? join(__dirname, "../../dist") : __dirname;
  const front = join(dist, "allot.cjs");
  return { front, frontEnv: { ALLOT_NODE: execPath }, direct: [execPath, front] };
}
