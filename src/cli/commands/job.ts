import { openHost } from "../../host/host.js";
import { type Detection, detect, detectWithTime } from "../../job/job.js";
import type { Job, Limit } from "../../job/types.js";
import { showMemory } from "../../units/memory.js";
import { formatTime } from "../../units/time.js";
import { type Command, JSON_FLAG } from "../command.js";
import { print, printJson, sayWarnings, table } from "../output.js";
import { printField } from "../views/field.js";

export const jobCommand: Command = {
  summary: "Show the CPUs, memory and GPUs that this process may use",
  usage: "[FIELD] [--explain] [--json]",
  details: "FIELD is any key of the JSON, and prints that value alone.",
  flags: { explain: { help: "list every limit that was found, and mark the one that won" }, ...JSON_FLAG },
  maxArgs: 1,
  argChoices: [
    "cpus",
    "memoryBytes",
    "gpus",
    "gpuIds",
    "hosts",
    "headHost",
    "port",
    "rank",
    "worldSize",
    "scratchDir",
    "id",
  ],
  examples: ["allot job", "allot job --explain", 'make -j"$(allot job cpus)"'],
  run(call) {
    const [field] = call.args;
    const needsTime = field === undefined || field === "timeLeftSeconds";
    const found = (needsTime ? detectWithTime : detect)(openHost(call.env));
    sayWarnings(found.job.warnings);
    if (call.has("explain") && !call.has("json")) {
      const limits = found.job.limits.filter(({ resource }) => resource === field);
      print(limits.length > 0 ? explain(limits) : `${describe(found)}\n${explain(found.job.limits)}`);
    } else if (field !== undefined) return printField(found.job, field, call.has("json"));
    else if (call.has("json")) printJson(found.job);
    else print(describe(found));
    return 0;
  },
};

const LABELS: Record<Limit["resource"], string> = { cpus: "CPUs", memoryBytes: "Memory", gpus: "GPUs" };

function describe({ job, allocation, cpu, installedMemory, survey }: Detection): string {
  const installed = survey?.cards.reduce((all, { slices }) => all + (slices.length || 1), 0) ?? 0;
  const ids = job.gpuIds.length > 0 ? ` (${job.gpuIds.join(",")})` : "";
  const gpus = job.gpus === null ? "unknown" : `${job.gpus} of ${Math.max(installed, job.gpus)}`;
  const several = job.hosts.length > 1;
  const hosts =
    job.hosts.length > 8
      ? `${job.hosts.slice(0, 8).join(", ")}, … (${job.hosts.length})`
      : job.hosts.join(", ");
  const shares = table([
    [LABELS.cpus, `${job.cpus} of ${cpu.installed}`, job.sources.cpus],
    [
      LABELS.memoryBytes,
      `${showMemory(job.memoryBytes)} of ${showMemory(installedMemory)}`,
      job.sources.memoryBytes,
    ],
    [LABELS.gpus, gpus, job.sources.gpus + ids],
  ]);
  const facts = [
    job.kind === "task" &&
      `Rank ${job.rank} of ${job.worldSize}; on this node, ${job.localRank} of ${job.localWorldSize}`,
    (several || job.kind === "login") && `Hosts: ${hosts}`,
    (several || job.worldSize > 1) && `Head: ${job.headHost}:${job.port}`,
    job.timeLeftSeconds !== null && `Time left: ${formatTime(job.timeLeftSeconds)}`,
  ];
  return `${heading(job, Boolean(allocation.interactive))}\n${shares}${facts.map((fact) => (fact ? `${fact}\n` : "")).join("")}`;
}

function heading({ scheduler, kind, id, name, arrayIndex, host }: Job, interactive: boolean): string {
  const what = {
    task: "A task",
    batch: interactive ? "A shell" : "The batch script",
    login: "The login shell",
    local: "This process",
  }[kind];
  if (scheduler === "local") return `${what} on ${host}, with no scheduler`;
  const details = [name !== id && name, arrayIndex !== null && `array index ${arrayIndex}`]
    .filter(Boolean)
    .join(", ");
  return `${what} of ${scheduler} job${id ? ` ${id}` : ""}${details && ` (${details})`} on ${host}`;
}

function explain(limits: readonly Limit[]): string {
  const rows = limits.map(({ resource, value, source, won }) => [
    `${won ? "*" : " "} ${LABELS[resource]}`,
    resource === "memoryBytes" ? showMemory(value) : `${Number(value.toFixed(2))}`,
    source,
  ]);
  return `Limits (* won):\n${table(rows)}`;
}
