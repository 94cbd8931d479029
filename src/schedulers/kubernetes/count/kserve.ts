import { type Data, isData } from "../../../request/data.js";
import { quoted } from "../../../units/words.js";
import { field, listAt, mapAt, textAt, wholeAt } from "../fields.js";
import { type Manifest, objectLabel } from "../manifest.js";
import { mergeBlocks } from "../pod.js";

const COMPONENTS = ["predictor", "transformer", "explainer"];
const RUNTIME_KINDS = ["ServingRuntime", "ClusterServingRuntime"];
const MODEL_CONTAINER = "kserve-container";

/** A KServe service, rewritten with ordinary pod templates and `replicas`. Any other object is left as it is. */
export function withServingPods(object: Data, manifest: Manifest): Data {
  const where = objectLabel(object);
  if (isLlmService(object)) {
    const spec = mapAt(object, "spec", where);
    const [main, prefill] = [spec, mapAt(spec, "prefill", where)].map((each) => llmGroup(each, where));
    return { ...object, spec: { main, prefill, router: spec.router } };
  }
  if (object.kind !== "InferenceService") return object;
  const spec = { ...mapAt(object, "spec", where) };
  for (const name of COMPONENTS.filter((each) => field(spec, each))) {
    const runtime = name === "predictor" ? servingRuntimeOf(object, manifest) : undefined;
    spec[name] = componentPod(mapAt(spec, name, where), runtime, where);
  }
  return { ...object, spec };
}

/** The runtime in the input that an InferenceService names, or else that serves its model's format. */
export function servingRuntimeOf(object: Data, manifest: Manifest): Data | undefined {
  if (object.kind !== "InferenceService") return undefined;
  const name = textAt(object, "spec.predictor.model.runtime");
  if (name) return RUNTIME_KINDS.map((kind) => manifest.find(kind, name, object)).find(Boolean);
  const format = textAt(object, "spec.predictor.model.modelFormat.name");
  const serves = (runtime: Data): boolean =>
    listAt(runtime, "spec.supportedModelFormats", objectLabel(runtime)).some(
      (each) => each.name === format && each.autoSelect === true,
    );
  return manifest.objects.find((each) => RUNTIME_KINDS.includes(String(each.kind)) && serves(each));
}

/** The name of a site's own runtime that is not in the input. Those that come with KServe add no GPUs. */
export function missingServingRuntime(object: Data, manifest: Manifest): string | undefined {
  const name = textAt(object, "spec.predictor.model.runtime");
  return name?.startsWith("kserve-") || servingRuntimeOf(object, manifest) ? undefined : name;
}

/** Why only KServe can tell the pods of this object. */
export function whyUnknownToServing(object: Data): string | undefined {
  if (object.kind === "InferenceService" && field(object, "spec.predictor.workerSpec")) {
    return "KServe works out the pods and GPUs of a workerSpec";
  }
  if (!isLlmService(object)) return undefined;
  const [base] = listAt(object, "spec.baseRefs", objectLabel(object));
  if (base) return `it takes settings from ${quoted(textAt(base, "name") ?? "")}`;
  const leaderless = ["spec", "spec.prefill"].some(
    (path) => field(object, `${path}.worker`) && !field(object, `${path}.template`),
  );
  return leaderless ? "its workers' leader comes from the cluster's settings" : undefined;
}

function isLlmService({ kind }: Data): boolean {
  return kind === "LLMInferenceService" || kind === "LLMInferenceServiceConfig";
}

/** The model is a container under a key of its own, such as `model` or `sklearn`, merged over the runtime's. */
function componentPod(component: Data, runtime: Data | undefined, where: string): Data {
  const { workerSpec: _, ...pod } = component;
  const models = Object.keys(pod).filter((key) => isData(field(pod[key], "resources")));
  const own = models.map((key) => ({ name: MODEL_CONTAINER, resources: field(pod[key], "resources") }));
  const containers = new Map<unknown, Data>();
  for (const each of [
    ...listAt(runtime, "spec.containers", where),
    ...listAt(pod, "containers", where),
    ...own,
  ]) {
    const name = each.name ?? containers.size;
    const before = mapAt(containers.get(name), "resources", where);
    containers.set(name, { ...each, resources: mergeBlocks(before, mapAt(each, "resources", where), where) });
  }
  for (const key of models) delete pod[key];
  return { ...pod, containers: [...containers.values()] };
}

/** With a `worker`, each replica is a LeaderWorkerSet's group, whose leader is the `template`. */
function llmGroup(spec: Data, where: string): Data {
  const { replicas, template, worker } = spec;
  const [minReplicas, maxReplicas] = [field(spec, "scaling.minReplicas"), field(spec, "scaling.maxReplicas")];
  const scale = { replicas, minReplicas, maxReplicas };
  if (!worker) return { ...scale, template };
  const [data, local, pipeline] = ["data", "dataLocal", "pipeline"].map((key) =>
    wholeAt(spec, `parallelism.${key}`, where),
  );
  const size = data || local ? Math.floor((data || 1) / (local || 1)) : pipeline;
  return { ...scale, size: size || 1, leaderTemplate: template, workerTemplate: worker };
}
