import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { AWKWARD, dispatcherOf, mostAtOnce, untilFile, user } from "../submit/support.js";
import { ALLOT, alive, exec, until } from "../support/allot.js";
import { machine } from "../support/machine.js";

describe("with no scheduler", () => {
  test("--wait gives the output and the status, and a later shell finds both", async () => {
    const me = user(machine({ cpus: 8 }));
    const script = 'echo "$PWD $OMP_NUM_THREADS"; printf "[%s]" "$@"; echo oops >&2; exit 3';
    const ran = await me.run([
      "submit",
      "--cpus",
      "4",
      "--memory",
      "1G",
      "--wait",
      "--",
      "sh",
      "-c",
      script,
      "sh",
      ...AWKWARD,
    ]);
    const output = `${me.cwd} 4\n${AWKWARD.map((word) => `[${word}]`).join("")}oops\n`;
    expect(ran).toMatchObject({ status: 3, stdout: output });
    expect(ran.stderr).toMatch(
      /memory is booked among queued jobs, but not enforced[\s\S]*local:1 failed with status 3/,
    );
    expect(me.read("allot-1.out")).toBe(output);
    expect((await me.run(["logs", "1"])).stdout).toBe(output);
    expect((await me.run(["wait", "local:1"])).status).toBe(3);
    expect(await me.json(["status", "1"])).toMatchObject({ id: "local:1", state: "failed", exitCode: 3 });
  });

  test("bytes that are not UTF-8, and exported functions, arrive whole", async () => {
    const me = user();
    const line = `f() { printf %s "$1$V" | od -An -tx1; }; export -f f; V=$'\\xfe' "$0" submit --wait -- bash -c 'f "$0"' $'a\\xff'`;
    expect((await exec("bash", ["-c", line, ALLOT], { env: me.env, cwd: me.cwd })).stdout.trim()).toBe(
      "61 ff fe",
    );
  });

  test("the job has the caller's variables, less an enclosing job's, and no one else can read them", async () => {
    const me = user(machine({ gpus: 2 }));
    const outer = {
      SECRET: "hunter2",
      CUDA_VISIBLE_DEVICES: "1",
      ALLOT_RANK: "3",
      ALLOT_LEASE: "x",
      SLURM_CPUS_PER_TASK: "9",
      OMP_NUM_THREADS: "7",
      ALLOT_PLANNED: "OMP_NUM_THREADS=7",
    };
    const id = await me.submit(["--gpus", "2", "--env", "ADDED=a=b", "--", ...untilFile("go", "env")], outer);
    // A job that runs has more files than one that waits.
    await until(() => existsSync(join(me.record(id), "traces/.meter-0")));
    const isOpen = (name) => (statSync(join(me.state, name), { throwIfNoEntry: false })?.mode ?? 0) & 0o077;
    expect(readdirSync(me.state, { recursive: true }).filter(isOpen)).toEqual([]);
    me.write("go", "");
    await me.run(["wait", id]);
    const seen = me.read("allot-1.out");
    for (const line of [
      /^SECRET=hunter2$/m,
      /^ADDED=a=b$/m,
      /^CUDA_VISIBLE_DEVICES=GPU-\S+,GPU-/m,
      /^ALLOT_RANK=0$/m,
      /^OMP_NUM_THREADS=64$/m,
    ])
      expect(seen).toMatch(line);
    expect(seen).not.toMatch(/SLURM_|ALLOT_LEASE=x|ALLOT_ROLE/);
    await until(() => !readdirSync(me.record(id)).includes("environment.json"));

    const clean = await me.run(["submit", "--clean-env", "--env", "KEPT", "--wait", "env"], {
      ...outer,
      KEPT: "1",
    });
    expect(clean.stdout).toMatch(/^KEPT=1$/m);
    expect(clean.stdout).toMatch(/^CUDA_VISIBLE_DEVICES=$/m);
    expect(clean.stdout).not.toContain("SECRET");
  });

  test("jobs wait their turn for GPUs and CPUs, in order", async () => {
    const me = user(machine({ cpus: 3, gpus: 2 }));
    const hold = (name) => untilFile(name, "echo $CUDA_VISIBLE_DEVICES");
    const [a, b] = [
      await me.submit(["--gpus", "1", ...hold("a")]),
      await me.submit(["--gpus", "1", ...hold("b")]),
    ];
    const [c, d] = [await me.submit(["--gpus", "1", ...hold("b")]), await me.submit(["--cpus", "3", "true"])];
    await me.reaches(c, ({ state, reason }) => state === "pending" && /waiting for 1 GPU/.test(reason));
    me.write("a", "");
    await me.reaches(c, "running");
    expect((await me.json(["status"])).map(({ state }) => state)).toEqual([
      "completed",
      "running",
      "running",
      "pending",
    ]);
    me.write("b", "");
    expect((await me.run(["wait", a, b, c, d])).status).toBe(0);
    expect(me.read("allot-3.out")).toBe(me.read("allot-1.out"));
    expect(me.read("allot-3.out")).not.toBe(me.read("allot-2.out"));
  });

  test("a framework gets a task and a CPU for each GPU", async () => {
    const me = user(machine({ gpus: 4 }));
    const { stdout } = await me.run([
      "submit",
      "--gpus",
      "2",
      "--framework",
      "torch",
      "--wait",
      "sh",
      "-c",
      "echo $RANK/$WORLD_SIZE",
    ]);
    expect(stdout.trim().split("\n").sort()).toEqual(["0/2", "1/2"]);
  });

  test("a script runs once, as it is, after the profile's set-up lines", async () => {
    const me = user(machine());
    me.write("site.toml", 'setup = ["export SITE=here"]');
    me.write("job.sh", '#!/bin/bash\r\n#SBATCH -n 2 -c 2\r\necho "$SITE $1 $LINENO $ALLOT_CPUS"\r\n');
    const ran = await me.run([
      "submit",
      "--profile",
      "site.toml",
      "--file",
      "job.sh",
      "--output",
      "logs/{id}.txt",
      "--wait",
      "--",
      "x",
    ]);
    expect(ran.stdout).toBe("here x 3 4\n");
    expect(me.read("logs/1.txt")).toBe(ran.stdout);
  });

  test("a time-out warns first, ends every descendant, and is told from a cancellation", async () => {
    const me = user();
    const script = "trap 'echo warned' USR1; setsid sleep 99 & echo $! >pid; while :; do sleep 0.1; done";
    const ran = await me.run(["submit", "--time", "2s", "--signal", "USR1@1s", "--wait", "sh", "-c", script]);
    expect(ran.status).toBe(124);
    expect(ran.stdout).toContain("warned");
    expect(ran.stderr).toMatch(/local:1 timeout\n {2}time 2(\.\d)?s of 2s/);
    expect(alive(Number(me.read("pid")))).toBe(false);
  });

  test("what a job leaves in the background may finish its output, and is then ended", async () => {
    const me = user(machine({ cpus: 1 }));
    const script = "sleep 99 & echo $! >pid; (sleep 0.1; echo late) &";
    expect(await me.run(["submit", "--wait", "sh", "-c", script])).toMatchObject({
      status: 0,
      stdout: "late\n",
    });
    expect(alive(Number(me.read("pid")))).toBe(false);
  });

  test("a relative lease directory is the caller's", async () => {
    const me = user({ ALLOT_LEASE_DIR: "own-leases" });
    const id = await me.submit(untilFile());
    await me.reaches(id, "running");
    expect(me.has("own-leases")).toBe(true);
  });

  test.each([
    ["a machine", {}],
    ["a scheduler's job", { SLURM_JOB_ID: "7", SLURM_CPUS_ON_NODE: "2" }],
  ])("on %s, a job outlives the run whose task submitted it", async (_, job) => {
    const me = user(machine({ cpus: 2 }));
    const submit = [ALLOT, "submit", "--to", "local", "--", ...untilFile()];
    expect((await me.run(["run", "--tasks", "2", "--", ...submit], job)).status).toBe(0);
    me.write("go", "");
    expect((await me.json(["wait", "1", "2"])).map(({ state }) => state)).toEqual(["completed", "completed"]);
  });

  test("Ctrl-C and a hang-up leave the job running; cancel ends it and what waits for it", async () => {
    const me = user();
    const waiting = me.start(["submit", "--wait", "sh", "-c", "echo begun; exec sleep 99"]);
    await waiting.sees(/begun\n/);
    waiting.child.kill("SIGINT");
    expect(await waiting.done).toMatchObject({
      status: 130,
      stderr: expect.stringContaining("allot logs -f local:1"),
    });
    process.kill(dispatcherOf(me, "local:1").pid, "SIGHUP");
    const next = await me.submit(["--after", "1", "touch", "ran"]);
    expect((await me.json(["status"])).map(({ state, reason }) => [state, reason])).toEqual([
      ["running", null],
      ["pending", "waiting for local:1"],
    ]);
    expect((await me.run(["cancel", "1"])).stderr).toContain("local:1 cancelled");
    expect(await me.json(["wait", next])).toMatchObject({
      state: "cancelled",
      reason: "local:1 did not succeed",
    });
    expect((await me.run(["wait", "1"])).status).toBe(143);
    expect(me.has("ran")).toBe(false);
    expect((await me.run(["submit", "--after", "1", "true"])).stderr).toContain("would never start");
  });

  test("--after starts a job once the other has completed, and usage is measured", async () => {
    const me = user();
    const work = `const held = Buffer.alloc(200 << 20, 1);
      while (process.cpuUsage().user < 4e5 || !fs.existsSync("go"));
      fs.writeFileSync("first", held.subarray(0, 1));`;
    const first = await me.submit(["--memory", "400M", process.execPath, "-e", work]);
    const second = await me.submit(["--after", first, "ls", "first"]);
    me.write("go", "");
    expect((await me.run(["wait", second])).status).toBe(0);
    const { used } = await me.json(["status", first]);
    expect(used.cpuSeconds).toBeGreaterThan(0.35);
    expect(used.memoryBytes / 2 ** 20).toBeGreaterThan(200);
    expect(used.memoryBytes / 2 ** 20).toBeLessThan(300);
    expect((await me.run(["status", first])).stdout).toMatch(/Memory +[\d.]+ MiB of 400 MiB \(\d+%\)/);
  });

  test("what can never run is refused, and leaves no record", async () => {
    const me = user(machine({ cpus: 4, gpus: 1 }));
    me.write("file", "");
    for (const [args, status, words] of [
      [["--gpus", "2", "true"], 1, /2 GPUs/],
      [["--cpus", "5", "true"], 1, /5 CPUs can never be had/],
      [["--output", "file/x", "true"], 2, /is a file/],
      [["--output", "/dev/stdout", "true"], 2, /add --wait/],
      [["--env", "NO_SUCH", "true"], 2, /NAME=VALUE/],
      [[], 2, /needs a command/],
      [["--after", "7", "true"], 1, /no record of a job 7/],
    ]) {
      expect(await me.run(["submit", ...args])).toMatchObject({
        status,
        stderr: expect.stringMatching(words),
      });
    }
    expect((await me.run(["submit", "--dry-run", "--gpus", "1", "echo", "a b"])).stdout).toBe(
      "allot run --cpus 4 --gpus 1 -- echo 'a b'\n",
    );
    expect((await me.run(["submit", "true"], { XDG_STATE_HOME: "/proc/x" })).stderr).toContain(
      "record cannot be written",
    );
    expect((await me.run(["submit", "true"], { ALLOT_LEASE_DIR: join(me.cwd, "file/leases") })).status).toBe(
      1,
    );
    expect(me.records()).toEqual([]);
    expect(await me.run(["submit", "--wait", "no-such-program"])).toMatchObject({
      status: 127,
      stdout: expect.stringContaining("command not found"),
    });
  });
});

