import type { LauncherProgram } from "../schedulers/kit/launch.js";
import { isProgram, LAUNCHERS } from "../schedulers/tables/launch.js";
import { parsePositive, sum } from "../units/numbers.js";

/** A launcher in the user's own command. */
export interface OwnLauncher extends LauncherProgram {
  /** How many workers its own flags ask for: in the whole job, or on each node with `perNode`. */
  workers: number | undefined;
  /** Its flags ask for one worker for each GPU or CPU. `auto` is GPUs if there are any. */
  each?: string;
  /** Its place in the command, after any wrappers. */
  at: number;
}

/** Programs that run the rest of their command line, and those of their flags whose value is a name. */
const WRAPPER =
  /^(env|time|timeout|nice|ionice|nohup|stdbuf|numactl|taskset|uv|poetry|pipenv|pdm|pixi|conda|mamba|micromamba|apptainer|singularity|nsys|perf)$/;
const NAMING = /^(-[neouC]|--(name|environment|output|with|extra|group|project|directory))$/;
const SCRIPT = /^\.\/|^[^-].*\.(py|jl|sh|R)$/;
/** The flags of mpirun and srun that take no value, and those that take two. */
const SWITCH =
  /=|^-\w\d+$|^-[lquvKO]$|^--?(oversubscribe|allow-run-as-root|use-hwthread-cpus|tag-output|report-bindings|prepend-rank|genvall|verbose|label|unbuffered|exclusive|exact|overlap|overcommit|pty)$/;
const PAIR = /^--?(g?(prte|pmix)?mca|g?env)$/;

export function programOf(command: readonly string[]): string {
  return command[0]?.split("/").at(-1) ?? "";
}

export function launcherIn(command: readonly string[] = []): OwnLauncher | undefined {
  const direct = launcherAt(command, 0);
  if (direct || !WRAPPER.test(programOf(command))) return direct;
  for (const [at, word] of command.entries()) {
    if (/^-|=/.test(word) || NAMING.test(command[at - 1] ?? "")) continue;
    const ownLauncher = launcherAt(command, at);
    if (ownLauncher || /^python[\d.]*$|\.(py|jl|sh|R)$/.test(programOf([word]))) return ownLauncher;
  }
  return undefined;
}

function launcherAt(whole: readonly string[], at: number): OwnLauncher | undefined {
  const command = whole.slice(at);
  const torchModule =
    /^python/.test(programOf(command)) &&
    /^torch\.distributed\.(run|launch)$/.test(command[command.indexOf("-m") + 1] ?? "");
  const program = torchModule ? "torchrun" : programOf(command);
  const launcher = LAUNCHERS.find((known) => isProgram(known, program));
  if (!launcher?.countFlag) return launcher && { ...launcher, workers: undefined, at };
  const flag = launcher.countFlag;
  // What follows the program is the program's, which may have an -n or a -p of its own.
  const parts = launcher.takesCount ? flagsOfEach(command) : [beforeScript(command)];
  const values = parts.map((own) => {
    const place = own.findIndex((word) => flag.test(word));
    const match = flag.exec(own[place] ?? "");
    return match ? (match[1] ?? match[2] ?? own[place + 1] ?? "") : undefined;
  });
  const [value] = values;
  if (launcher.onlyWithCount && value === undefined) return undefined;
  const counts = values.map((text) => parsePositive(text ?? "") ?? 0);
  const each = value && /^(gpu|cpu|auto)$/.test(value) && !launcher.onlyWithCount ? { each: value } : {};
  return { ...launcher, workers: sum(counts) || undefined, at, ...each };
}

function beforeScript(command: readonly string[]): readonly string[] {
  const end = command.findIndex(
    (word, at) =>
      at > 0 &&
      (word === "--" || SCRIPT.test(word)) &&
      !command[at - 1]?.match(/^--?(hostfile|machinefile|f|L)$/),
  );
  return end < 0 ? command : command.slice(0, end);
}

/** The launcher's own words for each program of `mpirun -n 2 a : -n 4 b`. */
function flagsOfEach(command: readonly string[]): (readonly string[])[] {
  const starts = command.flatMap((word, at) => (at === 0 || word === ":" ? [at + 1] : []));
  return starts.map((start) => {
    let end = start;
    for (let word = command[end]; word?.startsWith("-") && word !== "--"; word = command[end]) {
      if (PAIR.test(word)) end += 3;
      else end += SWITCH.test(word) || command[end + 1]?.startsWith("-") ? 1 : 2;
    }
    return command.slice(start, end);
  });
}
