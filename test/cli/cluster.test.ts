import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeClients, makeCluster } from "../../scripts/fake-cluster.mjs";
import { box, runs } from "../lease/support.js";
import { allot, allotJson, scratch } from "../support/allot.js";
import { machine } from "../support/machine.js";

const slurm = () => ({ env: makeCluster(scratch(), "slurm", 12) });
const words = (line) => line.split(" ");

test("count reads files as people save them, and standard input", async () => {
  const job =
    "kind: Job\nspec:\n\tparallelism: 2\n\ttemplate:\n\t\tspec:\n\t\t\tcontainers:\n\t\t\t- resources: {limits: {nvidia.com/gpumem: 3k, nvidia.com/gpu: '2'}} # big\n";
  const path = join(scratch(), "job.yaml");
  writeFileSync(path, Buffer.from(`\uFEFF${job.replaceAll("\n", "\r\n")}`, "utf16le"));
  expect((await allot(["count", path])).stdout).toMatch(
    /^4 GPUs\n.*2 pods with 2 GPUs each.*gpumem +3000 +skipped +memory/s,
  );
  expect(await allotJson(["count", path, "-"], { input: '{"amd.com/gpu": 1}' })).toMatchObject({ gpus: 5 });
  expect(await allot(words("count -q -"), { input: "claims: [{name: g}]" })).toMatchObject({
    status: 1,
    stdout: "unknown\n",
  });
  expect(await allot(words("count -"), { input: "memory: 2GB" })).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/did you mean 2Gi/),
  });
});

test("cluster prints a table, and narrows it", async () => {
  const { stdout } = await allot(["cluster"], slurm());
  expect(stdout).toMatch(/^made-up: slurm 22.05.8\n/);
  expect(stdout).toMatch(/^h100 +2d +3 +192 +2 TiB +8 nvidia h100 +2 +560 +23$/m);
  expect((await allotJson(words("cluster --gpu-type A100"), slurm())).partitions).toMatchObject([
    { name: "a100" },
  ]);
  expect(await allot(words("cluster --partition cpu --gpu-type a100"), slurm())).toMatchObject({
    status: 1,
    stdout: "",
  });
});

test("with no scheduler, the cluster is this machine", async () => {
  const env = machine({ cpus: 64, gpus: 8 });
  expect(await allotJson(["cluster"], { env })).toMatchObject({
    scheduler: "local",
    partitions: [
      { nodeKinds: [{ count: 1, cpus: 64, gpus: 8, gpuModels: [{ vendor: "nvidia", count: 8 }] }] },
    ],
  });
  expect((await allotJson(words("fit --gpus 2"), { env })).shape).toMatchObject({
    cpusPerTask: 16,
    partition: null,
  });
  expect((await allot(words("fit --gpus 2"), { env: { ...env, CUDA_VISIBLE_DEVICES: "3" } })).status).toBe(1);
});

test("with no scheduler, a GPU is free unless it is leased or in use", async () => {
  const env = box(4);
  await allot(words("reserve --gpu-ids 0 --time 1h"), { env });
  runs(env, [[1]]);
  expect((await allotJson(["cluster"], { env })).partitions[0].nodeKinds).toMatchObject([
    { gpuModels: [{ count: 4, free: 2 }], free: { gpus: 2, cpus: null } },
  ]);
});

test("fit gives each partition's verdict, and the request in any form", async () => {
  const { stdout } = await allot(words("fit --gpus 8 --tasks gpu"), slurm());
  expect(stdout).toMatch(
    /^a100 +no +8 GPUs per node is more than its 4\ncpu +no +it has no GPUs\nh100 +yes +1 node with 8 GPUs, 8 tasks of 24 CPUs/m,
  );
  const printed = async (flags) =>
    (await allot(words(`fit --partition h100 --gpus 1 ${flags}`), slurm())).stdout;
  expect(await printed("--format args")).toMatch(
    /^--\S+ .*--cpus-per-task=24 .*--mem=250G --partition=h100\n$/,
  );
  expect(await printed("--to pbs -- ./train")).toMatch(/^#!.*ncpus=24.*\.\/train\n$/s);
  expect(JSON.parse(await printed("--format submitit"))).toEqual({
    ...{
      nodes: 1,
      tasks_per_node: 1,
      cpus_per_task: 24,
      gpus_per_node: 1,
      mem_gb: 250,
      slurm_partition: "h100",
    },
  });
});

test("fit fails where nothing fits, and lists the real partitions", async () => {
  const never = await allot(words("fit --time 3d --format args"), slurm());
  expect(never).toMatchObject({
    status: 1,
    stdout: "",
    stderr: expect.stringMatching(/cpu: time 3d is over its limit of 2d/),
  });
  expect(JSON.parse((await allot(words("fit --gpus 9 --json"), slurm())).stdout)).toMatchObject({
    fits: false,
    partition: null,
  });
  expect((await allot(words("fit --partition gpu"), slurm())).stderr).toMatch(
    /no partition "gpu".*a100, cpu, h100/s,
  );
});

test("on Kubernetes, a whole node is what its DaemonSets leave", async () => {
  const pod = (owner) => `n\t${owner}\t\t={"requests":{"cpu":"300m","memory":"1Gi"}};\t\t\n`;
  const node =
    'n\t\t{"cpu":"16","memory":"64Gi","nvidia.com/gpu":"4"}\t\t\tTrue\tnvidia.com/gpu:NoSchedule \n';
  const env = makeClients(scratch(), "kubernetes", {
    kubectl: { "get?nodes*": node, "get?pods*": pod("DaemonSet") + pod("Job") },
  });
  expect((await allotJson(words("fit --gpus 4"), { env })).request).toEqual({
    cpus: 15,
    gpus: 4,
    memory: "63G",
  });
});
