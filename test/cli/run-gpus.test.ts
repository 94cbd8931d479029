import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { box, indices, smi, uuid } from "../lease/support.js";
import { ALLOT, alive, allot, allotJson, exec, startAllot, until } from "../support/allot.js";

const SHOW = ["sh", "-c", 'echo "$CUDA_VISIBLE_DEVICES"'];
const run = (env, flags, command = SHOW) => allot(["run", ...flags, "--", ...command], { env });
const isFree = async (env) => (await run(env, ["--gpus", "all", "--no-wait"])).status === 0;

async function hold(env, flags = ["--gpus", "1"], script = "echo held; exec sleep 60") {
  const holder = startAllot(["run", ...flags, "--", "sh", "-c", script], { env });
  await holder.sees(/held/);
  return holder;
}

/** In a process group of its own, since the kernel may hang up on a whole group that has a stopped member. */
async function wait(env, flags = ["--gpus", "1"]) {
  const waiter = startAllot(["run", ...flags, "--", ...SHOW], { env, detached: true });
  await waiter.sees(/waiting for/);
  return waiter;
}

/** Ends, with the test, a process that the test's command left behind. */
function adopt(text) {
  const pid = Number(text);
  const kill = () => alive(pid) && process.kill(pid, "SIGKILL");
  onTestFinished(() => void kill());
  return kill;
}

function keeperOf(ticket) {
  const isKeeper = (pid) =>
    alive(pid) && readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(`allot-keeper\0${ticket}`);
  return readdirSync("/proc").find((pid) => {
    try {
      return isKeeper(pid);
    } catch {
      return false;
    }
  });
}

