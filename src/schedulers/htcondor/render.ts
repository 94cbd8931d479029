import { unsupported } from "../../errors.js";
import { quoted } from "../../units/words.js";
import {
  type Context,
  extraOptions,
  gpuModel,
  jobName,
  leaveOut,
  listSafe,
  mebibytes,
  noteUneven,
  type Renderer,
  sized,
  takeExtra,
  taskCountVariables,
  USUAL_FIELDS,
  type Written,
} from "../kit/render.js";
import { interpreter, scriptParts } from "../kit/write-directives.js";

type Commands = [command: string, value: string][];

/** Runs its first argument, once the escapes in it are read, under the interpreter that the others name. */
export const UNPACK = 'script=`printf %b "$1"`; shift; exec "$@" -c "$script"';

/** The commands that say what runs. */
export const PROGRAM = ["executable", "transfer_executable", "arguments"];

export const htcondorRenderer: Renderer = {
  fields: {
    ...USUAL_FIELDS,
    partition: "noted",
    account: "written",
    qos: "noted",
    constraint: "written",
    exclusive: "noted",
    requeue: "written",
    signal: "noted",
    image: "written",
  },
  render: renderHtcondor,
  inBody: PROGRAM,
};

function renderHtcondor(context: Context): Written {
  const { request, shape, work } = context;
  if (request.requeue === false) leaveOut(context, ["requeue"], "it always restarts an evicted job");
  noteUneven(context);
  const wanted: [string, string | number | false | null | undefined][] = [
    ["batch_name", jobName(context, (name) => name.replace(/["\\]|\$(?=\$)/g, "_"))],
    ...universe(context),
    ["request_cpus", shape.cpusPerNode],
    ["request_gpus", shape.gpusPerNode],
    [
      "require_gpus",
      gpuModel(context) && `regexp("${listSafe(context, "gpuType", /^\w[\w. -]*$/)}", DeviceName, "i")`,
    ],
    [
      "request_memory",
      shape.memoryBytesPerNode && sized(mebibytes(context, shape.memoryBytesPerNode), ["MB", "GB"]),
    ],
    // Not allowed_execute_duration, which 23.9 does not enforce for a job with no file transfer.
    ["allowed_job_duration", shape.timeSeconds],
    ["accounting_group", listSafe(context, "account")],
    ["requirements", request.constraint],
  ];
  const own = wanted.flatMap(([key, value]): Commands => (value ? [[key, literal(String(value))]] : []));
  const written = [...own.map(([key]) => key), "queue"];
  for (const [key, value] of [...context.extras]) {
    // Submit commands ignore case, and a switch is written out.
    context.extras.delete(key);
    const special = [...written, ...PROGRAM, "environment"].includes(key.toLowerCase());
    context.extras.set(special ? key.toLowerCase() : key, typeof value === "boolean" ? [`${value}`] : value);
  }
  const variables = environment(context);
  const jobs = takeExtra(context, "queue").at(-1);
  // A submit file's own program comes back among the extras, and stays unless a command replaces it.
  const kept = PROGRAM.flatMap((key) =>
    takeExtra(context, key).map((value): Commands[0] => [key, unbroken(value)]),
  );
  const keeps = !work.command && (work.from === "htcondor" || !work.body) && kept.length > 0;
  // An extra is in HTCondor's own language, so its macros, such as $(Process), are meant.
  const extras = extraOptions(context, written, (key, value = "") => [key, unbroken(value)]) as Commands;
  const description = [...own, ...variables, ...extras];
  const text = (commands: Commands): string => commands.map(([key, value]) => `${key} = ${value}\n`).join("");
  return {
    args: description.map(([key, value]) => `${key}=${value}`),
    description,
    directives: () => text(description),
    script() {
      const start = keeps ? kept : program(context);
      return `${text([...start, ...description])}queue${jobs ? ` ${unbroken(jobs)}` : ""}\n`;
    },
  };
}

function universe(context: Context): [string, string | number | undefined][] {
  const { request, shape, notes } = context;
  const image = listSafe(context, "image", /^[^\s"'$\\]+$/);
  if (shape.nodes === 1) {
    const isFile = /^[./]|:\/\/|\.sif$/.test(image ?? "");
    const docker = String(context.extras.get("universe")).toLowerCase() === "docker";
    return docker
      ? [["docker_image", image]]
      : [["container_image", image && (isFile ? image : `docker://${image}`)]];
  }
  if (request.image) leaveOut(context, ["image"], "its parallel universe runs no containers");
  notes.push(
    "several nodes need HTCondor's parallel universe, which runs only in a pool with a dedicated scheduler, and may put them on one machine",
  );
  return [
    ["universe", "parallel"],
    ["machine_count", shape.nodes],
  ];
}

/** There is one `environment`, so the user's own is joined to allot's. */
function environment(context: Context): Commands {
  const { shape } = context;
  const own = takeExtra(context, "environment").at(-1);
  if (shape.nodes * shape.cpusPerNode === 1) return own ? [["environment", unbroken(own)]] : [];
  const ours = taskCountVariables(context);
  // Without quotes it is in the old form, whose separator is a semicolon.
  if (own && !/^".*"$/.test(own)) return [["environment", `${own};${ours.join(";")}`]];
  return [["environment", `"${[own?.slice(1, -1), ...ours].filter(Boolean).join(" ")}"`]];
}

/** A submit file holds no script and no line break, so whatever is not a plain command travels escaped. */
function program(context: Context): Commands {
  const { work, profile } = context;
  if (!work.command && !work.body) {
    throw unsupported(
      "an HTCondor submit file needs something to run",
      "give a command, or ask for directives",
    );
  }
  let words = ["/usr/bin/env", ...(work.command ?? [])];
  if (
    !work.command ||
    profile.setup.length > 0 ||
    words.some((word) => /\p{Cc}|\$\$/u.test(word)) ||
    /^-|=/.test(words[1] ?? "")
  ) {
    const { shebang, text } = scriptParts(context);
    const escaped = text.replace(
      /[\\$]|[^ -\uffff]/g,
      (char) => `\\0${char.charCodeAt(0).toString(8).padStart(3, "0")}`,
    );
    words = ["/bin/sh", "-c", UNPACK, "sh", escaped, ...interpreter(shebang)];
  }
  const quote = (word: string): string => (/^[^\s']+$/.test(word) ? word : `'${word.replaceAll("'", "''")}'`);
  return [
    ["executable", String(words[0])],
    ["transfer_executable", "false"],
    ["arguments", literal(`"${words.slice(1).map(quote).join(" ").replaceAll('"', '""')}"`)],
  ];
}

/** Text in which condor_submit expands nothing. */
export function literal(text: string): string {
  // It has no escape for $$, which is expanded later, when the job is matched.
  if (text.includes("$$"))
    throw unsupported(`HTCondor cannot hold ${quoted(text)} as text`, "leave out the $$");
  return unbroken(text.replaceAll("$", "$(DOLLAR)"));
}

function unbroken(value: string): string {
  if (!/\\\s*$/.test(value)) return value;
  throw unsupported(
    `in a submit file, ${quoted(value)} would swallow the next line`,
    "leave out its last backslash",
  );
}
