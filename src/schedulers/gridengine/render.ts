import { unsupported } from "../../errors.js";
import { parseSignal } from "../../request/signal.js";
import { quoted } from "../../units/words.js";
import {
  type Context,
  clock,
  dashOption,
  extraOptions,
  gpuModel,
  jobName,
  keysOf,
  leaveOut,
  listSafe,
  mebibytes,
  noteUneven,
  type Option,
  optionsFrom,
  type Renderer,
  refuseTwice,
  sized,
  takeExtra,
  taskCountVariables,
  USUAL_FIELDS,
  type Written,
} from "../kit/render.js";
import { interpreter, quoteSimply, type ScriptParts, withHeader } from "../kit/write-directives.js";
import { dividesAmongSlots, qsubArity, qsubOption } from "./options.js";

export const gridengineRenderer: Renderer = {
  fields: {
    ...USUAL_FIELDS,
    partition: "written",
    account: "written",
    qos: "noted",
    constraint: "written",
    exclusive: "written",
    requeue: "written",
    signal: "written",
    image: "noted",
  },
  render: renderGridEngine,
};

function renderGridEngine(context: Context): Written {
  const { request, shape, profile, work, extras } = context;
  const slots = shape.nodes * shape.cpusPerNode;
  noteUneven(context);
  const variables = [
    ...taskCountVariables(context),
    ...(shape.nodes > 1 ? [`ALLOT_NODES=${shape.nodes}`] : []),
  ];
  const options = [
    ...optionsFrom([["N", jobName(context, mendName)]], dashOption),
    ...environment(context, slots),
    ...complexes(context).map((item) => ["-l", item]),
    ...optionsFrom(
      [
        ["q", listSafe(context, "partition", /^[\w.*@,|!&()+-]+$/)],
        [profile.gridengine.accountAs === "project" ? "P" : "A", listSafe(context, "account")],
        ["r", request.requeue !== undefined && (request.requeue ? "y" : "n")],
        ["v", slots > 1 && variables.join(",")],
      ],
      dashOption,
    ),
  ];
  const written = keysOf(options).filter((key) => key !== "v");
  return withHeader(context, [...options, ...extraOptions(context, written, qsubOption)], {
    marker: "#$",
    quote: quoteSimply,
    directive: /^#\$/,
    scansAll: true,
    // Left alone, Grid Engine starts in the home directory, and may ignore the #! line.
    forScript: (parts): Option[] =>
      work.from === "gridengine"
        ? []
        : optionsFrom(
            [
              ["cwd", !extras.has("cwd") && !extras.has("wd")],
              ["S", !extras.has("S") && shellOf(parts, context)],
            ],
            dashOption,
          ),
  });
}