describe("allot run --gpus", () => {
  test("says who holds what, and starts when the holder is killed", async () => {
    const env = box(2);
    const holder = await hold(env);
    const [refused, late] = await Promise.all([
      run(env, ["--gpus", "2", "--no-wait"]),
      run(env, ["--gpus", "2", "--timeout", "0.1"]),
    ]);
    expect([refused.status, late.status, refused.stdout + late.stdout]).toEqual([75, 75, ""]);
    const waiter = await wait(env, ["--gpus", "2"]);
    expect(waiter.seen.stderr).toMatch(/number 1 in line\n {2}GPU 0: .*, for \w+, sh -c 'echo held/);
    holder.child.kill("SIGKILL");
    expect(await waiter.done).toMatchObject({ status: 0, stdout: `${uuid(0)},${uuid(1)}\n` });
    await until(() => readdirSync(env.ALLOT_LEASE_DIR).length === 0);
  });

  test.each([
    [["--gpus", "3"], "3 GPUs cannot be leased: this process may use 2"],
    [["--gpus", "0,1"], '--gpus cannot be "0,1"'],
    [["--gpu-type", "h100"], "the types here are NVIDIA A100-SXM4-80GB"],
    [["--gpus", "0", "--gpu-ids", "1"], "none to choose"],
  ])("%j fails at once", async (flags, message) => {
    expect(await run(box(2), flags)).toMatchObject({ status: 125, stderr: expect.stringContaining(message) });
  });

  test("0 hides every card, no flag leases none but warns, and --tasks gpu leases all", async () => {
    const env = box(2);
    expect(await run(env, [])).toMatchObject({ stdout: "\n", stderr: "" });
    expect(existsSync(env.ALLOT_LEASE_DIR)).toBe(false);
    const holder = await hold(env, ["--gpu-ids", "1"]);
    const show = ["sh", "-c", 'echo "${CUDA_VISIBLE_DEVICES-unset}"'];
    expect(await run(env, ["--gpus", "0"], show)).toMatchObject({ stdout: "\n", stderr: "" });
    expect(await run(env, [], show)).toMatchObject({
      stdout: "unset\n",
      stderr: expect.stringContaining("GPU 1 is leased"),
    });
    expect((await run(env, ["--framework", "torch", "--no-wait"])).status).toBe(75);
    const tasks = await wait(env, ["--tasks", "gpu"]);
    holder.child.kill();
    expect((await tasks.done).stdout.match(/GPU-\S+/g).sort()).toEqual([uuid(0), uuid(1)]);
  });

  test("subdivides a lease that it runs inside", async () => {
    const inner = `"$0" run --gpus 1 -- sh -c 'echo $CUDA_VISIBLE_DEVICES'`;
    const { stdout } = await run(
      box(4),
      ["--gpu-ids", "2,3"],
      ["sh", "-c", `for i in 1 2 3; do ${inner} & done; wait`, ALLOT],
    );
    expect(indices(stdout.trim().split("\n")).map((card) => card >= 2)).toEqual([true, true, true]);
  });

  test("leaves the caller's descriptors as they were", async () => {
    const script = `exec 4>&1 5>&1 6>&1 7>&1 8>&1; "$0" run --gpus 1 -- sh -c 'for fd in 4 5 6 7 8; do echo $fd >&$fd; done'`;
    expect((await exec("sh", ["-c", script, ALLOT], { env: box(1) })).stdout).toBe("4\n5\n6\n7\n8\n");
  });
});

describe("the lease lasts", () => {
  // The keeper reads only the new processes if few were born since the grant, and else all.
  test.each([0, 600])(
    "for an orphaned grandchild that inherited no descriptor, %d births ago",
    async (births) => {
      const env = box(1);
      const orphan = `setsid sleep 60 <&- >&- 2>&- 8>&- & echo $!; for i in $(seq ${births}); do (:); done`;
      const kill = adopt((await run(env, ["--gpus", "1"], ["sh", "-c", orphan])).stdout);
      expect(await isFree(env)).toBe(false);
      kill();
      expect((await run(env, ["--gpus", "1"])).status).toBe(0);
    },
  );

  test("for the tasks of a supervisor, and no longer", async () => {
    const env = box(1);
    const supervisor = await hold(env, ["--gpus", "1", "--tasks", "2"]);
    const waiter = await wait(env);
    supervisor.child.kill("SIGKILL");
    expect((await waiter.done).status).toBe(0);
  });

  test("for an orphan that has none of the variables", async () => {
    const env = box(1);
    const kill = adopt(
      (await run(env, ["--gpus", "1"], ["sh", "-c", "env -i sleep 60 >&- 2>&- & echo $!"])).stdout,
    );
    expect(await isFree(env)).toBe(false);
    kill();
    expect((await run(env, ["--gpus", "1"])).status).toBe(0);
  });

  test("for a command that drops both its descriptors and its variables", async () => {
    const env = box(1);
    await hold(env, ["--gpus", "1"], "exec env -i sh -c 'exec 8>&-; echo held; exec sleep 60'");
    expect(await isFree(env)).toBe(false);
  });

  test("when its keeper is killed, and still ends with the command", async () => {
    const env = box(1);
    const holder = await hold(env);
    const waiter = await wait(env);
    const [{ id }] = (await allotJson(["leases"], { env })).leases;
    const keeper = keeperOf(`${env.ALLOT_LEASE_DIR}/${id}`);
    process.kill(Number(keeper), "SIGKILL");
    await until(() => !alive(keeper));
    expect((await allotJson(["leases"], { env })).leases).toMatchObject([{ id }]);
    holder.child.kill("SIGKILL");
    expect((await waiter.done).status).toBe(0);
  });
});

describe("a waiter", () => {
  test("that is stopped is passed, and keeps its place", async () => {
    const env = box(1);
    const holder = await hold(env);
    const stopped = await wait(env);
    const [{ pid }] = (await allotJson(["leases"], { env })).queue;
    adopt(pid);
    process.kill(pid, "SIGSTOP");
    holder.child.kill("SIGKILL");
    const passer = await hold(env);
    const last = startAllot(["run", "--gpus", "1", "--", "sleep", "60"], { env });
    await last.sees(/number 1 in line/);
    process.kill(pid, "SIGCONT");
    await last.sees(/number 2 in line/);
    passer.child.kill("SIGKILL");
    expect((await stopped.done).stdout).toBe(`${uuid(0)}\n`);
  });

  test("that is killed leaves the line", async () => {
    const env = box(2);
    await hold(env);
    const large = await wait(env, ["--gpus", "2"]);
    const small = await wait(env);
    large.child.kill("SIGKILL");
    expect((await small.done).stdout).toBe(`${uuid(1)}\n`);
  });

  test("goes on showing that it is awake while nvidia-smi hangs", async () => {
    const env = box(1);
    const holder = await hold(env);
    const waiter = await wait({ ...env, ALLOT_PROBE_SECONDS: "2.5" });
    const [{ id }] = (await allotJson(["leases"], { env })).queue;
    smi(env, `touch "$0.hung"; exec sleep 30`);
    holder.child.kill("SIGKILL");
    const hung = await until(() =>
      statSync(`${env.ALLOT_SYSROOT}/bin/nvidia-smi.hung`, { throwIfNoEntry: false }),
    );
    const ticket = `${env.ALLOT_LEASE_DIR}/${id}`;
    await until(() => statSync(ticket).mtimeMs > hung.mtimeMs + 500 && !existsSync(`${ticket}/claim.json`));
    expect(await waiter.done).toMatchObject({ status: 0, stderr: expect.stringContaining("did not answer") });
  });
});

describe("a model with a count from elsewhere", () => {
  const COUNT = ["sh", "-c", 'IFS=,; set -- $CUDA_VISIBLE_DEVICES; echo "$#"'];
  const counts = (env, flags, input = "") =>
    allot(["run", ...flags.split(" "), "--", ...COUNT], { env, input });

  test.each([
    ["--gpu-type a100", "", "1\n"],
    ["--gpu-type a100 --gpus-per-node 2", "", "2\n"],
    ["--gpu-memory 1G --gpus-per-node 2", "", "2\n"],
    ["--gpu-type a100 --tasks gpu", "", "1\n1\n1\n"],
    ["--gpu-type a100 --framework torch", "", "3\n3\n3\n"],
    ["--gpu-type a100 --file -", "gpus: 2\ngpu_type: h100", "2\n"],
    ["--file -", "gpu_type: h100", "0\n"],
  ])("%s %j", async (flags, input, stdout) => {
    expect(await counts(box(3), flags, input)).toMatchObject({ status: 0, stdout });
  });

  test("a file's model is asked for, unless a scheduler has met it", async () => {
    const [env, input] = [box(3), "gpus: 2\ngpu_type: h100"];
    expect((await counts(env, "--file -", input)).stderr).toContain("the types here are NVIDIA A100");
    const job = {
      ...env,
      SLURM_JOB_ID: "7",
      SLURM_CPUS_ON_NODE: "4",
      SLURM_GPUS_ON_NODE: "3",
      CUDA_VISIBLE_DEVICES: "0,1,2",
    };
    expect(await counts(job, "--file -", input)).toMatchObject({ status: 0, stdout: "2\n" });
  });

  test("a choice of cards is refused where tasks start on other nodes", async () => {
    const job = {
      ...box(3),
      SLURM_JOB_ID: "7",
      SLURM_JOB_NODELIST: "n[1-2]",
      SLURMD_NODENAME: "n1",
      SLURM_JOB_CPUS_PER_NODE: "4(x2)",
    };
    for (const flags of ["--gpu-type a100", "--gpu-ids 0"]) {
      expect(await counts(job, flags)).toMatchObject({
        status: 125,
        stderr: expect.stringContaining("the tasks start on other nodes"),
      });
    }
  });
});

test.each([
  ["torch", "LOCAL_RANK", "0\n0\n"],
  ["jax", "JAX_LOCAL_DEVICE_IDS", "0\n"],
])("an inner lease leaves %s picking a card that it can see", async (framework, name, stdout) => {
  const inner = [ALLOT, "run", "--gpus", "1", "--", "printenv", name];
  expect(await run(box(2), ["--framework", framework], inner)).toMatchObject({ status: 0, stdout });
});

test("--cpus-per-task overrides a file's cpus, as it does in a request", async () => {
  const args = ["run", "--file", "-", "--cpus-per-task", "8", "--", "printenv", "ALLOT_CPUS"];
  expect((await allot(args, { env: box(1), input: "cpus: 6" })).stdout).toBe("8\n");
});
