// Jobs that finish by themselves. Until a job's last file is there, no allot runs on the submitting side.

import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { tracePath } from "../../src/submit/record/journal/traces.js";
import { readJson } from "../../src/system/files.js";
import { statOf } from "../../src/system/process-id.js";
import { sleep } from "../../src/system/timers.js";
import { copyForOthers, holds, user } from "../submit/support.js";
import { exec, ROOT, scratch, until } from "../support/allot.js";
import { ownAccountingSlurm } from "./own-slurm.js";
import { clusterEnv } from "./support.js";

const MiB = 2 ** 20;
const sh = (text) => ["sh", "-c", text];
const states = ({ attempts }) => attempts.map(({ state }) => state);
const bare = (id) => id.split(":")[1];
const appears = (me, name, seconds = 200) =>
  until(
    () => me.has(name),
    () => `${name} to appear`,
    seconds,
  );
const client = (me, command, ...args) =>
  execFileSync(command, args, { env: me.env, cwd: me.cwd, encoding: "utf8", stdio: "pipe" }).trim();

/** Its first attempt runs until it is ended, and the second completes. */
const TWICE = "echo $$ > started.$ALLOT_ATTEMPT; [ $ALLOT_ATTEMPT = 1 ] && exec sleep 600; touch done";

test("a two-node PyTorch job behind a wrapper outlasts two time limits, and ends as an unbroken run does", async () => {
  const me = user(clusterEnv("slurm", "tools"));
  mkdirSync(join(me.cwd, "unbroken"));
  copyFileSync(join(ROOT, "examples/torch/resume.py"), join(me.cwd, "resume.py"));
  // Until it has saved twice, it is too slow to finish within its limit.
  me.write(
    "run.sh",
    `#!/bin/bash
     trap 'echo wrapper ended with $?' EXIT
     [ -e weights.pt ] && exit 0
     [ $(cat allot-*.out | grep -c '^saved') -lt 2 ] && pause=2
     python resume.py --pause \${pause:-0}`,
  );
  const flags = ["--nodes", "2", "--tasks-per-node", "1", "--framework", "torch"];
  const id = await me.submit([
    ...flags,
    "--time",
    "1m",
    "--signal",
    "USR1@45s",
    "--resume",
    "8",
    "bash",
    "run.sh",
  ]);
  const later = await me.submit(["--after", id, ...sh("ls weights.pt >> evaluated")]);
  await appears(me, "evaluated", 500);

  const job = await me.json(["status", id]);
  expect(job.attempts.length).toBeGreaterThan(2);
  expect(states(job)).toEqual([...Array(job.attempts.length - 1).fill("timeout"), "completed"]);
  const log = (await me.run(["logs", id])).stdout;
  const steps = (word) =>
    [...log.matchAll(new RegExp(`^${word} at step (\\d+)`, "gm"))].map(([, step]) => Number(step));
  const [first, second] = steps("saved");
  expect([0 < first, first < second, second < 100]).toEqual([true, true, true]);
  expect(steps("starting")).toEqual(expect.arrayContaining([0, first, second]));
  expect((await me.json(["wait", later])).attempts).toHaveLength(1);
  expect(me.read("evaluated")).toBe("weights.pt\n");

  expect(
    (await me.json(["submit", ...flags, "--wait", ...sh("cd unbroken && python ../resume.py")])).state,
  ).toBe("completed");
  const compare = `import torch
a, b = (torch.load(path) for path in ("weights.pt", "unbroken/weights.pt"))
print([torch.equal(a[key], b[key]) for key in a])`;
  expect((await exec("python", ["-c", compare], { env: me.env, cwd: me.cwd })).stdout).toBe("[True, True]\n");
}, 700_000);

