import { MPIRUN } from "../../schedulers/tables/launch.js";
import { checkProgram } from "../../system/programs.js";
import type { CommandContext, Framework } from "./framework.js";

export const mpi: Framework = {
  usesGpus: true,
  tasksPerNode: ({ gpus }) => gpus || 1,
  launcher: ({ layout, worldSize }) => ({
    perNode: false,
    // Open MPI would bind each rank to one core, whatever its thread budget. MPICH takes the same words.
    args: ["-n", `${worldSize}`, "-bind-to", "none"],
    hostfile: layout.nodes.map(({ host, tasks }) => `${host} slots=${tasks}\n`).join(""),
  }),
  suppliesLauncher: true,
  commandLine(command, context) {
    const { launcher, ownLauncher, env } = context;
    if (!launcher.hostfile) return undefined;
    // A launcher that the user gave a count has been told all that it needs.
    if (ownLauncher && (ownLauncher.name !== MPIRUN.name || ownLauncher.workers)) return command;
    if (!ownLauncher) checkProgram([MPIRUN.name], env);
    const [mpirun = "", ...rest] = ownLauncher ? command : [MPIRUN.name, ...context.taskCommand()];
    return [mpirun, ...launcher.args, ...hostArgs(mpirun, context), ...rest];
  },
};

function hostArgs(
  mpirun: string,
  { plan: { nodes }, headIsHere, host, file: fileWith }: CommandContext,
): string[] {
  const version = host.probe(mpirun, ["--version"]);
  const openMpi = !version.ok || /Open ?(MPI|RTE)|PRRTE/.test(version.stdout);
  const lines = nodes.map(({ host: name, tasks }) => {
    return `${nodes.length === 1 && headIsHere ? "localhost" : name}${openMpi ? " slots=" : ":"}${tasks}\n`;
  });
  const file = fileWith("hostfile", lines.join(""));
  // Open MPI counts a scheduler's tasks as its slots, and the plan has already checked the CPUs.
  return openMpi ? ["--hostfile", file, "--oversubscribe"] : ["-f", file];
}
