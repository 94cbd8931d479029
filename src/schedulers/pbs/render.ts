import { parseMemory } from "../../units/memory.js";
import { shellFamily } from "../kit/body.js";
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
  optionsFrom,
  type Renderer,
  refuseTwice,
  sized,
  takeExtra,
  taskCountVariables,
  USUAL_FIELDS,
  type Written,
} from "../kit/render.js";
import { quoteSimply, withHeader } from "../kit/write-directives.js";

const UNITS = ["mb", "gb"] as const;

export const pbsRenderer: Renderer = {
  fields: {
    ...USUAL_FIELDS,
    partition: "written",
    account: "written",
    qos: "written",
    constraint: "written",
    exclusive: "written",
    requeue: "written",
    signal: "noted",
    image: "noted",
  },
  render: renderPbs,
};

function renderPbs(context: Context): Written {
  const { request, shape, profile, work, extras } = context;
  const torque = profile.pbs.dialect === "torque";
  if (!torque) leaveOut(context, ["qos"]);
  const foreign = torque ? [] : [..."bdDFtTwx"].filter((key) => extras.get(key));
  if (foreign.length > 0) {
    context.notes.push(
      `only Torque has -${foreign.join(", -")}, and this is written for PBS Pro; a profile's dialect can say torque`,
    );
  }
  const more = takeExtra(context, "l");
  const items = torque ? torqueItems(context) : proItems(context);
  if (shape.timeSeconds) items.push(`walltime=${clock(shape.timeSeconds)}`);
  // qsub's options are single letters, so a longer extra can only be a resource.
  for (const [key, value] of [...extras]) {
    if (key.length === 1) continue;
    if (value !== false) more.push(`${key}=${value === true ? value : value.at(-1)}`);
    extras.delete(key);
  }
  const taken = [...items.map((item) => item.replace(/=.*/, "")), "select", "nodes"];
  for (const item of more.flatMap((list) => list.split(",")))
    refuseTwice(context, taken, item.replace(/=.*/, ""));

  const name = jobName(context, (text) =>
    text
      .replace(/[^\w+.-]/g, "_")
      .replace(/^[^a-z]/i, "j$&")
      .slice(0, 230),
  );
  const options = optionsFrom(
    [
      ["N", name],
      ...[...items, ...more].map((item): [string, string] => ["l", item]),
      ["q", listSafe(context, "partition", /^[\w@][\w.@:-]*$/)],
      ["A", request.account],
      ["n", torque && request.exclusive],
      ["r", rerunnable(context)],
      // A later -v replaces an earlier one, so there is only one.
      [
        "v",
        [
          ...(torque && shape.nodes * shape.cpusPerNode > 1 ? taskCountVariables(context) : []),
          ...takeExtra(context, "v"),
        ].join(","),
      ],
    ],
    dashOption,
  );
  noteStartAtHome(context);
  return withHeader(context, [...options, ...extraOptions(context, keysOf(options), dashOption)], {
    marker: "#PBS",
    quote: (word) => (word.includes("\\") ? undefined : quoteSimply(word)),
    directive: /^\s*#PBS/,
    // PBS starts a job in the home directory.
    prelude: work.from === "pbs" ? undefined : 'cd "$PBS_O_WORKDIR" || exit',
  });
}

function rerunnable(context: Context): string | false {
  const { requeue } = context.request;
  if (requeue === undefined) return false;
  if (requeue || !context.extras.get("J")) return requeue ? "y" : "n";
  context.notes.push("PBS refuses an array that may not be run again, so its elements may be requeued");
  return false;
}

/** Only a shell can run the line that leaves the home directory. */
function noteStartAtHome({ work: { body, from }, notes }: Context): void {
  if (!body || !from || from === "pbs" || shellFamily(body)) return;
  notes.push(
    "PBS starts the job in your home directory, and the script is not a shell's; make it go to PBS_O_WORKDIR, or use allot submit --file",
  );
}

