import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeClients, makeCluster, SCHEDULERS } from "../../scripts/fake-cluster.mjs";
import { getCluster } from "../../src/cluster/cluster.js";
import { vendorOf } from "../../src/node/vendors.js";
import { parseGres } from "../../src/schedulers/slurm/inventory.js";
import { MiB } from "../../src/units/memory.js";
import { standIns } from "../submit/support.js";
import { scratch } from "../support/allot.js";

const kindsIn = async (env, options = {}) =>
  (await getCluster({ env, ...options })).partitions.flatMap(({ nodeKinds }) => nodeKinds);

test.each(SCHEDULERS)("%s: nodes are grouped, in as many calls for 1,200 as for 12", async (scheduler) => {
  const calls = [];
  for (const dozens of [1, 100]) {
    const dir = scratch();
    const kinds = await kindsIn(makeCluster(dir, scheduler, 12 * dozens));
    expect(kinds.map(({ count }) => count)).toEqual(Array(4).fill(3 * dozens));
    expect(kinds.find(({ gpus }) => gpus === 8)).toMatchObject({
      cpus: 192,
      memoryBytes: 2_048_000 * MiB,
      free: {
        nodes: 2 * dozens,
        cpus: 560 * dozens,
        gpus: 23 * dozens,
        memoryBytes: 6_128_000 * MiB * dozens,
      },
    });
    calls.push(readFileSync(join(dir, "calls"), "utf8").trim().split("\n").length);
  }
  expect(calls[1]).toBe(calls[0]);
  expect(calls[0]).toBeLessThanOrEqual(4);
});

test.each([
  ["gpu:4", { "": 4 }],
  ["gpu:2080-ti:4", { "2080-ti": 4 }],
  ["gpu:1g.5gb:7,mps:400,gpumem:no_consume:16G", { "1g.5gb": 7 }],
  ["gpu:a100:2(S:0,2-3),gpu:v100:2,gpu:a100:1(S:1)", { a100: 3, v100: 2 }],
  ["gpu:(null):3(IDX:0,2-3)", { "": 3 }],
  ["gpu:3090:2", { 3090: 2 }],
  ["(null)", {}],
])("GRES %s", (text, counts) => {
  expect(Object.fromEntries(parseGres(text))).toEqual(counts);
});

test.each([
  ["gpu:ampere:6(S:0-1),gpu:1g.10gb:28(S:0-1)", "gpu:ampere:2(IDX:0,3),gpu:1g.10gb:0(IDX:N/A)", 34, 32],
  ["gpu:4(S:0-1)", "gpu:(null):3(IDX:0-2)", 4, 1],
  ["gpu:3090:4(S:0)", "gpu:3090:3(IDX:0-1,3)", 4, 1],
  ["gpu:a40:4(S:0-1),shard:a40:16(S:0-1)", "gpu:a40:0(IDX:N/A),shard:a40:5(4/4,1/4,0/4,0/4)", 4, 2],
  ["gpu:4,shard:16", "gpu:(null):1(IDX:3),shard:(null):5(4/4,1/4,0/4,0/4)", 4, 1],
  ["gpu:4,shard:16", "gpu:1(IDX:3),shard:1(0/4,1/4,0/4,0/4)", 4, 2],
  [
    "gpu:a100:2,gpu:v100:2,mps:400",
    "gpu:a100:0(IDX:N/A),gpu:v100:0(IDX:N/A),shard:0,mps:a100:1(IDX:0),mps:v100:0(IDX:N/A)",
    4,
    3,
  ],
])("a Slurm node with %s, of which %s is used", async (gres, used, gpus, free) => {
  const node = `NodeName=g1 CPUAlloc=4 CPUTot=32 Gres=${gres} GresUsed=${used} RealMemory=256000 State=MIXED+PLANNED Partitions=gpu`;
  const { env } = standIns({
    scontrol: `case "$*" in *node) echo '${node}' ;; *partition) echo 'PartitionName=gpu State=UP' ;; esac`,
  });
  expect(await kindsIn(env, { to: "slurm" })).toMatchObject([{ gpus, free: { gpus: free } }]);
});

test("a model's name tells its vendor, or nothing", () => {
  const names = ["a100", "2080-ti", "1g.5gb", "NVIDIA-L40S", "mi250x", "Intel Arc A770", "pvc", "fast"];
  expect(names.map(vendorOf)).toEqual([
    "nvidia",
    "nvidia",
    "nvidia",
    "nvidia",
    "amd",
    "intel",
    "intel",
    null,
  ]);
});

test("Kubernetes: MIG slices, a cordoned node, and pods that may not be listed", async () => {
  const line = (cordoned) =>
    `n\t\t{"cpu":"7910m","memory":"1Gi","nvidia.com/gpu":"1","nvidia.com/mig-1g.5gb":"7"}\tNVIDIA-A100-SXM4-40GB\t${cordoned}\tTrue\t\n`;
  const env = makeClients(scratch(), "kubernetes", { kubectl: { "get?nodes*": line("") + line("true") } });
  const { partitions, notes } = await getCluster({ env, gpuType: "A100" });
  expect(partitions[0].nodeKinds).toMatchObject([
    {
      count: 2,
      down: 1,
      cpus: 7,
      gpus: 8,
      free: { gpus: null },
      gpuModels: [{ model: "NVIDIA-A100-SXM4-40GB" }, { model: "mig-1g.5gb", count: 7 }],
    },
  ]);
  expect(notes).toEqual([expect.stringMatching(/what is free.* is unknown.*not allowed/)]);
  await expect(getCluster({ env, gpuType: "a10" })).rejects.toMatchObject({ code: "not-found" });
});

test("HTCondor: static slots with different cards are one machine", async () => {
  const slot = (state, model) =>
    `m\tStatic\t${state}\t8.0\t4\t4\t8000\t4000\t4000\t2\t1\t1\t${model}\t${model}\n`;
  const condor_status = {
    "-collector*": "",
    "*": slot("Claimed", "Tesla T4") + slot("Unclaimed", "NVIDIA L4"),
  };
  expect(await kindsIn(makeClients(scratch(), "htcondor", { condor_status }))).toMatchObject([
    {
      count: 1,
      cpus: 8,
      free: { cpus: 4, gpus: 1 },
      gpuModels: [
        { model: "NVIDIA L4", free: 1 },
        { model: "Tesla T4", free: 0 },
      ],
    },
  ]);
});

test.each([
  ["slurm", "scontrol"],
  ["gridengine", "qstat"],
  ["htcondor", "condor_status"],
  ["kubernetes", "kubectl"],
])("%s: output that makes no sense is an error, not an empty cluster", async (scheduler, client) => {
  const dir = scratch();
  makeCluster(dir, scheduler, 1);
  const env = makeClients(dir, scheduler, { [client]: { "*": "Please log in first\n" } });
  await expect(getCluster({ env })).rejects.toThrow(/cannot read/);
});
