import type { Host } from "../host/types.js";
import type { CommandContext } from "../plan/frameworks/framework.js";
import type { PendingPlan } from "../plan/pending-plan.js";
import type { Launcher, Plan } from "../plan/types.js";
import type { Env } from "../units/env.js";
import { cachedFile } from "./generated-files.js";
import { taskCommand } from "./instructions.js";

/** The command line of a program that starts the tasks itself. `warn` is told what cannot be arranged. */
export function launcherCommand(
  { pending, plan, host, env }: { pending: PendingPlan; plan: Plan; host: Host; env: Env },
  launcher: Launcher,
  warn: (text: string) => void,
): readonly string[] {
  const { options, framework, ownLauncher } = pending;
  const { command = [] } = options;
  const wrappers = command.slice(0, ownLauncher?.at ?? 0);
  const [program = "", ...args] = command.slice(wrappers.length);
  const context: CommandContext = {
    plan,
    launcher,
    options,
    ownLauncher,
    host,
    env,
    warn,
    headIsHere: pending.here === 0,
    taskCommand: () => taskCommand(pending, {}),
    file: (name, text) => cachedFile(name, text, env),
  };
  const counted = ownLauncher?.takesCount && launcher.args[0] === "-n";
  const usual = [program, ...(counted ? launcher.args : []), ...args];
  // Where only the plan's count is added, the framework has left the launch to this program.
  const byFramework =
    counted && !launcher.hostfile ? undefined : framework?.commandLine?.([program, ...args], context);
  return [...wrappers, ...(byFramework ?? usual)];
}
