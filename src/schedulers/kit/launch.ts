// How a scheduler's job gets processes onto its nodes.
import type { Host } from "../../host/types.js";
import type { Env, Variables } from "../../units/env.js";
import type { Allocation } from "./detect.js";

/** A program that starts its own workers, and so must never be multiplied. */
export interface LauncherProgram {
  name: string;
  /** The names that it is installed under, if there are several. */
  spellings?: RegExp;
  /** The flag that gives its count of workers. A group holds a value that is attached. */
  countFlag?: RegExp;
  /** As mpirun: its flags end at the program that it starts, and it takes `-n`. */
  takesCount?: boolean;
  /** It is started once on each node, and its count is for that node. */
  perNode?: boolean;
  /** It sets up any framework's tasks itself, so the framework adds no launcher of its own. */
  servesFrameworks?: boolean;
  /** It starts workers only if its count flag is there. */
  onlyWithCount?: boolean;
}

export interface Launching {
  /** Its own programs that start a job's tasks. */
  launchers: readonly LauncherProgram[];
  /** How allot reaches the other nodes; neither, where the scheduler starts them itself. */
  step?: StepLauncher;
  remoteShell?: RemoteShell;
  /** The job's GPUs on each node, where no variable tells. */
  gpusByHost?(host: Host, id: string): Map<string, number> | undefined;
  /** Where it reaches a node itself, if its nodes' names need not be host names. */
  addressOf?(host: Host, node: string): string | undefined;
  /** The thread counts that it sets to the job's CPUs, unless the user did. */
  presetThreads?: readonly string[];
}

/** A launcher that starts every task itself. Its scheduler knows a job's tasks, and not only its CPUs. */
export interface StepLauncher {
  program: string;
  /** Its options for exactly these tasks on these nodes, ranks in node order, and what to change in its environment. */
  call(nodes: readonly StepNode[], options: StepOptions): { args: string[]; variables: Variables };
  /** Inside a task: the launch that it belongs to. */
  stepId(env: Env): string | undefined;
  /** The command that signals a launch's tasks. `name` has no SIG. */
  signalCommand(jobId: string, stepId: string, name: string): string[];
  /** The first failure that whole lines of its stderr tell of. */
  failureIn(lines: string): { rank: number; status: number } | undefined;
  /** Those lines, less what only answers allot's own options. */
  withoutNoise(lines: string): string;
  /** What it needs when the user's own command starts it. */
  variablesFor(cpusPerTask: number, env: Env): Variables;
}

export interface StepOptions {
  label: boolean;
  wholeJob: boolean;
  host: Host;
  allocation: Allocation;
}

/** A launcher that runs one command on one host. */
export interface RemoteShell {
  program: string;
  /** Its arguments, up to the command. */
  args(host: string, allocation: Allocation): string[];
  /** The variables that describe the node they are set on. */
  nodeVariables: RegExp;
  /** Where it passes on the caller's variables: those that the job was given on this node. */
  nodeEnv?(host: Host): Env;
  /** The command's output goes elsewhere than to its own. */
  losesOutput?: boolean;
}

export interface StepNode {
  host: string;
  tasks: number;
  cpus: number;
  /** The smallest share of any task there. */
  cpusPerTask: number;
  gpus: number;
}
