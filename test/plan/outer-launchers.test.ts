// Plans inside what another program has already arranged: Kubeflow's pods, Cray's PALS, and a Slurm job under Lightning.
import { describe, expect, test } from "vitest";
import { getJob, plan } from "../../src/index.js";
import { batch, openMpi, step } from "../job/support.js";
import { machine } from "../support/machine.js";

const on = (hostname, variables, files = {}) => ({
  ...machine({ cpus: 8, gpus: 2, files: { "/proc/sys/kernel/hostname": hostname, ...files } }),
  ...variables,
});

/** The variables of each task that starts on this node. */
const started = (env, options) =>
  plan({ env, ...options })
    .tasks.filter(({ gpuIds }) => gpuIds !== null)
    .map((task) => ({ ...env, ...task.env }));

const ranks = (env, options = {}) =>
  started(env, { framework: "torch", ...options }).map(
    (own) => `${own.RANK}/${own.WORLD_SIZE} ${own.MASTER_ADDR}:${own.MASTER_PORT}`,
  );

describe("Kubeflow", () => {
  const POD = { KUBERNETES_SERVICE_HOST: "192.0.2.1" };
  const pet = (head, port) => ({
    PET_NNODES: "2",
    PET_NODE_RANK: "1",
    PET_MASTER_ADDR: head,
    PET_MASTER_PORT: port,
  });
  const trainJob = (more = {}) =>
    on("t-node-0-1", {
      ...POD,
      JOB_COMPLETION_INDEX: "1",
      ...pet("t-node-0-0.t", "29500"),
      PET_NPROC_PER_NODE: "auto",
      ...more,
    });
  const old = { ...POD, RANK: "1", WORLD_SIZE: "2", MASTER_ADDR: "t-master-0", MASTER_PORT: "23456" };

  test.each([
    ["a TrainJob", () => trainJob(), "t-node-0-0.t:29500"],
    ["a PyTorchJob", () => on("t-worker-0", { ...old, ...pet("t-master-0", "23456") }), "t-master-0:23456"],
    ["a PyTorchJob with torch's variables alone", () => on("t-worker-0", old), "t-master-0:23456"],
  ])("the second pod of %s has ranks 2 and 3, and each task knows that", (_, pod, head) => {
    const env = pod();
    expect(ranks(env)).toEqual([`2/4 ${head}`, `3/4 ${head}`]);
    const { hosts } = getJob({ env });
    const inside = getJob({ env: started(env, { framework: "torch" })[1] });
    expect(inside).toMatchObject({ hosts, rank: 3, worldSize: 4, cpus: 4, warnings: [] });
  });

  test("its count of processes holds for a framework, and multiplies nothing else", () => {
    const env = trainJob({ PET_NPROC_PER_NODE: "4" });
    expect(ranks(env, { gpus: 0 }).map((text) => text.split(" ")[0])).toEqual(["4/8", "5/8", "6/8", "7/8"]);
    expect(started(env, { command: ["./train.sh"] })).toHaveLength(1);
    expect(ranks(env, { tasksPerNode: 1 })).toEqual(["1/2 t-node-0-0.t:29500"]);
  });

  test("with no framework, a count is for this pod", () => {
    const tasks = (options) =>
      started(trainJob(), options).map((own) => `${own.ALLOT_RANK}/${own.ALLOT_WORLD_SIZE}`);
    expect([{}, { tasks: 1 }, { tasks: 2 }, { gpus: 1 }].map(tasks)).toEqual([
      ["1/2"],
      ["0/1"],
      ["0/2", "1/2"],
      ["0/1"],
    ]);
  });

  test("torchrun keeps its place and its head", () => {
    expect(plan({ env: trainJob(), command: ["torchrun", "train.py"] }).launcher.env).toMatchObject({
      ...pet("t-node-0-0.t", "29500"),
      PET_NPROC_PER_NODE: "2",
    });
  });

  test("an elastic job is left to torchrun", () => {
    const env = on("t-worker-1", { ...POD, PET_NNODES: "1:4", PET_RDZV_ENDPOINT: "t-worker-0:23456" });
    expect(() => ranks(env)).toThrow("this pod is one of several");
    expect(plan({ env, command: ["torchrun", "train.py"] }).launcher.env).not.toHaveProperty("PET_NNODES");
  });

  test("a TrainJob for JAX", () => {
    const told = {
      JAX_NUM_PROCESSES: "2",
      JAX_PROCESS_ID: "1",
      JAX_COORDINATOR_ADDRESS: "t-node-0-0.t:29500",
    };
    const env = on("t-node-0-1", { ...POD, JOB_COMPLETION_INDEX: "1", ...told });
    expect(started(env, { framework: "jax" })).toMatchObject([told]);
    const [, second] = started(env, { framework: "jax", tasks: "gpu" });
    expect(second).toMatchObject({ JAX_NUM_PROCESSES: "4", JAX_PROCESS_ID: "3" });
    expect(getJob({ env: second })).toMatchObject({ hosts: ["t-node-0-0.t", "t-node-0-1.t"], rank: 3 });
  });
});

