import { type Data, isData } from "../../request/data.js";
import type { MutableRequest } from "../../request/fields.js";
import { type Dialects, USUAL_DIALECTS } from "../../request/profile-format.js";
import { Resources } from "../../request/resources.js";
import { fullShapeOf } from "../../request/shape.js";
import { within } from "../../request/values.js";
import { formatMemory } from "../../units/memory.js";
import { parsePositive, sum } from "../../units/numbers.js";
import { formatTime } from "../../units/time.js";
import { count } from "../../units/words.js";
import type { ParsedScript } from "../kit/parse.js";
import type { KeptTemplate, Parser } from "../kit/parser.js";
import { countParts, partOf } from "./count/count.js";
import { workloadsOf } from "./count/workloads.js";
import { field, listAt, textAt, wholeAt, wrongField } from "./fields.js";
import { type Manifest, objectLabel, openManifest, type Workload } from "./manifest.js";
import { bodyOf, variablesOf } from "./parse-container.js";
import { placementOf } from "./parse-placement.js";
import { podAmounts } from "./pod.js";
import { wholeUnits } from "./quantity.js";

export interface ManifestOptions {
  /** What messages call the input. */
  name?: string;
  profile?: Pick<Dialects, "kubernetes">;
}

/** Whether parsed documents are Kubernetes objects, and not a request file. */
export function isManifest(documents: readonly unknown[]): boolean {
  return documents
    .flat()
    .some((document) => isData(document) && ("kind" in document || "apiVersion" in document));
}

/** The request of the one Job, Pod, JobSet or TrainJob in a manifest. Each pod is a node. */
export function parseManifest(documents: readonly unknown[], options: ManifestOptions = {}): ParsedScript {
  const { name = "the manifest", profile = USUAL_DIALECTS } = options;
  return within(name, () => {
    const notes = new Set<string>();
    const manifest = openManifest(documents, name);
    const workload = mainWorkload(manifest, name, notes);
    const { label, object, spec, parent } = workload;
    const containers = listAt(spec, "containers", label);
    const container = mainContainer(workload);
    const variables = variablesOf(container, label);
    const deadlines = [spec, parent, object.spec].flatMap(
      (holder) => wholeAt(holder, "activeDeadlineSeconds", label) || [],
    );

    const request = new Resources({
      ...quantities(workload, manifest, variables, profile.kubernetes, notes),
      ...placementOf(workload, container, profile.kubernetes, notes),
      time: deadlines.length > 0 ? formatTime(Math.min(...deadlines)) : undefined,
      name:
        variables.get("ALLOT_JOB_NAME") ||
        (textAt(object, "metadata.name") ?? textAt(object, "metadata.generateName")?.replace(/-$/, "")),
      image: textAt(container, "image"),
    });
    noteCompletions(workload, notes);
    if (containers.length > 1)
      notes.add(
        `${label}: all containers' resources are added up, but only the command of ${container.name} is kept`,
      );
    const body = bodyOf(container, label, notes);
    return { request, notes: [...notes], body, scheduler: "kubernetes" };
  });
}

/** The same manifest's pod, whole. */
function keptTemplate(
  documents: readonly unknown[],
  name: string,
  profile: Pick<Dialects, "kubernetes">,
): KeptTemplate {
  const { cpusPerNode, memoryBytesPerNode, gpusPerNode } = fullShapeOf(
    parseManifest(documents, { name, profile }).request,
  );
  const notes = new Set<string>();
  const manifest = openManifest(documents, name);
  const workload = mainWorkload(manifest, name, notes);
  noteCompletions(workload, notes);
  const container = mainContainer(workload);
  const unlimited = ["cpu", "memory"].filter(
    (key) => field(container, `resources.requests.${key}`) && !field(container, `resources.limits.${key}`),
  );
  if (unlimited.length > 0)
    notes.add(
      `${workload.label} requests ${unlimited.join(" and ")} with no limit, so its tasks are planned for all that its node has; add resources.limits`,
    );
  for (const object of manifest.objects.filter((each) => each !== workload.object))
    notes.add(`${objectLabel(object)} is not created; if the pods need it, use kubectl apply`);
  const main = textAt(container, "name") ?? "main";
  const containers = listAt(workload.spec, "containers", name).map((each) =>
    each === container ? { ...each, name: main } : each,
  );
  return {
    template: {
      spec: { ...workload.spec, containers },
      main,
      amounts: { cpus: cpusPerNode, memoryBytes: memoryBytesPerNode, gpus: gpusPerNode },
    },
    notes: [...notes],
  };
}

function mainContainer({ spec, label }: Workload): Data {
  const containers = listAt(spec, "containers", label);
  return containers.find((each) => variablesOf(each, label).has("ALLOT_NODES")) ?? containers[0] ?? {};
}

function noteCompletions({ parent, label, pods }: Workload, notes: Set<string>): void {
  const completions = wholeAt(parent, "completions", label) ?? 0;
  if (completions > pods)
    notes.add(`${label} runs ${completions} pods in all; the request is for those that run at once`);
}

