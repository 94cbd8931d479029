import { type Data, isData } from "../../../request/data.js";
import { parseDocuments } from "../../../request/documents.js";
import { sum } from "../../../units/numbers.js";
import { count, quoted } from "../../../units/words.js";
import { cardsIn, type Meaning, meanings } from "../devices.js";
import { field, mapAt, textAt, wrongField } from "../fields.js";
import { type Manifest, objectLabel, openManifest, type Workload } from "../manifest.js";
import { type Amounts, listAmounts, podAmounts } from "../pod.js";
import { wholeUnits } from "../quantity.js";
import { claimsOf, type DeviceClaim } from "./claims.js";
import { whyUncounted } from "./uncounted.js";
import { workloadsOf } from "./workloads.js";

/**
 * What `countGpus` found.
 *
 * @example
 * const { gpus, resources } = countGpus(manifest);
 * const skipped = resources.filter((resource) => !resource.counted);
 */
export interface GpuCount {
  /** Of all pods that run at once, or of all Nodes; `null` if some cannot be counted. */
  gpus: number | null;
  /** Each pod template, Node or bare resource list. Where a note says that there may be more, `pods` is the least. */
  workloads: { name: string; pods: number; gpusPerPod: number | null; gpus: number | null }[];
  /** Each resource of each workload, for one pod. */
  resources: {
    workload: string;
    name: string;
    amount: number | null;
    counted: boolean;
    gpus: number | null;
    reason: string;
  }[];
  /** TPUs and the like, by resource name, over all pods. */
  accelerators: Record<string, number>;
  notes: string[];
}

/** Copies of one set of resources. */
export interface CountedPart {
  label: string;
  pods: number;
  podsUnknown?: string;
  amounts: Amounts;
  claims: DeviceClaim[];
}

/**
 * Counts the GPUs in Kubernetes resources: a resource list, a `{requests, limits}` block, a manifest or a list
 * of them, as data or as YAML or JSON text. `name` is what error messages call the input.
 *
 * @example
 * countGpus({ "nvidia.com/gpumem": "3k", "nvidia.com/gpu": "2" }).gpus; // 2
 * countGpus(readFileSync("job.yaml", "utf8")).workloads[0].gpusPerPod;
 */
export function countGpus(input: string | object, { name = "the input" }: { name?: string } = {}): GpuCount {
  const documents = typeof input === "string" ? parseDocuments(input, { name }) : [input];
  if (documents.length === 0) throw wrongField(name, "it is empty", "give a manifest or a resource list");
  const notes = new Set<string>();
  return countParts(partsOf(openManifest(documents, name), name, notes), notes);
}

export function partOf(workload: Workload, manifest: Manifest, notes: Set<string>): CountedPart {
  const { label, pods, podsUnknown, spec } = workload;
  return {
    label,
    pods,
    podsUnknown,
    amounts: podAmounts(spec, label, notes),
    claims: claimsOf(workload, manifest),
  };
}

/** What a Node offers. Where a second plugin lists the same cards in hundredths, they count once. */
export function nodeAmounts(node: Data, meaningOf: (name: string) => Meaning): Amounts {
  const path = field(node, "status.allocatable") ? "status.allocatable" : "status.capacity";
  const amounts = listAmounts(mapAt(node, path, objectLabel(node)), objectLabel(node));
  const cards = [...amounts]
    .filter(([name, amount]) => cardsIn(amount, meaningOf(name)) > 0)
    .map(([name]) => name);
  const hundredths = cards.filter((name) => meaningOf(name).perCard);
  if (hundredths.length < cards.length) for (const name of hundredths) amounts.delete(name);
  return amounts;
}

