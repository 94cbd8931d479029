import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { openHost } from "../../src/host/host.js";
import type { Host } from "../../src/host/types.js";
import { getJob } from "../../src/index.js";
import { detect } from "../../src/job/job.js";
import { machine } from "../support/machine.js";
import {
  affinity,
  amdCards,
  batch,
  cgroup2,
  DETECT_CASES,
  jobOn,
  openMpi,
  step,
  torchrun,
} from "./support.js";

const GiB = 1024 ** 3;

test("a Slurm task knows its job, its ranks and where to meet", () => {
  const env = {
    ...step(1, 2, { nodes: 2, gpus: 1 }),
    SLURM_JOB_NAME: "train",
    SLURM_ARRAY_TASK_ID: "0",
    SLURM_MEM_PER_NODE: "8192",
    TMPDIR: "/scratch",
  };
  expect(jobOn({ gpus: 4 }, env)).toMatchObject({
    scheduler: "slurm",
    kind: "task",
    id: "76",
    name: "train",
    arrayIndex: 0,
    hosts: ["node1", "node2"],
    headHost: "node1",
    port: 29576,
    scratchDir: "/scratch",
    rank: 1,
    localRank: 1,
    worldSize: 2,
    localWorldSize: 2,
    cpus: 4,
    memoryBytes: 8 * GiB,
    gpus: 1,
    gpuIds: ["0"],
    warnings: [],
    sources: {
      cpus: "SLURM_CPUS_ON_NODE ÷ 2 tasks",
      memoryBytes: "SLURM_MEM_PER_NODE",
      gpus: "SLURM_GPUS_ON_NODE",
    },
  });
});

const POD = { KUBERNETES_SERVICE_HOST: "192.0.2.1", JOB_COMPLETION_INDEX: "1" };

test.each([
  ["no scheduler", {}, 8],
  ["a Slurm batch script", batch({ nodes: 2, gpus: 2 }), 2],
  ["a Slurm task", step(1, 2, { gpus: 2 }), 2],
  ["a Slurm job that asked for no GPU", batch({ cpus: 48 }), 0],
  ["a Slurm job with shards", batch({ gpus: 1, SLURM_SHARDS_ON_NODE: "2" }), 1],
  ["salloc's shell", { SLURM_JOB_ID: "76", SLURM_JOB_NODELIST: "node1" }, 0],
  ["a pod", { ...POD, ALLOT_NODES: "2", ALLOT_JOB_NAME: "train" }, 8],
  ["a TrainJob's pod", { ...POD, PET_NNODES: "2", PET_NODE_RANK: "1", PET_MASTER_ADDR: "t-node-0-0.t" }, 8],
])("the usual case starts no process: %s", (_, env, gpus) => {
  const files = { "/etc/slurm/slurm.conf": "GresTypes=gpu\n" };
  const host: Host = {
    ...openHost({ ...machine({ gpus: 8, files }), ...env }),
    probe: () => expect.unreachable(),
  };
  expect(detect(host).job).toMatchObject({ gpus, warnings: [] });
});

test("with no /proc and /sys, as on macOS and Windows, Node's own numbers are used", () => {
  const host: Host = {
    ...openHost({}),
    read: () => undefined,
    list: () => [],
    exists: () => false,
    reachable: () => false,
  };
  const { job } = detect(host);
  expect(job).toMatchObject({
    memoryBytes: totalmem(),
    gpus: 0,
    warnings: [],
    sources: { cpus: "os.cpus()" },
  });
  expect(job.cpus).toBeGreaterThanOrEqual(availableParallelism());
});

