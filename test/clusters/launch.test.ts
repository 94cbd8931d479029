import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { ALLOT, exec, ROOT, scratch, until } from "../support/allot.js";
import { machine } from "../support/machine.js";
import { sbatch, slurmEnv, sorted } from "./slurm-job.js";
import { clusterEnv } from "./support.js";

const ALLREDUCE = `${ROOT}examples/torch/allreduce.py`;

describe("on the real Slurm", () => {
  test.each([
    ["-N2 -w node[1-2] --ntasks-per-node=1", `--framework torch -- python ${ALLREDUCE}`],
    ["-N2 -w node[1-2] --gpus-per-node=1", `-- torchrun ${ALLREDUCE}`],
  ])("PyTorch adds up over two nodes: sbatch %s, allot run %s", async (job, args) => {
    const { status, stdout } = await sbatch(job, `"$ALLOT" run ${args}`);
    expect([status, ...sorted(stdout)]).toEqual([
      0,
      "rank 0 of 2 on node1: sum 3",
      "rank 1 of 2 on node2: sum 3",
    ]);
  });

  test("Lightning's tasks add up, though allot starts them here in a job of one task", async () => {
    const script = `"$ALLOT" run --framework torch --tasks 2 -- python ${ROOT}test/clusters/programs/lightning_sum.py`;
    const { stdout, stderr } = await sbatch("-n1 -c2 -w node3", script);
    expect(
      sorted(stdout).filter((line) => line.startsWith("result")),
      stderr,
    ).toEqual(["result 0/2 sum 3", "result 1/2 sum 3"]);
  });

  test("a job that plain sbatch sent from inside another starts its tasks", async () => {
    const dir = scratch();
    const inner = `env | grep -c ^SLURM_MEM_PER; "$ALLOT" run "$ALLOT" job memoryBytes; "$ALLOT" run srun echo typed; touch done`;
    // The outer job does not wait: a third that needs both nodes could then hold up the two for ever.
    const outer = `srun sbatch --quiet --time=3 -D ${dir} -w node3 -n2 --mem=200M -o out --wrap '${inner}'`;
    expect(await sbatch("-w node1 --mem-per-cpu=300M", outer)).toMatchObject({ status: 0 });
    await until(() => existsSync(`${dir}/done`), undefined, 200);
    const lines = sorted(readFileSync(`${dir}/out`, "utf8")).filter(
      (line) => !line.startsWith("allot: starting"),
    );
    expect(lines).toEqual(["2", "209715200", "209715200", "typed", "typed"]);
  });

  test("3 nodes of 4 CPUs give three tasks of 4, and Julia has the planned threads", async () => {
    const julia = `julia -e 'using LinearAlgebra; println(gethostname(), " ", Threads.nthreads(), " ", BLAS.get_num_threads())'`;
    const { stdout, stderr } = await sbatch(
      "-N3 -c4",
      `"$ALLOT" run -- "$ALLOT" job cpus; "$ALLOT" run --threads 2x2 -- ${julia}; "$ALLOT" run --threads language -- ${julia}`,
    );
    expect(sorted(stdout)).toEqual([
      "4",
      "4",
      "4",
      ...[1, 2, 3].flatMap((node) => [`node${node} 2 2`, `node${node} 4 1`]),
    ]);
    expect(stderr).toBe("allot: starting 3 tasks on 3 nodes\n".repeat(3));
  });

  test("a Julia driver starts once, and its cluster manager's workers keep their BLAS threads", async () => {
    const script = `"$ALLOT" run --framework julia -- julia ${ROOT}test/clusters/programs/srun-manager.jl`;
    expect(sorted((await sbatch("-N2 -w node[1,3] -n2 -c2", script)).stdout)).toEqual([
      "result node1 1 2",
      "result node3 1 2",
    ]);
  });

  test("uneven GPUs give each task a card of its own, and its node's share of CPUs", async () => {
    const script = `"$ALLOT" run --tasks gpu --prefix -- sh -c 'echo $(hostname) $("$ALLOT" job cpus) $("$ALLOT" job gpuUuids)'`;
    const tasks = sorted((await sbatch("-N2 -w node[1-2] --exclusive", script)).stdout).map((line) =>
      line.split(" "),
    );
    expect(tasks.map((words) => words.slice(0, 3).join(" "))).toEqual([
      "0: node1 2",
      "1: node1 2",
      "2: node1 2",
      "3: node1 2",
      "4: node2 4",
      "5: node2 4",
    ]);
    expect(new Set(tasks.map((words) => /^GPU-[^,]+$/.exec(words[3])[0])).size).toBe(6);
  });

  test("--tasks 1, srun as the command and a task that srun started are not multiplied", async () => {
    const script = `"$ALLOT" run --tasks 1 echo one; "$ALLOT" run srun echo srun; srun "$ALLOT" run --framework torch sh -c 'echo $RANK/$WORLD_SIZE'`;
    expect(sorted((await sbatch("-N2 -n2", script)).stdout)).toEqual(["0/2", "1/2", "one", "srun", "srun"]);
  });

  test("from salloc's shell the tasks run on the job's nodes", async () => {
    const { stdout } = await exec("salloc", ["-N2", "-w", "node[2-3]", ALLOT, "run", "hostname"], {
      env: slurmEnv(),
    });
    expect(sorted(stdout)).toEqual(["node2", "node3"]);
  });

  test("one task's failure ends them all, with its status", async () => {
    const { status, stderr } = await sbatch(
      "-N2 -n3",
      `"$ALLOT" run sh -c '[ $ALLOT_RANK = 2 ] && exit 3; exec sleep 600'`,
    );
    expect({ status, stderr }).toEqual({
      status: 3,
      stderr: expect.stringContaining("allot: task 2 failed with status 3"),
    });
  });

  test.each([
    ["to the batch script", "--batch"],
    ["to the job's steps", ""],
  ])("a warning %s reaches every task", async (_, to) => {
    // A loop, since the signal may reach the sleep before the shell. scancel sends it twice if a later job is pending.
    const task = `trap "trap : USR1; echo got $ALLOT_RANK; exit 0" USR1; touch ready$ALLOT_RANK; while :; do sleep 0.1; done`;
    const script = `(until [ -e ready0 -a -e ready1 ]; do sleep 0.1; done; scancel ${to} --signal=USR1 $SLURM_JOB_ID) &\nexec "$ALLOT" run sh -c '${task}'`;
    const { status, stdout } = await sbatch("-N2", script);
    expect([status, ...sorted(stdout)]).toEqual([0, "got 0", "got 1"]);
  });

  test("a start that never completes times out, and names the hosts", async () => {
    const script = `srun sh -c 'touch busy; exec sleep 600' & until [ -e busy ]; do sleep 0.1; done; "$ALLOT" run --start-timeout 2 true`;
    const { status, stderr } = await sbatch("-N2 -w node[1,3]", script);
    expect({ status, stderr }).toEqual({
      status: 125,
      stderr: expect.stringContaining("nothing started on node1, node3 within 2s"),
    });
  });
});

