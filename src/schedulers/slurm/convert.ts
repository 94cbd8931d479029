import {
  afterWords,
  type CommonOptions,
  capText,
  type Fill,
  type Mail,
  type MailEvent,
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
  repeated,
  type ScriptOptions,
  type TargetDialect,
  type VariableValue,
} from "../kit/convert.js";
import { gnuOption } from "../kit/render.js";

/** The highest index that a site takes unless it has raised MaxArraySize. */
const USUAL_LAST_INDEX = 1000;

const FILLS: Record<string, Fill> = {
  A: "id",
  j: "job",
  J: "job",
  a: "index",
  x: "name",
  u: "user",
  N: "host",
};

const MAIL_EVENTS: Record<string, MailEvent[]> = {
  BEGIN: ["begin"],
  END: ["end"],
  FAIL: ["fail"],
  ALL: ["begin", "end", "fail"],
  NONE: [],
};

const MEANINGS = {
  begin: "the earliest start",
  deadline: "the latest end",
  "time-min": "the shortest time limit",
  time: "having no time limit",
  mem: "all of a node's memory",
  "mem-per-gpu": "the memory for each GPU",
  nodes: "the range of node counts",
  "nodelist nodefile": "the nodes to use",
  exclude: "the nodes to avoid",
  exclusive: "whom to share nodes with",
  "oversubscribe overcommit": "sharing CPUs",
  reservation: "the reservation",
  clusters: "the cluster",
  licenses: "the licences",
  "gres tres-per-task": "the site's resource",
  tmp: "the local disk space",
  "nice priority": "the priority",
  "comment wckey": "the label",
  "mail-type": "mail on other events",
  "hint threads-per-core ntasks-per-core": "the use of hardware threads",
  "distribution ntasks-per-socket sockets-per-node cores-per-socket extra-node-info": "the placing of tasks",
  "gpu-bind mem-bind gres-flags tres-bind": "the binding of tasks",
  "switches contiguous network": "the nodes' place in the network",
  prefer: "the preferred features",
  signal: "whom the warning goes to",
  wait: "waiting for the job's end",
  "get-user-env export-file propagate": "what it takes from your session",
  "kill-on-invalid-dep no-kill": "what ends it",
  "cpu-freq gpu-freq": "the clock speed",
  "profile acctg-freq": "the profiling",
  container: "the container",
};

export const slurmConverter: Converter = {
  source: {
    read,
    variables,
    indexVariables: ["SLURM_ARRAY_TASK_ID"],
    ownVariables: /^SLURMD?_/,
    misleadsMpi: ["SLURM_JOBID", "SLURM_JOB_ID", "SLURM_NODELIST", "SLURM_JOB_NODELIST"],
    launchers: ["srun"],
    commands: ["sbatch", "scontrol", "squeue", "sacct", "sstat", "scancel", "sinfo", "sbcast", "seff"],
    describe: describeBy(MEANINGS, gnuOption),
  },
  target,
};

function read(options: ScriptOptions): CommonOptions {
  const errors = pathOf(options.last("error"));
  const exported = variableEntries([options.last("export") ?? "ALL"]);
  options.has("ignore-pbs");
  options.has("parsable");
  return {
    array: readArray(options.last("array")),
    input: pathOf(options.last("input")),
    output: pathOf(options.last("output")),
    errors,
    joined: !errors,
    appends: options.last("open-mode") === "append",
    directory: splitPath(options.last("chdir"), /$/g, () => undefined),
    mail: readMail(options),
    exports: {
      all: exported.some((entry) => /^all$/i.test(entry)),
      entries: exported.filter((entry) => !/^(all|none|nil)$/i.test(entry)),
    },
    held: options.has("hold"),
    ...readAfterWords(options.last("dependency")?.split(",") ?? []),
  };
}

function pathOf(text: string | undefined): Path | undefined {
  return splitPath(text, /%(\d{0,2})(.)/g, ([, width, letter = ""]) => {
    const fill = FILLS[letter];
    if (fill) return { fill, width: /[AjJa]/.test(letter) ? Number(width) || undefined : undefined };
    // The batch script is the first task, on the first node.
    return { "%": "%", n: "0", t: "0", s: "batch" }[letter];
  });
}

function readMail(options: ScriptOptions): Mail {
  const types = options.all("mail-type").flatMap((list) => list.toUpperCase().split(","));
  const others = types.filter((type) => !MAIL_EVENTS[type]);
  if (others.length > 0) options.left.set("mail-type", [others.join(",")]);
  return {
    events: [...new Set(types.flatMap((type) => MAIL_EVENTS[type] ?? []))],
    to: options.last("mail-user"),
  };
}

