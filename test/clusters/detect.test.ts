import { execFileSync } from "node:child_process";
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmdirSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { ALLOT, allotJson, exec, scratch } from "../support/allot.js";
import { machine } from "../support/machine.js";
import { offline } from "./offline.js";
import { sbatch, slurmEnv } from "./slurm-job.js";
import { clusterEnv } from "./support.js";

const MiB = 1024 ** 2;
/** One line of JSON for each process, so that several can share a pipe. */
const report = (command = '"$ALLOT"') => `echo $(${command} job --json)`;
const jobsIn = (text) =>
  text
    .split("\n")
    .filter((line) => line.startsWith("{"))
    .map((line) => JSON.parse(line))
    .sort((a, b) => a.rank - b.rank);

describe("Slurm", () => {
  const SHOW = 'scontrol -d show job "$SLURM_JOB_ID"';
  const expand = (list) =>
    execFileSync("scontrol", ["show", "hostnames", list], { env: slurmEnv(), encoding: "utf8" })
      .trim()
      .split("\n");
  /** What scontrol says that the job holds on each node. */
  function held(text) {
    const nodes = [...text.matchAll(/ Nodes=(\S+) CPU_IDs=(\S+) Mem=(\d+) GRES=(.*)/g)].flatMap(
      ([, list, cpus, memory, gres]) => {
        const ids = (ranges) => expand(`[${ranges}]`);
        const gpuIds = [...gres.matchAll(/IDX:([\d,-]+)/g)].flatMap(([, ranges]) => ids(ranges));
        return expand(list).map((host) => [
          host,
          { cpus: ids(cpus).length, memoryBytes: memory * MiB, gpus: gpuIds.length, gpuIds },
        ]);
      },
    );
    return { id: /JobId=(\d+)/.exec(text)[1], nodes: Object.fromEntries(nodes) };
  }

  test.each([
    "-c3 --mem=1G -w node3",
    "-N2 -n5 --gpus-per-node=v100:1",
    "-N2 -w node[1-2] --gpus=3 --mem-per-cpu=100",
    "-w node2 --array=4",
  ])("a batch script of %s holds what scontrol says", async (options) => {
    const { stdout } = await sbatch(options, `${SHOW}; ${report()}`);
    const [{ id, nodes }, [job]] = [held(stdout), jobsIn(stdout)];
    expect(job).toMatchObject({
      scheduler: "slurm",
      kind: "batch",
      id,
      hosts: Object.keys(nodes),
      worldSize: 1,
      warnings: [],
      ...nodes[job.host],
    });
    expect(job.arrayIndex).toBe(options.includes("array") ? 4 : null);
  });

  test("srun's tasks split what each node holds, and agree where to meet", async () => {
    const { stdout } = await sbatch(
      "-N2 -w node[1-2] --ntasks-per-node=2 -c2 --gpus-per-node=1",
      `${SHOW}; ${report()}; srun -c2 --output=task%t bash -c '${report()}'; cat task?`,
    );
    const { nodes } = held(stdout);
    const [script, tasks] = ["batch", "task"].map((kind) =>
      jobsIn(stdout).filter((job) => job.kind === kind),
    );
    expect(tasks.map(({ rank, localRank, host }) => `${rank} ${localRank} ${host}`)).toEqual([
      "0 0 node1",
      "1 1 node1",
      "2 0 node2",
      "3 1 node2",
    ]);
    for (const task of tasks) {
      const node = nodes[task.host];
      expect(task).toMatchObject({
        ...node,
        cpus: node.cpus / 2,
        worldSize: 4,
        localWorldSize: 2,
        headHost: "node1",
        port: script[0].port,
      });
    }
  });

  test("salloc's shell holds none of the job, and its srun holds it all", async () => {
    const script = `${SHOW}; ${report()}; srun -c2 bash -c "$0"`;
    const { stdout } = await exec(
      "salloc",
      ["-N1", "-n1", "-c2", "--gpus=1", "--mem=1G", "bash", "-c", script, report()],
      { env: { ...slurmEnv(), ...machine({ gpus: 2 }), PATH: slurmEnv().PATH } },
    );
    const [{ nodes }, [shell, task]] = [held(stdout), jobsIn(stdout)];
    expect(shell).toMatchObject({ kind: "login", gpus: 0, hosts: Object.keys(nodes) });
    expect(task).toMatchObject({ kind: "task", ...nodes[task.host] });
  });

  test("a job submitted from inside a task does not take that task's variables for its own", async () => {
    const inner = `sbatch --quiet --wait -o inner -w node3 -n1 -c2 --mem=700M probe.sh`;
    const script = `cat >probe.sh <<'END'\n#!/bin/bash\n${report()}\nEND\nsrun -n2 bash -c '[ $SLURM_PROCID = 0 ] || ${inner}'; cat inner`;
    const [job] = jobsIn((await sbatch("-w node1 -N1 -n2 --mem-per-cpu=100", script)).stdout);
    expect(job).toMatchObject({ kind: "batch", worldSize: 1, cpus: 2, memoryBytes: 700 * MiB, warnings: [] });
  });
});

