import fc from "fast-check";
import { expect, test } from "vitest";
import { fit } from "../../src/cluster/fit.js";
import { plainProfile } from "../../src/request/profile.js";
import { Resources } from "../../src/request/resources.js";
import { fullShapeOf } from "../../src/request/shape.js";
import { NO_LIMITS } from "../../src/schedulers/kit/inventory.js";
import { submititParameters } from "../../src/schedulers/slurm/submitit.js";
import { GiB, MiB } from "../../src/units/memory.js";
import { write } from "../request/support.js";

const node = (cpus, mebibytes, models = {}, more = {}) => ({
  ...{ cpus, cpusPerCore: 1, memoryBytes: mebibytes && mebibytes * MiB, up: true, features: [] },
  gpus: Object.entries(models).map(([model, count]) => ({ model: model || null, count })),
  ...more,
});
const pool = (nodes, more = {}) => ({ ...NO_LIMITS, name: "p", default: false, up: true, nodes, ...more });
const BIG = node(192, 2_048_000, { h100: 8 });
const weigh = (request, ...pools) => fit(Resources.from(request), pools, "slurm", plainProfile());
const verdict = (request, nodes = [BIG, BIG], limits = {}) => weigh(request, pool(nodes, limits)).verdicts[0];

test.each([
  [{ gpus: 1 }, { cpus: 24, memory: "250G" }],
  [
    { gpus: 8, tasks: 8 },
    { cpusPerTask: 24, memory: "2000G" },
  ],
  [
    { nodes: 2, gpusPerNode: 4 },
    { cpusPerNode: 96, memory: "1000G" },
  ],
  [{ cpus: 96 }, { memory: "1000G" }],
  [{ gpus: 1, cpus: 96 }, { memory: "1000G" }],
  [{ gpus: 1, cpus: 2 }, { memory: "250G" }],
  [{ memory: "500G" }, { cpus: 48 }],
  [{ gpus: 8, memoryPerCpu: "100G" }, { cpus: 20 }],
  [{ gpus: 1, extraArgs: { slurm: { mem: "0" } } }, { cpus: 24 }],
  [{ exclusive: true }, { cpus: 192, memory: "2000G" }],
  [{ tasks: 384 }, { nodes: 2, cpusPerTask: 1, memory: "2000G" }],
  [{ gpus: 1, gpuType: "H100", cpus: 3, memory: "1G" }, { gpuType: "h100" }],
])("%o is filled in with %o", (request, filled) => {
  expect(verdict(request).request.toJSON()).toEqual({ ...request, ...filled, partition: "p" });
});

test.each([
  [{ gpus: 9 }, {}, ["9 GPUs per node is more than its 8"]],
  [{ gpus: 1, gpuType: "h10" }, {}, ["no h10 GPU: it has h100"]],
  [
    { time: "25h", cpus: 200 },
    { timeLimitSeconds: 86400 },
    ["time 1d1h is over its limit of 1d", "200 CPUs per node is more than its 192"],
  ],
  [{ memory: "2048001M" }, {}, ["2048001M of memory per node is more than its 2000G"]],
  [{ nodes: 3 }, {}, ["it has only 2 nodes"]],
  [{ nodes: 2 }, { maxNodes: 1 }, ["it allows a job at most 1 node"]],
  [{}, { minNodes: 2 }, ["it takes only jobs of 2 nodes or more"]],
  [{ tasks: 400 }, {}, ["400 tasks need 3 nodes", "it has only 2 nodes"]],
  [{ constraint: "ib" }, {}, ["no node meets the constraint ib"]],
])("%o can never run under %o", (request, limits, reasons) => {
  expect(verdict(request, undefined, limits)).toMatchObject({ fits: false, request: null, reasons });
});

test("whole cores, limits per CPU, unknown memory, slots and taints", () => {
  const filled = (...args) => verdict({ gpus: 1 }, ...args).request;
  expect(filled([node(28, 4000, { t4: 4 }, { cpusPerCore: 2 })]).cpus).toBe(6);
  expect(filled([BIG], { maxMemoryBytesPerCpu: 2 * GiB }).memory).toBe("48G");
  expect(filled([node(8, null, { t4: 2 })]).toJSON()).toEqual({ cpus: 4, gpus: 1, partition: "p" });
  expect(filled([{ ...BIG, slot: { cpus: 4, memoryBytes: GiB, gpus: 1 } }])).toMatchObject({
    cpus: 4,
    memory: "1G",
  });
  expect(verdict({}, [{ ...BIG, barred: "the taint x" }]).reasons).toEqual(["its nodes have the taint x"]);
});

