import { unsupported } from "../../errors.js";
import { countsTasks } from "../../request/shape.js";
import { parseSignal } from "../../request/signal.js";
import { parseMemory } from "../../units/memory.js";
import { sum } from "../../units/numbers.js";
import {
  type Context,
  clock,
  extraOptions,
  gnuOption,
  gpuModel,
  keysOf,
  listSafe,
  mebibytes,
  minutes,
  type Option,
  optionsFrom,
  type Renderer,
  sized,
  takeExtra,
  USUAL_FIELDS,
  type Written,
} from "../kit/render.js";
import { quoteWithEscapes, withHeader } from "../kit/write-directives.js";
import { gpuEntry, longOptions, shortOption } from "./options.js";

export const slurmRenderer: Renderer = {
  fields: {
    ...USUAL_FIELDS,
    partition: "written",
    account: "written",
    qos: "written",
    constraint: "written",
    exclusive: "written",
    requeue: "written",
    signal: "written",
    image: "noted",
  },
  render: renderSlurm,
};

function renderSlurm(context: Context): Written {
  const { request, shape, extras } = context;
  for (const [key, value] of [...extras]) {
    const [only, other] = key.length === 1 ? [shortOption(key)] : longOptions(key);
    extras.delete(key);
    extras.set(only && !other ? only.name : key, value);
  }
  const options = optionsFrom(
    [
      ["job-name", request.name],
      ["nodes", nodes(context)],
      ["ntasks", countsTasks(request) && shape.tasks],
      ["ntasks-per-node", countsTasks(request) && shape.nodes > 1 && shape.tasksPerNode],
      ["cpus-per-task", (request.cpus ?? request.cpusPerTask ?? request.cpusPerNode) && shape.cpusPerTask],
      ["mincpus", shape.cpusPerNode > shape.tasksPerNode * shape.cpusPerTask && shape.cpusPerNode],
      ...devices(context),
      ...memory(context),
      ["time", time(context)],
      ["partition", request.partition],
      ["account", request.account],
      ["qos", request.qos],
      ["constraint", constraint(context)],
      // A script's --exclusive=user would still share the nodes; only topo asks for more.
      ["exclusive", request.exclusive && (takeExtra(context, "exclusive").at(-1) === "topo" ? "topo" : true)],
      [request.requeue ? "requeue" : "no-requeue", request.requeue !== undefined],
      ["signal", signal(context)],
    ],
    gnuOption,
  );
  const written = keysOf(options);
  if (shape.gpusPerNode > 0) written.push("gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket");
  if (shape.memoryBytesPerNode) written.push("mem", "mem-per-cpu", "mem-per-gpu");
  return withHeader(context, [...options, ...extraOptions(context, written, gnuOption)], {
    marker: "#SBATCH",
    quote: quoteWithEscapes,
    directive: /^#(SBATCH|SLURM)/,
    // sbatch also obeys other schedulers' directives, even below the first command.
    forScript: ({ text }): Option[] =>
      /^#(PBS|BSUB)/m.test(text) && !extras.has("ignore-pbs") ? [["--ignore-pbs"]] : [],
  });
}

/** A script may have left the count to Slurm, or given a range or a list. That holds until the request says otherwise. */
function nodes(context: Context): number | string | undefined {
  const { request, shape, extras } = context;
  const extra = extras.get("nodes");
  const choices = /^\d+[-,][\d,:-]+$/.test(String(extra)) ? String(extra).split(",") : undefined;
  const least = choices?.reduce((fewest, part) => Math.min(fewest, Number.parseInt(part, 10)), Infinity);
  if (extra !== false && least === undefined) return shape.nodes;
  extras.delete("nodes");
  if (extra === false) return request.nodes || shape.nodes > 1 ? shape.nodes : undefined;
  return least === shape.nodes ? String(extra) : shape.nodes;
}

/** Always per node: GPUs per task would bind each task to its card, which breaks NCCL. */
function devices(context: Context): [string, string][] {
  const { request, shape, profile } = context;
  const entries = takeExtra(context, "gres").flatMap((list) => list.split(","));
  const others = entries.filter((entry) => !gpuEntry(entry));
  const mixed = entries.filter((entry) => gpuEntry(entry));
  if (mixed.length === 1 || (mixed.length > 1 && (request.gpus ?? request.gpusPerNode) === undefined)) {
    throw unsupported("GPUs in the extra option gres would not be counted", "ask for them by gpusPerNode");
  }
  // Several models on one node fit no field, so a script's own list stays for as long as it agrees.
  if (mixed.length > 0) {
    const agrees = sum(mixed.map((entry) => gpuEntry(entry)?.count ?? 0)) === shape.gpusPerNode;
    if (agrees && !request.gpuType) return [["gres", entries.join(",")]];
    context.notes.push(`the extra option gres ${mixed.join(",")} gives way to the request's own GPUs`);
  }
  if (shape.gpusPerNode === 0) return [["gres", others.join(",")]];
  const typed = profile.slurm.gpuTypeAs === "gres" && request.gpuType;
  const amount = typed ? `${listSafe(context, "gpuType")}:${shape.gpusPerNode}` : `${shape.gpusPerNode}`;
  if (profile.slurm.gpuOption === "gres") return [["gres", [`gpu:${amount}`, ...others].join(",")]];
  return [
    ["gpus-per-node", amount],
    ["gres", others.join(",")],
  ];
}

function memory(context: Context): [string, string][] {
  const text = context.request.memory ?? context.request.memoryPerCpu;
  if (!text) return [];
  if (String(context.extras.get("mem")) === "0") context.extras.delete("mem");
  return [[context.request.memory ? "mem" : "mem-per-cpu", sized(mebibytes(context, parseMemory(text)))]];
}

function time(context: Context): string | undefined {
  const { timeSeconds } = context.shape;
  if (!timeSeconds) return undefined;
  if (String(context.extras.get("time")) === "0") context.extras.delete("time");
  const seconds = minutes(context, timeSeconds) * 60;
  return seconds < 86400 ? clock(seconds) : `${Math.floor(seconds / 86400)}-${clock(seconds % 86400)}`;
}

function constraint(context: Context): string | undefined {
  const own = context.request.constraint;
  if (context.profile.slurm.gpuTypeAs !== "constraint" || !gpuModel(context)) return own;
  const model = listSafe(context, "gpuType");
  return own ? `${own.includes("|") ? `(${own})` : own}&${model}` : model;
}

/** `B:` signals the batch script, which `allot run` passes on. A script's own choice of target is kept. */
function signal(context: Context): string | undefined {
  if (!context.request.signal) return undefined;
  const { name, seconds } = parseSignal(context.request.signal);
  if (seconds > 65535) {
    throw unsupported("Slurm warns at most 65535 seconds before the time limit", "ask for a later warning");
  }
  const own = takeExtra(context, "signal").at(-1);
  return own?.replace(/^\w*:/, "") === `${name}@${seconds}` ? own : `B:${name}@${seconds}`;
}
