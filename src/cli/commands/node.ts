import type { Gpu } from "../../node/gpu.js";
import { getNode, type NodeInfo } from "../../node/node.js";
import { showMemory } from "../../units/memory.js";
import { shellQuote } from "../../units/shell.js";
import { count } from "../../units/words.js";
import { type Command, JSON_FLAG } from "../command.js";
import { print, printJson, sayWarnings, table } from "../output.js";
import { printField } from "../views/field.js";

export const nodeCommand: Command = {
  summary: "Show what is installed in this machine, whatever the job holds",
  usage: "[FIELD] [--json]",
  details: "FIELD is any key of the JSON, and prints that value alone.",
  flags: JSON_FLAG,
  maxArgs: 1,
  argChoices: ["cpus", "cores", "sockets", "numaNodes", "memoryBytes", "gpus", "cards", "cloud"],
  examples: ["allot node", "allot node cores"],
  run(call) {
    const found = getNode({ env: call.env });
    const [field] = call.args;
    sayWarnings(found.warnings);
    if (field !== undefined) return printField(found, field, call.has("json"));
    if (call.has("json")) printJson(found);
    else print(describe(found));
    return 0;
  },
};

const UNKNOWN = "unknown";

function describe({
  host,
  cpus,
  cores,
  sockets,
  numaNodes,
  memoryBytes,
  gpus,
  cards,
  cloud,
}: NodeInfo): string {
  const layout = [
    cores && count(cores, "core"),
    sockets && count(sockets, "socket"),
    numaNodes && count(numaNodes, "NUMA node"),
  ]
    .filter(Boolean)
    .join(", ");
  const summary = table([
    ["Host", host],
    ...(cloud ? [["Cloud", `${cloud.provider} ${cloud.instanceType ?? ""}`]] : []),
    ["CPUs", layout ? `${cpus} (${layout})` : `${cpus}`],
    ["Memory", showMemory(memoryBytes)],
    ["GPUs", `${gpus ?? UNKNOWN}`],
  ]);
  const header = ["GPU", "VENDOR", "MODEL", "MEMORY", "NUMA", "DRIVER", "UUID"];
  const suggested = Object.entries(cloud?.suggestedEnv ?? {}).map(
    ([name, value]) => `  export ${name}=${shellQuote(value)}\n`,
  );
  return [
    summary,
    cards.length > 0 && table([header, ...cards.flatMap(rows)]),
    suggested.length > 0 &&
      `This node has EFA. For NCCL, with the aws-ofi-nccl plugin:\n${suggested.join("")}`,
  ]
    .filter(Boolean)
    .join("\n");
}

function rows({
  index,
  vendor,
  model,
  memoryBytes,
  numaNode,
  driver,
  uuid,
  reachable,
  unusable,
  slices,
}: Gpu): string[][] {
  const size = (bytes: number | null): string => (bytes === null ? UNKNOWN : showMemory(bytes));
  const access = reachable ? (unusable ? `(passed over: ${unusable})` : "") : "(cannot be opened from here)";
  return [
    [
      `${index}`,
      vendor,
      model ?? UNKNOWN,
      size(memoryBytes),
      `${numaNode ?? "-"}`,
      driver ?? UNKNOWN,
      uuid ?? "-",
      access,
    ],
    ...slices.map((slice) => ["", "", `  MIG ${slice.profile}`, size(slice.memoryBytes), "", "", slice.uuid]),
  ];
}
