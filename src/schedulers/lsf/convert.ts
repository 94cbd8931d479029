import { badInput } from "../../errors.js";
import { MiB, parseMemory, showMemory } from "../../units/memory.js";
import {
  type CommonOptions,
  capText,
  type Dependency,
  fillsBy,
  type MailEvent,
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
import { dashOption } from "../kit/render.js";

/** Outside these, a size with no unit cannot have been in the unit that was guessed. */
const LEAST_BYTES = 100 * MiB;
const MOST_BYTES = 4 * 1024 ** 4;

const CONDITIONS: Record<Dependency["after"], string> = {
  start: "started",
  success: "done",
  failure: "exit",
  end: "ended",
};

const MAIL_SWITCHES: Record<MailEvent, string> = { begin: "B", end: "N", fail: "Ne" };

const MEANINGS = {
  b: "the earliest start",
  t: "the latest end",
  We: "the estimated time",
  c: "the limit on CPU time",
  "M v": "the limit on memory",
  "C D F S T p": "the limit on each process",
  m: "the hosts to use",
  R: "the requirement on hosts",
  rusage: "the site's resource",
  span: "the spread over hosts",
  gpu: "the GPUs' setting",
  "a app": "the site's application profile",
  "alloc_flags core_isolation smt jsm csm": "the nodes' set-up",
  "G g Lp sla": "the group",
  U: "the reservation",
  sp: "the priority",
  "E Ep": "the command before or after the job",
  "f data stage": "copying files",
  "ext extsched": "the external scheduler's option",
  "I Ip Is XF": "running interactively",
  K: "waiting for the job's end",
  Q: "the exit codes that requeue it",
  Jd: "the description",
  outdir: "the output directory",
};

export const lsfConverter: Converter = {
  source: {
    read,
    refuseGuesses: refuseAbsurdMemory,
    variables,
    indexVariables: ["LSB_JOBINDEX"],
    ownVariables: /^(LSB|LSF|LS)_(?!COLORS)/,
    launchers: ["jsrun", "blaunch", "lrun", "mpirun.lsf", "poe", "aprun"],
    commands: ["bsub", "bjobs", "bkill", "bpeek", "bhist", "bwait", "jslist", "jswait"],
    describe: describeBy(MEANINGS, (key, value) =>
      key === "rusage" || key === "span" ? ["-R", `${key}[${value}]`] : dashOption(key, value),
    ),
  },
  target,
};

function read(options: ScriptOptions, job: ConvertedJob & { original: string | undefined }): CommonOptions {
  // With no reservation, the limit is what the request's memory was read from.
  if (job.original && !/^#BSUB.*\bmem ?=/m.test(job.original)) options.all("M");
  const [appends, appendsErrors] = [!options.left.has("oo"), !options.left.has("eo")];
  const [output, errors] = [pathOf(options.last("o", "oo")), pathOf(options.last("e", "eo"))];
  const exported = variableEntries([options.last("env") ?? "all"]);
  // It starts the job from a login shell's variables, and not the submitter's.
  const isLogin = options.last("L") !== undefined;
  const events = (Object.keys(MAIL_SWITCHES) as MailEvent[]).filter((event) =>
    options.has(MAIL_SWITCHES[event]),
  );
  const isFile = (path: Path): boolean => !String(path.at(-1)).endsWith("/");
  const named = (path: Path | undefined, ending: string): Path | undefined =>
    path && (isFile(path) ? path : [...path, { fill: "job" }, ending]);
  return {
    array: readArray(options.last("array")),
    input: pathOf(options.last("i", "is")),
    output: named(output, ".out"),
    errors: named(errors, ".err"),
    joined: !errors,
    appends,
    appendsErrors,
    directory: pathOf(options.last("cwd")),
    makesDirectory: true,
    mail: { events, to: options.last("u") },
    exports: {
      all: exported.includes("all") && !isLogin,
      entries: exported.filter((entry) => !/^(all|none|~.*)$/.test(entry)),
    },
    held: options.has("H"),
    ...readConditions(options.last("w")),
  };
}

function refuseAbsurdMemory({
  request,
  profile,
  original,
}: ConvertedJob & { original: string | undefined }): void {
  const memory = request.memory ?? request.memoryPerCpu;
  const isBare = original === undefined || /^#BSUB.*(-M ?|\bmem ?= ?)["']?[\d.]+(?![\w.])/m.test(original);
  if (!memory || profile.lsf.memoryUnit || !isBare) return;
  const bytes = parseMemory(memory);
  if (bytes >= LEAST_BYTES && bytes <= MOST_BYTES) return;
  throw badInput(
    `the script's memory has no unit, and in LSF's usual one it is ${showMemory(bytes)}, which can hardly be meant`,
    "give --memory, or set memory_unit under [lsf] in a profile to the old site's LSF_UNIT_FOR_LIMITS",
  );
}

function pathOf(text: string | undefined): Path | undefined {
  return splitPath(text, /%([JIU])/g, fillsBy({ J: "id", I: "index", U: "user" }));
}

/** Only conditions that must all hold. A bare job is one that must succeed. */
function readConditions(text: string | undefined): Pick<CommonOptions, "dependencies" | "otherConditions"> {
  const dependencies: Dependency[] = [];
  for (const term of text?.split("&&") ?? []) {
    const bare = term.replace(/["'\s]/g, "");
    const [, word = "done", job = bare] = /^(\w+)\((.*)\)$/.exec(bare) ?? [];
    const after = (Object.keys(CONDITIONS) as Dependency["after"][]).find(
      (kind) => CONDITIONS[kind] === word,
    );
    if (!after || !/^[\w.*+-]+$/.test(job)) return { otherConditions: [String(text)] };
    dependencies.push({ after, job });
  }
  return { dependencies };
}

function variables(facts: Facts): Record<string, VariableValue> {
  return {
    LSB_JOBID: facts.id,
    LSB_BATCH_JID: facts.job,
    LSB_JOBNAME: facts.name,
    LSB_QUEUE: facts.queue,
    LSB_PROJECT_NAME: facts.account,
    LSB_JOBINDEX: orElse(facts.index, "0"),
    LSB_JOBINDEX_END: facts.lastIndex,
    LSB_JOBINDEX_STEP: facts.indexStep,
    LS_SUBCWD: facts.submitDirectory,
    LS_EXECCWD: facts.directory,
    LSB_OUTDIR: facts.submitDirectory,
    LSB_SUB_HOST: facts.submitHost,
    LSB_SUB_USER: facts.user,
    LSB_DJOB_NUMPROC: facts.tasks,
    LSB_MAX_NUM_PROCESSORS: facts.tasks,
    LSB_HOSTS: `$(${facts.listTaskHosts} | paste -sd' ' -)`,
    LSB_MCPU_HOSTS: `$(${hostCounts(facts.listTaskHosts)} | paste -sd' ' -)`,
    LSB_DJOB_HOSTFILE: { fileOf: facts.listTaskHosts },
    LSB_DJOB_RANKFILE: { fileOf: facts.listTaskHosts },
  };
}

function target(job: ConvertedJob): TargetDialect {
  return {
    facts: {
      id: "${LSB_JOBID}",
      index: "${LSB_JOBINDEX#0}",
      // An element's name has its index in brackets.
      name: "${LSB_JOBNAME%%\\[*}",
      submitDirectory: "${LS_SUBCWD}",
      submitHost: "${LSB_SUB_HOST}",
      queue: "${LSB_QUEUE}",
      ...slotFacts(job, "LSB_DJOB_NUMPROC", 'cat "$LSB_DJOB_HOSTFILE"'),
    },
    array: {
      firstIndex: 1,
      write: (array) =>
        array.ranges.every(({ first }) => first > 0)
          ? { array: `[${rangesText(array.ranges)}]${capText(array)}` }
          : undefined,
    },
    paths: {
      fills: { id: "%J", index: "%I" },
      text: (text) => (/[%$`"'#\\]/.test(text) ? undefined : text),
      adds: "if-asked",
      // With no file, LSF would mail the output.
      write: ({ output = "lsf-%J.out", errors, appends }) =>
        appends || output === "lsf-%J.out" ? { o: output, e: errors } : { oo: output, eo: errors },
    },
    directory: (cwd) => (/^\/[\w./+-]*$/.test(cwd) ? { cwd } : undefined),
    mail({ events, to }) {
      // -N covers a failure too.
      const needed = events.filter((event) => event !== "fail" || !events.includes("end"));
      return { ...Object.fromEntries(needed.map((event) => [MAIL_SWITCHES[event], true])), u: to };
    },
    exports({ entries }) {
      const values = entries.filter((entry) => entry.includes("="));
      return { env: values.length > 0 ? ["all", ...values].join(", ") : undefined };
    },
    hold: { H: true },
    dependencies: (dependencies) =>
      dependencies.every(({ job }) => /^[\w.*+-]+$/.test(job))
        ? { w: dependencies.map(({ after, job }) => `${CONDITIONS[after]}(${job})`).join(" && ") }
        : undefined,
  };
}