test.each([
  [{ gpus: 1 }, "gpu=0.0625"],
  [{ gpus: 3 }, "gpu=0.046875"],
  [{ gpus: 8, tasks: 8 }, "gpu=0.0625"],
])("what is filled in for %o can be written for per-slot GPUs", (request, complex) => {
  const { best } = fit(Resources.from(request), [pool([BIG])], "gridengine", plainProfile());
  expect(write(best.request, "gridengine").args).toContain(complex);
});

test("a model is written as the scheduler knows it", () => {
  const request = { gpus: 1, gpuType: "a100" };
  expect(verdict(request, [node(8, 8, { "a100_1g.5gb": 7, nvidia_a100_80gb: 1 })]).request.gpuType).toBe(
    "nvidia_a100_80gb",
  );
  const featured = verdict(request, [node(8, 8, { "": 2 }, { features: ["A100"] })]).request;
  expect([featured.gpuType, featured.constraint]).toEqual([undefined, "A100"]);
});

test("the best partition can start the job, and keeps no GPU idle", () => {
  const [gpu, cpu] = [pool([BIG], { name: "gpu", default: true }), pool([node(8, 8000)], { name: "cpu" })];
  expect(weigh({ cpus: 4 }, gpu, cpu).best.partition).toBe("cpu");
  const down = weigh({ cpus: 4 }, gpu, { ...cpu, nodes: [node(8, 8000, {}, { up: false })] });
  expect(down.best.partition).toBe("gpu");
  expect(down.verdicts[1]).toMatchObject({ fits: true, notes: [expect.stringMatching(/none of the nodes/)] });
});

test("a request fits just when enough nodes hold it, and they hold what is filled in too", () => {
  const upTo = (max, min = 1) => fc.integer({ min, max });
  const nodes = fc.array(fc.tuple(upTo(64), upTo(9999, 100), upTo(8, 0), upTo(2)), {
    minLength: 1,
    maxLength: 6,
  });
  const request = fc.record(
    {
      nodes: upTo(3),
      tasksPerNode: upTo(4),
      cpusPerTask: upTo(8),
      gpusPerNode: upTo(4),
      memory: upTo(5000).map((size) => `${size}M`),
      exclusive: fc.boolean(),
    },
    { requiredKeys: [] },
  );
  fc.assert(
    fc.property(nodes, request, (sizes, asked) => {
      const all = sizes.map(([cpus, memory, gpus, cpusPerCore]) =>
        node(cpus, memory, { x: gpus }, { cpusPerCore }),
      );
      const holding = (fields) => {
        const { cpusPerNode, gpusPerNode, memoryBytesPerNode } = fullShapeOf(fields);
        return sizes.filter(
          ([cpus, memory, gpus]) =>
            cpus >= cpusPerNode && gpus >= gpusPerNode && memory * MiB >= memoryBytesPerNode,
        ).length;
      };
      const result = verdict({ ...asked }, all);
      expect(result.fits).toBe(holding(asked) >= (asked.nodes ?? 1));
      expect(verdict({ ...asked }, all.toReversed())).toEqual(result);
      if (!result.fits) return;
      expect(result.request).toMatchObject(asked);
      expect(holding(result.request)).toBe(holding(asked));
    }),
  );
});

test("submitit's parameters lose nothing", () => {
  const request = {
    nodes: 2,
    tasks: 4,
    cpusPerTask: 3,
    gpusPerNode: 2,
    gpuType: "a100",
    memory: "1500M",
    time: "61s",
    requeue: false,
  };
  expect(submititParameters(request, plainProfile()).parameters).toEqual({
    ...{
      nodes: 2,
      tasks_per_node: 2,
      cpus_per_task: 3,
      timeout_min: 2,
      slurm_gres: "gpu:a100:2",
      slurm_mem: "1500M",
    },
    slurm_additional_parameters: { "no-requeue": true },
  });
  expect(() => submititParameters({ nodes: 2, tasks: 3 }, plainProfile())).toThrow(/3 tasks on 2 nodes/);
});
