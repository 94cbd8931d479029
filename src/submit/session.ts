// An interactive job on a scheduler. Its client does the work, so it has no record.

import { unsupported } from "../errors.js";
import { leaveKeysToCommand } from "../run/session.js";
import type { Interactive } from "../schedulers/kit/interactive.js";
import type { Rendering } from "../schedulers/kit/render.js";
import { INTERACTIVES } from "../schedulers/tables/interactive.js";
import { checkProgram } from "../system/programs.js";
import { self } from "../system/self.js";
import { startProcess } from "../system/spawn.js";
import type { Env } from "../units/env.js";
import { type ClusterScheduler, TITLES } from "../units/scheduler.js";
import { submitDirectory } from "./paths.js";
import { afterSetup } from "./record/item-command.js";
import { callerVariables } from "./record/variables.js";

export function interactiveOf(scheduler: ClusterScheduler): Interactive {
  const interactive = INTERACTIVES[scheduler];
  if (interactive) return interactive;
  throw unsupported(
    `allot has no interactive job on ${TITLES[scheduler]}`,
    "use allot submit --wait, or --to local",
  );
}

/** The command line of the scheduler's client. With no `command`, the job runs `shell`. */
export function sessionCall(
  scheduler: ClusterScheduler,
  rendering: Rendering,
  command: readonly string[],
  shell: string,
  env: Env,
): string[] {
  const interactive = interactiveOf(scheduler);
  if (interactive.onlyShell && command.length > 0)
    throw unsupported(
      `an interactive job on ${TITLES[scheduler]} is a shell, and takes no command`,
      "type it in that shell",
    );
  const words = command.length > 0 ? command : [shell];
  // In a job of several tasks it stands where a batch script would, so that allot run in it starts them all.
  const run = rendering.shape.tasks === 1 ? [self().front, "run", "--"] : [];
  return interactive.call({
    rendering,
    command: afterSetup(rendering, [...run, ...words]),
    cwd: submitDirectory(undefined, env),
  });
}

/** It owns this process's signals. Returns the client's exit status. */
export async function attendClient(
  scheduler: ClusterScheduler,
  call: readonly string[],
  env: Env,
): Promise<number> {
  checkProgram(call, env);
  const variables = { ...callerVariables(env, scheduler), ...self().frontEnv };
  const client = startProcess(call, { env: variables, stdio: ["inherit", "inherit", "inherit"] });
  leaveKeysToCommand();
  for (const signal of ["SIGHUP", "SIGTERM"] as const) process.on(signal, () => client.signal(signal));
  return (await client.ended).status;
}
