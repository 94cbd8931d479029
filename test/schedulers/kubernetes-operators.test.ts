// Operators' own kinds. The answers are model-labelled, from each operator's source or manual.
import fc from "fast-check";
import { expect, test } from "vitest";
import { countGpus } from "../../src/schedulers/kubernetes/count/count.js";

const GPU = "nvidia.com/gpu";
const box = (gpus: number) => ({ resources: { limits: { [GPU]: gpus } } });
const podSpec = (gpus: number) => ({ containers: [{ name: "c", ...box(gpus) }] });
const template = (gpus: number) => ({ spec: podSpec(gpus) });
const object = (kind: string, spec: object, metadata = {}) => ({
  kind,
  metadata: { name: "x", ...metadata },
  spec,
});

const ray = (group: object) =>
  object("RayCluster", {
    headGroupSpec: { template: template(0) },
    workerGroupSpecs: [{ groupName: "g", template: template(1), ...group }],
  });
const served = (predictor: object, more = {}) => object("InferenceService", { predictor, ...more });
const servingRuntime = object("ServingRuntime", {
  supportedModelFormats: [{ name: "onnx", autoSelect: true }],
  containers: [{ name: "kserve-container", ...box(2) }],
});
const llm = (spec: object) => object("LLMInferenceService", { template: podSpec(4), ...spec });
const domain = (metadata = {}) =>
  object("ComputeDomain", { numNodes: 2, channel: { resourceClaimTemplate: { name: "link" } } }, metadata);
const linked = (metadata = {}) =>
  object(
    "Pod",
    { ...podSpec(4), resourceClaims: [{ name: "l", resourceClaimTemplateName: "link" }] },
    metadata,
  );
const deployment = object("Deployment", { template: template(2) });
const trials = (spec: object) =>
  object("Experiment", { trialTemplate: { trialSpec: object("Job", { template: template(1) }) }, ...spec });
const annotated = (annotations: object, gpus: number) => ({ ...template(gpus), metadata: { annotations } });

test.each([
  [
    "Kueue's pod sets",
    object("Workload", { podSets: [{ count: 3, minCount: 2, template: template(2) }] }),
    6,
  ],
  ["a Flux MiniCluster", object("MiniCluster", { size: 4, maxSize: 9, tasks: 8, ...podSpec(2) }), 8],
  ["Ray below its least", ray({ minReplicas: 3, maxReplicas: 5 }), 3],
  ["Ray above its most", ray({ replicas: 9, maxReplicas: 5, numOfHosts: 2 }), 10],
  ["Ray with no workers yet", ray({ maxReplicas: 5 }), 0],
  ["a suspended Ray group", ray({ replicas: 2, suspend: true }), 0],
  ["what Ray is told of its GPUs", ray({ replicas: 2, rayStartParams: { "num-gpus": "1" } }), 2],
  ["a model", served({ model: box(1) }), 1],
  ["a model beside a transformer", served({ model: box(2) }, { transformer: { containers: [{}] } }), 2],
  ["a model beside a container", served({ triton: box(2), minReplicas: 2, ...podSpec(1) }), 6],
  ["a model that may scale to zero", served({ model: box(1), minReplicas: 0 }), 1],
  ["a model's runtime", [served({ model: { runtime: "x" }, minReplicas: 3 }), servingRuntime], 6],
  [
    "a model over its runtime",
    [served({ model: { modelFormat: { name: "onnx" }, ...box(1) } }), servingRuntime],
    1,
  ],
  ["a runtime of KServe's own", served({ model: { runtime: "kserve-sklearnserver" } }), 0],
  ["data parallelism", llm({ replicas: 1, parallelism: { data: 8, dataLocal: 4 }, worker: podSpec(4) }), 8],
  ["a pipeline", llm({ replicas: 2, parallelism: { pipeline: 3, tensor: 4 }, worker: podSpec(2) }), 16],
  ["tensor parallelism", llm({ scaling: { minReplicas: 2 }, parallelism: { tensor: 4 } }), 8],
  [
    "prefill, with its own replicas",
    llm({ replicas: 2, prefill: { replicas: 3, template: podSpec(1) } }),
    11,
  ],
  ["a ComputeDomain's channel", [domain(), linked()], 4],
  ["Katib's trials", trials({ parallelTrialCount: 4, maxTrialCount: 12, maxFailedTrialCount: 3 }), 4],
  ["Katib's default", trials({}), 3],
  ["Knative", object("Service", { template: annotated({ "autoscaling.knative.dev/min-scale": "3" }, 1) }), 3],
  [
    "an autoscaler's least",
    [
      object("HorizontalPodAutoscaler", {
        scaleTargetRef: { kind: "Deployment", name: "x" },
        minReplicas: 3,
      }),
      deployment,
    ],
    6,
  ],
  [
    "KEDA's least",
    [deployment, object("ScaledObject", { scaleTargetRef: { name: "x" }, minReplicaCount: 2 })],
    4,
  ],
  ["a wrapped object", object("AppWrapper", { components: [{ template: ray({ minReplicas: 2 }) }] }), 2],
  [
    "numbers that count no pods",
    object("New", { batchSize: 64, retryCount: 3, size: "5Gi", template: template(1) }),
    1,
  ],
  ["any number of pods with no GPU", object("New", { instances: 5, template: template(0) }), 0],
  ["a label", object("Pod", { ...podSpec(1), nodeSelector: { gpu: "1" } }, { labels: { gpus: "8" } }), 1],
  ["a quota", [deployment, object("ResourceQuota", { hard: { [`requests.${GPU}`]: 8 } })], 2],
])("%s", (_, manifest, gpus) => {
  expect(countGpus(manifest).gpus).toBe(gpus);
});

