import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { AWKWARD, mostAtOnce, standIns, untilFile, user } from "../submit/support.js";
import { BASE_PATH, ROOT, until } from "../support/allot.js";
import { clusterEnv } from "./support.js";

const envOf = (name) => (name === "local" ? { PATH: BASE_PATH } : clusterEnv(name));
const client = (env, command, ...args) =>
  execFileSync(command, args, { env, encoding: "utf8", stdio: "pipe" });
const bare = (id) => id.split(":")[1];

// HTCondor's jobs run as nobody, who may not be able to read the checkout.
const shared = mkdtempSync(join(tmpdir(), "allot-test-"));
const command = join(shared, "dist/allot.cjs");
const slow = { env: { ...envOf("slurm"), HOME: shared }, cwd: shared, encoding: "utf8" as const };
const slowly = (...args) => spawnSync(command, args, slow);
let timedOut: string[] = [];

beforeAll(() => {
  chmodSync(shared, 0o755);
  cpSync(join(ROOT, "dist"), join(shared, "dist"), { recursive: true });
  // Slurm's least limit is a minute, so these run beside the other tests.
  const saves = "trap 'echo warned' USR1; trap 'echo saved; exit 0' TERM; while :; do sleep 1; done";
  timedOut = [
    slowly("submit", "--time", "1m", "sleep", "300"),
    slowly("submit", "--time", "1m", "--signal", "USR1@10s", "sh", "-c", saves),
  ].map(({ stdout }) => stdout.trim());
});
afterAll(() => {
  slowly("cancel", ...timedOut);
  rmSync(shared, { recursive: true, force: true });
});

function on(scheduler) {
  const me = user(envOf(scheduler), command);
  chmodSync(me.cwd, 0o777);
  return me;
}

describe.each(["local", "slurm", "gridengine", "htcondor"])("on %s", (scheduler) => {
  test("one command line gives its output and status; failure, cancellation and a time-out differ", async () => {
    const me = on(scheduler);
    // From 26.05, Slurm calls a batch script step -5.
    const script =
      'echo "$PWD $SECRET $ADDED $OMP_NUM_THREADS ${ALLOT_LEASE:+own}${SLURM_STEP_ID#-5}"; greet; printf "[%s]" "$@"; exit 99';
    const outer = {
      SECRET: "hunter2",
      "BASH_FUNC_greet%%": "() { echo hello; }",
      ALLOT_LEASE: "stale",
      SLURM_STEP_ID: "4",
    };
    const line = [
      "submit",
      "--cpus",
      "2",
      "--memory",
      "600M",
      "--time",
      "5m",
      "--env",
      "ADDED=a, b",
      "--wait",
      "--",
      "bash",
      "-c",
      script,
      "bash",
      ...AWKWARD,
    ];
    const ran = await me.run(line, outer);
    const output = `${me.cwd} hunter2 a, b 2 ${scheduler === "local" ? "own" : ""}\nhello\n${AWKWARD.map((word) => `[${word}]`).join("")}`;
    expect(ran).toMatchObject({ status: 99, stdout: output });
    const [failed] = await me.json(["status"]);
    expect(failed).toMatchObject({
      scheduler,
      state: "failed",
      exitCode: 99,
      used: { cpuSeconds: expect.any(Number) },
    });
    expect(me.read(`allot-${bare(failed.id)}.out`)).toBe(output);

    const held = await me.submit(untilFile("never"), outer);
    const behind = await me.submit(["--after", held, "touch", "ran"]);
    const late = scheduler === "slurm" ? undefined : await me.submit(["--time", "2s", "sleep", "60"]);
    await me.reaches(held, "running");
    const shown = {
      slurm: ["scontrol", "show", "job"],
      gridengine: ["qstat", "-j"],
      htcondor: ["condor_q", "-long"],
    }[scheduler];
    if (shown) expect(client(me.env, ...shown, bare(held))).not.toContain("hunter2");
    // A later shell need not be set up for the scheduler.
    const unset = Object.fromEntries(Object.keys(envOf(scheduler)).map((name) => [name, undefined]));
    expect(await me.json(["cancel", held], { ...unset, PATH: BASE_PATH })).toMatchObject({
      state: "cancelled",
    });
    expect((await me.run(["wait", held])).status).toBe(143);
    expect(await me.json(["wait", behind])).toMatchObject({
      state: "cancelled",
      reason: `${held} did not succeed`,
    });
    expect(me.has("ran")).toBe(false);
    if (late)
      expect(await me.run(["wait", late])).toMatchObject({
        status: 124,
        stderr: expect.stringContaining("timeout"),
      });
  });

  test("a sweep waits for a job, runs as one array under its cap, and its failures run again", async () => {
    const me = on(scheduler);
    me.write("items", "0\n3\n0\n0\n");
    const first = await me.submit(untilFile("go", "touch first"));
    const script = 'echo + >>log; ls first; sleep 0.3; echo - >>log; test -e mended || exit "$0"';
    const id = await me.submit(
      ["--each", "items", "--max-running", "2", "--after", first, "--clean-env", "sh", "-c", script],
      { SECRET: "x" },
    );
    const listing = {
      slurm: () =>
        expect(client(me.env, "squeue", "-h", "-j", bare(id), "-o", "%i")).toBe(`${bare(id)}_[1-4%2]\n`),
      gridengine: () => expect(client(me.env, "qstat", "-j", bare(id))).toMatch(/job-array tasks: +1-4:1/),
      htcondor: () =>
        expect(
          client(me.env, "condor_q", "-factory", bare(id), "-af", "TotalSubmitProcs", "JobMaterializeLimit"),
        ).toBe("4 2\n"),
    };
    listing[scheduler]?.();
    expect(await me.json(["status", id])).toMatchObject({
      counts: { pending: 4 },
      reason: `waiting for ${first}`,
    });
    me.write("go", "");
    const ended = await me.run(["wait", id]);
    expect(ended).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(`\n${id}_2 +failed with status 3 .*\n$`),
    });
    expect(mostAtOnce(me.read("log"))).toBeLessThanOrEqual(2);
    expect(me.read(`allot-${bare(id)}_4.out`)).toBe("first\n");
    me.write("mended", "");
    expect((await me.json(["submit", "--retry-failed", id, "--wait"])).counts).toEqual({ completed: 1 });
  });
});