describe("a sweep", () => {
  test("runs as many at once as there are cards, each on its own, from a copy of the file", async () => {
    const me = user(machine({ gpus: 4 }));
    me.write("items", Array.from({ length: 24 }, (_, at) => `$(item) ${at}\n\n`).join(""));
    const script =
      'mkdir "$CUDA_VISIBLE_DEVICES" || exit; echo + >>log; until [ -e go ]; do sleep 0.02; done; echo "$1"; echo - >>log; rmdir "$CUDA_VISIBLE_DEVICES"';
    const id = await me.submit(["--gpus", "1", "--each", "items", "sh", "-c", script, "sh", "{}"]);
    me.write("items", "changed\n");
    await until(() => me.has("log") && me.read("log").length >= 8);
    expect((await me.json(["status", id])).counts).toEqual({ running: 4, pending: 20 });
    me.write("go", "");
    expect((await me.json(["wait", id])).counts).toEqual({ completed: 24 });
    expect(mostAtOnce(me.read("log"))).toBe(4);
    expect(me.read("allot-1_24.out")).toBe("$(item) 23\n");
    expect((await me.run(["logs", id])).stdout).toMatch(
      /^==> local:1_1 <==\n\$\(item\) 0\n==> local:1_2 <==/,
    );
  });

  test("keeps its cap, ends with its failures, and runs just those again", async () => {
    const me = user(machine());
    me.write("runs.csv", "\uFEFFlr;code\r\n0,1;0\r\n;\r\n0,01;4\r\n0,001;0\r\n1;5\r\n");
    const script = 'echo + >>log; echo "$1" >>ran; sleep 0.1; echo - >>log; [ -e mended ] || exit "$2"';
    const ran = await me.run([
      "submit",
      "--each",
      "runs.csv",
      "--max-running",
      "2",
      "--wait",
      "sh",
      "-c",
      script,
      "sh",
      "lr={lr}",
      "{code}",
    ]);
    expect(ran.status).toBe(1);
    expect(ran.stdout).toMatch(
      /^ITEM .*\nlocal:1_2 +failed with status 4 +allot-1_2.out .*\nlocal:1_4 +failed with status 5 .*\n$/,
    );
    expect(ran.stderr).toMatch(/2 completed, 2 failed[\s\S]*--retry-failed local:1/);
    expect(mostAtOnce(me.read("log"))).toBeLessThanOrEqual(2);
    me.write("mended", "");
    me.write("ran", "");
    const again = await me.json(["submit", "--retry-failed", "1", "--time", "1h", "--wait"]);
    expect(again).toMatchObject({ id: "local:2", counts: { completed: 2 }, asked: { timeSeconds: 3600 } });
    expect(me.read("ran").trim().split("\n").sort()).toEqual(["lr=0.01", "lr=1"]);
    expect((await me.run(["submit", "--retry-failed", "2"])).stderr).toContain("nothing to run again");
  });

  test("of commands that end at once, each is seen to end while the rest still wait", async () => {
    const me = user(machine());
    const { stdout } = await me.run(["submit", "--each", "-", "true"], {}, "x\n".repeat(5000));
    await me.reaches(stdout.trim(), ({ counts }) => counts.completed > 0 && counts.pending > 0);
  });

  test("one item can be cancelled, running or not", async () => {
    const me = user(machine());
    const submitted = await me.run(
      ["submit", "--each", "-", "--max-running", "1", "sleep"],
      {},
      "99\n99\n0\n",
    );
    await me.reaches("1_1", "running");
    await me.run(["cancel", "1_2", "local:1_1"]);
    const { items } = await me.json(["wait", submitted.stdout.trim()]);
    expect(items.map(({ state }) => state)).toEqual(["cancelled", "cancelled", "completed"]);
    expect((await me.run(["status", "1_4"])).stderr).toContain("its items are 1 to 3");
  });
});