describe("on Slurm", () => {
  const slurmUser = () => user(clusterEnv("slurm"));

  test("the warning reaches what a script's own srun started, on each node", async () => {
    const me = slurmUser();
    const handler =
      '$SIG{USR1} = sub { print "warned $ENV{SLURM_PROCID}\\n"; $warned = 1 }; sleep 1 until $warned';
    me.write("task.pl", handler);
    me.write(
      "job.sh",
      "#!/bin/bash\n#SBATCH -N2\ntrap 'echo ended' EXIT\nsrun sh -c 'perl task.pl; echo task $?'\n",
    );
    const job = await me.json([
      "submit",
      "--time",
      "1h",
      "--signal",
      "USR1@59m57s",
      "--file",
      "job.sh",
      "--wait",
    ]);
    expect(job).toMatchObject({ state: "completed", warned: true });
    const lines = (await me.run(["logs", job.id])).stdout.match(/^(warned|task|ended).*/gm);
    expect(lines.sort()).toEqual(["ended", "task 0", "task 0", "warned 0", "warned 1"]);
  });

  test("a sweep's items and a script's own array run again under their own numbers", async () => {
    const me = slurmUser();
    me.write("items", "1\n2\n3\n");
    const body = "echo $1 $ALLOT_ITEM $ALLOT_ATTEMPT >> runs; [ $ALLOT_ATTEMPT -ge $1 ]";
    const sweep = await me.submit([
      "--retries",
      "1",
      "--max-running",
      "1",
      "--each",
      "items",
      ...sh(body),
      "sh",
      "{}",
    ]);
    me.write(
      "job.sh",
      `#!/bin/sh\n#SBATCH --array=4-8:2\necho $SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT >> elements\n[ $SLURM_ARRAY_TASK_ID = 4 ] || [ $ALLOT_ATTEMPT = 2 ]\n`,
    );
    const array = await me.submit(["--retries", "1", "--file", "job.sh"]);
    const never = await me.submit(["--after", sweep, "touch", "never"]);
    await me.submit(["--after-any", sweep, "--after", array, "touch", "done"]);
    await appears(me, "done");
    expect(me.read("runs").trim().split("\n").sort()).toEqual(["1 1 1", "2 2 1", "2 2 2", "3 3 1", "3 3 2"]);
    expect(me.read("elements").trim().split("\n").sort()).toEqual(["4/3", "6/3", "6/3", "8/3", "8/3"]);
    expect((await me.json(["status", sweep])).items.map(states)).toEqual([
      ["completed"],
      ["failed", "completed"],
      ["failed", "failed"],
    ]);
    expect([(await me.json(["wait", never])).state, me.has("never")]).toEqual(["cancelled", false]);
  });

  test("a cancel wins over a stall", async () => {
    const me = slurmUser();
    const body =
      "trap 'touch told' TERM; echo $ALLOT_ATTEMPT >> runs; while :; do sleep 0.1; done 2>/dev/null";
    const id = await me.submit(["--retries", "1", "--stall", "5s", ...sh(body)]);
    await appears(me, "told");
    client(me, "scancel", bare(id));
    expect((await me.json(["wait", id])).state).toBe("cancelled");
    expect(me.read("runs")).toBe("1\n");
  });
});

describe.each(["slurm", "gridengine"])("on %s", (scheduler) => {
  test("a job whose supervisor is killed is resumed, once nothing is left of it", async () => {
    const me = user(clusterEnv(scheduler));
    const id = await me.submit([
      "--resume",
      "1",
      ...sh(`exec 9> lock; flock -n 9 || touch overlap; ${TWICE}`),
    ]);
    await appears(me, "started.1");
    const reaper = await until(() => readJson(tracePath(me.record(id), 0))?.pid);
    process.kill(statOf(reaper).parent, "SIGKILL");
    await appears(me, "done");
    expect((await me.json(["wait", id])).attempts).toMatchObject([
      { state: "failed", exitCode: 137, reason: "allot's own process in the job was killed" },
      { state: "completed" },
    ]);
    expect(me.has("overlap")).toBe(false);
  });

  test("the scheduler's cancel of a sweep also ends the items that were to run again", async () => {
    const me = user(clusterEnv(scheduler));
    me.write("items", "0\n600\n");
    const id = await me.submit(["--retries", "2", "--each", "items", ...sh("sleep $1; false"), "sh", "{}"]);
    await me.reaches(id, ({ items }) => items[0].attempts[0]?.state === "failed" && items[1].startedAt, 200);
    client(me, scheduler === "slurm" ? "scancel" : "qdel", bare(id));
    const { state, items } = await me.json(["wait", id]);
    expect([state, ...items.map(states)]).toEqual(["cancelled", ["failed"], ["cancelled"]]);
  });
});

describe.each(["slurm", "gridengine", "htcondor"])("on %s", (scheduler) => {
  /** HTCondor runs root's jobs as another account, which could not carry them on. */
  function ordinaryUser() {
    if (scheduler !== "htcondor") return user(clusterEnv(scheduler));
    const command = join(scratch(), "allot");
    const asNobody = "setpriv --reuid nobody --regid nogroup --clear-groups";
    writeFileSync(command, `#!/bin/sh\nexec ${asNobody} ${copyForOthers()} "$@"\n`, { mode: 0o755 });
    const me = user(clusterEnv(scheduler), command);
    for (const directory of [me.home, me.cwd]) chownSync(directory, 65534, 65534);
    return me;
  }

  test("a job is resumed after its warning and retried after a failure", async () => {
    const me = ordinaryUser();
    const body = `[ -e saved ] || { until [ -e "$ALLOT_STOP_FILE" ]; do sleep 0.1; done; touch saved; exit 0; }
      [ -e failed ] || { touch failed; exit 3; }; echo $SECRET > done`;
    const id = await me.submit(["--time", "20s", "--resume", "5", "--retries", "1", ...sh(body)], {
      SECRET: "kept",
    });
    await appears(me, "done");
    const job = await me.json(["wait", id]);
    expect([job.state, job.attempts[0].state, job.attempts[0].exitCode]).toEqual(["completed", "timeout", 0]);
    expect(states(job).filter((state) => state === "failed")).toHaveLength(1);
    expect(me.read("done")).toBe("kept\n");
    expect((await me.run(["logs", id])).stdout.match(/attempt \d+ starts/g)).toHaveLength(
      job.attempts.length - 1,
    );
  });

  test("the scheduler's own cancel wins, also over the job that waits", async () => {
    const me = ordinaryUser();
    const id = await me.submit(["--retries", "3", "--resume", "3", ...sh(TWICE)]);
    const later = await me.submit(["--after", id, "true"]);
    await appears(me, "started.1");
    client(me, { slurm: "scancel", gridengine: "qdel", htcondor: "condor_rm" }[scheduler], bare(id));
    expect(states(await me.json(["wait", id]))).toEqual(["cancelled"]);
    expect((await me.json(["wait", later])).state).toBe("cancelled");
    expect(me.has("started.2")).toBe(false);
  });
});

