import {
  afterWords,
  type CommonOptions,
  fillsBy,
  type Path,
  readAfterWords,
  splitPath,
} from "../kit/common-options.js";
import {
  type ConvertedJob,
  type Converter,
  describeBy,
  repeated,
  type ScriptOptions,
  type TargetDialect,
} from "../kit/convert.js";
import { gnuOption } from "../kit/render.js";

const TAG = /\{\{(id|jobid|name|node\.name)[.\w]*\}\}/g;
const FILLS = fillsBy({ id: "id", jobid: "id", name: "name", "node.name": "host" });

const MEANINGS = {
  "begin-time": "the earliest start",
  urgency: "the priority",
  setattr: "the job's attribute",
  setopt: "the job shell's option",
  "conf broker-opts dump": "the set-up of the job's own Flux",
  "env env-remove env-file": "the rule for variables",
  rlimit: "the limit on each process",
  flags: "the submission's flags",
  "add-file": "copying files",
};

export const fluxConverter: Converter = {
  source: {
    read,
    variables: (facts) => ({
      FLUX_JOB_ID: facts.job,
      FLUX_ENCLOSING_ID: facts.job,
      FLUX_JOB_NAME: facts.name,
      FLUX_JOB_NNODES: facts.nodes,
      FLUX_JOB_SIZE: facts.tasks,
      FLUX_JOB_TMPDIR: facts.scratch,
    }),
    indexVariables: [],
    ownVariables: /^FLUX_/,
    misleadsMpi: ["FLUX_JOB_ID"],
    launchers: ["flux"],
    commands: [],
    describe: describeBy(MEANINGS, gnuOption),
  },
  target,
};

function read(options: ScriptOptions, { shape }: ConvertedJob): CommonOptions {
  // A batch job's tasks are its brokers, one on each node.
  const pathOf = (text: string | undefined): Path | undefined =>
    splitPath(text?.replace(/\{\{(nnodes|size|ntasks)\}\}/g, `${shape.nodes}`), TAG, FILLS);
  const errors = pathOf(options.last("error"));
  const conditions = options.all("dependency").map((text) => text.replace(/^afterstart:/, "after:"));
  return {
    input: pathOf(options.last("input")),
    output: pathOf(options.last("output")),
    errors,
    joined: !errors,
    appends: options.matching("setopt", /^output\.mode=(append|truncate)$/).at(-1) === "append",
    directory: pathOf(options.last("cwd")),
    // Flux fills in a value that has a $ or a tag.
    exports: { all: true, entries: options.matching("env", /^(?!.*\{\{)(\w+(?:=[^$]*)?)$/) },
    held: options.matching("urgency", /^(0|hold)$/).length > 0,
    ...readAfterWords(conditions),
  };
}

function target({ shape }: ConvertedJob): TargetDialect {
  const hosts = "flux hostlist --expand --delimiter=, instance | tr , '\\n'";
  return {
    facts: {
      // In decimal, since scripts reckon with their id, as for a port or a seed.
      id: "$(flux job id ${FLUX_ENCLOSING_ID:-$(flux getattr jobid)})",
      ...(shape.nodes > 1 && { listTaskHosts: repeated(hosts, shape.tasksPerNode) }),
    },
    launcher: "flux run",
    paths: {
      fills: { id: "{{id.dec}}" },
      text: (text) => (text.includes("{{") ? undefined : text),
      adds: "if-asked",
      write: ({ output, errors, appends }) => ({
        output,
        error: errors,
        setopt: appends ? "output.mode=append" : undefined,
      }),
    },
    exports({ entries }) {
      const values = entries.filter((entry) => entry.includes("="));
      return { env: values.length > 0 ? values : undefined };
    },
    hold: { urgency: "hold" },
    dependencies(dependencies) {
      const conditions = afterWords(dependencies);
      return conditions && { dependency: conditions.map((text) => text.replace(/^after:/, "afterstart:")) };
    },
  };
}