function variables(facts: Facts): Record<string, VariableValue> {
  const hosts = `$(${facts.listTaskHosts} | uniq | paste -sd, -)`;
  const countsOf = (command: string): string => `$(${command} | uniq -c | awk '{ print $1 }' | paste -sd, -)`;
  return {
    SLURM_JOB_ID: facts.job,
    SLURM_JOBID: facts.job,
    SLURM_JOB_NAME: facts.name,
    SLURM_JOB_USER: facts.user,
    SLURM_JOB_ACCOUNT: facts.account,
    SLURM_JOB_PARTITION: facts.queue,
    SLURM_SUBMIT_DIR: facts.submitDirectory,
    SLURM_SUBMIT_HOST: facts.submitHost,
    SLURM_ARRAY_JOB_ID: facts.id,
    SLURM_ARRAY_TASK_ID: facts.index,
    SLURM_ARRAY_TASK_MIN: facts.firstIndex,
    SLURM_ARRAY_TASK_MAX: facts.lastIndex,
    SLURM_ARRAY_TASK_STEP: facts.indexStep,
    SLURM_ARRAY_TASK_COUNT: facts.arraySize,
    SLURM_JOB_NUM_NODES: facts.nodes,
    SLURM_NNODES: facts.nodes,
    SLURM_JOB_NODELIST: hosts,
    SLURM_NODELIST: hosts,
    SLURMD_NODENAME: facts.host,
    SLURM_NTASKS: facts.tasks,
    SLURM_NPROCS: facts.tasks,
    SLURM_NTASKS_PER_NODE: facts.tasksPerNode,
    SLURM_TASKS_PER_NODE: countsOf(facts.listTaskHosts),
    SLURM_CPUS_PER_TASK: facts.cpusPerTask,
    SLURM_CPUS_ON_NODE: facts.cpusPerNode,
    SLURM_JOB_CPUS_PER_NODE: countsOf(facts.listCpuHosts),
    SLURM_GPUS_ON_NODE: facts.gpusPerNode,
    SLURM_GPUS_PER_NODE: facts.gpusPerNode,
    SLURM_GPUS: `$((${facts.nodes} * ${facts.gpusPerNode}))`,
    SLURM_MEM_PER_NODE: facts.mebibytesPerNode,
    SLURM_MEM_PER_CPU: facts.mebibytesPerCpu,
    SLURM_TMPDIR: facts.scratch,
  };
}

function target(job: ConvertedJob): TargetDialect {
  return {
    facts: factsOf(job),
    launcher: "srun",
    array: {
      firstIndex: 1,
      write(array) {
        if (array.ranges.some(({ last }) => last > USUAL_LAST_INDEX))
          job.notes.push(
            `Slurm takes an index above ${USUAL_LAST_INDEX} only if the site has raised MaxArraySize`,
          );
        return { array: rangesText(array.ranges) + capText(array) };
      },
    },
    paths: {
      fills: { id: "%A", job: "%j", index: "%a", name: "%x", user: "%u", host: "%N" },
      pad: (pattern, width) => pattern.replace("%", `%${width}`),
      // A backslash anywhere turns all patterns off.
      text: (text) => (text.includes("\\") ? undefined : text.replaceAll("%", "%%")),
      adds: "if-asked",
      write: ({ output, errors, appends }) => ({
        output,
        error: errors,
        "open-mode": appends ? "append" : undefined,
      }),
    },
    directory: (chdir) => ({ chdir }),
    mail: ({ events, to }) => ({ "mail-type": events.join(",").toUpperCase() || undefined, "mail-user": to }),
    // Always ALL: without it, srun's tasks would lose what the script itself sets.
    exports({ entries }) {
      const values = entries.filter((entry) => entry.includes("="));
      return { export: values.length > 0 ? ["ALL", ...values].join(",") : undefined };
    },
    hold: { hold: true },
    dependencies(dependencies) {
      const conditions = afterWords(dependencies);
      return conditions && { dependency: conditions.join(",") };
    },
  };
}

function factsOf({ shape, open }: ConvertedJob): Partial<Facts> {
  const tasks = `\${SLURM_NTASKS:-${shape.tasks}}`;
  const cpusPerTask = `\${SLURM_CPUS_PER_TASK:-${shape.cpusPerTask}}`;
  const product = shape.cpusPerTask === 1 ? tasks : `$((${tasks} * ${cpusPerTask}))`;
  // Only a step knows where tasks go that need not be spread evenly.
  const listTaskHosts =
    open || shape.tasks % shape.nodes > 0
      ? "srun printenv SLURMD_NODENAME | sort"
      : repeated('scontrol show hostnames "$SLURM_JOB_NODELIST"', shape.tasksPerNode);
  return {
    id: "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}",
    job: "${SLURM_JOB_ID}",
    index: "${SLURM_ARRAY_TASK_ID-}",
    name: "${SLURM_JOB_NAME}",
    submitDirectory: "${SLURM_SUBMIT_DIR:-$PWD}",
    submitHost: "${SLURM_SUBMIT_HOST}",
    queue: "${SLURM_JOB_PARTITION}",
    nodes: `\${SLURM_JOB_NUM_NODES:-${shape.nodes}}`,
    tasks,
    cpusPerTask,
    cpus: shape.tasks === 1 ? cpusPerTask : product,
    ...((open || shape.nodes > 1) && { listTaskHosts }),
  };
}