describe("cgroups", () => {
  test("a quota under one CPU gives 1, and keeps its fraction in the limits", () => {
    const job = jobOn({ files: cgroup2({ "cpu.max": "50000 100000\n" }) });
    expect(job.cpus).toBe(1);
    expect(job.limits).toContainEqual({
      resource: "cpus",
      value: 0.5,
      source: "/sys/fs/cgroup/cpu.max",
      won: true,
    });
  });

  test.each([
    ["/docker/abc/inner", 2],
    ["/elsewhere", 3],
  ])("a mount of part of a v1 hierarchy, from %s", (path, cpus) => {
    const files = {
      "/proc/self/cgroup": `3:cpu,cpuacct:${path}\n0::/\n`,
      "/proc/self/mountinfo": "32 25 0:28 /docker/abc /my\\040cgroup rw - cgroup cgroup rw,cpu,cpuacct\n",
      "/my cgroup/cpu.cfs_quota_us": "300000\n",
      "/my cgroup/cpu.cfs_period_us": "100000\n",
      "/my cgroup/inner/cpu.cfs_quota_us": "100000\n",
      "/my cgroup/inner/cpu.cfs_period_us": "50000\n",
    };
    expect(jobOn({ files }).cpus).toBe(cpus);
  });
});

describe("launchers", () => {
  test.each([
    ["ranks split the machine", {}, openMpi(1, 4), { cpus: 16, rank: 1, kind: "task" }],
    ["ranks split a quota", cgroup2({ "cpu.max": "800000 100000" }), openMpi(1, 4), { cpus: 2 }],
    ["a rank that is bound keeps its cores", affinity("4-7"), openMpi(1, 4), { cpus: 4 }],
    ["torchrun's workers split its affinity", affinity("0-7"), torchrun(1, 4), { cpus: 2 }],
    [
      "torchrun inside mpirun is the innermost",
      {},
      { ...openMpi(1, 2), ...torchrun(3, 4) },
      { cpus: 8, rank: 3, worldSize: 4 },
    ],
    [
      "mpirun's ranks share the job, not its daemon's step",
      {},
      { ...step(0, 1, { cpus: 16 }), SLURM_CPUS_PER_TASK: "4", ...openMpi(2, 4) },
      { cpus: 4, rank: 2 },
    ],
    [
      "srun's own PMI ranks divide nothing twice",
      {},
      { ...step(1, 2), PMI_RANK: "1", PMI_SIZE: "2", PMIX_RANK: "1" },
      { cpus: 4, localWorldSize: 2 },
    ],
    [
      "nor do ranks that a script copied for torch",
      {},
      { ...step(1, 2), RANK: "1", LOCAL_RANK: "1", WORLD_SIZE: "2", LOCAL_WORLD_SIZE: "2" },
      { cpus: 4 },
    ],
    [
      "a bare PMIx rank",
      {},
      { PMIX_RANK: "2" },
      { rank: 2, warnings: [expect.stringContaining("world size")] },
    ],
    [
      "Flux's tasks share its shell's cores",
      affinity("0-7"),
      {
        FLUX_JOB_ID: "f1",
        FLUX_JOB_NNODES: "1",
        FLUX_JOB_SIZE: "4",
        FLUX_TASK_RANK: "1",
        FLUX_TASK_LOCAL_ID: "1",
      },
      { cpus: 2 },
    ],
  ])("%s", (_, files, env, expected) => expect(jobOn({ files }, env)).toMatchObject(expected));

  test("unbound ranks split the CPUs that mpirun itself was confined to", () => {
    const files = {
      "/proc/self/status": "PPid:\t9\nCpus_allowed_list:\t0-7\n",
      "/proc/9/status": "Name:\tmpirun\nPPid:\t1\nCpus_allowed_list:\t0-7\n",
    };
    expect(jobOn({ files }, openMpi(0, 4)).cpus).toBe(2);
  });
});

