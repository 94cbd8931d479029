import { unsupported } from "../../errors.js";
import { parseSignal } from "../../request/signal.js";
import {
  type Context,
  extraOptions,
  gnuOption,
  gpuModel,
  keysOf,
  leaveOut,
  noteUneven,
  optionsFrom,
  type Renderer,
  taskCountVariables,
  USUAL_FIELDS,
  type Written,
} from "../kit/render.js";
import { quoteWithEscapes, withHeader } from "../kit/write-directives.js";

export const fluxRenderer: Renderer = {
  fields: {
    ...USUAL_FIELDS,
    partition: "written",
    account: "written",
    qos: "noted",
    constraint: "written",
    exclusive: "written",
    requeue: "noted",
    signal: "written",
    image: "noted",
  },
  render: renderFlux,
};

/** For `flux batch`. A slot is a node's whole share, since GPUs need not divide among its tasks. */
function renderFlux(context: Context): Written {
  const { request, shape, notes } = context;
  if (shape.memoryBytesPerNode && !request.exclusive) {
    throw unsupported("Flux does not schedule memory", "leave the memory out, or ask for exclusive nodes");
  }
  if (shape.memoryBytesPerNode)
    notes.push("Flux does not schedule memory; the job has whatever its nodes have");
  if (gpuModel(context)) leaveOut(context, ["gpuType"], "a constraint can name a property of the nodes");
  noteUneven(context);
  const warning = request.signal ? parseSignal(request.signal) : undefined;
  const variables = shape.nodes * shape.cpusPerNode > 1 ? taskCountVariables(context) : [];
  const options = optionsFrom(
    [
      ["job-name", request.name],
      ["nodes", shape.nodes],
      // With a node count and no slot count, Flux would take whole nodes.
      ["nslots", shape.nodes],
      ["cores-per-slot", shape.cpusPerNode],
      ["gpus-per-slot", shape.gpusPerNode],
      ["time-limit", shape.timeSeconds && duration(shape.timeSeconds)],
      ["queue", request.partition],
      ["bank", request.account],
      ["requires", request.constraint],
      ["exclusive", request.exclusive],
      ["signal", warning && `${warning.name}@${duration(warning.seconds)}`],
      ...variables.map((variable): [string, string] => ["env", variable]),
    ],
    gnuOption,
  );
  const written = [...keysOf(options).filter((key) => key !== "env"), "N", "n", "c"];
  return withHeader(context, [...options, ...extraOptions(context, written, gnuOption)], {
    marker: "# flux:",
    // Three quotes in a row would open a string of several lines.
    quote: (word) => (/["']{3}/.test(quoteWithEscapes(word)) ? undefined : quoteWithEscapes(word)),
    directive: /^\W*(flux|FLUX):/,
    scansAll: true,
  });
}

/** Flux takes one number and one unit. */
function duration(seconds: number): string {
  if (seconds % 3600 === 0) return `${seconds / 3600}h`;
  return seconds % 60 === 0 ? `${seconds / 60}m` : `${seconds}s`;
}