test.each([
  [object("New", { instances: 5, template: template(1) }), /instances may change the number/],
  [object("New", { numWorkers: "2", ...podSpec(1) }), /numWorkers may change/],
  [object("New", { parallelism: { data: 2 }, template: template(1) }), /parallelism may change/],
  [object("New", { autoscaling: { minReplicas: 2 }, template: template(1) }), /autoscaling may change/],
  [object("DaemonSet", { template: template(1) }), /a pod on every node/],
  [object("New", { server: box(2), proxy: template(1) }), /outside any container, by nvidia.com\/gpu/],
  [object("New", { server: { resources: { claims: [{ name: "g" }] } } }), /by claims/],
  [object("SparkApplication", { executor: { instances: 2, gpu: { name: GPU, quantity: 1 } } }), /by gpu/],
  [object("Job", { template: annotated({ "gpu-fraction": "0.5" }, 0) }), /by gpu-fraction/],
  [
    served({ model: {}, annotations: { "serving.kserve.io/exp-dra-device-class": "gpu.nvidia.com" } }),
    /dra-device/,
  ],
  [served({ model: box(1), workerSpec: { pipelineParallelSize: 2 } }), /workerSpec/],
  [served({ model: { runtime: "ours" } }), /runtime "ours" may give it GPUs/],
  [object("TrainJob", { runtimeRef: { name: "ours" }, trainer: { numNodes: 2 } }), /runtime "ours" may give/],
  [object("TrainJob", { trainer: { resourcesPerNode: box(2).resources } }), /runtime sets numNodes/],
  [llm({ baseRefs: [{ name: "big" }] }), /settings from "big"/],
  [object("LLMInferenceService", { worker: podSpec(1) }), /leader/],
  [[domain({ namespace: "a" }), linked({ namespace: "b" })], /link is not in the input/],
])("unknown %#, with the reason", (manifest, reason) => {
  const { gpus, notes } = countGpus(manifest);
  expect(gpus).toBeNull();
  expect(notes.filter((note) => note.includes("unknown"))).toEqual([expect.stringMatching(reason)]);
});

test("an autoscaler that may add pods gives a note", () => {
  expect(countGpus(ray({ replicas: 1, maxReplicas: 5 })).notes).toEqual([
    expect.stringMatching(/may add pods/),
  ]);
  expect(countGpus(ray({ replicas: 5, maxReplicas: 5 })).notes).toEqual([]);
});

test("GPUs at any place in an unknown kind are counted or make the answer unknown", () => {
  const path = fc.array(fc.constantFrom("spec", "template", "model", "workers", "0"), { maxLength: 5 });
  fc.assert(
    fc.property(path, fc.constantFrom(box(2), podSpec(2), { gpus: 2 }), (keys, asking) => {
      const extra = keys.reduce<object>((inner, key) => (key === "0" ? [inner] : { [key]: inner }), asking);
      expect([3, null]).toContain(countGpus(object("New", { main: template(1), extra })).gpus);
    }),
  );
});
