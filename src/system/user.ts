import type { Env } from "../units/env.js";

/** This process's user, or `undefined` for one with no name, as a container's often is. */
export function userName(env: Env): string | undefined {
  try {
    const { username } = (require("node:os") as typeof import("node:os")).userInfo();
    // Bun reads the name from the environment.
    if (username !== "unknown") return username;
  } catch {
    // The variables may still have one.
  }
  return env.USER ?? env.LOGNAME;
}
