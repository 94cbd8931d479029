import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { allot, allotJson, exec, scratch, until } from "../support/allot.js";
import { clusterEnv, script } from "./support.js";

const MiB = 1024 ** 2;
const words = (line) => line.split(" ");

/** Runs a scheduler's clients, and allot beside them. */
function at(env) {
  const sh = (line, input?) =>
    execFileSync("sh", ["-c", line], { env, input, cwd: "/", encoding: "utf8", stdio: "pipe" }).trim();
  const cluster = (...flags) => allotJson(["cluster", ...flags], { env });
  const kinds = async (partition, ...flags) =>
    (await cluster("--partition", partition, ...flags)).partitions[0].nodeKinds;
  const later = (line) => onTestFinished(() => void sh(line));
  return { env, sh, cluster, kinds, later };
}

/** A scheduler of this test's own, which is idle and can be configured. */
function own(name, settings) {
  const run = (verb) =>
    execFileSync(script(name), [verb], {
      env: { ...process.env, ...settings },
      encoding: "utf8",
      stdio: "pipe",
    });
  onTestFinished(() => void run("down"));
  run("up");
  const variables = [...run("env").matchAll(/^export (\w+)=(.*)$/gm)].map((match) => match.slice(1));
  return at({ PATH: process.env.PATH, ...Object.fromEntries(variables) });
}

/** Other tests' jobs come and go, so both are asked until they describe the same moment. */
async function agree(ours, theirs) {
  let seen = [];
  await until(
    async () => {
      seen = [await ours(), theirs()].map((each) => JSON.stringify(each));
      return seen[0] === seen[1];
    },
    () => `${seen[0]} to equal ${seen[1]}`,
  );
}

describe("Slurm", () => {
  test("cluster gives the declared partitions and nodes", async () => {
    const { sh, cluster, env } = at(clusterEnv("slurm"));
    const node1 = {
      count: 1,
      cpus: 8,
      memoryBytes: 16000 * MiB,
      gpuModels: ["a100", "v100"].map((model) => ({ model, count: 2, vendor: "nvidia" })),
    };
    const node2 = { count: 1, cpus: 8, memoryBytes: 32000 * MiB, gpuModels: [{ model: "v100", count: 2 }] };
    expect(await cluster()).toMatchObject({
      scheduler: "slurm",
      name: "test",
      version: sh("sinfo -V").split(" ")[1],
      partitions: [
        { name: "gpu", default: false, timeLimitSeconds: 86400, nodeKinds: [node1, node2] },
        {
          name: "main",
          default: true,
          timeLimitSeconds: null,
          nodeKinds: [node1, node2, { cpus: 4, gpus: 0 }],
        },
      ],
    });
    expect((await allot(words("cluster --gpu-type a100"), { env })).status).toBe(0);
    expect((await allot(words("cluster --gpu-type h100"), { env })).status).toBe(1);
  });

  test("it runs what fit proposes, and runs nothing that fit rules out", async () => {
    const { env, sh, kinds, later } = own("slurm", {
      SLURM_TEST_DIR: join(scratch(), "s"),
      SLURM_TEST_PORT: "17417",
      SLURM_TEST_EXTRA: [
        "EnforcePartLimits=ALL",
        "NodeName=kept NodeAddr=127.0.0.1 Port=17421 State=DOWN Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=9000 MemSpecLimit=1000 CoreSpecCount=1",
        "PartitionName=hidden Nodes=kept Hidden=YES",
        "PartitionName=tight Nodes=node[1-2] MaxNodes=1 MaxTime=30 MaxCPUsPerNode=4 MaxMemPerCPU=1000",
      ].join("\n"),
    });
    sh(
      "scontrol update NodeName=node1 AvailableFeatures=a,b; scontrol update NodeName=node2 AvailableFeatures=c",
    );

    // Nodes, then CPUs, MiB and GPUs as the job's first node sees them.
    const proposals = {
      "--gpus 1 --gpu-type A100": "1 2 4000 1",
      "--gpus 4 --tasks gpu": "1 8 16000 4",
      "--nodes 2 --gpus-per-node 2 --partition gpu --time 1d": "2 4 8000 2",
      "--memory 16000M --constraint c": "1 4 16000 0",
      "--tasks 16": "2 8 16000 0",
      "--gpus 2 --gpu-type a100 --partition tight": "1 2 2000 2",
    };
    for (const [flags, given] of Object.entries(proposals)) {
      const { args } = await allotJson(words(`fit ${flags}`), { env });
      const out = join(scratch(), "out");
      const report =
        "echo $SLURM_JOB_NUM_NODES $SLURM_CPUS_ON_NODE $SLURM_MEM_PER_NODE ${SLURM_GPUS_ON_NODE:-0}";
      expect(await exec("sbatch", [...args, "-o", out, "--wrap", report], { env })).toMatchObject({
        status: 0,
      });
      expect(await until(() => sh(`cat ${out} || true`)), flags).toBe(given);
    }

    const requests = [
      ...[
        "--gpus 4",
        "--gpus 5",
        "--gpus 3 --gpu-type v100",
        "--gpus 3 --memory 20G",
        "--nodes 3 --cpus-per-node 4",
        "--nodes 3 --cpus-per-node 5",
      ],
      ...[
        "--memory 32000M",
        "--memory 32001M",
        "--constraint a&c",
        "--constraint a&b",
        "--nodes 2 --constraint c|a&b",
        "--nodes 2 --constraint a&b|c",
      ],
    ].map((flags) => `${flags} --partition main`);
    const limited = ["--time 30m", "--time 31m", "--nodes 2", "--cpus 4", "--cpus 5"].map(
      (flags) => `${flags} --partition tight`,
    );
    for (const flags of [...requests, ...limited]) {
      const { args } = await allotJson(words(`request --to slurm ${flags}`), { env });
      const [ours, theirs] = await Promise.all([
        allot(words(`fit ${flags}`), { env }),
        exec("sbatch", ["--test-only", ...args, "--wrap", "true"], { env }),
      ]);
      expect(ours.status, `${flags}: ${theirs.stderr}`).toBe(theirs.status);
    }

    expect(await kinds("hidden")).toMatchObject([{ down: 1, cpus: 14, memoryBytes: 8000 * MiB }]);
    await until(() => sh("squeue -h") === "");
    const id = sh("sbatch --parsable -o /dev/null --gres=gpu:a100:1 -c 3 --mem=1000M --wrap 'sleep 100'");
    later(`scancel ${id}`);
    await until(() => sh(`squeue -h -j ${id} -o %T`) === "RUNNING");
    sh("scontrol update NodeName=node2 State=DRAIN Reason='a test'");
    expect(await kinds("gpu")).toMatchObject([
      {
        down: 0,
        free: { nodes: 0, cpus: 5, memoryBytes: 15000 * MiB, gpus: 3 },
        gpuModels: [{ free: 1 }, { free: 2 }],
      },
      { down: 1, free: { nodes: 0, cpus: 0, gpus: 0 } },
    ]);
  });
});

