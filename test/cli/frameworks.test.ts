import { writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { plan } from "../../src/index.js";
import { batch, step } from "../job/support.js";
import { each, planOn } from "../plan/support.js";
import { allot, allotJson, scratch } from "../support/allot.js";
import { machine } from "../support/machine.js";

const trainJob = ({ nodes, cpus, gpus, perNode }) => `
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: train}
spec:
  runtimeRef: {name: runtime}
  trainer:
    numNodes: ${nodes}
    ${perNode ? `numProcPerNode: ${perNode}` : ""}
    resourcesPerNode:
      limits:
        cpu: ${cpus * 1000 - 500}m
        memory: 64Gi
        ${gpus ? `nvidia.com/gpumem: 3000\n        nvidia.com/gpucores: 30\n        nvidia.com/gpu: ${gpus}` : ""}
`;

/** The same job three ways. Host names and ports differ between them, so they are replaced by words. */
async function plans(job, options) {
  const { nodes, cpus, gpus, perNode } = job;
  const tasks = perNode && {
    SLURM_NTASKS: `${nodes * perNode}`,
    SLURM_TASKS_PER_NODE: `${perNode}(x${nodes})`,
  };
  const live = planOn({ gpus: 8 }, batch({ nodes, cpus, gpus, ...tasks }), options);
  const request = plan({
    ...options,
    env: {},
    request: { nodes, cpusPerNode: cpus, gpusPerNode: gpus, tasksPerNode: perNode },
  });
  const file = `${scratch()}/trainjob.yaml`;
  writeFileSync(file, trainJob(job));
  const flags = [
    "--framework",
    options.framework,
    ...(options.finetune ? ["--finetune", options.finetune] : []),
  ];
  const manifest = await allotJson(["plan", "--file", file, ...flags, "--", ...(options.command ?? [])]);
  return [live, request, manifest].map((one) => {
    const index = (host) => one.nodes.findIndex((node) => node.host === host);
    return JSON.parse(
      JSON.stringify(one)
        .replace(/node\d/g, (host) => `HOST${index(host)}`)
        .replaceAll(`${one.port}`, "7"),
    );
  });
}

async function expectAll(job, options, expected) {
  const all = await plans({ nodes: 2, cpus: 8, gpus: 0, ...job }, options);
  for (const one of all) {
    expect(one).toMatchObject(expected);
    expect([each(one, "cpus"), each(one, "gpus")]).toEqual([each(all[0], "cpus"), each(all[0], "gpus")]);
  }
}

const last = (size, env) => ({ worldSize: size, tasks: [...Array(size - 1).fill({}), { env }] });

describe("from a live job, a request and a manifest alike", () => {
  test.each([
    [
      "torch",
      { gpus: 4 },
      last(8, {
        RANK: "7",
        LOCAL_RANK: "3",
        WORLD_SIZE: "8",
        LOCAL_WORLD_SIZE: "4",
        GROUP_RANK: "1",
        MASTER_ADDR: "HOST0",
        MASTER_PORT: "7",
        OMP_NUM_THREADS: "2",
      }),
    ],
    ["torch", { gpus: 4, perNode: 2 }, last(4, { LOCAL_WORLD_SIZE: "2" })],
    ["torch", { cpus: 3 }, last(6, { LOCAL_WORLD_SIZE: "3" })],
    ["torch", { cpus: 1 }, { worldSize: 2 }],
    [
      "mpi",
      { gpus: 4 },
      { launcher: { hostfile: "HOST0 slots=4\nHOST1 slots=4\n", args: ["-n", "8", "-bind-to", "none"] } },
    ],
    ["mpi", { gpus: 4, perNode: 2 }, { launcher: { hostfile: "HOST0 slots=2\nHOST1 slots=2\n" } }],
    ["mpi", {}, { launcher: { hostfile: "HOST0 slots=1\nHOST1 slots=1\n" } }],
    [
      "xgboost",
      { gpus: 4 },
      last(8, { DMLC_NUM_WORKER: "8", DMLC_TASK_ID: "7", DMLC_TRACKER_URI: "HOST0", DMLC_TRACKER_PORT: "7" }),
    ],
    ["xgboost", { perNode: 2 }, last(2, { DMLC_NUM_WORKER: "2", OMP_NUM_THREADS: "8" })],
    ["flux", { gpus: 4 }, { launcher: { args: ["-N", "2", "-n", "2", "-g", "4"] } }],
    ["flux", { gpus: 4, perNode: 2 }, { launcher: { args: ["-N", "2", "-n", "4", "-g", "2"] } }],
    ["flux", {}, { launcher: { args: ["-N", "2", "-n", "2"] } }],
    [
      "jax",
      { gpus: 4 },
      last(2, {
        JAX_COORDINATOR_ADDRESS: "HOST0:7",
        JAX_NUM_PROCESSES: "2",
        JAX_PROCESS_ID: "1",
        JAX_LOCAL_DEVICE_IDS: "0,1,2,3",
      }),
    ],
    ["jax", { gpus: 4, perNode: 2 }, last(4, { JAX_LOCAL_DEVICE_IDS: "2,3" })],
    [
      "julia",
      { perNode: 2 },
      { launcher: { env: { ALLOT_WORKERS: "4", OPENBLAS_NUM_THREADS: "4", JULIA_NUM_THREADS: "1" } } },
    ],
  ])("%s on %j", (framework, job, expected) => expectAll(job, { framework }, expected));

  test("torchrun is told by PET_ variables, and gets no rank of its own", async () => {
    const env = {
      PET_NNODES: "2",
      PET_NPROC_PER_NODE: "4",
      PET_NODE_RANK: "0",
      PET_MASTER_ADDR: "HOST0",
      PET_MASTER_PORT: "7",
      OMP_NUM_THREADS: "2",
    };
    const options = { framework: "torch", command: ["torchrun", "train.py"] };
    await expectAll({ gpus: 4 }, options, { launcher: { perNode: true, env } });
    await expectAll({ gpus: 4, perNode: 1 }, options, { launcher: { env } });
    expect(planOn({}, {}, options).launcher.env).not.toHaveProperty("RANK");
  });

  const spread = (nodes, tasks) => [
    `--nnodes=${nodes}`,
    `--nproc_per_node=${tasks}`,
    "--rdzv_endpoint=HOST0:7",
  ];
  test.each([
    [1, 1, "full", "full_finetune_single_device", "_full_single_device", []],
    [1, 1, "lora", "lora_finetune_single_device", "_lora_single_device", []],
    [1, 1, "qlora", "lora_finetune_single_device", "_qlora_single_device", []],
    [1, 2, "full", "full_finetune_distributed", "_full", spread(1, 2)],
    [1, 2, "lora", "lora_finetune_distributed", "_lora", spread(1, 2)],
    [1, 2, "qlora", "lora_finetune_distributed", "_qlora", spread(1, 2)],
    [2, 2, "full", "full_finetune_distributed", "_full_multinode", spread(2, 2)],
  ])("torchtune on %i nodes of %i GPUs, %s", (nodes, gpus, finetune, recipe, configSuffix, args) =>
    expectAll(
      { nodes, gpus },
      { framework: "torchtune", finetune },
      { launcher: { recipe, configSuffix, args } },
    ),
  );

  test.each(["slurm", "kubernetes", "gridengine"])(
    "what allot renders for %s keeps the count open for the framework",
    async (to) => {
      const { stdout } = await allot([
        "request",
        "--to",
        to,
        "--gpus",
        "4",
        "--cpus",
        "8",
        "--image",
        "x",
        "--format",
        "script",
        "--",
        "true",
      ]);
      const planned = await allotJson(["plan", "--file", "-", "--framework", "torch"], { input: stdout });
      expect(each(planned, "cpus")).toEqual([2, 2, 2, 2]);
    },
  );
});

describe("torch", () => {
  const torch = { framework: "torch" };

  test("sees all of the node's cards, and picks by local rank from the inherited list", () => {
    const { tasks } = planOn({ gpus: 8 }, { CUDA_VISIBLE_DEVICES: "5,7" }, torch);
    expect(tasks[1]).toMatchObject({ gpuIds: ["7"], env: { CUDA_VISIBLE_DEVICES: "5,7", LOCAL_RANK: "1" } });
  });

  test("a task that is shown only its own card, or a MIG slice, is told to pick the first", () => {
    const bound = planOn({ gpus: 4 }, { ...step(1, 2, { gpus: 2 }), CUDA_VISIBLE_DEVICES: "1" }, torch);
    expect(bound.tasks[0].env).toMatchObject({ RANK: "1", LOCAL_RANK: "0", CUDA_VISIBLE_DEVICES: "1" });
    const sliced = planOn({ nvidia: { count: 1, mig: ["MIG-aaaa", "MIG-bbbb"] } }, {}, torch);
    expect(sliced.tasks[1].env).toMatchObject({
      RANK: "1",
      LOCAL_RANK: "0",
      CUDA_VISIBLE_DEVICES: "MIG-bbbb",
    });
  });

  test("the user's address and port are kept", () => {
    expect(planOn({ cpus: 2 }, { MASTER_ADDR: "head-ib", MASTER_PORT: "1234" }, torch)).toMatchObject({
      headHost: "head-ib",
      port: 1234,
    });
  });

  test.each([
    [{ WORLD_SIZE: "16" }, torch, /WORLD_SIZE is set to "16", but the plan needs "2"/],
    [{ PET_NNODES: "3" }, { ...torch, command: ["torchrun"] }, /PET_NNODES is set to "3"/],
    [
      { DMLC_TASK_ID: "0" },
      { framework: "xgboost" },
      /DMLC_TASK_ID is set to "0", but the plan needs "1" for rank 1/,
    ],
    [batch({ nodes: 2, MASTER_ADDR: "localhost" }), torch, /other nodes cannot reach/],
    [{}, { ...torch, tasks: 3 }, /would hang if 3 tasks share 2 GPUs/],
    [step(0, 3, { gpus: 2 }), torch, /would hang if 3 tasks share 2 GPUs/],
    [batch({ nodes: 2 }), { ...torch, nodes: 4 }, /4 nodes are asked for, but the job has 2/],
    [batch({ nodes: 2 }), { framework: "torchtune", finetune: "lora" }, /no lora recipe for several nodes/],
    [step(0, 2), { command: ["torchrun"] }, /2 tasks on this node would each run it/],
  ])("%j with %j is refused before anything starts", (env, options, message) => {
    expect(() => planOn({ gpus: 2 }, env, options)).toThrow(message);
  });
});

describe("what starts its own workers is never multiplied", () => {
  const job = batch({ nodes: 2, SLURM_NTASKS: "4", SLURM_TASKS_PER_NODE: "2(x2)" });

  test.each([
    [["mpirun", "./solve"], false, "4"],
    [["/opt/mpi/bin/mpiexec.hydra", "-np", "8", "./solve", "-n", "1000"], false, "2"],
    [["srun", "-n2", "./solve"], false, "8"],
    [["srun", "python", "x.py", "-n", "1000"], false, "4"],
    [["accelerate", "launch", "--num_processes=8", "x.py"], false, "2"],
    [["julia", "-p", "4", "x.jl"], false, "4"],
    [["python", "-m", "torch.distributed.run", "--nproc-per-node=8", "x.py"], true, "1"],
  ])("%j", (command, perNode, threads) => {
    expect(planOn({}, job, { command }).launcher).toMatchObject({
      perNode,
      env: { OMP_NUM_THREADS: threads, ALLOT_CPUS: "8" },
    });
  });

  test("a bare mpirun outside a job fills the cores with ranks, so each gets one thread", () => {
    expect(planOn({}, {}, { command: ["mpirun", "./solve"] }).launcher).toMatchObject({
      args: [],
      env: { OMP_NUM_THREADS: "1" },
    });
  });

  test("a plain Julia script is not a driver", () =>
    expect(planOn({}, job, { command: ["julia", "x.jl", "-p", "2"] }).launcher).toBeNull());

  test.each([
    [["--framework", "flux", "--", "true"], "flux", /^run -N 1 -n 1 -g 2 \/usr\/bin\/env .* run -- true$/],
    [
      [
        "--framework",
        "torchtune",
        "--finetune",
        "lora",
        "--",
        "tune",
        "run",
        "--config",
        "llama3_2/1B",
        "epochs=1",
      ],
      "tune",
      /^run --nnodes=1 --nproc_per_node=2 --rdzv_endpoint=localhost:\d+ lora_finetune_distributed --config llama3_2\/1B_lora epochs=1$/,
    ],
  ])("run %j gives a stand-in its arguments", async (args, program, line) => {
    const env = machine({ gpus: 2 });
    writeFileSync(`${env.ALLOT_SYSROOT}/bin/${program}`, '#!/bin/sh\nprintf %s "$*"\n', { mode: 0o755 });
    expect((await allot(["run", ...args], { env })).stdout).toMatch(line);
  });
});
