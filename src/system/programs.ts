import { accessSync, constants, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { AllotError, errno } from "../errors.js";
import { RAW_BYTES } from "../units/bytes.js";
import type { Env } from "../units/env.js";
import { quoted } from "../units/words.js";

/** For the few standard programs that allot needs, whatever the caller's PATH. The last is NixOS's. */
export const SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin";

/** Where `command` is, if it is on `PATH` and can be run. */
export function onPath(command: string, env: Env): string | undefined {
  const file = process.platform === "win32" ? `${command}.exe` : command;
  const paths = (env.PATH ?? "")
    .split(delimiter)
    .flatMap((directory) => (directory ? join(directory, file) : []));
  return paths.find((path) => {
    try {
      accessSync(path, constants.X_OK);
      return statSync(path).isFile();
    } catch {
      return false;
    }
  });
}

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
