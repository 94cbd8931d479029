import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { countGpus } from "../../src/schedulers/kubernetes/count/count.js";
import { isManifest, parseManifest } from "../../src/schedulers/kubernetes/parse.js";
import file from "../cases/kubernetes-gpus.json";

const cases = file.cases ?? file;
const GPU = "nvidia.com/gpu";
const box = (gpus, more = {}) => ({ name: "c", resources: { limits: { [GPU]: gpus } }, ...more });
const template = (gpus) => ({ spec: { containers: [box(gpus)] } });
const object = (kind, spec, name = "x") => ({ apiVersion: "v1", kind, metadata: { name }, spec });
const pod = (spec) => object("Pod", spec);

test.each(cases)("$id: $why", ({ resources, expect: { gpus } }) => {
  expect(countGpus(resources).gpus).toBe(gpus);
  expect(countGpus({ limits: resources }).gpus).toBe(gpus);
  expect(countGpus(stringify(pod({ containers: [{ resources: { requests: resources } }] }))).gpus).toBe(gpus);
});

test("the order of keys changes nothing in the result", () => {
  const entries = Object.entries(Object.assign({}, ...cases.map(({ resources }) => resources)));
  const twice = fc
    .subarray(entries)
    .chain((some) => fc.tuple(fc.constant(some), fc.shuffledSubarray(some, { minLength: some.length })));
  fc.assert(
    fc.property(twice, ([one, other]) => {
      const [a, b] = [one, other].map((list) => Object.fromEntries(list));
      expect(JSON.stringify(countGpus(b))).toBe(JSON.stringify(countGpus(a)));
      expect(JSON.stringify(countGpus({ limits: b, requests: b }))).toBe(
        JSON.stringify(countGpus({ requests: a, limits: a })),
      );
    }),
  );
});

test.each([
  ["nvidia.com/l40s", 2],
  ["nvidia.com/GA102GL_A10", 2],
  ["example.com/highmem-gpu", 2],
  ["example.com/tensorcore-gpu", 2],
  ["nvidia.com/GH100_H100_NVSwitch", 0],
  ["nvidia.com/hostdev", 0],
  ["nvidia.com/gpumem-percentage", 0],
  ["example.com/gpuMemory", 0],
  ["gpu.example.com/licence", 0],
])("2 of %s are %i GPUs", (name, gpus) => {
  expect(countGpus({ [name]: 2 }).gpus).toBe(gpus);
});

test("each resource has its reason, kinds add up with a note, and TPUs stand apart", () => {
  const result = countGpus({ [GPU]: 1, "amd.com/gpu": 2, "nvidia.com/gpumem": "3k", "google.com/tpu": 4 });
  expect(result).toMatchObject({
    gpus: 3,
    accelerators: { "google.com/tpu": 4 },
    notes: [expect.stringMatching(/several kinds/)],
  });
  expect(result.resources.at(-1)).toMatchObject({
    name: "nvidia.com/gpumem",
    amount: 3000,
    counted: false,
    reason: "memory, not a count",
  });
  expect(countGpus({ "koordinator.sh/gpu": 50 })).toMatchObject({
    gpus: 1,
    notes: [expect.stringMatching(/part of a card/)],
  });
});

test("each resource's request counts, else its limit", () => {
  expect(countGpus({ requests: { cpu: 1 }, limits: { [GPU]: 2 } }).gpus).toBe(2);
  expect(countGpus({ requests: { [GPU]: 1 }, limits: { [GPU]: 2 } }).gpus).toBe(1);
});

const sidecar = (gpus) => box(gpus, { restartPolicy: "Always" });
const replicated = (name, replicas, parallelism, gpus) => ({
  name,
  replicas,
  template: { spec: { parallelism, template: template(gpus) } },
});
const node = (allocatable) => ({ kind: "Node", status: { allocatable, capacity: { [GPU]: 9 } } });

