import type { ChildProcess, SpawnOptions } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { AllotError, errno } from "../errors.js";
import type { Env } from "../host/host.js";
import { RAW_BYTES } from "../units/bytes.js";
import { shellLine, withVariables } from "../units/shell.js";
import { quoted } from "../units/words.js";

/** Fails as `env` would, but before anything is leased or any task has started. */
export function checkProgram([program = ""]: readonly string[], env: Env): void {
  if (process.platform === "win32" || program.search(RAW_BYTES) >= 0) return;
  const directories = (env.PATH ?? "/bin:/usr/bin").split(delimiter);
  let denied = false;
  for (const path of program.includes("/")
    ? [program]
    : directories.map((directory) => join(directory, program))) {
    try {
      const stats = program ? statSync(path, { throwIfNoEntry: false }) : undefined;
      if (!stats) continue;
      accessSync(path, constants.X_OK);
      if (stats.isFile()) return;
      denied ||= program.includes("/");
    } catch (error) {
      denied ||= errno(error) === "EACCES";
    }
  }
  if (denied)
    throw new AllotError("command-not-executable", `${quoted(program)} is not executable`, {
      hint: "chmod +x it, or name its interpreter first",
    });
  const hint = /\s|=/.test(program)
    ? "give the program and each argument apart; for shell syntax, write sh -c '…'"
    : undefined;
  throw new AllotError("command-not-found", `${quoted(program)}: command not found`, { hint });
}

/** Shells set or rewrite these for what they start, each in its own way. */
const SHELLS_OWN = ["_", "SHLVL", "PWD", "OLDPWD", "IFS", "OPTIND", "PPID", "PS1", "PS2", "PS4", "SHELLOPTS"];

/**
 * A line that makes a shell become `command` with exactly `env`, given that it would pass on `base`.
 * Only the differences are named, since other users can read a command line.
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

/** As `spawn`, but bytes that are not UTF-8 arrive whole, by way of a shell. */
export function spawnExactly(command: readonly string[], env: Env, options: SpawnOptions): ChildProcess {
  // Loaded here, since a run that becomes its command starts nothing.
  const { spawn } = require("node:child_process") as typeof import("node:child_process");
  const raw = (text = ""): boolean => text.search(RAW_BYTES) >= 0;
  const [program = "", ...args] = command;
  if (!command.some(raw) && !Object.values(env).some(raw))
    return spawn(program, args, { ...options, env: withVariables(env, {}) });
  const base = Object.fromEntries(
    Object.entries(env).filter(([name, value]) => /^[a-z_]\w*$/i.test(name) && !raw(value)),
  );
  return spawn("/bin/sh", ["-c", execLine(command, env, base)], { ...options, env: base });
}

/** Its exit status as a shell would give it, and in words. */
export function ended(child: ChildProcess): Promise<{ status: number; how: string }> {
  return new Promise((resolve) => {
    child.once("error", (error) =>
      resolve({ status: errno(error) === "ENOENT" ? 127 : 126, how: `could not start (${errno(error)})` }),
    );
    child.once("exit", (code, signal) => {
      if (signal) resolve({ status: 128 + signalNumber(signal), how: `was ended by ${signal}` });
      else resolve({ status: code ?? 1, how: `exited with status ${code}` });
    });
  });
}

export function signalNumber(signal: NodeJS.Signals): number {
  return (require("node:os") as typeof import("node:os")).constants.signals[signal];
}