test("records: concurrent submissions, a damaged one, a later one, and pruning", async () => {
  const me = user(machine());
  const ids = await Promise.all([1, 2, 3].map(() => me.submit(["true"])));
  expect(ids.sort()).toEqual(["local:1", "local:2", "local:3"]);
  await me.run(["wait", ...ids]);
  const live = await me.submit(untilFile());
  const path = (id) => join(me.record(id), "record.json");
  const whole = readFileSync(path("local:1"), "utf8");
  writeFileSync(path("local:1"), JSON.stringify({ ...JSON.parse(whole), requests: [{ time: {} }] }));
  expect(await me.run(["status"])).toMatchObject({
    stdout: expect.stringContaining("local:3"),
    stderr: expect.stringContaining("has no valid requests"),
  });
  writeFileSync(path("local:1"), whole.slice(0, 40));
  writeFileSync(path("local:2"), '{"version": 3}');

  expect(await me.run(["status", "1"])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/record of 1 is damaged.* is not JSON/),
  });
  const listed = await me.run(["status"]);
  expect(listed.stdout).toMatch(/local:3 +completed/);
  expect(listed.stderr).toMatch(/local:1 is damaged/);
  expect(listed.stderr).toMatch(/local:2 is from a later allot/);
  expect((await me.run(["wait", "slurm:9"])).status).toBe(125);
  expect((await me.run(["status", "../x"])).status).toBe(2);

  expect(await me.json(["status", "--prune", "1d"])).toEqual({ pruned: [] });
  expect((await me.json(["status", "--prune", "0s"])).pruned).toEqual([
    "local:3",
    expect.stringContaining("/jobs/"),
  ]);
  expect(me.has("allot-3.out")).toBe(true);
  me.write("go", "");
  await me.run(["wait", live]);
  await me.run(["status", "--prune", "0s"]);
  expect(await me.submit(["true"])).toBe("local:5");
});

test.each([
  ["#SBATCH -o log --open-mode=append", "old\nnew\n"],
  ["#SBATCH -o log", "new\n"],
  ["#$ -cwd -j y -o log", "old\nnew\n"],
  ["#$ -cwd -j y -o log -t 1-2", "old\nnew\nnew\n"],
  ["#BSUB -o log", "old\nnew\n"],
  ["#BSUB -oo log", "new\n"],
])("%s keeps or replaces earlier output, as its scheduler would", async (directive, output) => {
  const me = user();
  me.write("log", "old\n");
  me.write("job.sh", `#!/bin/sh\n${directive}\necho new\n`);
  await me.run(["submit", "--file", "job.sh", "--wait"]);
  expect(me.read("log")).toBe(output);
});