/** One chunk for each node. Uneven tasks make two kinds of chunk. */
function proItems(context: Context): string[] {
  const { request, shape, profile } = context;
  const { nodes, tasks, tasksPerNode, cpusPerTask, cpusPerNode, gpusPerNode, memoryBytesPerNode } = shape;
  const shared: string[] = [];
  if (memoryBytesPerNode) shared.push(`mem=${sized(mebibytes(context, memoryBytesPerNode), UNITS)}`);
  if (gpusPerNode > 0) shared.push(`${profile.pbs.gpuResource}=${gpusPerNode}`);
  if (gpuModel(context)) {
    if (profile.pbs.gpuTypeResource)
      shared.push(`${profile.pbs.gpuTypeResource}=${listSafe(context, "gpuType")}`);
    else leaveOut(context, ["gpuType"], "a profile's gpu_type_resource can name one");
  }
  const more = [...features(context), ...takeExtra(context, "select").flatMap((list) => list.split(":"))].map(
    (item) => (item.includes("=") ? item : `${item}=True`),
  );
  const taken = ["ncpus", "mpiprocs", "ompthreads", ...shared.map((item) => item.replace(/=.*/, ""))];
  for (const item of more) refuseTwice(context, taken, item.replace(/=.*/, ""));

  const chunk = (count: number, each: number): string => {
    const cpus = request.cpusPerNode ? cpusPerNode : each * cpusPerTask;
    return [count, `ncpus=${cpus}`, `mpiprocs=${each}`, `ompthreads=${cpusPerTask}`, ...shared, ...more].join(
      ":",
    );
  };
  const full = tasks % nodes || nodes;
  const chunks = [
    chunk(full, tasksPerNode),
    ...(full < nodes ? [chunk(nodes - full, tasksPerNode - 1)] : []),
  ];
  // A script's pack would put all of the nodes' chunks on one.
  const place = takeExtra(context, "place")
    .flatMap((list) => list.split(":"))
    .filter((word) => word !== "pack" || nodes === 1);
  if (nodes > 1 && !place.some((word) => /^(free|pack|v?scatter)$/.test(word))) place.unshift("scatter");
  if (request.exclusive && !place.some((word) => word.startsWith("excl"))) place.push("exclhost");
  return [`select=${chunks.join("+")}`, ...(place.length > 0 ? [`place=${place.join(":")}`] : [])];
}

function torqueItems(context: Context): string[] {
  const { request, shape } = context;
  const { nodes, cpusPerNode, gpusPerNode, memoryBytesPerNode } = shape;
  noteUneven(context);
  const properties = [
    ...(gpusPerNode > 0 ? [`gpus=${gpusPerNode}`] : []),
    ...(gpuModel(context) ? [listSafe(context, "gpuType")] : []),
    ...features(context, /^[\w.-]+([&,:][\w.-]+)*$/),
    ...takeExtra(context, "select"),
  ];
  const items = [[`nodes=${nodes}`, `ppn=${cpusPerNode}`, ...properties].join(":")];
  // Torque's mem is for the whole job, and is not enforced on several nodes.
  if (request.memory && nodes === 1)
    items.push(`mem=${sized(mebibytes(context, parseMemory(request.memory)), UNITS)}`);
  else if (memoryBytesPerNode)
    items.push(`pmem=${sized(mebibytes(context, memoryBytesPerNode, cpusPerNode), UNITS)}`);
  if (request.qos) items.push(`qos=${listSafe(context, "qos")}`);
  return items;
}

function features(context: Context, pattern = /^[\w.-]+(=[\w.-]+)?([&,:][\w.-]+(=[\w.-]+)?)*$/): string[] {
  const { constraint = "" } = context.request;
  if (pattern.test(constraint)) return constraint.split(/[&,:]/);
  leaveOut(context, ["constraint"], "it can take only names that must all hold");
  return [];
}