test.each([
  ["containers add up", pod({ containers: [box(1), box(2)] }), 3],
  ["a larger init container", pod({ initContainers: [box(4), box(3)], containers: [box(2)] }), 4],
  ["a sidecar", pod({ initContainers: [sidecar(1)], containers: [box(2)] }), 3],
  [
    "a sidecar before an init container",
    pod({ initContainers: [sidecar(1), box(4)], containers: [box(2)] }),
    5,
  ],
  ["a sidecar after one", pod({ initContainers: [box(4), sidecar(1)], containers: [box(2)] }), 4],
  ["a Job", object("Job", { parallelism: 4, completions: 3, template: template(2) }), 6],
  ["a CronJob", object("CronJob", { jobTemplate: { spec: { parallelism: 2, template: template(2) } } }), 4],
  ["a Deployment", object("Deployment", { replicas: "3", template: template(1) }), 3],
  ["one scaled to zero", object("StatefulSet", { replicas: 0, template: template(1) }), 0],
  [
    "a JobSet",
    object("JobSet", { replicatedJobs: [replicated("a", 2, 3, 4), replicated("b", 1, 1, 1)] }),
    25,
  ],
  [
    "a PyTorchJob",
    object("PyTorchJob", {
      specs: { Master: { template: template(1) }, Worker: { replicas: 3, template: template(2) } },
    }),
    7,
  ],
  [
    "a LeaderWorkerSet",
    object("L", {
      replicas: 2,
      group: { size: 3, leaderTemplate: template(1), workerTemplate: template(4) },
    }),
    18,
  ],
  ["Nodes", { kind: "List", items: [node({ [GPU]: 4 }), node({ [GPU]: 8, "koordinator.sh/gpu": 800 })] }, 12],
  ["Nodes beside pods", [node({ [GPU]: 4 }), pod(template(1).spec), object("Service", {})], 1],
  ["GPUs outside any template", object("Model", { server: box(1) }), null],
])("%s", (_, manifest, gpus) => {
  expect(countGpus(manifest).gpus).toBe(gpus);
});

test("a pod that its Job made is not counted twice", () => {
  const made = { ...pod(template(2).spec), metadata: { ownerReferences: [{ kind: "Job", name: "x" }] } };
  expect(countGpus([made, object("Job", { template: template(2) })]).gpus).toBe(2);
  expect(countGpus(made).gpus).toBe(2);
});

test("a claim is resolved from the input, or unknown", () => {
  const devices = (exactly) => ({
    devices: { requests: [{ name: "r", exactly: { deviceClassName: "gpu.nvidia.com", ...exactly } }] },
  });
  const job = (key) =>
    object("Job", {
      parallelism: 3,
      template: { spec: { containers: [{}], resourceClaims: [{ name: "g", [key]: "x" }] } },
    });
  const each = job("resourceClaimTemplateName");
  const withTemplate = (exactly) =>
    countGpus([each, object("ResourceClaimTemplate", { spec: devices(exactly) })]).gpus;
  expect(countGpus(each)).toMatchObject({ gpus: null, notes: [expect.stringMatching(/not in the input/)] });
  expect(withTemplate({ count: 2 })).toBe(6);
  expect(withTemplate({ allocationMode: "All" })).toBe(null);
  expect(withTemplate({ deviceClassName: "fast.example.com" })).toBe(null);
  expect(countGpus([job("resourceClaimName"), object("ResourceClaim", devices({ count: 2 }))]).gpus).toBe(2);
  expect(countGpus({ claims: [{ name: "g" }] }).gpus).toBe(null);
  expect(() => parseManifest([each])).toThrow(/cannot be counted/);
});

const runtime = (mlPolicy, ...others) => {
  const limits = { [GPU]: 4, "nvidia.com/gpumem": "3k", cpu: "7500m", memory: "1Gi" };
  const containers = [{ name: "node", image: "torch", resources: { limits } }];
  const replicatedJobs = [
    ...others,
    { name: "node", template: { spec: { template: { spec: { containers } } } } },
  ];
  return object("ClusterTrainingRuntime", { mlPolicy, template: { spec: { replicatedJobs } } }, "torch");
};
const trainJob = (trainer) => object("TrainJob", { runtimeRef: { name: "torch" }, trainer });
const requestOf = (...documents) => parseManifest(documents).request.toJSON();

test("a TrainJob is merged over its runtime, resource by resource", () => {
  const job = trainJob({ numNodes: 2, resourcesPerNode: { limits: { memory: "32Gi" } } });
  const base = runtime(
    { numNodes: 1, torch: { numProcPerNode: "auto" } },
    replicated("dataset-initializer", 1, 1, 0),
  );
  expect(countGpus([job, base]).gpus).toBe(8);
  expect(countGpus([base, trainJob({ resourcesPerNode: box(1).resources })]).gpus).toBe(1);
  expect(countGpus(base).gpus).toBe(4);
  expect(countGpus(trainJob({ numNodes: 2, resourcesPerNode: box(1).resources }))).toMatchObject({
    gpus: 2,
    notes: [expect.stringMatching(/runtime "torch" is not in the input/)],
  });
  expect(requestOf(base, job)).toEqual({
    nodes: 2,
    cpusPerNode: 8,
    gpusPerNode: 4,
    memory: "32G",
    name: "x",
    image: "torch",
  });
  expect(requestOf(runtime({ mpi: { numProcPerNode: 4 } }), job).tasksPerNode).toBe(4);
  expect(requestOf(base, trainJob({ numProcPerNode: "2" })).tasksPerNode).toBe(2);
});