/** A request has one kind of node, so this takes the pods with the most GPUs, and all that are like them. */
function mainWorkload(manifest: Manifest, name: string, notes: Set<string>): Workload {
  const all = workloadsOf(manifest, notes);
  const objects = [...new Set(all.map(({ object }) => object))];
  if (objects.length > 1) {
    const some = objects.slice(0, 3).map(objectLabel).join(", ");
    throw wrongField(
      name,
      `it holds ${objects.length} workloads (${some})`,
      "a request is for one; give each its own file",
    );
  }
  const sized = all
    .filter(({ pods }) => pods > 0)
    .map((workload) => {
      const part = partOf(workload, manifest, new Set());
      const gpus = countParts([part], new Set()).workloads[0]?.gpusPerPod ?? Number.MAX_SAFE_INTEGER;
      return { workload, gpus, kind: `${gpus} ${part.amounts.get("cpu")} ${part.amounts.get("memory")}` };
    });
  // A TrainJob's nodes come first, and its initializers are not nodes however alike they look.
  const training = /Train(Job|ingRuntime)$/.test(String(objects[0]?.kind));
  const [main] = training
    ? sized
    : sized.toSorted((a, b) => b.gpus - a.gpus || b.workload.pods - a.workload.pods);
  if (!main)
    throw wrongField(
      name,
      "it starts no pod",
      "give a Job, Pod, JobSet or TrainJob with a count of 1 or more",
    );
  const alike = sized.filter((each) => each === main || (!training && each.kind === main.kind));
  const others = sized.filter(({ kind }, index) => (training ? index > 0 : kind !== main.kind));
  for (const { workload } of others)
    notes.add(`${workload.label} is left out, since a request has one kind of node`);
  return { ...main.workload, pods: sum(alike.map(({ workload }) => workload.pods)) };
}

function quantities(
  workload: Workload,
  manifest: Manifest,
  variables: ReadonlyMap<string, string>,
  { gpuResource }: Dialects["kubernetes"],
  notes: Set<string>,
): MutableRequest {
  const { label, pods: nodes, spec } = workload;
  const { workloads, resources } = countParts([partOf(workload, manifest, notes)], notes);
  const gpus = workloads[0]?.gpusPerPod ?? null;
  if (gpus === null) {
    const reason = resources.find((resource) => resource.gpus === null)?.reason;
    throw wrongField(
      label,
      `its GPUs cannot be counted: ${reason}`,
      "add the claim, with a count, to the manifest",
    );
  }
  for (const { name, counted, amount } of resources) {
    if (!amount || ["cpu", "memory", gpuResource].includes(name)) continue;
    notes.add(
      counted ? `${label}: ${name} is taken as GPUs` : `${label}: a request has no place for ${name}`,
    );
  }
  const amounts = podAmounts(spec, label, notes);
  const [milliCpus = 0n, memory] = [amounts.get("cpu"), amounts.get("memory")];
  const cpus = wholeUnits(milliCpus) || undefined;
  if (milliCpus % 1000n !== 0n)
    notes.add(`${label}: ${Number(milliCpus) / 1000} CPUs are rounded up to ${cpus}`);
  const tasksPerNode = (workload.taskPerGpu && gpus) || workload.tasksPerNode;
  return {
    nodes,
    ...tasksAndCpus({ ...workload, tasksPerNode }, cpus, variables, notes),
    gpusPerNode: gpus || undefined,
    memory: memory ? formatMemory(wholeUnits(memory)) : undefined,
  };
}

/** The pod's resources are what Kubernetes gives, so they win over variables that an edit left behind. */
function tasksAndCpus(
  workload: Workload,
  cpusPerNode: number | undefined,
  variables: ReadonlyMap<string, string>,
  notes: Set<string>,
): MutableRequest {
  const { label, pods, tasksPerNode } = workload;
  const [nodes = pods, total, cpusPerTask] = ["NODES", "TASKS", "CPUS_PER_TASK"].map((name) =>
    parsePositive(variables.get(`ALLOT_${name}`) ?? ""),
  );
  const tasks = !tasksPerNode && total && nodes === pods && total >= pods ? total : undefined;
  if (total && !tasks)
    notes.add(`${label}: ALLOT_TASKS=${total} does not agree with its pods, and is passed over`);
  const onNode = tasksPerNode ?? Math.ceil((tasks ?? pods) / pods);
  if (cpusPerTask && (cpusPerNode ?? onNode * cpusPerTask) === onNode * cpusPerTask)
    return { tasks, tasksPerNode, cpusPerTask };
  if (cpusPerNode && cpusPerNode < onNode) {
    notes.add(`${label}: ${onNode} tasks share ${count(cpusPerNode, "CPU")}; the request gives each its own`);
    return { tasks, tasksPerNode };
  }
  // One task on a node may use fewer CPUs than the node is asked for.
  if (cpusPerTask && cpusPerNode && !tasksPerNode && onNode === 1 && cpusPerTask < cpusPerNode)
    return { cpusPerNode, cpusPerTask };
  return { tasks, tasksPerNode, cpusPerNode };
}

export const kubernetesParser: Parser = {
  parseDocuments: (documents, name, profile) =>
    isManifest(documents) ? parseManifest(documents, { name, profile }) : undefined,
  templateOf: keptTemplate,
  crlf: "read",
};
