// Slurm as other sites set it up. scontrol and srun are stand-ins; test/clusters/slurm-sites.test.ts has the real ones.
import { describe, expect, test } from "vitest";
import { openHost } from "../../src/host/host.js";
import { getJob, plan } from "../../src/index.js";
import { detect } from "../../src/job/job.js";
import { slurmLaunching } from "../../src/schedulers/slurm/launch.js";
import { standIns } from "../submit/support.js";
import { machine } from "../support/machine.js";
import { batch, step } from "./support.js";

const MiB = 1024 ** 2;

/** A node of 16 CPUs and 4 cards. `says` is scontrol's answer; with none it fails. */
function site(variables, { says = "", files = {}, nvidia = { count: 4 } as object } = {}) {
  const { here, calls } = standIns({
    scontrol: says ? `printf '%s\\n' '${says}'` : "echo no controller; exit 1",
  });
  const made = machine({
    cpus: 16,
    nvidia,
    files: { "/proc/sys/kernel/hostname": "node1", ...files },
  } as object);
  return {
    env: { ...made, PATH: `${here}:${made.PATH}`, ...variables },
    asked: () => calls("scontrol").length,
  };
}

const holding = (gres, nodes = "node1") =>
  `JobId=76 JobName=a\n     Nodes=${nodes} CPU_IDs=0-3 Mem=1000 GRES=${gres}`;

/** How srun would be asked for two tasks with a card on the first node. */
function srun(env) {
  const host = openHost(env);
  const nodes = [{ host: "node1", tasks: 2, cpus: 4, cpusPerTask: 2, gpus: 1 }];
  const { allocation } = detect(host);
  const { args, variables } = slurmLaunching.step.call(nodes, {
    label: false,
    wholeJob: true,
    host,
    allocation,
  });
  return {
    gpus: args.find((arg) => /^--(gres|gpus)/.test(arg)),
    left: Object.keys(env).filter((name) => variables[name] !== null),
  };
}

describe("a job with no GPU variable, on a node with cards", () => {
  const conf = (text) => ({
    "/etc/slurm/slurm.conf": text,
    "/etc/slurm/gres-types.conf": "GresTypes=mps,gpu\n",
  });

  test.each([
    ["slurm.conf has no GPUs", 16, conf("#GresTypes=gpu\nSelectType=select/linear\n"), "", 4, 0],
    ["a file that it includes has", 8, conf("Include gres-types.conf\n"), "", 0, 0],
    [
      "a file that it includes is missing",
      16,
      conf("Include gone.conf\n"),
      "NodeName=node1 Gres=gpu:4",
      0,
      1,
    ],
    ["only other nodes have them", 16, conf("GresTypes=gpu\n"), "NodeName=node1 Gres=(null)", 4, 1],
    ["only scontrol can tell", 8, {}, "NodeName=node1 Gres=tmp:10G GresUsed=gpu:0", 4, 1],
    ["the job has a small part of the node", 2, {}, "NodeName=node1 Gres=(null)", 0, 0],
  ])("%s", (_, cpus, files, says, gpus, calls) => {
    const { env, asked } = site(batch({ cpus }), { files, says });
    expect(getJob({ env })).toMatchObject({ gpus, warnings: [] });
    expect(asked()).toBe(calls);
  });

  test("a doubt is told", () => {
    expect(getJob(site(batch({ cpus: 16 })))).toMatchObject({
      gpus: 0,
      warnings: [expect.stringMatching(/no controller/)],
    });
    const shared = site(batch({ cpus: 2 }), { files: conf("SelectType=select/cons_tres\n") });
    expect(getJob(shared)).toMatchObject({
      gpus: 4,
      warnings: [expect.stringMatching(/other jobs may be using/)],
    });
  });

  test("where Slurm leaves them alone, torch gets a task for each on every node, and srun is asked for none", () => {
    const { env } = site(batch({ nodes: 2, cpus: 16 }), {
      files: conf("SelectType=select/linear\n"),
      says: holding("", "node[1-2]"),
    });
    expect(plan({ env, framework: "torch" }).nodes).toMatchObject([
      { tasks: 4, gpus: 4 },
      { tasks: 4, gpus: 4 },
    ]);
    expect(srun(env).gpus).toBeUndefined();
  });
});