test("a Job gives its request and its command", () => {
  const container = {
    image: "py",
    command: ["python"],
    args: ["$(MODE)", "$$(MODE)"],
    env: [{ name: "MODE", value: "a b" }],
    resources: { requests: { cpu: "2500m", memory: "1G" }, limits: { cpu: 8, [GPU]: 2 } },
  };
  const nodeSelector = { "nvidia.com/gpu.product": "A100", disk: "ssd" };
  const spec = { containers: [container], nodeSelector, tolerations: [{}], priorityClassName: "high" };
  const parsed = parseManifest([
    object("Service", {}),
    object("Job", { parallelism: 3, activeDeadlineSeconds: 5400, template: { spec } }),
  ]);
  expect(parsed.request.toJSON()).toEqual({
    ...{ nodes: 3, cpusPerNode: 3, gpusPerNode: 2, gpuType: "A100", memory: "1000000000B" },
    ...{ time: "1h30m", name: "x", qos: "high", constraint: "disk=ssd", image: "py" },
  });
  expect(parsed.body).toBe("export MODE='a b'\npython 'a b' '$(MODE)'\n");
  expect(parsed.notes).toEqual([
    expect.stringMatching(/2.5 CPUs are rounded up/),
    expect.stringMatching(/tolerations/),
  ]);
});

test("allot's own variables give the tasks, unless the Job was edited since", () => {
  const env = Object.entries({ NODES: 2, TASKS: 8, CPUS_PER_TASK: 3 }).map(([name, value]) => ({
    name: `ALLOT_${name}`,
    value: `${value}`,
  }));
  const job = (parallelism, cpu) =>
    object("Job", {
      parallelism,
      template: { spec: { containers: [{ env, resources: { limits: { cpu } } }] } },
    });
  expect(requestOf(job(2, 12))).toEqual({ nodes: 2, tasks: 8, cpusPerTask: 3, name: "x" });
  expect(requestOf(job(2, 16))).toEqual({ nodes: 2, tasks: 8, cpusPerNode: 16, name: "x" });
  expect(requestOf(job(3, 12))).toEqual({ nodes: 3, cpusPerNode: 12, cpusPerTask: 3, name: "x" });
});

test("a JobSet's like pods are the nodes, and the rest are noted", () => {
  const replicatedJobs = [
    replicated("driver", 1, 1, 0),
    replicated("head", 1, 1, 4),
    replicated("workers", 2, 3, 4),
  ];
  const { request, notes } = parseManifest([object("JobSet", { replicatedJobs })]);
  expect(request).toMatchObject({ nodes: 7, gpusPerNode: 4 });
  expect(notes).toEqual([expect.stringMatching(/driver is left out/)]);
  expect([isManifest([{ cpus: 1 }]), isManifest([pod({})])]).toEqual([false, true]);
  expect(() => requestOf(pod(template(1).spec), object("Job", { template: template(1) }))).toThrow(
    /2 workloads/,
  );
});

test.each([
  [pod({ containers: [box("two")] }), /Pod\/x, container c: nvidia.com\/gpu is "two"/],
  [pod({ containers: [{ limits: {} }] }), /a container has no field limits/],
  [pod({ containers: [{ resources: { [GPU]: 1 } }] }), /resources has no field/],
  [object("Job", { template: { spec: { containers: box(1) } } }), /no list of containers/],
  [object("Job", { parallelism: -1, template: template(1) }), /parallelism is "-1"/],
  [{ [GPU]: "1E" }, /too large/],
  ["just words", /not a Kubernetes manifest/],
  ["", /empty/],
])("bad input %# names its cause", (input, message) => {
  expect(() => countGpus(input)).toThrow(message);
});

test.each([
  ["mig.nvidia.com", 2],
  ["gpu.amd.com", 2],
  ["compute-domain-daemon.nvidia.com", 0],
])("the DeviceClass %s, asked for as a resource", (name, gpus) => {
  expect(countGpus({ limits: { [`deviceclass.resource.kubernetes.io/${name}`]: 2 } }).gpus).toBe(gpus);
});