test("Grid Engine: capacities stay whole while jobs hold part of them, in any queue", async () => {
  const { env, sh, cluster, kinds, later } = own("gridengine", {
    SGE_TEST_DIR: join(scratch(), "g"),
    SGE_TEST_PORT: "17444",
  });
  const dir = scratch();
  const long = "a-short-queue-with-a-very-long-name.q";
  sh(
    `qconf -sq all.q | sed 's/^qname .*/qname ${long}/; s/^h_rt .*/h_rt 48:30:00/; s/^slots .*/slots 2/' >${dir}/q && qconf -Aq ${dir}/q`,
  );
  const ids = ["-pe smp 2 -l gpu=1,ngpu=1,gpu_mem=3G -q all.q", `-t 5-5 -l h_rt=200,gpu=1 -q ${long}`].map(
    (flags) => sh(`qsub -terse -o /dev/null -j y -b y ${flags} sleep 100`).split(".")[0],
  );
  later(`qdel ${ids}`);
  await until(() => sh("qstat -s r | grep -c sleep || true") === "2");

  const memoryBytes = Math.round(Number(/mem_total=([\d.]+)M/.exec(sh("qconf -se localhost"))[1]));
  const found = await cluster();
  expect(found).toMatchObject({
    scheduler: "gridengine",
    version: sh("qconf -help | sed -n '1s/.* //p'"),
    partitions: [
      {
        name: long,
        timeLimitSeconds: 174_600,
        nodeKinds: [{ count: 1, cpus: 2, gpus: 4, free: { cpus: 1, gpus: 1 } }],
      },
      {
        name: "all.q",
        timeLimitSeconds: null,
        nodeKinds: [{ count: 1, cpus: 8, gpus: 4, free: { cpus: 6, gpus: 1 } }],
      },
    ],
  });
  expect(Math.abs(found.partitions[0].nodeKinds[0].memoryBytes / MiB - memoryBytes)).toBeLessThanOrEqual(1);

  const profile = join(dir, "site.toml");
  writeFileSync(
    profile,
    '[gridengine]\ngpu_complex = "ngpu"\ngpu_per_slot = false\nmemory_complex = "gpu_mem"\n',
  );
  expect(await kinds("all.q", "--profile", profile)).toMatchObject([
    { gpus: 4, memoryBytes: 65_536 * MiB, free: { gpus: 3, memoryBytes: 59_392 * MiB } },
  ]);
  const { args, shape } = await allotJson(words(`fit --gpus 4 --tasks 3 --time 3d --profile ${profile}`), {
    env,
  });
  expect(shape).toMatchObject({ partition: "all.q", cpusPerTask: 2 });
  expect(await exec("qsub", ["-w", "v", ...args, "-b", "y", "true"], { env })).toMatchObject({ status: 0 });

  sh("qmod -d all.q");
  expect(await kinds("all.q")).toMatchObject([{ down: 1, free: { cpus: 0 } }]);
});

