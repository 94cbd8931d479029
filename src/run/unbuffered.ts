import type { Env } from "../units/env.js";

/**
 * Python holds back what it prints to a pipe or a file, and loses it when it is killed.
 * Any value of the user's stays, also the empty one, which asks for buffering.
 */
export function withUnbufferedPython(env: Env): Env {
  return env.PYTHONUNBUFFERED === undefined ? { ...env, PYTHONUNBUFFERED: "1" } : env;
}
