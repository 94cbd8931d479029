// What a scheduler's folder tells the conversion of scripts: how to leave it, and how to come to it.

import type { ExtraValue } from "../../request/extras.js";
import type { Profile } from "../../request/profile.js";
import type { Resources } from "../../request/resources.js";
import type { FullShape } from "../../request/shape.js";
import type { CommonOptions, Dependency, Exports, Fill, JobArray, Mail } from "./common-options.js";

export interface Converter {
  /** Without it, nothing in its job files is translated. */
  source?: SourceDialect;
  target(job: ConvertedJob): TargetDialect;
}

export interface ConvertedJob {
  request: Resources;
  shape: FullShape;
  profile: Profile;
  /** The script leaves the number of nodes to the scheduler. */
  open: boolean;
  notes: string[];
}

/** What a running job can know of itself. Each is text for a POSIX shell, to stand between double quotes. */
export interface Facts extends Record<Fill, string> {
  firstIndex: string;
  lastIndex: string;
  indexStep: string;
  arraySize: string;
  submitDirectory: string;
  /** Where the body starts. */
  directory: string;
  submitHost: string;
  queue: string;
  account: string;
  nodes: string;
  tasks: string;
  tasksPerNode: string;
  cpusPerTask: string;
  cpusPerNode: string;
  /** In the whole job. */
  cpus: string;
  gpusPerNode: string;
  mebibytesPerNode: string;
  mebibytesPerCpu: string;
  scratch: string;
  /** Commands that print a host's name for each task, and for each CPU. */
  listTaskHosts: string;
  listCpuHosts: string;
}

/** A variable's value, or the command whose output is in the file that it names. */
export type VariableValue = string | { fileOf: string };

export interface SourceDialect {
  /** Takes the options that it understands. The rest are named as left out. */
  read(options: ScriptOptions, job: ConvertedJob & { original: string | undefined }): CommonOptions;
  /** Refuses amounts that were guessed, and that only its own scheduler could put right. */
  refuseGuesses?(job: ConvertedJob & { original: string | undefined }): void;
  /** The variables of its jobs that another's can be given. */
  variables(facts: Facts, original?: string): Record<string, VariableValue>;
  /** Those that hold an array's index. */
  indexVariables: readonly string[];
  /** The names of all of its variables. */
  ownVariables: RegExp;
  /** Those from which MPI would conclude that it runs under this scheduler. */
  misleadsMpi?: readonly string[];
  /** The body was made from its job file, and reads variables that not even its own jobs have. */
  makesBody?: boolean;
  /** Unless a directive says otherwise, its jobs start in the home directory. */
  startsAtHome?: boolean;
  /** Its programs that start tasks, and its other commands. */
  launchers: readonly string[];
  commands: readonly string[];
  /** An option in words, and as it is typed. */
  describe(key: string, value: string | undefined): string;
}

/** A scheduler's own options; one that is `undefined` is not written. */
export type NewOptions = Record<string, ExtraValue | undefined>;

export interface OutputFiles {
  output: string | undefined;
  errors: string | undefined;
  joined: boolean;
  appends: boolean;
}

/** It lacks whatever is missing here. A function gives `undefined` for a value that it cannot write. */
export interface TargetDialect {
  /** Those that its jobs are told. The others are what the request says. */
  facts: Partial<Facts>;
  /** Its jobs do not see the submitter's files. */
  ownFiles?: boolean;
  /** What starts a job's tasks, if not `allot run`. */
  launcher?: string;
  /** `firstIndex` is where to start numbering an array whose own indices `write` cannot take. */
  array?: { firstIndex: number; write(array: JobArray): NewOptions | undefined };
  paths?: {
    fills: Partial<Record<Fill, string>>;
    /** A pattern whose number is padded with zeros. */
    pad?(pattern: string, width: number): string;
    /** Plain text, such that nothing in it is filled in. */
    text(text: string): string | undefined;
    /** When it adds to a file that exists; never, unless given. */
    adds?: "always" | "if-asked";
    write(files: OutputFiles): NewOptions;
  };
  directory?(path: string): NewOptions | undefined;
  mail?(mail: Mail): NewOptions;
  exports?(exports: Exports): NewOptions;
  /** Its list of variables can hold spaces, commas and quotes. */
  takesAnyValue?: boolean;
  hold?: NewOptions;
  dependencies?(dependencies: readonly Dependency[]): NewOptions | undefined;
}

/** A script's own options, from which each is removed as it is translated. */
export class ScriptOptions {
  constructor(readonly left: Map<string, boolean | string[]>) {}

  /** The values of all of these. */
  all(...keys: string[]): string[] {
    return keys.flatMap((key) => {
      const values = this.left.get(key);
      this.left.delete(key);
      return Array.isArray(values) ? values : [];
    });
  }

  last(...keys: string[]): string | undefined {
    return this.all(...keys).at(-1);
  }

  has(key: string): boolean {
    const given = Boolean(this.left.get(key));
    this.left.delete(key);
    return given;
  }

  /** Takes only those values of `key` that match, and gives each one's first group. */
  matching(key: string, pattern: RegExp): string[] {
    const values = this.all(key);
    const others = values.filter((value) => !pattern.test(value));
    if (others.length > 0) this.left.set(key, others);
    return values.flatMap((value) => pattern.exec(value)?.[1] ?? []);
  }
}

/** A `describe` from a table of what options are for. A key of the table may list several, with spaces. */
export function describeBy(
  meanings: Readonly<Record<string, string>>,
  spell: (key: string, value?: string) => string[],
): SourceDialect["describe"] {
  return (key, value) => {
    const [, meaning] = Object.entries(meanings).find(([keys]) => keys.split(" ").includes(key)) ?? [];
    return `${meaning ?? "an option that allot does not know"} (${spell(key, value).join(" ")})`;
  };
}

/** `${NAME-}`, with `otherwise` where that is empty. */
export function orElse(fact: string, otherwise: string): string {
  return fact === "" ? otherwise : fact.replace(/^\$\{(\w+)-\}$/, `\${$1:-${otherwise}}`);
}

/** The lines of a command's output, each so many times. */
export function repeated(command: string, times: number): string {
  return times === 1 ? command : `${command} | awk '{ for (i = 0; i < ${times}; i++) print }'`;
}

/** The facts of a scheduler that counts only CPUs, which it tells in `variable`, and can list their hosts. */
export function slotFacts(
  { shape, open }: ConvertedJob,
  variable: string,
  listCpuHosts: string,
): Partial<Facts> {
  const { nodes, tasks, cpusPerTask, cpusPerNode } = shape;
  const cpus = `\${${variable}:-${nodes * cpusPerNode}}`;
  const thinned = cpusPerTask === 1 ? "" : ` | awk 'NR % ${cpusPerTask} == 1'`;
  return {
    cpus,
    ...(tasks === 1 && cpusPerTask === cpusPerNode && { cpusPerTask: cpus }),
    ...(tasks === nodes * cpusPerNode && { tasks: cpus }),
    ...((open || nodes > 1) && {
      nodes: `$(${listCpuHosts} | sort -u | wc -l)`,
      listCpuHosts,
      listTaskHosts: listCpuHosts + thinned,
    }),
  };
}

/** Lines of `HOST COUNT`, from a command that prints a host many times. `more` are further columns, for awk. */
export function hostCounts(command: string, more = ""): string {
  return `${command} | uniq -c | awk '{ print $2, $1${more} }'`;
}