describe("on Slurm", () => {
  test("a framework's tasks start on two nodes, each with a GPU of its own", async () => {
    const say = "echo $RANK $WORLD_SIZE $SLURMD_NODENAME";
    const { stdout, status } = await on("slurm").run([
      "submit",
      "--nodes",
      "2",
      "--gpus-per-node",
      "2",
      "--framework",
      "torch",
      "--wait",
      "sh",
      "-c",
      say,
    ]);
    expect([status, stdout.match(/^\d 4 .*/gm)?.sort()]).toEqual([
      0,
      ["0 4 node1", "1 4 node1", "2 4 node2", "3 4 node2"],
    ]);
  });

  test("a script's own array and output are kept", async () => {
    const me = on("slurm");
    me.write(
      "job.sh",
      "#!/bin/sh\n#SBATCH --array=0-4:4 -J own\n#SBATCH -o out/%x-%a.txt\necho $SLURM_ARRAY_TASK_ID\n",
    );
    expect((await me.json(["submit", "--file", "job.sh", "--wait"])).counts).toEqual({ completed: 2 });
    expect([me.read("out/own-0.txt"), me.read("out/own-4.txt")]).toEqual(["0\n", "4\n"]);
  });

  test.each(["with", "without"])(
    "a script that changes its directory is retried in the same one, %s a spec",
    async (how) => {
      const me = on("slurm");
      mkdirSync(join(me.cwd, "sub"));
      me.write("job.sh", "#!/bin/sh\n#SBATCH --chdir=sub\npwd; exit 3\n");
      const { id } = await me.json(["submit", "--file", "job.sh", "--wait"]);
      if (how === "without") rmSync(join(me.record(id), "spec.json"));
      expect(await me.run(["submit", "--retry-failed", id, "--wait"])).toMatchObject({
        status: 3,
        stdout: `${me.cwd}/sub\n`,
      });
    },
  );

  test("a refusal is in Slurm's words, with the field; a pending job has Slurm's reason", async () => {
    const me = on("slurm");
    expect((await me.run(["submit", "--partition", "nope", "true"])).stderr).toMatch(
      /invalid partition[\s\S]*change --partition/i,
    );
    expect(me.records()).toEqual([]);
    await me.reaches(
      await me.submit(["--partition", "gpu", "--time", "2d", "true"]),
      ({ reason }) => reason === "PartitionTimeLimit",
    );
  });

  test("a sweep over MaxArraySize is split, and is cancelled as one", async () => {
    const me = on("slurm");
    me.write("items", "x\n".repeat(1002));
    const id = await me.submit([
      "--each",
      "items",
      "--extra",
      "slurm:hold",
      "--name",
      `split-${process.pid}`,
      "true",
    ]);
    const queued = () => client(me.env, "squeue", "-h", "-n", `split-${process.pid}`, "-o", "%K");
    expect(queued()).toBe("1-501\n1-501\n");
    expect((await me.json(["cancel", id])).counts).toEqual({ cancelled: 1002 });
    expect(queued()).toBe("");
  });

  test("the user's defaults for sbatch neither repeat the job nor take its variables", async () => {
    const defaults = { SBATCH_ARRAY_INX: "1-2", SBATCH_EXPORT: "NONE", SBATCH_WAIT: "1", MINE: "x" };
    const me = on("slurm");
    const ran = await me.run(["submit", "--wait", "sh", "-c", "echo $MINE$SLURM_ARRAY_TASK_ID"], defaults);
    expect([ran.status, ran.stdout]).toEqual([0, "x\n"]);
  });

  test("a script that requeues itself and exits 0 is pending again", async () => {
    const me = on("slurm");
    me.write("job.sh", '#!/bin/sh\nscontrol requeuehold "$SLURM_JOB_ID"\n');
    await me.reaches(await me.submit(["--file", "job.sh"]), ({ reason }) => /requeued.in.held/i.test(reason));
  });

  test("a job whose answer was lost runs once", async () => {
    const me = on("slurm");
    const { here } = standIns({
      sbatch:
        'PATH=${PATH#*:} sbatch "$@" >/dev/null; echo "Socket timed out on send/recv operation" >&2; exit 1',
    });
    const ran = await me.run(["submit", "--wait", "sh", "-c", "echo once >>ran"], {
      PATH: `${here}:${me.env.PATH}`,
    });
    expect([ran.status, me.read("ran")]).toEqual([0, "once\n"]);
  });
});

