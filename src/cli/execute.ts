import { AllotError, messageOf } from "../errors.js";
import type { Env } from "../units/env.js";
import type { Command } from "./command.js";
import { helpFor } from "./help.js";
import { print, say } from "./output.js";
import { parseCall } from "./parse.js";

/** Runs one command, and turns whatever it throws into a message and an exit status. */
export async function execute(
  name: string,
  command: Command,
  words: readonly string[],
  env: Env,
): Promise<number> {
  try {
    const call = parseCall(name, command, words, env);
    if (!call.has("help")) return await command.run(call);
    // What a waiting front is given, it evaluates. Given nothing, it starts us again with the real stdout.
    if (process.env.ALLOT_FRONT !== "exec") print(helpFor(name, command));
    return 0;
  } catch (error) {
    return report(error, command.passesStatus ?? false);
  }
}

export function report(error: unknown, passesStatus: boolean): number {
  const known = error instanceof AllotError ? error : undefined;
  say(known?.hint ? `${known.message}\n  ${known.hint}` : messageOf(error));
  if (process.env.ALLOT_DEBUG && error instanceof Error) say(String(error.stack));
  if (known?.code === "busy") return 75;
  if (passesStatus) {
    if (known?.code === "command-not-found") return 127;
    return known?.code === "command-not-executable" ? 126 : 125;
  }
  return known?.code === "usage" || known?.code === "bad-input" ? 2 : 1;
}