describe("PALS with PMIx, which gives no world size", () => {
  const rank = (hosts, more = {}) =>
    on(
      "x1",
      {
        PBS_JOBID: "5.server",
        PBS_NODEFILE: "/nodes",
        NCPUS: "8",
        PMIX_RANK: "1",
        PALS_RANKID: "1",
        PALS_LOCAL_RANKID: "1",
        PALS_LOCAL_SIZE: "2",
        ...more,
      },
      { "/nodes": hosts },
    );

  test("on one node, its ranks are all", () => {
    expect(getJob({ env: rank("x1\n") })).toMatchObject({
      localRank: 1,
      worldSize: 2,
      cpus: 4,
      warnings: [],
    });
  });

  test("on several, a framework is refused until the user gives it", () => {
    expect(() => ranks(rank("x1\nx2\n"))).toThrow("does not say how many tasks");
    expect(started(rank("x1\nx2\n", { WORLD_SIZE: "4" }), { framework: "torch" })).toMatchObject([
      { RANK: "1", LOCAL_RANK: "1", WORLD_SIZE: "4", ALLOT_CPUS: "4" },
    ]);
  });
});

describe("Lightning", () => {
  const torch = { framework: "torch", tasks: "gpu" };

  test.each([
    ["a batch script", batch({ gpus: 2, SLURM_NTASKS: "1" }), torch],
    ["a shell that srun started", step(0, 1, { gpus: 2, SLURM_NTASKS: "1" }), torch],
    ["an MPI rank", openMpi(0, 1), torch],
  ])("is told to pass over the rank of %s, and allot still knows its own tasks", (_, variables, options) => {
    const tasks = started(on("node1", variables), options);
    expect(tasks.map((own) => own.TORCHELASTIC_RUN_ID)).toEqual(["allot", "allot"]);
    expect(getJob({ env: tasks[1] })).toMatchObject({ rank: 1, worldSize: 2, cpus: 4 });
    const byTorchrun = { ...tasks[1], RANK: "0", LOCAL_RANK: "0", TORCHELASTIC_RUN_ID: "none" };
    expect(getJob({ env: byTorchrun })).toMatchObject({ rank: 0, cpus: 2 });
  });

  test.each([
    ["srun's own task", step(1, 2, { gpus: 2, SLURM_NTASKS: "2" })],
    ["a job's only task", batch({ gpus: 1, SLURM_NTASKS: "1" })],
    ["no job", {}],
  ])("is left alone with %s", (_, variables) => {
    for (const own of started(on("node1", variables), { framework: "torch" }))
      expect(own).not.toHaveProperty("TORCHELASTIC_RUN_ID");
  });
});

describe("Python's count of CPUs", () => {
  const counts = (env) => [env.LOKY_MAX_CPU_COUNT, env.PYTHON_CPU_COUNT];

  test.each(["native", "language", "1x2"])("is a task's own with --threads %s", (threads) => {
    expect(started(on("box", {}), { tasks: 2, threads }).map(counts)).toEqual([
      ["4", "4"],
      ["4", "4"],
    ]);
  });

  test("is planned anew inside a task, and the user's own is kept, with a warning if it is too high", () => {
    const [outer] = started(on("box", {}), { tasks: 2 });
    expect(counts(started(outer, { tasks: 2 })[0])).toEqual(["2", "2"]);
    const { tasks, warnings } = plan({ env: on("box", { LOKY_MAX_CPU_COUNT: "8" }), tasks: 2 });
    expect(counts(tasks[0].env)).toEqual([undefined, "4"]);
    expect(warnings).toEqual([expect.stringContaining("LOKY_MAX_CPU_COUNT=8")]);
  });

  test("is the node's for a torchrun that starts a worker on each", () => {
    const { launcher } = plan({ env: on("box", {}), command: ["torchrun", "--nproc-per-node=cpu", "a.py"] });
    expect(counts(launcher.env)).toEqual(["1", "8"]);
  });
});

test("outside a scheduler, --tasks gpu gives each of mpirun's ranks a card", () => {
  const mask = (rank) => started(on("box", openMpi(rank, 2)), { tasks: "gpu" })[0].CUDA_VISIBLE_DEVICES;
  expect([mask(0), mask(1)]).toEqual(["0", "1"]);
});

test("a header that was written for torchrun gets a warning where it would leave cards idle", () => {
  const env = on("node1", batch({ gpus: 2, SLURM_NTASKS: "1", SLURM_TASKS_PER_NODE: "1" }));
  const warnings = (options) => plan({ env, ...options }).warnings;
  expect(warnings({ framework: "torch" })).toEqual([
    expect.stringMatching(/one task .* 2 GPUs; --tasks gpu/),
  ]);
  for (const options of [
    {},
    { framework: "jax" },
    { framework: "torch", tasks: 1 },
    { framework: "torch", tasks: "gpu" },
    { framework: "torch", command: ["torchrun", "train.py"] },
  ])
    expect(warnings(options)).toEqual([]);
});