test("HTCondor: a machine's slots are one node", async () => {
  const { sh, cluster, kinds, later } = at(clusterEnv("htcondor"));
  const job =
    "executable=/bin/sleep\narguments=100\nrequest_gpus=1\nrequest_cpus=1\nrequest_memory=256\nqueue\n";
  const [id] = sh('cd "$HTCONDOR_BENCH_JOBS" && condor_submit -terse -', job).split(" ");
  later(`condor_rm ${id}`);
  await until(() => sh(`condor_status -af JobId`).split("\n").includes(id), undefined, 120);
  expect(await cluster()).toMatchObject({
    scheduler: "htcondor",
    version: sh("condor_version").split(" ")[1],
    partitions: [
      {
        nodeKinds: [
          {
            count: 1,
            cpus: 8,
            memoryBytes: 16_384 * MiB,
            gpuModels: [{ vendor: "nvidia", model: "GeForce GTX 480", count: 4 }],
          },
        ],
      },
    ],
  });
  await agree(
    async () =>
      (await kinds("default")).map(
        ({ free }) => `${free.cpus} ${free.memoryBytes / MiB} ${free.gpus} ${free.gpus < 4}`,
      ),
    () => [`${sh("condor_status -constraint PartitionableSlot -af Cpus Memory GPUs")} true`],
  );
});

test("Kubernetes: what is free is what kubectl describe leaves", async () => {
  const { env, sh, cluster, kinds, later } = at(clusterEnv("kubernetes"));
  const name = `free-${process.pid}`;
  const box = (id, limits, more = {}) => ({ name: id, image: "none", resources: { limits }, ...more });
  const initContainers = [
    box("side", { cpu: 1 }, { restartPolicy: "Always" }),
    box("init", { cpu: 2, "nvidia.com/gpu": 1 }),
  ];
  const spec = { nodeName: "gpu-node-2", initContainers, containers: [box("main", { cpu: 1 })] };
  // Its node owns it, as it does a static pod, so no job can ever have its 3 CPUs and its GPU.
  const uid = sh("kubectl get node gpu-node-2 -o jsonpath={.metadata.uid}");
  const metadata = { name, ownerReferences: [{ apiVersion: "v1", kind: "Node", name: "gpu-node-2", uid }] };
  sh("kubectl create -f -", JSON.stringify({ apiVersion: "v1", kind: "Pod", metadata, spec }));
  later(`kubectl delete pod ${name} --force --grace-period=0`);

  expect(await cluster()).toMatchObject({
    scheduler: "kubernetes",
    name: "bench",
    version: JSON.parse(sh("kubectl version -o json")).serverVersion.gitVersion.slice(1),
    partitions: [
      {
        nodeKinds: [
          { count: 2, cpus: 16, memoryBytes: 65_536 * MiB, gpuModels: [{ vendor: "nvidia", count: 4 }] },
        ],
      },
    ],
  });
  const left = (text, resource, each) =>
    [...text.matchAll(new RegExp(`^  ${resource} +(\\d+)(m?) `, "gm"))].reduce(
      (all, [, used, milli]) => all + Math.floor(each - used / (milli ? 1000 : 1)),
      0,
    );
  await agree(
    async () => (await kinds("default")).flatMap(({ free }) => [free.cpus, free.gpus, free.gpus < 8]),
    () => {
      const text = sh("kubectl describe nodes");
      return [left(text, "cpu", 16), left(text, "nvidia.com/gpu", 4), true];
    },
  );

  const profile = join(scratch(), "site.toml");
  writeFileSync(
    profile,
    '[kubernetes]\npartition_label = "kubernetes.io/hostname"\ngpu_type_label = "kubernetes.io/os"\n',
  );
  expect(await kinds("gpu-node-1", "--profile", profile)).toMatchObject([
    { count: 1, gpuModels: [{ model: "linux" }] },
  ]);
  expect((await allotJson(words("fit --nodes 2 --gpus-per-node 3"), { env })).request.cpusPerNode).toBe(12);
  expect((await allot(words("fit --nodes 2 --gpus-per-node 4"), { env })).stdout).toMatch(
    /only 1 of its 2 nodes/,
  );
});
