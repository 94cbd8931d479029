import type { Scheduler } from "../../units/scheduler.js";
import { fluxLaunching } from "../flux/launch.js";
import { gridengineLaunching } from "../gridengine/launch.js";
import { htcondorLaunching } from "../htcondor/launch.js";
import type { LauncherProgram, Launching } from "../kit/launch.js";
import { lsfLaunching } from "../lsf/launch.js";
import { pbsLaunching } from "../pbs/launch.js";
import { slurmLaunching } from "../slurm/launch.js";

/** Each scheduler's launchers, and how it starts a program on other nodes. */
export const LAUNCHING: Record<Scheduler, Launching> = {
  local: { launchers: [] },
  slurm: slurmLaunching,
  gridengine: gridengineLaunching,
  pbs: pbsLaunching,
  lsf: lsfLaunching,
  flux: fluxLaunching,
  htcondor: htcondorLaunching,
  kubernetes: { launchers: [] },
};

export const MPIRUN: LauncherProgram = {
  name: "mpirun",
  spellings: /^(mpirun|mpiexec|orterun|prterun)(\.\w+)?$/,
  countFlag: /^--?(?:n|np|c)(?:=(.*))?$/,
  takesCount: true,
};
const PER_NODE_FLAG = /^--nproc[-_]per[-_]node(?:=(.*))?$/;
const PROCESSES_FLAG = /^(?:-np|--num[-_](?:processes|proc))(?:=(.*))?$/;

/** Every program that starts its own workers. */
export const LAUNCHERS: readonly LauncherProgram[] = [
  MPIRUN,
  ...Object.values(LAUNCHING).flatMap(({ launchers }) => launchers),
  { name: "torchrun", countFlag: PER_NODE_FLAG, perNode: true },
  { name: "tune", countFlag: PER_NODE_FLAG, perNode: true },
  { name: "accelerate", countFlag: PROCESSES_FLAG },
  { name: "deepspeed", countFlag: PROCESSES_FLAG },
  { name: "horovodrun", countFlag: PROCESSES_FLAG },
  {
    name: "julia",
    countFlag: /^(?:-p(\d+)?|--procs(?:=(.*))?|--machine-file(?:=.*)?)$/,
    onlyWithCount: true,
  },
];

export function isProgram({ name, spellings }: LauncherProgram, typed: string): boolean {
  return spellings ? spellings.test(typed) : typed === name;
}

/** The programs whose work is no descendant of theirs. */
export function remotePrograms(): string[] {
  const own = Object.values(LAUNCHING).flatMap(
    ({ step, remoteShell }) => (step ?? remoteShell)?.program ?? [],
  );
  return [...own, "docker", "ssh"];
}
