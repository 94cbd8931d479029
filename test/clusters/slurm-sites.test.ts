// The real Slurm, set up as some sites have it. Each group has a cluster of its own.
import { describe, expect, test } from "vitest";
import { exec } from "../support/allot.js";
import { machine } from "../support/machine.js";
import { ownSlurm } from "./own-slurm.js";
import { sbatch, sorted } from "./slurm-job.js";

const TORCH_TASKS = `"$ALLOT" run --framework torch sh -c 'echo $(hostname) $RANK/$WORLD_SIZE $("$ALLOT" job gpus)'`;

describe("with shards, MPS and an interactive step", () => {
  const env = ownSlurm({
    SLURM_TEST_PORT: "17517",
    SLURM_TEST_GRES: "shared",
    SLURM_TEST_EXTRA: "LaunchParameters=use_interactive_step",
  });

  test("salloc's shell is on the first node, and starts the tasks of all", async () => {
    const input = `echo step $SLURM_STEP_ID; ${TORCH_TASKS}\n`;
    const job = ["-N2", "--ntasks-per-node=2", "--gres=gpu:2"];
    const { stdout, stderr } = await exec("salloc", job, { env: { ...env, SHELL: "/bin/sh" }, input });
    expect(sorted(stdout), stderr).toEqual([
      "node1 0/4 2",
      "node1 1/4 2",
      "node2 2/4 2",
      "node2 3/4 2",
      expect.stringMatching(/^step (4294967290|-6)$/),
    ]);
  });

  test.each([
    ["shard:2", "node2"],
    ["mps:50", "node1"],
  ])("the tasks of a job with %s share a card, which is then not free", async (gres, node) => {
    const free = `echo $("$ALLOT" cluster --partition gpu --json)`;
    const { stdout, stderr } = await sbatch(
      `-n2 --gres=${gres}`,
      `${free}; "$ALLOT" run sh -c 'echo $(hostname) $("$ALLOT" job gpus)'`,
      env,
    );
    const [state, ...tasks] = stdout.trim().split("\n");
    expect(tasks, stderr).toEqual([`${node} 1`, `${node} 1`]);
    const kinds = JSON.parse(state).partitions[0].nodeKinds;
    expect(kinds.reduce((all, kind) => all + kind.gpus - kind.free.gpus, 0)).toBe(1);
  });

  // There is no sshd here, so the session's cgroup is made up.
  test("an adopted session learns its share from the controller", async () => {
    const files = {
      "/proc/self/cgroup": "0::/job_1/step_extern/user\n",
      "/proc/sys/kernel/hostname": "node1",
    };
    const { ALLOT_SYSROOT } = machine({ cpus: 8, gpus: 4, files });
    const session = `env -i PATH="$PATH" SLURM_CONF=$SLURM_CONF SLURM_JOB_ID=$SLURM_JOB_ID ALLOT_SYSROOT=${ALLOT_SYSROOT}`;
    const { stdout } = await sbatch(
      "-w node1 -c3 --mem=1G --gres=gpu:v100:2",
      `${session} "$ALLOT" job --json`,
      env,
    );
    expect(JSON.parse(stdout)).toMatchObject({
      cpus: 3,
      memoryBytes: 2 ** 30,
      gpuIds: ["2", "3"],
      warnings: [],
    });
  });
});

describe("with no GPU GRES", () => {
  const env = ownSlurm({ SLURM_TEST_PORT: "17527", SLURM_TEST_GRES: "none" });

  test("a job of whole nodes has their cards", async () => {
    const { stdout, stderr } = await sbatch(
      "--exclusive -N2 -w node[1-2]",
      `"$ALLOT" job gpus; ${TORCH_TASKS.replace("run", "run --gpus-per-node 2")}`,
      env,
    );
    expect(sorted(stdout), stderr).toEqual(["4", "node1 0/4 2", "node1 1/4 2", "node2 2/4 2", "node2 3/4 2"]);
  });
});
