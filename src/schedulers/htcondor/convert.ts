import { unsupported } from "../../errors.js";
import { quoted } from "../../units/words.js";
import {
  arraySize,
  type CommonOptions,
  type JobArray,
  type MailEvent,
  onlyRange,
  type Path,
  readArray,
  splitPath,
} from "../kit/common-options.js";
import {
  type ConvertedJob,
  type Converter,
  describeBy,
  orElse,
  type ScriptOptions,
  type TargetDialect,
} from "../kit/convert.js";
import { expandMacros } from "./parse-commands.js";
import { JOB_VARIABLES, splitArguments } from "./parse-program.js";
import { PROGRAM } from "./render.js";

const NOTIFICATIONS: Record<string, MailEvent[]> = {
  always: ["end", "fail"],
  complete: ["end"],
  error: ["fail"],
};

const MEANINGS = {
  log: "the log of the job's events",
  universe: "the universe",
  "requirements require_gpus": "the requirement on machines",
  rank: "the preference among machines",
  request_disk: "the local disk space",
  priority: "the priority",
  "transfer_input_files transfer_output_files transfer_output_remaps": "copying files",
  "max_retries retry_until on_exit_remove on_exit_hold": "what to do when it fails",
  "periodic_hold periodic_release periodic_remove": "the rule for holding or removing it",
  accounting_group_user: "the user to charge",
  environment: "a variable that differs from job to job",
  batch_name: "the name",
};

export const htcondorConverter: Converter = {
  source: {
    read,
    variables: (facts) => ({
      CONDOR_CLUSTER: facts.id,
      CONDOR_PROCESS: orElse(facts.index, "0"),
      CONDOR_SUBMIT_DIR: facts.submitDirectory,
      _CONDOR_SCRATCH_DIR: facts.scratch,
    }),
    indexVariables: [],
    ownVariables: /^_CONDOR_/,
    makesBody: true,
    launchers: [],
    commands: ["condor_submit", "condor_q", "condor_chirp"],
    describe: describeBy(MEANINGS, (key, value = "") => [key, "=", value]),
  },
  target,
};

function read(options: ScriptOptions): CommonOptions {
  const typed = [...options.left].map(([key, values]): [string, string] => [
    key.toLowerCase(),
    String([values].flat().at(-1)),
  ]);
  const commands = new Map(typed.map(([key, value]) => [key, { line: 0, key, value }]));
  const macros = new Set(typed.flatMap(([, value]) => value.toLowerCase().match(/(?<=\$\()\w+/g) ?? []));
  options.left.clear();
  for (const [key, value] of typed) options.left.set(key, [value]);
  const take = (...keys: string[]): string => expandMacros(options.last(...keys) ?? "", commands);
  const [output, errors] = [pathOf(take("output")), pathOf(take("error"))];
  const getenv = take("getenv");
  const common: CommonOptions = {
    array: readQueue(take("queue"), take("max_materialize")),
    input: pathOf(take("input")),
    output,
    // HTCondor drops errors that have no file. Elsewhere they would be mixed into the output.
    errors: errors ?? (output && ["condor-", { fill: "job" }, ".err"]),
    joined: !errors && !output,
    directory: pathOf(take("initial_dir", "initialdir")),
    mail: {
      events: NOTIFICATIONS[take("notification").toLowerCase()] ?? [],
      to: take("notify_user") || undefined,
    },
    exports: {
      all: /^true$/i.test(getenv),
      entries: [
        ...(/^(true|false)$/i.test(getenv) ? [] : (getenv.match(/\w+/g) ?? [])),
        ...readEntries(options, take),
      ],
    },
    held: /^true$/i.test(take("hold")),
  };
  // The body has the program, and the file's own macros are filled in. Elsewhere, jobs see the submitter's files.
  options.all(
    ...PROGRAM,
    ...macros,
    "should_transfer_files",
    "when_to_transfer_output",
    "stream_output",
    "stream_error",
  );
  return common;
}

function readQueue(text: string, cap: string): JobArray | undefined {
  if (text === "" || text === "1") return undefined;
  if (/^[1-9]\d*$/.test(text)) return readArray(`0-${Number(text) - 1}`, cap || undefined);
  throw unsupported(
    `${quoted(`queue ${text}`)} makes a job for each item of a list, which only HTCondor can do`,
    "give the items to allot submit --each, or write queue N and use $(Process)",
  );
}

function readEntries(options: ScriptOptions, take: (key: string) => string): string[] {
  const text = take("environment");
  const entries = text.startsWith('"') ? splitArguments(text) : text.split(";").map((entry) => entry.trim());
  const varying = entries.filter((entry) => entry.includes("$("));
  if (varying.length > 0) options.left.set("environment", varying);
  return entries.filter((entry) => entry !== "" && !entry.includes("$("));
}

function pathOf(text: string): Path | undefined {
  return splitPath(text, /\$\((\w+)\)/g, ([, macro = ""]) => {
    if (!Object.hasOwn(JOB_VARIABLES, macro.toLowerCase())) return undefined;
    return { fill: /^cluster/i.test(macro) ? "id" : "index" };
  });
}

function target({ notes }: ConvertedJob): TargetDialect {
  const attribute = (name: string): string => `$(sed -n 's/^${name} = //p' "$_CONDOR_JOB_AD")`;
  return {
    facts: { id: attribute("ClusterId"), index: attribute("ProcId") },
    array: {
      firstIndex: 0,
      write(array) {
        const { first, step } = onlyRange(array) ?? {};
        return first === 0 && step === 1
          ? { queue: arraySize(array), max_materialize: array.maxRunning }
          : undefined;
      },
    },
    paths: {
      fills: { id: "$(Cluster)", index: "$(Process)" },
      text: (text) => (/[$\\]/.test(text) ? undefined : text),
      // With no file, HTCondor would throw the output away.
      write: ({ output = "condor-$(Cluster).$(Process).out", errors = output }) => ({
        output,
        error: errors,
      }),
    },
    mail({ events, to }) {
      if (events.includes("begin"))
        notes.push("mail at the job's start has no counterpart on HTCondor, and is left out");
      const onFailure = events.includes("fail") ? "Error" : undefined;
      return { notification: events.includes("end") ? "Complete" : onFailure, notify_user: to };
    },
    exports({ all, entries }) {
      const values = entries.filter((entry) => entry.includes("="));
      const names = entries.filter((entry) => !entry.includes("="));
      return {
        getenv: all ? "true" : names.join(",") || undefined,
        environment: values.length > 0 ? `"${values.join(" ")}"` : undefined,
      };
    },
    hold: { hold: "true" },
  };
}