describe("schedulers", () => {
  test("ALLOT_SCHEDULER overrides a wrong guess", () => {
    const both = { ...batch(), JOB_ID: "3", SGE_ROOT: "/sge", NSLOTS: "2" };
    expect(jobOn({}, both).cpus).toBe(8);
    expect(jobOn({}, { ...both, ALLOT_SCHEDULER: "gridengine" })).toMatchObject({
      scheduler: "gridengine",
      cpus: 2,
    });
    expect(jobOn({}, { ...both, ALLOT_SCHEDULER: "local" })).toMatchObject({ scheduler: "local", cpus: 64 });
    expect(() => jobOn({}, { ALLOT_SCHEDULER: "slrum" })).toThrow(/ALLOT_SCHEDULER/);
  });

  test.each([
    [{ JOB_ID: "3", SGE_ROOT: "/sge", NSLOTS: "16", NHOSTS: "2" }],
    [{ LSB_JOBID: "3", LSB_DJOB_NUMPROC: "16", LSB_MCPU_HOSTS: "a 8 b 8" }],
  ])("a job-wide total is not taken for this host's share: %j", (env) => {
    const job = jobOn({}, env);
    expect(job.limits.map(({ value }) => value)).not.toContain(16);
    expect(job.warnings).toHaveLength(1);
  });

  test("the time left", () => {
    const left = jobOn(
      {},
      batch({ SLURM_JOB_END_TIME: `${Math.ceil(Date.now() / 1000) + 600}` }),
    ).timeLeftSeconds;
    expect(left).toBeGreaterThan(500);
    expect(left).toBeLessThanOrEqual(601);
    expect(jobOn({}, batch()).timeLeftSeconds).toBeNull();
  });

  test("a pod of an Indexed Job", () => {
    const files = {
      "/proc/sys/kernel/hostname": "train-1\n",
      "/etc/hosts": "192.0.2.7\ttrain-1.workers.lab.svc.cluster.local\ttrain-1\n",
    };
    expect(
      jobOn({ files }, { KUBERNETES_SERVICE_HOST: "192.0.2.1", JOB_COMPLETION_INDEX: "1", ALLOT_NODES: "2" }),
    ).toMatchObject({
      hosts: ["train-0.workers", "train-1.workers"],
      headHost: "train-0.workers",
      rank: 1,
      worldSize: 2,
    });
  });
});

describe("GPUs", () => {
  test("a mask that names another job's cards does not get them", () => {
    const job = jobOn({ gpus: 4 }, batch({ gpus: 2, SLURM_JOB_GPUS: "1,3" }));
    expect(job).toMatchObject({ gpuIds: ["1"], warnings: [expect.stringContaining("not this job's")] });
  });

  test("with no mask, the scheduler's own ids choose", () => {
    expect(jobOn({ gpus: 4 }, batch({ SLURM_GPUS_ON_NODE: "2", SLURM_JOB_GPUS: "1,3" })).gpuIds).toEqual([
      "1",
      "3",
    ]);
  });

  test("indices count the cards that can be opened", () => {
    const job = jobOn({ nvidia: { count: 8, reachable: 2 } }, { CUDA_VISIBLE_DEVICES: "1" });
    expect(job.gpuUuids).toEqual([expect.stringMatching(/7$/)]);
  });

  test("a partitioned card counts as its slices", () => {
    expect(jobOn({ nvidia: { count: 2, mig: ["MIG-aaaa", "MIG-bbbb"] } }).gpuIds).toEqual([
      "MIG-aaaa",
      "MIG-bbbb",
      "1",
    ]);
  });

  test("cards of different models need CUDA_DEVICE_ORDER", () => {
    const env = { ...machine({ gpus: 2 }), CUDA_VISIBLE_DEVICES: "0" };
    const file = `${env.ALLOT_SYSROOT}/proc/driver/nvidia/gpus/0000:10:00.0/information`;
    writeFileSync(file, readFileSync(file, "utf8").replace("A100", "T4"));
    expect(getJob({ env }).warnings).toEqual([expect.stringContaining("CUDA_DEVICE_ORDER")]);
    expect(getJob({ env: { ...env, CUDA_DEVICE_ORDER: "PCI_BUS_ID" } }).warnings).toEqual([]);
  });

  test.each([
    [{ ROCR_VISIBLE_DEVICES: "3,1,2", HIP_VISIBLE_DEVICES: "2,0" }, ["2", "3"]],
    [{ ROCR_VISIBLE_DEVICES: "GPU-000000000000abc2" }, ["2"]],
    [{ ROCR_VISIBLE_DEVICES: "1", HIP_VISIBLE_DEVICES: "1" }, []],
    [{ HIP_VISIBLE_DEVICES: "1", CUDA_VISIBLE_DEVICES: "2" }, ["1"]],
  ])("AMD under %j", (env, gpuIds) => expect(jobOn({ files: amdCards(4) }, env).gpuIds).toEqual(gpuIds));

  test.each([
    [{}, ["0", "1", "2", "3"]],
    [{ ZE_AFFINITY_MASK: "3" }, ["3"]],
    [{ ZE_FLAT_DEVICE_HIERARCHY: "COMPOSITE" }, ["0", "1"]],
    [{ ZE_FLAT_DEVICE_HIERARCHY: "COMPOSITE", ZE_AFFINITY_MASK: "0.1,1" }, ["0.1", "1"]],
  ])("two Intel cards of two tiles, beside integrated graphics and a BMC, under %j", (env, gpuIds) => {
    const card = (n, vendor, address) => ({
      [`/sys/class/drm/card${n}/device/vendor`]: `${vendor}\n`,
      [`/sys/class/drm/card${n}/device/uevent`]: `DRIVER=i915\nPCI_SLOT_NAME=0000:${address}.0\n`,
      [`/sys/class/drm/card${n}/gt/gt0/id`]: "",
      [`/sys/class/drm/card${n}/gt/gt1/id`]: "",
      [`/sys/class/drm/card${n}-DP-1/status`]: "",
      [`/dev/dri/card${n}`]: "",
    });
    const files = {
      ...card(0, "0x8086", "00:02"),
      ...card(1, "0x1a03", "02:00"),
      ...card(2, "0x8086", "29:00"),
      ...card(3, "0x8086", "3a:00"),
    };
    expect(jobOn({ files }, env)).toMatchObject({ gpuVendor: "intel", gpuIds });
  });
});

