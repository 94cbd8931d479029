import type { Data } from "../../../request/data.js";
import { parsePositive } from "../../../units/numbers.js";
import { quoted } from "../../../units/words.js";
import { field, listAt, mapAt, textAt, wholeAt, wrongField } from "../fields.js";
import { type Manifest, objectLabel, type Workload } from "../manifest.js";
import { mergeBlocks } from "../pod.js";

const STEP = "trainer.kubeflow.org/trainjob-ancestor-step";

export function isRuntime(object: Data): boolean {
  return object.kind === "TrainingRuntime" || object.kind === "ClusterTrainingRuntime";
}

export function runtimeOf(object: Data, manifest: Manifest): Data | undefined {
  if (object.kind !== "TrainJob") return undefined;
  const kind = textAt(object, "spec.runtimeRef.kind") ?? "ClusterTrainingRuntime";
  return manifest.find(kind, textAt(object, "spec.runtimeRef.name"), object);
}

/** A Kubeflow TrainJob merged over its runtime, or either alone: the training nodes, and the runtime's other jobs. */
export function trainingOf(
  object: Data,
  manifest: Manifest,
  notes: Set<string>,
): { nodes: Workload; others: Data[] } {
  const label = objectLabel(object);
  const runtime = isRuntime(object) ? object : runtimeOf(object, manifest);
  const missingRuntime = runtime ? undefined : (textAt(object, "spec.runtimeRef.name") ?? "");
  if (missingRuntime !== undefined) {
    notes.add(
      `${label}: its runtime ${quoted(missingRuntime)} is not in the input, and may add resources or nodes`,
    );
  }
  const trainer = mapAt(object, "spec.trainer", label);
  const policy = mapAt(runtime, "spec.mlPolicy", label);
  const jobs = listAt(runtime, "spec.template.spec.replicatedJobs", label);
  // Under MPI the launcher carries the trainer's label, and the job called `node` does the work.
  const labelled = jobs.find((job) => mapAt(job, "template.metadata.labels", label)[STEP] === "trainer");
  const main = jobs.find(isNode) ?? labelled ?? jobs.at(-1);
  const launcher = field(policy, "mpi.runLauncherAsNode") === true ? labelled : undefined;

  const spec = mapAt(main, "template.spec.template.spec", label);
  const containers = listAt(spec, "containers", label);
  const base = containers.find(isNode) ?? containers[0] ?? {};
  const merged = {
    ...base,
    image: trainer.image ?? base.image,
    command: trainer.command ?? base.command,
    args: trainer.args ?? base.args,
    env: [...listAt(base, "env", label), ...listAt(trainer, "env", label)],
    resources: mergeBlocks(mapAt(base, "resources", label), mapAt(trainer, "resourcesPerNode", label), label),
  };
  const nodes: Workload = {
    label,
    object,
    pods: wholeAt(trainer, "numNodes", label) ?? wholeAt(policy, "numNodes", label) ?? 1,
    spec: { ...spec, containers: [merged, ...containers.filter((container) => container !== base)] },
    parent: mapAt(main, "template.spec", label),
    podsUnknown: runtime || trainer.numNodes !== undefined ? undefined : "its runtime sets numNodes",
    missingRuntime,
    tasksPerNode: tasksOf(trainer, policy, label),
    // Kubeflow reads an MPI runtime's 1, which is also its default, that way.
    taskPerGpu:
      policy.mpi !== undefined &&
      trainer.numProcPerNode === undefined &&
      (textAt(policy, "mpi.numProcPerNode") ?? "1") === "1",
  };
  return { nodes, others: jobs.filter((job) => job !== main && job !== launcher) };
}

function isNode({ name }: Data): boolean {
  return name === "node" || name === "trainer-node" || name === "trainer";
}

/** `auto`, `cpu` and `gpu` leave the count to the framework. */
function tasksOf(trainer: Data, policy: Data, where: string): number | undefined {
  const text = [trainer, policy.torch, policy.mpi, policy.flux]
    .map((holder) => textAt(holder, "numProcPerNode"))
    .find((found) => found !== undefined);
  if (text === undefined || /^(auto|cpu|gpu)$/.test(text)) return undefined;
  const tasks = parsePositive(text);
  if (tasks === undefined)
    throw wrongField(where, `numProcPerNode is ${quoted(text)}`, "write a positive whole number");
  return tasks;
}
