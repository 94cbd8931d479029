import { RAW_BYTES } from "../units/bytes.js";
import { type Env, pickVariables } from "../units/env.js";
import { shellLine } from "../units/shell.js";

/** Shells set or rewrite these for what they start, each in its own way. */
const SHELLS_OWN = ["_", "SHLVL", "PWD", "OLDPWD", "IFS", "OPTIND", "PPID", "PS1", "PS2", "PS4", "SHELLOPTS"];

/**
 * A line that makes a shell become `command` with exactly `env`, given that it would pass on `base`.
 * Only the differences are named, since other users can read a command line. Those include any
 * variable whose name a shell cannot hold, such as an exported bash function, which is thus readable for an instant.
 */
export function execLine(command: readonly string[], env: Env, base: Env): string {
  const names = new Set([...SHELLS_OWN, ...Object.keys(base), ...Object.keys(env)]);
  const changed = [...names].filter((name) => env[name] !== base[name] || SHELLS_OWN.includes(name));
  const unset = changed.flatMap((name) => (env[name] === undefined ? ["-u", name] : []));
  const set = changed.flatMap((name) => (env[name] === undefined ? [] : [`${name}=${env[name]}`]));
  // env would take a program with "=" in its name for one more variable.
  const words = command[0]?.includes("=") ? ["nice", "-n", "0", ...command] : command;
  return `exec /usr/bin/env ${shellLine([...unset, "--", ...set, ...words])}`;
}

/** The same start, by way of a shell where that is needed for bytes that are not UTF-8 to arrive whole. */
export function keepingBytes(words: readonly string[], env: Env): { words: readonly string[]; env: Env } {
  const isRaw = (text = ""): boolean => text.search(RAW_BYTES) >= 0;
  if (!words.some(isRaw) && !Object.values(env).some(isRaw)) return { words, env };
  const base = pickVariables(env, (name) => /^[a-z_]\w*$/i.test(name) && !isRaw(env[name]));
  return { words: ["/bin/sh", "-c", execLine(words, env, base)], env: base };
}