describe("an ssh session that was adopted into a job", () => {
  test.each([
    "0::/system.slice/slurmstepd.scope/job_76/step_extern/user/task_special",
    "0::/system.slice/slurmstepd.scope/s8FK3M2A0B1C00/step_extern/user/task_0",
    "4:devices:/slurm/uid_1000/job_76/step_extern",
  ])("has the job's share of this node, though no cgroup enforces it: %s", (cgroup) => {
    const says = `${holding("gpu:1(IDX:0)", "node0")}\n     Nodes=node1 CPU_IDs=2-3,8 Mem=500 GRES=gpu:3090:2(IDX:1,3)`;
    const { env } = site({ SLURM_JOB_ID: "76" }, { says, files: { "/proc/self/cgroup": `${cgroup}\n` } });
    expect(getJob({ env })).toMatchObject({
      kind: "batch",
      cpus: 3,
      memoryBytes: 500 * MiB,
      gpuIds: ["1", "3"],
    });
    expect(plan({ env, framework: "torch" }).nodes).toEqual([{ host: "node1", tasks: 2, cpus: 3, gpus: 2 }]);
  });

  test("is told from a login shell that only names a job", () => {
    expect(getJob(site({ SLURM_JOB_ID: "76" }))).toMatchObject({ kind: "login", gpus: 0 });
  });
});

test.each(["4294967290", "-6"])("salloc's interactive step, %s, stands for the whole job", (id) => {
  const job = { nodes: 2, cpus: 2, gpus: 2, SLURM_NTASKS: "4", SLURM_TASKS_PER_NODE: "2(x2)" };
  const { env } = site(
    { ...step(0, 1, job), SLURM_STEP_ID: id },
    { says: holding("gpu:2(IDX:0-1)", "node[1-2]") },
  );
  expect(plan({ env, framework: "torch" }).nodes).toMatchObject([
    { tasks: 2, gpus: 2 },
    { tasks: 2, gpus: 2 },
  ]);
});

test("Slurm's indices of MIG slices on two cards count as slices", () => {
  const mig = [0, 1, 2, 3].map((slice) => `MIG-0000000${slice}-aaaa-5bbb-8ccc-000000000000`);
  const { env } = site(batch({ gpus: 4, SLURM_JOB_GPUS: "6,7,8,9" }), { nvidia: { count: 1, mig } });
  expect(getJob({ env }).gpus).toBe(4);
});

describe("srun", () => {
  const login = { SLURM_JOB_ID: "76", SLURM_JOB_NODELIST: "node1" };

  test.each([
    ["shards", batch({ gpus: 1, SLURM_SHARDS_ON_NODE: "2" }), "shard:v100:2(2/4,0/4)", undefined],
    ["shards, from salloc's shell", login, "shard:2(IDX:0)", undefined],
    ["an MPS share", batch({ gpus: 1, CUDA_MPS_ACTIVE_THREAD_PERCENTAGE: "50" }), "mps:50(IDX:0)", undefined],
    [
      "the user's own MPS",
      batch({ gpus: 1, CUDA_MPS_ACTIVE_THREAD_PERCENTAGE: "50" }),
      "gpu:1(IDX:0)",
      "--gres=gpu:1",
    ],
    ["a whole card, from salloc's shell", login, "gpu:a100:1(IDX:2)", "--gres=gpu:1"],
  ])("is asked only for GPUs that the job holds whole: %s", (_, variables, gres, expected) => {
    const { env } = site(variables, { says: holding(gres) });
    expect([srun(env).gpus, plan({ env }).nodes[0].gpus]).toEqual([expected, 1]);
  });

  test.each([
    ["JobId=76 MinMemoryNode=1G", "1024", "SLURM_MEM_PER_NODE"],
    ["JobId=76 MinMemoryNode=0", "0", "SLURM_MEM_PER_NODE"],
    ["JobId=76 MinMemoryCPU=300M", "1024", "SLURM_MEM_PER_CPU"],
    ["", "1024", "SLURM_MEM_PER_NODE"],
  ])("gets one memory variable, and nothing else of the job that sent this one: %j", (says, perNode, own) => {
    const inherited = {
      SLURM_MEM_PER_CPU: "300",
      SLURM_MEM_PER_NODE: perNode,
      SLURM_CPU_BIND: "quiet,mask_cpu:0xF0",
      SLURM_CPU_BIND_LIST: "0xF0",
      SLURM_CPUS_PER_TASK: "2",
      SLURM_TRES_PER_TASK: "cpu:1",
      SLURM_NTASKS_PER_GPU: "1",
    };
    const { env } = site(batch({ cpus: 4, ...inherited }), { says });
    expect(srun(env).left.filter((name) => name in inherited)).toEqual([own]);
    const typed = plan({ env, command: ["srun", "true"] }).launcher.env;
    expect(Object.keys(typed).filter((name) => name.startsWith("SLURM_MEM") && typed[name] === null)).toEqual(
      [own === "SLURM_MEM_PER_CPU" ? "SLURM_MEM_PER_NODE" : "SLURM_MEM_PER_CPU"],
    );
  });
});