describe("bad input", () => {
  test.each([
    [{}, batch({ SLURM_CPUS_ON_NODE: "0" }), "SLURM_CPUS_ON_NODE", 8],
    [{}, { ...step(0, 2), SLURM_CPUS_PER_TASK: "four" }, "SLURM_CPUS_PER_TASK", 4],
    [{}, batch({ SLURM_JOB_NODELIST: "node[1-" }), "SLURM_JOB_NODELIST", 8],
    [{}, batch({ SLURM_MEM_PER_NODE: "lots" }), "SLURM_MEM_PER_NODE", 8],
    [cgroup2({ "cpu.max": "100000 0" }), {}, "cpu.max", 64],
    [affinity("x"), {}, "Cpus_allowed_list", 64],
    [affinity("100-120"), {}, "Cpus_allowed_list", 64],
    [{ "/proc/self/cgroup": "what" }, {}, "/proc/self/cgroup", 64],
    [{}, { PBS_JOBID: "1", PBS_NODEFILE: "/gone" }, "PBS_NODEFILE", 64],
    [{}, torchrun(5, 2), "RANK", 64],
  ])("a malformed source is passed over, and named: %j %j", (files, env, source, cpus) => {
    expect(jobOn({ files }, env)).toMatchObject({ cpus, warnings: [expect.stringContaining(source)] });
  });

  test("no damage to any case's variables or files crashes detection or gives a senseless number", () => {
    const junk = fc.oneof(
      fc.constantFrom("", "0", "-1", "NaN", "1e400", "9".repeat(30), "0 0", "\0", "1.5", "(x2)"),
      fc.string(),
    );
    fc.assert(
      fc.property(
        fc.constantFrom(...DETECT_CASES),
        fc.array(fc.tuple(fc.nat(), junk), { minLength: 1, maxLength: 4 }),
        (given, damage) => {
          const sources = { ...given.env, ...given.files };
          const names = Object.keys(sources);
          for (const [at, text] of damage) sources[names[at % names.length]] = text;
          const probe = () => ({ ok: false, reason: "none", missing: true });
          const host = {
            sysroot: "/made-up",
            warnings: [],
            env: (name) => sources[name],
            read: (path) => sources[path],
            list: () => [],
            reachable: () => false,
            exists: () => false,
            probe,
          };
          const { job } = detect(host);
          for (const key of ["cpus", "memoryBytes", "worldSize", "localWorldSize", "port"])
            expect(Number.isSafeInteger(job[key]) && job[key] > 0, key).toBe(true);
          expect(job.rank >= 0 && job.rank < job.worldSize && job.localRank < job.localWorldSize).toBe(true);
        },
      ),
      { numRuns: 3000 },
    );
  });
});
