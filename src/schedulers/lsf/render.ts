import { parseSignal } from "../../request/signal.js";
import {
  type Context,
  dashOption,
  extraOptions,
  gpuModel,
  jobName,
  keysOf,
  leaveOut,
  listSafe,
  mebibytes,
  minutes,
  noteUneven,
  optionsFrom,
  type Renderer,
  sized,
  takeExtra,
  taskCountVariables,
  USUAL_FIELDS,
  type Written,
} from "../kit/render.js";
import { quoteSimply, withHeader } from "../kit/write-directives.js";

export const lsfRenderer: Renderer = {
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
  render: renderLsf,
};

function renderLsf(context: Context): Written {
  const { request, shape } = context;
  const slots = shape.nodes * shape.cpusPerNode;
  const warning = request.signal ? parseSignal(request.signal) : undefined;
  const limit = shape.timeSeconds && minutes(context, shape.timeSeconds);
  noteUneven(context);
  const own = context.extras.get("M");
  if (own && shape.memoryBytesPerNode) {
    context.notes.push(`the extra option M ${own} stays the job's limit, whatever memory is reserved`);
  }
  const options = optionsFrom(
    [
      ["J", name(context)],
      ["n", slots],
      ...requirements(context).map((text): [string, string] => ["R", text]),
      ["gpu", gpus(context)],
      ["W", limit && `${Math.floor(limit / 60)}:${String(limit % 60).padStart(2, "0")}`],
      ["q", listSafe(context, "partition", /^\w[\w., -]*$/)?.replace(/ *, */g, " ")],
      ["P", request.account],
      ["x", request.exclusive],
      [request.requeue ? "r" : "rn", request.requeue !== undefined],
      ["wa", warning?.name],
      ["wt", warning && minutes(context, warning.seconds, "the warning's time")],
      // Without "all", -env would keep the user's other variables from the job.
      [
        "env",
        slots > 1 &&
          [takeExtra(context, "env").at(-1) ?? "all", ...taskCountVariables(context)]
            .join(", ")
            .replace(/^none, /, ""),
      ],
    ],
    dashOption,
  );
  return withHeader(context, [...options, ...extraOptions(context, keysOf(options), dashOption)], {
    marker: "#BSUB",
    // A script that is piped to bsub may pass through a shell.
    quote: (word) => (/[$`\\]/.test(word) ? undefined : quoteSimply(word)),
    directive: /^\s*#\s*BSUB/,
    scansAll: true,
  });
}

/** Brackets in a name would make an array, so an array's range comes as an extra. */
function name(context: Context): string | undefined {
  const own = jobName(context, (text) => text.replace(/[[\]"'#$`\\]/g, "_"));
  const range = takeExtra(context, "array").at(-1);
  return range ? `${own ?? "job"}${range}` : own;
}

function requirements(context: Context): string[] {
  const { request, shape, extras } = context;
  const open = extras.get("span") === false && !request.nodes && shape.nodes === 1;
  const span =
    takeExtra(context, "span").at(-1) ?? (shape.nodes > 1 ? `ptile=${shape.cpusPerNode}` : "hosts=1");
  const usage = takeExtra(context, "rusage");
  // The unit and the scope are each a site's setting unless they are written out.
  if (shape.memoryBytesPerNode) {
    usage.unshift(`mem=${sized(mebibytes(context, shape.memoryBytesPerNode), ["MB", "GB"])}/host`);
  }
  const selectable = /^[^[\]"'#$`\\]+$/.test(request.constraint ?? "");
  if (!selectable) leaveOut(context, ["constraint"], "write what goes inside select[]");
  return [
    ...(open ? [] : [`span[${span}]`]),
    ...(usage.length > 0 ? [`rusage[${usage.join(":")}]`] : []),
    ...(selectable ? [`select[${request.constraint?.replace(/&+/g, "&&").replace(/\|+/g, "||")}]`] : []),
    ...takeExtra(context, "R"),
  ];
}

function gpus(context: Context): string | undefined {
  const settings = takeExtra(context, "gpu");
  if (context.shape.gpusPerNode === 0) {
    if (settings.length > 0)
      context.notes.push("the extra option gpu is left out, since no GPUs are asked for");
    return undefined;
  }
  const model = gpuModel(context) ? [`gmodel=${listSafe(context, "gpuType")}`] : [];
  // Unless the site says otherwise, LSF lets other jobs onto the same cards.
  const own = settings.some((setting) => /(^|:)(mode|j_exclusive)=/.test(setting)) ? [] : ["j_exclusive=yes"];
  return [`num=${context.shape.gpusPerNode}/host`, ...own, ...model, ...settings].join(":");
}
