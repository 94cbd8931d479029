import {
  type CommonOptions,
  fillsBy,
  HOME,
  mailByLetters,
  mailLetters,
  onlyRange,
  type Path,
  rangesText,
  readArray,
  splitPath,
  variableEntries,
} from "../kit/common-options.js";
import {
  type ConvertedJob,
  type Converter,
  describeBy,
  type Facts,
  hostCounts,
  orElse,
  type ScriptOptions,
  slotFacts,
  type TargetDialect,
  type VariableValue,
} from "../kit/convert.js";
import { withUsualNames } from "../kit/output-names.js";
import { qsubOption } from "./options.js";

const FILLS = fillsBy({ JOB_ID: "id", TASK_ID: "index", JOB_NAME: "name", USER: "user", HOSTNAME: "host" });

const MEANINGS = {
  a: "the earliest start",
  dl: "the latest start",
  "A P": "the account or project",
  ar: "the reservation",
  R: "reserving slots while it waits",
  l: "the site's resource",
  "soft-l": "the preferred resource",
  "soft-q": "the preferred queue",
  masterq: "the first node's queue",
  "p js": "the priority",
  binding: "the binding to cores",
  "c ckpt": "checkpointing",
  notify: "the signal before a kill",
  "ac dc sc": "the job's context",
  sync: "waiting for the job's end",
  now: "starting at once or never",
  w: "checking the request",
  "b shell": "how the script is started",
  jsv: "the script that verifies it",
  jc: "the job class",
};

export const gridengineConverter: Converter = {
  source: {
    read,
    variables,
    indexVariables: ["SGE_TASK_ID"],
    ownVariables: /^SGE_/,
    startsAtHome: true,
    launchers: ["qrsh"],
    commands: ["qsub", "qstat", "qdel", "qacct", "qalter", "qconf", "qhost"],
    describe: describeBy(MEANINGS, qsubOption),
  },
  target,
};

function read(options: ScriptOptions, { notes }: ConvertedJob): CommonOptions {
  const array = readArray(options.last("t"), options.last("tc"));
  const files = {
    output: pathOf(options.last("o")),
    errors: pathOf(options.last("e")),
    joined: /^y/i.test(options.last("j") ?? ""),
  };
  const here = options.has("cwd");
  // The request has what the parallel environment meant.
  options.all("pe");
  options.has("terse");
  return {
    array,
    input: pathOf(options.last("i")),
    ...withUsualNames(files, { indexAfter: array && ".", notes }),
    appends: true,
    directory: pathOf(options.last("wd")) ?? (here ? undefined : HOME),
    shell: options.last("S")?.replace(/^[\w.-]*:|,.*/g, ""),
    mail: mailByLetters(options.all("m").join(""), options.all("M").join(",") || undefined),
    exports: { all: options.has("V"), entries: variableEntries(options.all("v")) },
    held: options.has("h"),
    dependencies: variableEntries(options.all("hold_jid")).map((job) => ({ after: "end", job })),
    otherConditions: options.all("hold_jid_ad").map((jobs) => `-hold_jid_ad ${jobs}`),
  };
}

function pathOf(text: string | undefined): Path | undefined {
  // A variable's name ends where a known one does, as in $JOB_NAME_$JOB_ID.
  return splitPath(text?.replace(/^[\w.-]*:/, ""), /\$\{?(JOB_ID|TASK_ID|JOB_NAME|USER|HOSTNAME)\}?/g, FILLS);
}

function variables(facts: Facts): Record<string, VariableValue> {
  return {
    JOB_ID: facts.id,
    JOB_NAME: facts.name,
    REQUEST: facts.name,
    QUEUE: facts.queue,
    NSLOTS: facts.cpus,
    NHOSTS: facts.nodes,
    PE_HOSTFILE: { fileOf: hostCounts(facts.listCpuHosts, ', "all.q", "UNDEFINED"') },
    SGE_TASK_ID: orElse(facts.index, "undefined"),
    SGE_TASK_FIRST: orElse(facts.firstIndex, "undefined"),
    SGE_TASK_LAST: orElse(facts.lastIndex, "undefined"),
    SGE_TASK_STEPSIZE: orElse(facts.indexStep, "undefined"),
    SGE_O_WORKDIR: facts.submitDirectory,
    SGE_CWD_PATH: facts.directory,
    SGE_O_HOST: facts.submitHost,
    SGE_O_HOME: facts.home,
    SGE_O_LOGNAME: facts.user,
    SGE_O_PATH: "${PATH}",
    SGE_O_SHELL: "${SHELL-}",
    SGE_ACCOUNT: facts.account,
    TMPDIR: facts.scratch,
  };
}

function target(job: ConvertedJob): TargetDialect {
  return {
    facts: {
      id: "${JOB_ID}",
      index: "${SGE_TASK_ID#undefined}",
      name: "${JOB_NAME}",
      submitDirectory: "${SGE_O_WORKDIR}",
      submitHost: "${SGE_O_HOST}",
      queue: "${QUEUE}",
      scratch: "${TMPDIR}",
      ...slotFacts(job, "NSLOTS", `awk '{ for (i = 0; i < $2; i++) print $1 }' "$PE_HOSTFILE"`),
    },
    array: {
      firstIndex: 1,
      write: (array) =>
        (onlyRange(array)?.first ?? 0) > 0
          ? { t: rangesText(array.ranges), tc: array.maxRunning }
          : undefined,
    },
    paths: {
      fills: {
        id: "$JOB_ID",
        index: "$TASK_ID",
        name: "$JOB_NAME",
        user: "$USER",
        host: "$HOSTNAME",
        home: "$HOME",
      },
      text: (text) => (/[$:,"'#\\\s]/.test(text) ? undefined : text),
      adds: "always",
      write: ({ output, errors, joined }) => ({ o: output, e: errors, j: joined ? "y" : undefined }),
    },
    directory: (wd) => (/^\/[\w./+-]*$/.test(wd) ? { wd } : undefined),
    mail: (mail) => ({ m: mailLetters(mail), M: mail.to }),
    exports: ({ all, entries }) => ({ V: all || undefined, v: entries.join(",") || undefined }),
    hold: { h: true },
    dependencies(dependencies) {
      const canWait = dependencies.every(
        ({ after, job }) => /^(success|end)$/.test(after) && /^[\w.*+-]+$/.test(job),
      );
      if (!canWait) return undefined;
      if (dependencies.some(({ after }) => after === "success"))
        job.notes.push(
          "Grid Engine starts the job when those that it waits for have ended, even if they failed",
        );
      return { hold_jid: dependencies.map(({ job }) => job).join(",") };
    },
  };
}
