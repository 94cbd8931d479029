import { AllotError } from "../errors.js";
import type { Env, Host } from "../host/host.js";
import { programOf } from "../plan/launcher-detect.js";
import type { PendingPlan } from "../plan/pending-plan.js";
import type { Launcher, Plan } from "../plan/types.js";
import { checkProgram } from "../system/spawn.js";
import { cachedFile } from "./generated-files.js";
import { taskCommand } from "./instructions.js";
import { driverCommand } from "./julia.js";

/** The command line of a program that starts the tasks itself. `warn` is told what cannot be arranged. */
export function launcherCommand(
  pending: PendingPlan,
  plan: Plan,
  launcher: Launcher,
  host: Host,
  env: Env,
  warn: (text: string) => void,
): readonly string[] {
  const { command = [] } = pending.options;
  const at = pending.ownLauncher?.at ?? 0;
  return [...command.slice(0, at), ...unwrapped(command.slice(at), pending, plan, launcher, host, env, warn)];
}

function unwrapped(
  command: readonly string[],
  pending: PendingPlan,
  plan: Plan,
  launcher: Launcher,
  host: Host,
  env: Env,
  warn: (text: string) => void,
): readonly string[] {
  const { framework, threads } = pending.options;
  const [program = "", ...args] = command;
  const { kind, workers } = pending.ownLauncher ?? {};
  if (framework === "mpi" && launcher.hostfile) {
    // A launcher that the user gave a count has been told all that it needs.
    if (kind && (kind !== "mpirun" || workers)) return command;
    const mpirun = kind ? program : "mpirun";
    if (!kind) checkProgram([mpirun], env);
    const where = hostArgs(mpirun, plan, pending.here === 0, host, env);
    return [mpirun, ...launcher.args, ...where, ...(kind ? args : taskCommand(pending, {}))];
  }
  if (framework === "flux" && !kind) {
    checkProgram(["flux"], env);
    return ["flux", "run", ...launcher.args, ...taskCommand(pending, {})];
  }
  if ((kind === "srun" || kind === "mpirun") && launcher.args[0] === "-n")
    return [program, ...launcher.args, ...args];
  if (framework === "torchtune") return tuneCommand(command, launcher);
  return framework === "julia" && threads !== "off" ? driverCommand(command, env, warn) : command;
}

function hostArgs(mpirun: string, { nodes }: Plan, headIsHere: boolean, host: Host, env: Env): string[] {
  const version = host.probe(mpirun, ["--version"]);
  const openMpi = !version.ok || /Open ?(MPI|RTE)|PRRTE/.test(version.stdout);
  const lines = nodes.map(({ host: name, tasks }) => {
    return `${nodes.length === 1 && headIsHere ? "localhost" : name}${openMpi ? " slots=" : ":"}${tasks}\n`;
  });
  const file = cachedFile("hostfile", lines.join(""), env);
  // Open MPI counts a scheduler's tasks as its slots, and the plan has already checked the CPUs.
  return openMpi ? ["--hostfile", file, "--oversubscribe"] : ["-f", file];
}

function tuneCommand(
  command: readonly string[],
  { args, recipe = "", configSuffix = "" }: Launcher,
): string[] {
  const [program = "", verb, ...rest] = command;
  if (programOf(command) !== "tune" || verb !== "run") {
    throw new AllotError("usage", "--framework torchtune runs tune run", {
      hint: "write -- tune run --config llama3_2/1B",
    });
  }
  // With a recipe of the user's own, the config is the user's own too.
  if (!rest[0]?.startsWith("--config")) return [program, verb, ...args, ...rest];
  const [name = "", ...overrides] = rest[0].includes("=")
    ? [rest[0].slice("--config=".length), ...rest.slice(1)]
    : rest.slice(1);
  const config = /\.ya?ml$/.test(name) || name.endsWith(configSuffix) ? name : name + configSuffix;
  return [program, verb, ...args, recipe, "--config", config, ...overrides];
}