function partsOf(manifest: Manifest, name: string, notes: Set<string>): CountedPart[] {
  const meaningOf = meanings();
  const workloads = workloadsOf(manifest, notes);
  const parts = workloads.map((workload) => {
    const part = partOf(workload, manifest, notes);
    const { missingRuntime } = workload;
    if (
      missingRuntime !== undefined &&
      ![...part.amounts.keys()].some((each) => meaningOf(each).kind === "gpu")
    ) {
      part.claims.push({
        name: "runtime",
        gpus: null,
        reason: `its runtime ${quoted(missingRuntime)} may give it GPUs`,
      });
    }
    return part;
  });
  const ended = workloads.filter(({ object }) =>
    /^(Succeeded|Failed)$/.test(textAt(object, "status.phase") ?? ""),
  );
  if (ended.length > 0)
    notes.add(`the count includes ${count(ended.length, "pod")} that ended and hold nothing now`);

  const seen = new Set(workloads.map(({ object }) => object));
  const nodes: CountedPart[] = [];
  for (const object of manifest.objects) {
    const label = objectLabel(object);
    const one = (amounts: Amounts, claims: DeviceClaim[] = []): CountedPart => ({
      label,
      pods: 1,
      amounts,
      claims,
    });
    if (object.kind === "Node") nodes.push(one(nodeAmounts(object, meaningOf)));
    else if (object.kind === undefined && !seen.has(object)) parts.push(bare(object, name, manifest, notes));
    else {
      const reason = whyUncounted(object, manifest, meaningOf);
      if (reason) parts.push(one(new Map(), [{ name: "spec", gpus: null, reason }]));
    }
  }
  if (parts.length > 0 && nodes.length > 0)
    notes.add("Nodes offer GPUs and pods ask for them, so the Nodes are left out");
  if (parts.length + nodes.length === 0) notes.add(`${name} has no pod template, Node or resource list`);
  return parts.length > 0 ? parts : nodes;
}

/** A container, a `{requests, limits}` block or a resource list, with no object around it. */
function bare(object: Data, label: string, manifest: Manifest, notes: Set<string>): CountedPart {
  const isBlock =
    ["requests", "limits", "claims"].some((key) => key in object) ||
    ["request", "limit"].some((key) => isData(object[key]));
  if (isBlock || "resources" in object) {
    const spec = { containers: [isBlock ? { resources: object } : object] };
    return partOf({ label, object, pods: 1, spec }, manifest, notes);
  }
  if ("apiVersion" in object || "spec" in object)
    throw wrongField(label, "an object has no kind", "add one, such as kind: Job");
  return { label, pods: 1, amounts: listAmounts(object, label), claims: [] };
}

export function countParts(parts: readonly CountedPart[], notes: Set<string>): GpuCount {
  const meaningOf = meanings();
  const result: GpuCount = { gpus: 0, workloads: [], resources: [], accelerators: {}, notes: [] };
  const kinds = new Set<string>();
  const sharedClaims = new Set<Data>();
  for (const { label: workload, pods, podsUnknown, amounts, claims } of parts) {
    let each = 0;
    let measure: string | undefined;
    for (const [name, milli] of [...amounts].sort(([a], [b]) => (a < b ? -1 : 1))) {
      const meaning = meaningOf(name);
      const { kind, reason, perCard = 1 } = meaning;
      const [amount, gpus] = [Number(milli) / 1000, cardsIn(milli, meaning)];
      result.resources.push({ workload, name, amount, counted: kind === "gpu", gpus, reason });
      each += gpus;
      if (gpus > 0) kinds.add(name);
      if (gpus * perCard > amount) notes.add(`${workload}: part of a card (${name}) counts as one`);
      if (kind === "measure" && milli > 0n && /gpu|cuda/i.test(name) && !/monitor/i.test(name))
        measure ??= name;
      if (kind === "accelerator")
        result.accelerators[name] = (result.accelerators[name] ?? 0) + wholeUnits(milli) * pods;
    }
    if (measure && each === 0)
      notes.add(`${workload}: ${measure} comes with no count; a sharing plugin may add a card`);

    let total = each * pods;
    for (const { name, gpus, reason, shared } of claims) {
      result.resources.push({ workload, name, amount: gpus, counted: Boolean(gpus), gpus, reason });
      if (gpus === null) notes.add(`${workload}: the count is unknown, since ${reason}`);
      each += gpus ?? Number.NaN;
      total += (gpus ?? Number.NaN) * (shared ? Number(pods > 0 && !sharedClaims.has(shared)) : pods);
      if (shared && pods > 0) sharedClaims.add(shared);
    }
    if (podsUnknown && each !== 0) {
      notes.add(`${workload}: the count is unknown, since ${podsUnknown}`);
      total = Number.NaN;
    } else if (podsUnknown) notes.add(`${workload}: ${count(pods, "pod")} counted, but ${podsUnknown}`);
    result.workloads.push({ name: workload, pods, gpusPerPod: known(each), gpus: known(total) });
  }
  if (kinds.size > 1) notes.add(`several kinds of device are added up: ${[...kinds].sort().join(", ")}`);
  const gpus = known(sum(result.workloads.map((workload) => workload.gpus ?? Number.NaN)));
  return { ...result, gpus, notes: [...notes] };
}

function known(gpus: number): number | null {
  if (gpus > Number.MAX_SAFE_INTEGER)
    throw wrongField("the GPU count", "it is too large to be exact", "look for a mistyped suffix");
  return Number.isNaN(gpus) ? null : gpus;
}