test("a real cgroup's quota is detected, from a cgroup below it", async () => {
  const v1 = existsSync("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  const own = v1 ? /cpu(?:,cpuacct)?:(.*)/.exec(readFileSync("/proc/self/cgroup", "utf8"))[1] : "";
  const dir = `/sys/fs/cgroup${v1 ? `/cpu${own}` : ""}/allot-test-${process.pid}`.replace("//", "/");
  mkdirSync(`${dir}/inner`, { recursive: true });
  onTestFinished(() => [`${dir}/inner`, dir].map((path) => rmdirSync(path)) && undefined);
  const source = `${dir}/${v1 ? "cpu.cfs_quota_us" : "cpu.max"}`;
  writeFileSync(source, "150000");
  const script = `echo $$ >${dir}/inner/cgroup.procs; ${report()}; "$ALLOT" run printenv OMP_NUM_THREADS`;
  const { stdout } = await exec("sh", ["-c", script], { env: { ALLOT } });
  expect(jobsIn(stdout)[0]).toMatchObject({
    cpus: 1,
    limits: expect.arrayContaining([{ resource: "cpus", value: 1.5, source, won: true }]),
  });
  expect(stdout).toMatch(/\n1\n$/);
});

/** A machine as large as the scheduler declares, through which its spool files can still be read. */
function declared(hardware) {
  const { ALLOT_SYSROOT } = machine(hardware);
  for (const dir of ["/var", "/tmp"]) symlinkSync(dir, ALLOT_SYSROOT + dir);
  return ALLOT_SYSROOT;
}

test("Grid Engine's slots and memory are what qstat says", async () => {
  const cwd = scratch();
  writeFileSync(`${cwd}/job.sh`, `#!/bin/sh\nqstat -j $JOB_ID\n${report(ALLOT)}\n`);
  const variables = `ALLOT_SYSROOT=${declared({ cpus: 8 })},ALLOT_NODE=${process.execPath}`;
  const options = [
    "-sync",
    "y",
    "-cwd",
    "-o",
    "out",
    "-j",
    "y",
    "-N",
    "probe",
    "-t",
    "3",
    "-pe",
    "smp",
    "3",
    "-l",
    "h_vmem=2G",
    "-v",
    variables,
  ];
  await exec("qsub", [...options, "job.sh"], { cwd, env: clusterEnv("gridengine") });
  const text = readFileSync(`${cwd}/out`, "utf8");
  const [id, slots, each] = [/job_number: +(\d+)/, /smp range: (\d+)/, /h_vmem=(\d+)G/].map(
    (pattern) => pattern.exec(text)[1],
  );
  expect(jobsIn(text)[0]).toMatchObject({
    scheduler: "gridengine",
    id,
    name: "probe",
    arrayIndex: 3,
    cpus: Number(slots),
    memoryBytes: slots * each * 1024 * MiB,
    hosts: ["localhost"],
    warnings: [],
  });
});

test("Grid Engine's time left is what the job's h_rt leaves", async () => {
  const cwd = scratch();
  writeFileSync(
    `${cwd}/job.sh`,
    `#!/bin/sh\nALLOT_NODE=${process.execPath} ALLOT_PROBE_SECONDS=60 ${ALLOT} job timeLeftSeconds\n`,
  );
  await exec("qsub", "-sync y -cwd -o out -l h_rt=1:00:00 job.sh".split(" "), {
    cwd,
    env: clusterEnv("gridengine"),
  });
  const left = Number(readFileSync(`${cwd}/out`, "utf8"));
  expect(left).toBeGreaterThan(3300);
  expect(left).toBeLessThanOrEqual(3600);
});

test("HTCondor's slot is what the job's ad says, and its thread variables are planned anew", async () => {
  const env = clusterEnv("htcondor");
  const cwd = scratch();
  chmodSync(cwd, 0o777);
  cpSync(dirname(ALLOT), `${cwd}/dist`, { recursive: true });
  const uuids = [..."abcd"].map((letter, at) => `GPU-${letter}${at}223334-4445-5667-899a-abbccddeeff0`);
  const root = declared({ cpus: 8, nvidia: { count: 4, uuids } });
  const script = `#!/bin/sh\nexport ALLOT_SYSROOT=${root} ALLOT_NODE=${process.execPath} PATH=/usr/bin:/bin\n${report("dist/allot.cjs")}\ndist/allot.cjs run --tasks 2 sh -c 'echo $OMP_NUM_THREADS $JULIA_NUM_THREADS'\ncat $_CONDOR_JOB_AD\n`;
  writeFileSync(`${cwd}/job.sh`, script, { mode: 0o755 });
  const input =
    "executable = job.sh\nshould_transfer_files = NO\noutput = out\nerror = err\nlog = log\nrequest_cpus = 4\nrequest_memory = 1000\nrequest_gpus = 2\nqueue\n";
  const id = (await exec("condor_submit", ["-terse", "-"], { cwd, env, input })).stdout.split(" ")[0];
  await exec("condor_wait", ["log"], { cwd, env });
  const text = readFileSync(`${cwd}/out`, "utf8");
  const [cpus, memory, gpus] = ["Cpus", "Memory", "Gpus"].map((name) =>
    Number(new RegExp(`^${name}Provisioned = (\\d+)`, "im").exec(text)[1]),
  );
  expect(jobsIn(text)[0]).toMatchObject({
    scheduler: "htcondor",
    id,
    cpus,
    memoryBytes: memory * MiB,
    gpus,
    warnings: [],
  });
  expect([cpus, gpus, text]).toEqual([4, 2, expect.stringContaining("\n2 1\n2 1\n")]);
});

test.each([
  ["mpirun.openmpi --allow-run-as-root --oversubscribe -np 2"],
  ["mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none -np 2"],
  ["mpiexec.mpich -n 2"],
  ["torchrun --nproc-per-node 2 --master-addr 127.0.0.1 --no-python"],
])("under the real %s, two ranks split this machine", async (launcher) => {
  const { cpus } = await allotJson(["job"]);
  const { stdout } = await offline([...launcher.split(" "), "sh", "-c", report()], {
    env: { ...clusterEnv("tools"), ALLOT },
  });
  const jobs = jobsIn(stdout);
  expect(jobs).toMatchObject(
    [0, 1].map((rank) => ({
      kind: "task",
      rank,
      localRank: rank,
      worldSize: 2,
      localWorldSize: 2,
      port: jobs[0].port,
      warnings: [],
    })),
  );
  // Open MPI may bind a rank to less than its half.
  for (const job of jobs) expect(job.cpus).toBeLessThanOrEqual(Math.max(1, cpus >> 1));
});
