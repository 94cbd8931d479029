import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ALLOT, allot, allotJson, scratch, startAllot } from "../support/allot.js";
import { machine } from "../support/machine.js";

const rank = (index) => ({
  PMI_RANK: `${index}`,
  PMI_SIZE: "2",
  MPI_LOCALRANKID: `${index}`,
  MPI_LOCALNRANKS: "2",
});

test("a launcher behind a wrapper starts once, with the plan's count", async () => {
  const cwd = scratch();
  writeFileSync(`${cwd}/mpirun`, '#!/bin/sh\necho "$A $OMP_NUM_THREADS $*"\n', { mode: 0o755 });
  const args = ["run", "--tasks", "4", "--", "env", "A=1", `${cwd}/mpirun`, "solve"];
  expect((await allot(args, { env: machine({ cpus: 8 }) })).stdout).toBe("1 2 -n 4 solve\n");
});

test("no task of a launcher starts on a card that another holds", async () => {
  const env = machine({ gpus: 2 });
  const holder = startAllot(["run", "--gpu-ids", "1", "--", "sh", "-c", "echo held; exec sleep 60"], { env });
  await holder.sees(/held/);
  const args = ["run", "--framework", "torch", "--", "sh", "-c", "echo started; exec sleep 60"];
  const refused = await allot(["run", "--no-wait", ...args.slice(1, 4), "echo", "started"], {
    env: { ...env, ...rank(1) },
  });
  expect([refused.status, refused.stdout]).toEqual([75, ""]);

  const tasks = [1, 0].map((index) => startAllot(args, { env: { ...env, ...rank(index) } }));
  await tasks[1]?.sees(/waiting for 2 GPUs/);
  expect(tasks[0]?.seen.stdout).toBe("");
  holder.child.kill("SIGTERM");
  await Promise.all(tasks.map((task) => task.sees(/started/)));
});

test("two MPICH runs on one machine meet at different ports", async () => {
  const port = async (pid, index) => {
    const files = {
      "/proc/self/status": `Cpus_allowed_list:\t0-63\nPPid:\t${pid}\n`,
      [`/proc/${pid}/status`]: "Name:\thydra_pmi_proxy\nCpus_allowed_list:\t0-63\n",
    };
    return (await allotJson(["job"], { env: { ...machine({ files }), ...rank(index) } })).port;
  };
  const [first, sibling, other] = await Promise.all([port(70, 0), port(70, 1), port(71, 0)]);
  expect(sibling).toBe(first);
  expect(other).not.toBe(first);
});

test("ranks that are passed over are not also said to be taken", async () => {
  const { stderr } = await allot(["job", "cpus"], { env: { ...machine(), RANK: "-1", LOCAL_RANK: "-1" } });
  expect(stderr).toMatch(/RANK is malformed/);
  expect(stderr).not.toMatch(/took this node/);
});

test("inside a lease, a launcher's task takes its own card and not all of them", async () => {
  const launcher = Object.entries(rank(1)).map(([name, value]) => `${name}=${value}`);
  const inner = [ALLOT, "run", "--tasks", "gpu", "--", "printenv", "CUDA_VISIBLE_DEVICES"];
  const env = { ...machine({ gpus: 2 }), ALLOT_GPU_NAMES: "index" };
  const done = await allot(["run", "--gpus", "2", "--", "env", ...launcher, ...inner], { env });
  expect(done).toMatchObject({ status: 0, stdout: "1\n" });
});