test("on Grid Engine a pending job has its reason, and qdel by hand is a cancellation", async () => {
  const me = on("gridengine");
  await me.reaches(await me.submit(["--gpus", "9", "true"]), ({ reason }) =>
    /offers only hc:gpu/.test(reason),
  );
  const id = await me.submit(untilFile());
  await me.reaches(id, "running");
  client(me.env, "qdel", bare(id));
  expect((await me.run(["wait", id])).status).toBe(143);
});

// This cluster has two nodes and no kubelet, so no container starts. kubernetes.test.ts has those that do.
describe("on Kubernetes", () => {
  const podsOf = (me, id) =>
    JSON.parse(client(me.env, "kubectl", "get", "pods", "-l", `job-name=${bare(id)}`, "-o", "json")).items;
  const kubectl = (me, ...args) => client(me.env, "kubectl", ...args);
  const sweepUp = (me, id) =>
    kubectl(
      me,
      "delete",
      "jobs,pods",
      "-l",
      `job-name=${bare(id)}`,
      "--force",
      "--grace-period=0",
      "--wait=false",
    );

  test("a two-node GPU job is accepted, scheduled onto the GPU nodes, followed and cancelled", async () => {
    const me = on("kubernetes");
    const args = [
      "--nodes",
      "2",
      "--gpus-per-node",
      "3",
      "--framework",
      "torch",
      "--image",
      "trainer",
      "--env",
      "A=$(b)",
    ];
    const waiting = me.start(["submit", ...args, "--wait", "python", "train.py"], { SECRET: "hunter2" });
    const [, id] = await waiting.sees(/submitted (\S+);/);
    try {
      await waiting.sees(/pending: scheduled onto gpu-node-1, gpu-node-2; no container has started/);
      const pods = podsOf(me, id);
      expect(pods.map(({ spec }) => spec.containers[0].resources.limits["nvidia.com/gpu"])).toEqual([
        "3",
        "3",
      ]);
      expect(pods[0].spec.containers[0].command.slice(4).join(" ")).toBe(
        "allot run --framework torch -- python train.py",
      );
      expect(pods[0].spec.containers[0].env).toContainEqual({ name: "A", value: "$$(b)" });
      expect(JSON.stringify(pods)).not.toContain("hunter2");
      expect(await me.json(["cancel", id])).toMatchObject({ state: "cancelled" });
      expect((await waiting.done).status).toBe(143);
      await until(() => podsOf(me, id).every(({ metadata }) => metadata.deletionTimestamp));
      await until(() => kubectl(me, "get", "services", "-l", `job-name=${bare(id)}`, "-o", "name") === "");
    } finally {
      sweepUp(me, id);
    }
  });
});

test("on Slurm a time-out is known as such, also with no accounting and once Slurm has forgotten the job", async () => {
  expect(slowly("wait", timedOut[0]).status).toBe(124);
  // No allot has asked about the second yet. An squeue that lists nothing is Slurm after MinJobAge.
  await until(
    () => client(slow.env, "squeue", "-h", "-t", "all", "-j", bare(timedOut[1]), "-o", "%T") === "TIMEOUT\n",
    undefined,
    120,
  );
  const { here } = standIns({ squeue: "" });
  const env = { ...slow.env, PATH: `${here}:${slow.env.PATH}` };
  expect(JSON.parse(client(env, command, "status", "--json", timedOut[1]))).toMatchObject({
    state: "timeout",
    exitCode: 0,
  });
  const output = `allot-${bare(timedOut[1])}.out`;
  expect(readFileSync(join(shared, output), "utf8").match(/warned|saved/g)).toEqual(["warned", "saved"]);
});
