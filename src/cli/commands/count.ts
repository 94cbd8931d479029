import { AllotError } from "../../errors.js";
import { readUserFile } from "../../host/user-file.js";
import { MAX_JSON_BYTES, parseDocuments } from "../../request/documents.js";
import { countGpus, type GpuCount } from "../../schedulers/kubernetes/count/count.js";
import { showMemory } from "../../units/memory.js";
import { count as counted } from "../../units/words.js";
import { type Command, JSON_FLAG } from "../command.js";
import { print, printJson, sayNotes, table } from "../output.js";

export const countCommand: Command = {
  summary: "Count the GPUs in Kubernetes manifests or resource lists",
  usage: "FILE... [--quiet] [--json]",
  details: `
FILE is YAML or JSON; - is standard input. The count is of all pods that run at once.
Give a Kubeflow TrainJob with its runtime, and a pod with its resource claims.`,
  flags: { quiet: { short: "q", help: "print only the number; exit 1 if it is unknown" }, ...JSON_FLAG },
  examples: [
    "allot count job.yaml",
    "allot count trainjob.yaml runtime.yaml",
    "kubectl get nodes -o json | allot count -",
  ],
  maxArgs: Infinity,
  run(call) {
    const { isatty } = require("node:tty") as typeof import("node:tty");
    if (call.args.length === 0 && isatty(0)) {
      throw new AllotError("usage", "count needs a file", {
        hint: "write allot count FILE, or - for standard input",
      });
    }
    const files = (call.args.length > 0 ? call.args : ["-"]).map((path) =>
      readUserFile(path, MAX_JSON_BYTES),
    );
    const documents = files.flatMap(({ text, name }) => {
      const found = parseDocuments(text, { name });
      if (found.length > 0) return found;
      throw new AllotError("bad-input", `${name} is empty`, { hint: "give a manifest or a resource list" });
    });
    const result = countGpus(documents, { name: files.length === 1 ? files[0]?.name : undefined });
    if (call.has("json")) {
      printJson(result);
      return 0;
    }
    print(call.has("quiet") ? `${result.gpus ?? "unknown"}\n` : describe(result));
    sayNotes(result.notes);
    return call.has("quiet") && result.gpus === null ? 1 : 0;
  },
};

function describe({ gpus, workloads, resources, accelerators }: GpuCount): string {
  const show = (amount: number | null): string => (amount === null ? "unknown GPUs" : counted(amount, "GPU"));
  const rows = resources.map(({ workload, name, amount, counted: isCounted, reason }) => {
    const bytes = amount !== null && /^(memory|ephemeral-storage|hugepages-.*)$/.test(name);
    const verdict = amount === null ? "unknown" : isCounted ? "counted" : "skipped";
    return [workload, name, bytes ? showMemory(amount) : String(amount ?? "?"), verdict, reason];
  });
  const several = workloads.length > 1;
  const totals = workloads
    .filter(({ pods }) => several || pods !== 1)
    .map((each) => [
      each.name,
      each.pods === 1 ? "" : `${counted(each.pods, "pod")} with ${show(each.gpusPerPod)} each`,
      show(each.gpus),
    ]);
  const others = Object.entries(accelerators).map(([name, amount]) => `, and ${amount} ${name}`);
  const sections = [
    `${show(gpus)}${others.join("")}\n`,
    table(totals),
    table(several ? rows : rows.map((row) => row.slice(1))),
  ];
  return sections.filter(Boolean).join("\n");
}
