import { parsePositive } from "../units/numbers.js";

/** A command that starts its own workers, and so must never be multiplied. */
export interface Starter {
  kind: "mpirun" | "srun" | "flux" | "torchrun" | "tune" | "julia";
  /** How many workers its own flags ask for: in the whole job, or on each node for torchrun. */
  workers: number | undefined;
}

const KINDS: [RegExp, Starter["kind"], RegExp][] = [
  [/^(mpirun|mpiexec|orterun|prterun)(\.\w+)?$/, "mpirun", /^--?(?:n|np|c)(?:=(.*))?$/],
  [/^srun$/, "srun", /^(?:-n(\d+)?|--ntasks(?:=(.*))?)$/],
  [/^flux$/, "flux", /^(?:-n(\d+)?|--ntasks(?:=(.*))?)$/],
  [/^torchrun$/, "torchrun", /^--nproc[-_]per[-_]node(?:=(.*))?$/],
  [/^tune$/, "tune", /^--nproc[-_]per[-_]node(?:=(.*))?$/],
  [/^julia$/, "julia", /^(?:-p(\d+)?|--procs(?:=(.*))?|--machine-file(?:=.*)?)$/],
];

export function programOf(command: readonly string[]): string {
  return command[0]?.split("/").at(-1) ?? "";
}

export function starterOf(command: readonly string[] = []): Starter | undefined {
  const torchModule =
    /^python/.test(programOf(command)) &&
    /^torch\.distributed\.(run|launch)$/.test(command[command.indexOf("-m") + 1] ?? "");
  const program = torchModule ? "torchrun" : programOf(command);
  const [, kind, flag] = KINDS.find(([name]) => name.test(program)) ?? [];
  if (!kind || !flag) return undefined;
  // What follows the script is the script's, which may have an -n or a -p of its own.
  const end = command.findIndex(
    (word, at) =>
      at > 0 &&
      (word === "--" || /^\.\/|^[^-].*\.(py|jl|sh|R)$/.test(word)) &&
      !command[at - 1]?.match(/^--?(hostfile|machinefile|f|L)$/),
  );
  const own = end < 0 ? command : command.slice(0, end);
  const at = own.findIndex((word) => flag.test(word));
  if (kind === "julia" && at < 0) return undefined;
  const match = flag.exec(own[at] ?? "");
  return { kind, workers: match ? parsePositive(match[1] ?? match[2] ?? own[at + 1] ?? "") : undefined };
}
