// The meter across nodes, on schedulers with no accounting, and with real Python.
import { execFileSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { copyForOthers, holds, standIns, user } from "../submit/support.js";
import { until } from "../support/allot.js";
import { clusterEnv } from "./support.js";

const MiB = 2 ** 20;
const BURNS = "1 while (times)[0] + (times)[1] < 3";

function expectWithinATenth(measured, truth) {
  expect(Math.abs(measured / truth - 1), `${measured} against ${truth}`).toBeLessThan(0.1);
}

test("on two Slurm nodes, memory is the fuller one's and CPU time is both's", async () => {
  const me = user(clusterEnv("slurm"));
  const code = `${holds("(50 + 50 * $ENV{ALLOT_RANK})")}; ${BURNS}; open F, ">done.$ENV{ALLOT_RANK}"; sleep 1 until (() = glob "done.*") == 4; sleep 2`;
  const { state, used } = await me.json([
    "submit",
    "--nodes",
    "2",
    "--tasks-per-node",
    "2",
    "--wait",
    "perl",
    "-e",
    code,
  ]);
  expect([state, used.lowerBound]).toEqual(["completed", false]);
  expectWithinATenth(used.memoryBytes / MiB, 150 + 200);
  expectWithinATenth(used.cpuSeconds, 4 * 3);
});

test("a spike as the second node's task exits counts, and both nodes' cards are metered", async () => {
  const env = clusterEnv("slurm");
  // Each node's made-up machine has a driver of its own.
  const { here } = standIns({ "nvidia-smi": 'exec "$ALLOT_SYSROOT/bin/nvidia-smi" "$@"' });
  const me = user({ ...env, PATH: `${here}:${env.PATH}` });
  const code = `sleep 8; ${holds("(100 + 200 * $ENV{ALLOT_RANK})")}`;
  const { used } = await me.json([
    "submit",
    "--nodes",
    "2",
    "--gpus-per-node",
    "1",
    "--wait",
    "perl",
    "-e",
    code,
  ]);
  expectWithinATenth(used.memoryBytes / MiB, 300);
  expect(used.gpus).toEqual(
    Array(2).fill({ uuid: expect.stringMatching(/^GPU-/), memoryBytes: 0, utilization: 0 }),
  );
});

test("the rank that failed first explains the job, from another node", async () => {
  const me = user(clusterEnv("slurm"));
  const script =
    '[ $ALLOT_RANK = 1 ] && { sleep 1; echo "no such file" >&2; exit 3; }; while :; do echo fine >&2; sleep 0.1; done';
  expect(await me.json(["submit", "--nodes", "2", "--wait", "sh", "-c", script])).toMatchObject({
    exitCode: 3,
    failedRank: 1,
    lastLines: ["no such file"],
  });
});

// With proctrack/cgroup Slurm signals only the process that it started, and otherwise every process.
describe.each(["slurm-accounting", "slurm"])("on %s", (cluster) => {
  const TWO_NODES = ["--nodes", "2", "--memory", "200M"];
  const READY = 'open F, ">ready.$ENV{ALLOT_RANK}"';
  const untilReady = (me) => until(() => me.has("ready.0") && me.has("ready.1"), undefined, 200);

  test("the warning reaches each node's task", async () => {
    const me = user(clusterEnv(cluster));
    const code = `$SIG{USR1} = sub { print "warned $ENV{ALLOT_RANK}\\n"; $warned = 1 }; ${READY}; sleep 1 until $warned; sleep 2`;
    const id = await me.submit([...TWO_NODES, "--time", "10m", "--signal", "USR1@1m", "perl", "-e", code]);
    await untilReady(me);
    // With a later job pending, scancel sends it to a step twice.
    await me.submit(["--extra", "slurm:hold", "true"]);
    // As Slurm sends it, without the wait.
    execFileSync("scancel", ["--batch", "--signal=USR1", id.split(":")[1]], { env: me.env });
    expect(await me.json(["wait", id])).toMatchObject({ state: "completed", warned: true });
    const lines = (await me.run(["logs", id])).stdout.match(/^warned.*/gm).sort();
    expect(lines).toEqual(["warned 0", "warned 1"]);
  });

  test("each node's task can save when the job is cancelled", async () => {
    const me = user(clusterEnv(cluster));
    const code = `$SIG{TERM} = sub { open F, ">saved.$ENV{ALLOT_RANK}"; exit }; ${READY}; sleep 200`;
    const id = await me.submit([...TWO_NODES, "perl", "-e", code]);
    await untilReady(me);
    expect((await me.json(["cancel", id])).state).toBe("cancelled");
    await until(() => me.has("saved.0") && me.has("saved.1"));
  });
});

test("what a script's own srun starts is a lower bound on one node, and unknown on two", async () => {
  const me = user(clusterEnv("slurm"));
  me.write("job.sh", `#!/bin/sh\nsrun perl -e '${holds(100)}; sleep 3'\n`);
  const [one, two] = await Promise.all(
    ["1", "2"].map((nodes) => me.json(["submit", "--nodes", nodes, "--file", "job.sh", "--wait"])),
  );
  expect(one.used.lowerBound).toBe(true);
  expectWithinATenth(one.used.memoryBytes / MiB, 100);
  expect(two.used).toMatchObject({ cpuSeconds: null, memoryBytes: null });
});

test.each(["gridengine", "htcondor"])("on %s a late spike counts, and allot does not", async (scheduler) => {
  const me = user(clusterEnv(scheduler), copyForOthers());
  chmodSync(me.cwd, 0o777);
  const { used } = await me.json(["submit", "--wait", "perl", "-e", `sleep 1; ${holds(40)}`]);
  expect(used.memoryBytes / MiB).toBeGreaterThan(39);
  expect(used.memoryBytes / MiB).toBeLessThan(46);
});

test("Python's last line survives a kill, and a file that it maps is not its memory", async () => {
  const me = user(clusterEnv("tools"));
  const code = `import hashlib, mmap, os, time
file = open("big", "w+b"); file.truncate(400 << 20)
mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ); hashlib.md5(mapped); held = b"x" * (200 << 20)
print("about to go"); time.sleep(2); os.kill(os.getpid(), 9)`;
  const { lastLines, used } = await me.json(["submit", "--to", "local", "--wait", "python", "-c", code]);
  expect(lastLines).toEqual(["about to go"]);
  expectWithinATenth(used.memoryBytes / MiB, 200);
});