// The test cell has one host, so the job's host file is given its second name as a second node.
test("on the real Grid Engine, qrsh -inherit starts another node's tasks", async () => {
  const cwd = scratch();
  const { ALLOT_SYSROOT } = machine({
    files: {
      "/hosts": "head 2 all.q@head UNDEFINED\nlocalhost 2 all.q@localhost UNDEFINED\n",
      "/proc/sys/kernel/hostname": "head",
    },
  });
  const task = `echo $ALLOT_RANK/$ALLOT_WORLD_SIZE \${SGE_JOB_SPOOL_DIR##*.} $MINE; [ $ALLOT_RANK != 3 ] || { sleep 1; exit 6; }`;
  const variables = `ALLOT_SYSROOT=${ALLOT_SYSROOT} PE_HOSTFILE=/hosts ALLOT_NODE=${process.execPath} XDG_STATE_HOME=${cwd} MINE='a b'`;
  writeFileSync(`${cwd}/job.sh`, `#!/bin/sh\n${variables} ${ALLOT} run --tasks 4 sh -c '${task}'\n`);
  const { status } = await exec(
    "qsub",
    ["-sync", "y", "-cwd", "-o", "out", "-e", "err", "-N", "head", "-pe", "mpi", "2", "job.sh"],
    { cwd, env: clusterEnv("gridengine") },
  );
  expect(readFileSync(`${cwd}/err`, "utf8")).toContain("task 3 failed with status 6");
  expect([status, ...sorted(readFileSync(`${cwd}/out`, "utf8"))]).toEqual([
    6,
    "0/4 1 a b",
    "1/4 1 a b",
    "2/4 localhost a b",
    "3/4 localhost a b",
  ]);
});

test("a pod waits for its peers' names, and says which never came", async () => {
  const dir = scratch();
  writeFileSync(`${dir}/hosts`, "127.0.0.1 train-0.train train-1.train\n");
  const pod = (nodes) => {
    const env = {
      KUBERNETES_SERVICE_HOST: "127.0.0.1",
      JOB_COMPLETION_INDEX: "1",
      ALLOT_NODES: nodes,
      ALLOT_JOB_NAME: "train",
      ALLOT_SUBDOMAIN: "train",
    };
    const script = `mount --bind ${dir}/hosts /etc/hosts && exec "$0" run --start-timeout 1 printenv ALLOT_RANK`;
    return exec("unshare", ["--net", "--mount", "sh", "-c", script, ALLOT], { env });
  };
  expect(await pod("2")).toMatchObject({ status: 0, stdout: "1\n" });
  expect(await pod("3")).toMatchObject({
    status: 125,
    stderr: expect.stringContaining("nothing started on train-2.train within"),
  });
});
