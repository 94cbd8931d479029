import { closeSync, existsSync, readFileSync } from "node:fs";
import { nulSeparated } from "../units/bytes.js";
import type { Env } from "../units/env.js";
import { parseStat } from "../units/proc-stat.js";

/** How the command was called, before the shell front and Node changed anything. */
export interface Origin {
  /** `exec`: the front waits for a line of shell. `stay`: it has become this process. */
  front: "exec" | "stay" | undefined;
  env: Env;
  /** What the front's shell makes of `env`, and passes to what it starts. */
  shellEnv: Env;
  /** Whether the caller had a signal ignored, as `nohup` does. */
  ignores(signal: number): boolean;
}

const ORIGIN_FD = 9;
let cached: Origin | undefined;

/** For the command only; the library has no front. */
export function origin(): Origin {
  cached ??= readOrigin();
  return cached;
}

function readOrigin(): Origin {
  const { ALLOT_FRONT: mode, ...shellEnv } = process.env;
  const front = mode === "exec" || mode === "stay" ? mode : undefined;
  let [stat, encoded] = ["", [] as string[]];
  try {
    if (front) {
      [stat = "", ...encoded] = readFileSync(ORIGIN_FD, "latin1").split("\n");
      closeSync(ORIGIN_FD);
    }
  } catch {
    // Someone else set the variable: what Node was given is all there is.
  }
  const entries = nulSeparated(Buffer.from(encoded.join(""), "base64")).filter(
    (entry) => entry.indexOf("=") > 0,
  );
  // Of two with one name, getenv finds the first.
  const exact = Object.fromEntries(entries.reverse().map((entry) => entry.split(/=(.*)/s, 2)));
  const ignored = parseStat(stat)?.ignored ?? 0;
  return {
    front,
    env: entries.length > 0 ? exact : shellEnv,
    shellEnv,
    ignores: (signal) => Math.floor(ignored / 2 ** (signal - 1)) % 2 === 1,
  };
}

/** The last arguments of this process, byte for byte. Node replaces what is not UTF-8. */
export function exactWords(words: string[]): string[] {
  if (!words.some((word) => word.includes("\ufffd")) || !existsSync("/proc/self/cmdline")) return words;
  return nulSeparated(readFileSync("/proc/self/cmdline")).slice(-words.length);
}