test.each(["gridengine", "htcondor"])("on %s a job that its limit ends is resumed", async (scheduler) => {
  const me = user(clusterEnv(scheduler), copyForOthers());
  chmodSync(me.cwd, 0o777);
  const id = await me.submit(["--time", "8s", "--resume", "5", ...sh(TWICE)]);
  await appears(me, "done");
  const job = await me.json(["wait", id]);
  expect([job.attempts[0].state, job.state]).toEqual(["timeout", "completed"]);
});

// A cluster of its own, since these take its nodes from all other jobs.
describe("on a Slurm with limits and preemption", () => {
  const { directory, env } = ownAccountingSlurm("26917");
  const ownUser = () => user(env);

  test("only the item that ran out of memory grows, and no further than a node has", async () => {
    const me = ownUser();
    me.write("items", "20\n260\n2000\n");
    const flags = ["--memory", "250M", "--max-memory", "64G", "--each", "items"];
    const { stdout, stderr } = await me.run(["submit", ...flags, "perl", "-e", holds("$ARGV[0]"), "{}"]);
    expect(stderr).toMatch(/gives more than 900M/);
    await me.submit(["--after-any", stdout.trim(), "touch", "done"]);
    await appears(me, "done");
    const { items } = await me.json(["status", stdout.trim()]);
    expect(
      items.map(({ attempts }) => attempts.map(({ state, asked }) => `${state} ${asked.memoryBytes / MiB}`)),
    ).toEqual([
      ["completed 250"],
      ["out-of-memory 250", "completed 500"],
      ["out-of-memory 250", "out-of-memory 500", "out-of-memory 900"],
    ]);
  });

  test("a preempted job is resumed", async () => {
    const me = ownUser();
    const id = await me.submit(["--resume", "1", ...sh(TWICE)]);
    await appears(me, "started.1");
    client(me, "sbatch", "-p", "high", "-N2", "--exclusive", "--wrap", "true");
    await appears(me, "done");
    expect(states(await me.json(["wait", id]))).toEqual(["preempted", "completed"]);
  });

  test("what Slurm requeues by itself is listed as an attempt, with no flag", async () => {
    const me = ownUser();
    const id = await me.submit(["--partition", "rq", "--requeue", ...sh(TWICE)]);
    await appears(me, "started.1");
    client(me, "sbatch", "-p", "high", "-N2", "--exclusive", "--wrap", "true");
    const waiting = await me.reaches(id, "pending", 200);
    expect(waiting.attempts).toMatchObject([
      { state: "preempted", reason: expect.stringMatching(/requeued/) },
    ]);
    // Slurm would keep it waiting for two minutes. A node refuses a start in the same second as the end, which holds the job.
    while (!me.has("done")) {
      await sleep(3000);
      for (const args of [
        ["update", `JobId=${bare(id)}`, "StartTime=now"],
        ["release", bare(id)],
      ])
        await exec("scontrol", args, { env: me.env });
    }
    expect(states(await me.json(["wait", id]))).toEqual(["preempted", "completed"]);
  });

  // The last, since its node does not come back.
  test("a job on a node that dies runs again elsewhere, and never beside what is left of it", async () => {
    const me = ownUser();
    const body = `echo $SLURMD_NODENAME $SLURM_JOB_ID > node.$ALLOT_ATTEMPT; exec 9> lock; flock -n 9 || touch overlap; ${TWICE}`;
    const id = await me.submit(["--retries", "1", "--extra", "slurm:no-requeue", ...sh(body)]);
    await appears(me, "started.1");
    const [node] = me.read("node.1").split(" ");
    // Its job lives on, as on a node that is only cut off.
    process.kill(Number.parseInt(readFileSync(join(directory, "pids", node), "utf8"), 10), "SIGKILL");
    // Unless it is drained, a last message from it could bring it back into service.
    for (const state of ["DRAIN", "DOWN"])
      client(me, "scontrol", "update", `NodeName=${node}`, `State=${state}`, "Reason=dead");
    await appears(me, "done");
    expect(states(await me.json(["wait", id]))).toEqual(["lost", "completed"]);
    expect(me.has("overlap")).toBe(false);
    const second = me.read("node.2").trim().split(" ")[1];
    expect(client(me, "scontrol", "show", "job", second)).toContain(`ExcNodeList=${node}`);
  });
});
