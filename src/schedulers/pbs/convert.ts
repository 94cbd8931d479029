import {
  afterWords,
  arraySize,
  type CommonOptions,
  capText,
  fillsBy,
  HOME,
  mailByLetters,
  mailLetters,
  onlyRange,
  type Path,
  rangesText,
  readAfterWords,
  readArray,
  splitPath,
  variableEntries,
} from "../kit/common-options.js";
import {
  type ConvertedJob,
  type Converter,
  describeBy,
  type Facts,
  type ScriptOptions,
  type TargetDialect,
  type VariableValue,
} from "../kit/convert.js";
import { withUsualNames } from "../kit/output-names.js";
import { dashOption } from "../kit/render.js";

const FILLS = fillsBy({
  PBS_JOBID: "job",
  PBS_JOBNAME: "name",
  PBS_ARRAYID: "index",
  PBS_ARRAY_INDEX: "index",
  array_index: "index",
  USER: "user",
  HOSTNAME: "host",
});

const MEANINGS = {
  a: "the earliest start",
  c: "checkpointing",
  "I X x": "running interactively",
  l: "the site's resource",
  select: "the kind of node",
  place: "the placing of chunks",
  p: "the priority",
  P: "the project",
  u: "the user to run as",
  W: "the job's attribute",
  F: "the script's arguments",
  T: "the site's prologue",
  R: "removing the output files",
  L: "the placing of tasks",
};

export const pbsConverter: Converter = {
  source: {
    read,
    variables,
    indexVariables: ["PBS_ARRAY_INDEX", "PBS_ARRAYID"],
    ownVariables: /^PBS_/,
    misleadsMpi: ["PBS_ENVIRONMENT"],
    startsAtHome: true,
    launchers: ["aprun", "pbsdsh", "pbs_tmrsh", "ccmrun", "mpiexec_mpt"],
    commands: ["qsub", "qstat", "qdel", "qalter", "qrls", "qhold", "pbsnodes"],
    describe: describeBy(MEANINGS, (key, value) => dashOption(...spelling(key, value))),
  },
  target,
};

function spelling(key: string, value: string | undefined): [string, string | undefined] {
  if (key.length === 1) return [key, value];
  return ["l", key === "select" ? `select=...:${value}` : `${key}=${value}`];
}

function read(options: ScriptOptions, { notes }: ConvertedJob): CommonOptions {
  const isTorqueArray = options.left.has("t");
  const array = readArray(options.last("J", "t"), options.matching("W", /^max_run_subjobs=(.*)/).at(-1));
  const join = options.last("j");
  const [out, err] = [pathOf(options.last("o")), pathOf(options.last("e"))];
  // Torque adds the index to a name that would be the same for all.
  const own = (path: Path | undefined): Path | undefined =>
    isTorqueArray && path && !/\/$|^\/dev\//.test(String(path.at(-1)))
      ? [...path, "-", { fill: "index" }]
      : path;
  // Without d, -k leaves a stream in the home directory, whatever its path says.
  const keep = options.last("k") ?? "";
  const kept = (letter: string): Path | undefined =>
    keep.includes(letter) && !keep.includes("d") ? HOME : undefined;
  const named = withUsualNames(
    { output: kept("o") ?? own(out), errors: kept("e") ?? own(err), joined: join === "oe" },
    { indexAfter: array && (isTorqueArray ? "-" : "."), notes },
  );
  // Torque's qsub goes into that directory before it notes where it is.
  const directory = pathOf(options.last("w", "d"));
  // A resource that sites have added for what Grid Engine calls -cwd.
  const startsHere = options.matching("l", /^(?:other=)?(wd)(?:=(?:true|1))?$/i).length > 0;
  // Elsewhere the nodes are counted.
  options.matching("place", /^(free|pack|shared|vscatter)$/);
  return {
    array,
    // With eo both streams go to the error file, even if only -o names a file.
    ...(join === "eo" ? { output: named.errors, joined: true } : named),
    directory: directory ?? (startsHere ? undefined : HOME),
    pathsFromSubmission: !directory,
    movesSubmission: Boolean(directory),
    shell: options.last("S")?.replace(/[@,].*/, ""),
    mail: mailByLetters(options.last("m") ?? "", options.last("M")),
    exports: { all: options.has("V"), entries: variableEntries(options.all("v")) },
    held: options.has("h"),
    ...readAfterWords(options.matching("W", /^depend=(.*)/).flatMap((list) => list.split(","))),
  };
}