export function mendName(name: string): string {
  const mended = name.replace(/[/:@\\*?#"']|[^!-~]/gu, "_").slice(0, 500);
  return /^(\d|(none|all|template)$)/i.test(mended) ? `_${mended}` : mended;
}

function environment(context: Context, slots: number): Option[] {
  const { shape, profile, notes } = context;
  const { singleNodePe, multiNodePe } = profile.gridengine;
  const own = takeExtra(context, "pe").at(-1);
  if (own !== undefined && /\s/.test(own)) refuseTwice(context, ["pe"], "pe");
  const usual = shape.nodes > 1 ? multiNodePe.replace("{slots}", `${shape.cpusPerNode}`) : singleNodePe;
  if (shape.nodes > 1 && (own || !multiNodePe.includes("{slots}"))) {
    notes.push(
      `Grid Engine takes no node count: the job gets ${shape.nodes} nodes only if the allocation_rule of ` +
        `parallel environment ${own ?? usual} is ${shape.cpusPerNode}; a profile's multi_node_pe can name one that is`,
    );
  }
  return slots > 1 || own ? [["-pe", own ?? usual, `${slots}`]] : [];
}

function complexes(context: Context): string[] {
  const { request, shape, profile, extras } = context;
  const site = profile.gridengine;
  const items: string[] = [];
  if (shape.gpusPerNode > 0) items.push(`${site.gpuComplex}=${gpus(context)}`);
  if (gpuModel(context)) {
    if (site.gpuTypeComplex)
      items.push(`${site.gpuTypeComplex}=${listSafe(context, "gpuType", /^[\w.*|+-]+$/)}`);
    else leaveOut(context, ["gpuType"], "a profile's gpu_type_complex can name one");
  }
  if (shape.memoryBytesPerNode) {
    // What is counted per job is taken from the first host alone.
    if (!site.memoryPerSlot && shape.nodes > 1) context.notes.push(onlyFirstHost(site.memoryComplex));
    const each = mebibytes(context, shape.memoryBytesPerNode, site.memoryPerSlot ? shape.cpusPerNode : 1);
    items.push(`${site.memoryComplex}=${sized(each)}`);
  }
  if (shape.timeSeconds) items.push(`h_rt=${clock(shape.timeSeconds)}`);
  items.push(...warning(context));
  if (request.exclusive) items.push(`${site.exclusiveComplex}=true`);

  const more = takeExtra(context, "l");
  if (/^[\w.-]+(=[^\s,]+)?(,[\w.-]+(=[^\s,]+)?)*$/.test(request.constraint ?? ""))
    more.push(String(request.constraint));
  else leaveOut(context, ["constraint"], "write complexes, such as arch=lx-amd64");
  // An extra that is no option of qsub can only be a complex.
  for (const [key, value] of [...extras]) {
    if (qsubArity(key) !== undefined || key.startsWith("soft-") || value === false) continue;
    more.push(`${key}=${value === true ? value : value.at(-1)}`);
    extras.delete(key);
  }
  const nameOf = (item: string): string => item.replace(/=.*/, "");
  for (const item of more.flatMap((list) => list.split(/[,\s]+/)))
    refuseTwice(context, items.map(nameOf), nameOf(item));
  return [...items, ...more];
}

function gpus({ shape, profile, notes }: Context): number {
  const { gpuComplex, gpuPerSlot } = profile.gridengine;
  const { gpusPerNode, cpusPerNode, nodes } = shape;
  if (!gpuPerSlot && nodes > 1) {
    throw unsupported(
      onlyFirstHost(gpuComplex),
      "ask for one node, or name a per-slot gpu_complex in a profile",
    );
  }
  const each = gpuPerSlot ? gpusPerNode / cpusPerNode : gpusPerNode;
  if (Number.isInteger(each)) return each;
  if (dividesAmongSlots(gpusPerNode, cpusPerNode)) {
    notes.push(
      `${gpuComplex} is counted per slot, so each of a node's ${cpusPerNode} slots asks for ${each}`,
    );
    return each;
  }
  throw unsupported(
    `Grid Engine counts ${gpuComplex} per slot, and ${gpusPerNode} does not divide exactly among ${cpusPerNode} slots`,
    "change the CPUs, or set gpu_per_slot = false in a profile if qconf -sc shows JOB or HOST for the complex",
  );
}

function onlyFirstHost(complex: string): string {
  return `Grid Engine counts ${complex} per job, and so reserves it on the job's first node only`;
}

/** The soft limit sends USR1. */
function warning(context: Context): string[] {
  const { request, shape, notes } = context;
  if (!request.signal) return [];
  const { name, seconds } = parseSignal(request.signal);
  if (name !== "USR1" || !shape.timeSeconds || shape.timeSeconds <= seconds) {
    leaveOut(context, ["signal"], "it can send USR1, within a time limit");
    return [];
  }
  if (seconds > 60)
    notes.push("after its warning, Grid Engine ends a job when the queue's notify time is up");
  return [`s_rt=${clock(shape.timeSeconds - seconds)}`];
}

/** `-S` takes a path with no arguments, so `env` cannot be used. */
function shellOf({ shebang }: ScriptParts, { work, notes }: Context): string | undefined {
  const [program = "", ...words] = interpreter(shebang);
  const isEnv = program.endsWith("/env");
  const shell = isEnv ? /^(ba)?sh$/.exec(words[0] ?? "")?.[0].replace(/^/, "/bin/") : program;
  const options = words.slice(isEnv ? 1 : 0).filter((word) => word !== "-l");
  if (work.from && (!shell || options.length > 0)) {
    notes.push(
      `a queue whose shell_start_mode is posix_compliant ignores ${quoted(shebang)}; name the program with -S, and set its options in the script`,
    );
  }
  return shell;
}
