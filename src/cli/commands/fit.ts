import { type Fit, fit as fitRequest, type PartitionFit } from "../../cluster/fit.js";
import { readInventory, titleOf } from "../../cluster/inventory.js";
import { AllotError } from "../../errors.js";
import { fullShapeOf, shapeOf } from "../../request/shape.js";
import { findScheduler, setUpHere } from "../../schedulers/find.js";
import { submititParameters } from "../../schedulers/slurm/submitit.js";
import { showMemory } from "../../units/memory.js";
import { parseScheduler, SCHEDULERS, type Scheduler } from "../../units/scheduler.js";
import { count } from "../../units/words.js";
import { type Call, type Command, JSON_FLAG } from "../command.js";
import {
  COMMON_FIELDS,
  REQUEST_FLAGS,
  type RequestCall,
  readRequest,
  SITE_FIELDS,
  TASK_FIELDS,
} from "../flags/request.js";
import { print, printJson, say, sayNotes, table } from "../output.js";
import { OUTPUT_FLAGS, printRequest, type RequestReport, reportRequest } from "../views/request.js";

export const fitCommand: Command = {
  summary: "Say where a request can run, and fill in its CPUs and memory",
  usage: "[FLAGS] [-- COMMAND]",
  details: `
It fills in a fair share of a node: 1 of 8 GPUs gets an eighth of the CPUs and memory.
With --format or a command, it prints only the request for the best partition.
--from names the cluster to ask, where --to writes for another. It exits with 1 if nothing fits.`,
  flags: {
    ...REQUEST_FLAGS,
    ...OUTPUT_FLAGS,
    format: { ...OUTPUT_FLAGS.format, choices: [...OUTPUT_FLAGS.format.choices, "submitit"] },
    from: { value: "NAME", help: "cluster", choices: SCHEDULERS },
    ...JSON_FLAG,
  },
  groups: {
    Common: [...COMMON_FIELDS, "gpu-type", "file", "format", "json"],
    "Several tasks or nodes": TASK_FIELDS,
    "The scheduler": ["to", "from", ...SITE_FIELDS, "signal", "requeue"],
  },
  takesCommand: true,
  examples: [
    "allot fit --gpus 1",
    "allot fit --nodes 2 --gpus-per-node 8 --tasks gpu --gpu-type h100 --time 12h",
    "sbatch $(allot fit --gpus 2 --format args) job.sh",
    "allot fit --partition gpu --gpus 4 --format submitit",
  ],
  async run(call) {
    const read = await readRequest(call);
    const { profile, request } = read;
    const from = clusterToAsk(call, read);
    // A profile's default partition is where jobs go when nothing else is said; here all are weighed.
    const inventory = await readInventory(from, read.own.partition, { env: call.env, profile });
    const result = fitRequest(request, inventory.partitions, from, profile);
    const { verdicts, best } = result;
    const notes = [...read.notes, ...inventory.notes, ...result.notes];
    const partitions = verdicts.map(({ partition, ...verdict }) => ({
      name: partition,
      ...verdict,
      shape: verdict.request && shapeOf(verdict.request),
    }));

    if (!best?.request) {
      if (call.has("json")) printJson({ fits: false, partition: null, request, notes, partitions });
      else if (!call.has("format") && call.args.length === 0) print(describe(result));
      else for (const { partition, reasons } of verdicts) say(`${partition}: ${reasons.join("; ")}`);
      if (!call.has("json")) sayNotes(notes);
      throw new AllotError("does-not-fit", `the request can never run on ${titleOf(from)}`, {
        hint: "see what it has with allot cluster",
      });
    }
    const to = call.has("to") ? (read.to ?? from) : from;
    const bare = call.has("format") || call.args.length > 0;
    const said = bare ? best.notes.map((note) => `${best.partition}: ${note}`) : [];
    const report = write(call, { ...read, request: best.request, to, notes: [...notes, ...said] }, bare);
    if (!bare && !call.has("json")) print(`${describe(result)}\n`);
    printRequest(call, report, { fits: true, partition: best.partition, partitions });
    return 0;
  },
};

/** `--to` names the cluster too, unless that scheduler is not set up here and another is. */
function clusterToAsk(call: Call, { profile, to, notes }: RequestCall): Scheduler {
  const from = call.text("from");
  if (from !== undefined) return parseScheduler(from, "--from");
  const found = findScheduler({ profile, env: call.env });
  if (!call.has("to") || !to) {
    notes.push(...found.notes);
    return found.scheduler;
  }
  const here = to === "local" || setUpHere(call.env).some(({ scheduler }) => scheduler === to);
  if (here || found.scheduler === "local" || found.scheduler === to) return to;
  notes.push(`this is sized for the ${found.scheduler} cluster; --from names another`);
  return found.scheduler;
}

function write(call: Call, read: RequestCall, bare: boolean): RequestReport {
  const { request, profile, to } = read;
  if (call.text("format") === "submitit") {
    const { parameters, notes } = submititParameters(request, profile);
    const output = `${JSON.stringify(parameters, null, 2)}\n`;
    if (call.args.length > 0) notes.push("submitit's parameters hold no command, so that is left out");
    return {
      scheduler: to,
      request,
      shape: shapeOf(request),
      args: [],
      output,
      notes: [...read.notes, ...notes],
    };
  }
  // With no image there is no manifest to show, but that need not hide the answer.
  const noImage = to === "kubernetes" && !(request.image ?? profile.kubernetes.image);
  if (!bare && noImage) return reportRequest("toml", read);
  return reportRequest(call.text("format"), bare ? read : { ...read, file: undefined }, call.args);
}

function describe({ verdicts, best }: Fit): string {
  const several = verdicts.filter(({ fits }) => fits).length > 1;
  const rows = verdicts.map((verdict) => [
    verdict.partition,
    verdict.fits ? `yes${several && verdict === best ? " (chosen)" : ""}` : "no",
    [...sizeOf(verdict), ...verdict.reasons, ...verdict.notes].join("; "),
  ]);
  return table([["PARTITION", "FITS", ""], ...rows]);
}

function sizeOf({ request }: PartitionFit): string[] {
  if (!request) return [];
  const { nodes, tasksPerNode, cpusPerTask, cpusPerNode, gpusPerNode, memoryBytesPerNode } =
    fullShapeOf(request);
  const parts = [
    gpusPerNode > 0 && count(gpusPerNode, `${request.gpuType ?? ""} GPU`.trim()),
    tasksPerNode > 1 ? `${tasksPerNode} tasks of ${count(cpusPerTask, "CPU")}` : count(cpusPerNode, "CPU"),
    memoryBytesPerNode && showMemory(memoryBytesPerNode),
  ];
  return [`${count(nodes, "node")}${nodes > 1 ? ", each" : ""} with ${parts.filter(Boolean).join(", ")}`];
}