function pathOf(text: string | undefined): Path | undefined {
  // After a host's name, a relative path starts in the home directory.
  const local = text
    ?.replace(/^[\w.-]+:(?=[/$~])/, "")
    .replace(/^[\w.-]+:/, "~/")
    .replace(/^\$\{?PBS_O_WORKDIR\b\}?/, ".");
  return splitPath(local, /(?:\$\{?|\^(?=array_index\^))(\w+)[}^]?/g, FILLS);
}

function variables(facts: Facts, original = ""): Record<string, VariableValue> {
  return {
    PBS_O_WORKDIR: facts.submitDirectory,
    PBS_O_HOST: facts.submitHost,
    PBS_O_HOME: facts.home,
    PBS_O_LOGNAME: facts.user,
    PBS_O_PATH: "${PATH}",
    PBS_O_SHELL: "${SHELL-}",
    PBS_O_QUEUE: facts.queue,
    PBS_QUEUE: facts.queue,
    PBS_SERVER: facts.submitHost,
    PBS_ENVIRONMENT: "PBS_BATCH",
    PBS_JOBID: facts.job,
    PBS_JOBNAME: facts.name,
    PBS_JOBDIR: facts.home,
    PBS_ACCOUNT: facts.account,
    PBS_ARRAY_ID: facts.id,
    PBS_ARRAY_INDEX: facts.index,
    PBS_ARRAYID: facts.index,
    PBS_NODEFILE: { fileOf: facts.listTaskHosts },
    PBS_NUM_NODES: facts.nodes,
    PBS_NUM_PPN: facts.cpusPerNode,
    PBS_NP: facts.cpus,
    PBS_NCPUS: facts.cpus,
    PBS_NGPUS: `$((${facts.nodes} * ${facts.gpusPerNode}))`,
    PBS_JOBFS: facts.scratch,
    NCPUS: /^#PBS.*\bompthreads=/m.test(original) ? facts.cpusPerTask : facts.cpusPerNode,
    OMP_NUM_THREADS: facts.cpusPerTask,
    TMPDIR: facts.scratch,
  };
}

function target({ profile, shape }: ConvertedJob): TargetDialect {
  const torque = profile.pbs.dialect === "torque";
  return {
    facts: {
      id: "${PBS_JOBID%%[.[]*}",
      index: torque ? "${PBS_ARRAYID-}" : "${PBS_ARRAY_INDEX-}",
      name: "${PBS_JOBNAME}",
      submitDirectory: "${PBS_O_WORKDIR}",
      submitHost: "${PBS_O_HOST}",
      queue: "${PBS_QUEUE}",
      ...(!torque && { scratch: "${TMPDIR}" }),
      // Torque has a line for each CPU, and PBS Pro for each task.
      ...(shape.nodes > 1 && {
        listTaskHosts: torque
          ? `awk '(NR - 1) % ${shape.cpusPerTask} == 0' "$PBS_NODEFILE"`
          : 'cat "$PBS_NODEFILE"',
      }),
    },
    array: {
      firstIndex: 1,
      write(array) {
        const text = rangesText(array.ranges) + capText(array);
        if (torque) return array.ranges.every(({ step }) => step === 1) ? { t: text } : undefined;
        return onlyRange(array) && arraySize(array) > 1 ? { J: text } : undefined;
      },
    },
    paths: {
      fills: torque ? {} : { index: "^array_index^" },
      text: (text) => (/[$^:,"'#\\]/.test(text) ? undefined : text),
      write({ output, errors, joined }) {
        // PBS copies each stream to its file when the job ends, so the errors would replace the output.
        if (output && output === errors) return { o: output, j: "oe" };
        return { o: output, e: errors, j: joined ? "oe" : undefined };
      },
    },
    mail: (mail) => ({ m: mailLetters(mail), M: mail.to }),
    exports({ all, entries }) {
      // qsub refuses a name that is not set, and -V passes those that are.
      const listed = all ? entries.filter((entry) => entry.includes("=")) : entries;
      return { V: all || undefined, v: listed.join(",") || undefined };
    },
    hold: { h: true },
    dependencies(dependencies) {
      const conditions = afterWords(dependencies);
      return conditions && { W: `depend=${conditions.join(",")}` };
    },
  };
}
